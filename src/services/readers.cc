#include "services/readers.h"

#include <absl/strings/str_cat.h>
#include <arrow/type.h>

#include "publish/iceberg/view.h"
#include "services/compaction.h"
#include "table/instant_time.h"

namespace cowl {
namespace {

bool HasWallTime(const FieldPtr& field) {
  const auto* time = dynamic_cast<const arrow::TimestampType*>(field->type().get());
  return time != nullptr ? time->timezone().empty()
                         : std::ranges::any_of(field->type()->fields(), HasWallTime);
}

std::string HudiReaders(const Snapshot& snapshot) {
  const int version = snapshot.config().version;
  const char* release = version >= 9 ? "1.1" : version >= 7 ? "1.0" : "0.14";
  std::string text = absl::StrCat("Hudi ", release, " and later");
  if (std::ranges::any_of(snapshot.schema().data->fields(), HasWallTime))
    text += " (1.2 for its timestamps without a zone)";
  if (snapshot.schema().history) text += " with hoodie.schema.on.read.enable";
  return text;
}

// The first commit that the view lacks.
absl::Time StaleSince(const Snapshot& snapshot, const iceberg::ViewVersion& version) {
  const Json& kept = Member(version.metadata, "snapshots");
  const std::string shown =
      kept.empty() ? "" : TextOf(Member(Member(kept.back(), "summary"), iceberg::kShownInstant));
  const absl::Time now = snapshot.store().context().Now();
  for (const TimelineEntry& commit : snapshot.commits()) {
    if (commit.instant.time > shown)
      return ParseInstantTime(commit.instant.time, snapshot.timeline().zone()).value_or(now);
  }
  return now;
}

}  // namespace

Result<Readers> Readers::Of(const Snapshot& snapshot) {
  Readers readers{.kinds = {HudiReaders(snapshot)}};
  ARROW_ASSIGN_OR_RAISE(const absl::Time oldest_log, OldestLogTime(snapshot));
  if (oldest_log != absl::InfiniteFuture()) readers.base_stale_since = oldest_log;
  if (!readers.base_stale_since && !snapshot.schema().history)
    readers.kinds.emplace_back(snapshot.config().merge_on_read
                                   ? "readers of base files, until the next update"
                                   : "readers of base files");
  if (!iceberg::HasView(snapshot.config())) return readers;
  ARROW_ASSIGN_OR_RAISE(const auto version, iceberg::ViewVersion::Read(snapshot.store()));
  readers.view = version.path;
  if (!version.path.empty()) readers.kinds.emplace_back("Iceberg's readers");
  if (!iceberg::IsViewCurrent(snapshot, version).ValueOr(false))
    readers.view_stale_since = StaleSince(snapshot, version);
  return readers;
}

void SayHowStale(const std::vector<std::shared_ptr<Table>>& tables, Context& context) {
  absl::Time oldest = absl::InfiniteFuture();
  std::vector<std::string> stale;
  for (const std::shared_ptr<Table>& table : tables) {
    if (table->type() != TableType::kMergeOnRead) continue;
    const auto snapshot = Snapshot::Load(table->store());
    const Result<absl::Time> since = snapshot.ok() ? OldestLogTime(**snapshot) : snapshot.status();
    if (!since.ok() || *since == absl::InfiniteFuture()) continue;
    oldest = std::min(oldest, *since);
    stale.push_back(table->path());
  }
  if (stale.empty()) return;
  context.Announce(absl::StrCat(
      "the base files of ", stale.size() == 1 ? stale[0] : absl::StrCat(stale.size(), " tables"),
      " are stale by up to ",
      absl::FormatDuration(absl::Ceil(context.Now() - oldest, absl::Seconds(1))),
      "; an engine that reads only those needs the Iceberg view, or `cowl table compact`"));
}

}  // namespace cowl
