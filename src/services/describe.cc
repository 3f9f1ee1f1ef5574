#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/api.h>

#include "base/cells.h"
#include "services/archival.h"
#include "services/cleaning.h"
#include "services/clustering.h"
#include "services/compaction.h"
#include "services/readers.h"
#include "table/instant_time.h"
#include "write/writability.h"

namespace cowl {
namespace {

struct Sizes {
  explicit Sizes(const TableConfig& config, const std::vector<FileSlice>& slices) {
    for (const FileSlice& slice : slices) {
      partitions.insert(slice.partition);
      base_files += slice.base ? 1 : 0;
      base_bytes += slice.base ? slice.base->size : 0;
      small_files += slice.base && slice.base->size < config.small_file_bytes ? 1 : 0;
      log_files += static_cast<int64_t>(slice.logs.size());
      for (const DataFile& log : slice.logs) log_bytes += log.size;
    }
  }

  std::set<std::string> partitions;
  int64_t base_files = 0;
  int64_t base_bytes = 0;
  int64_t small_files = 0;
  int64_t log_files = 0;
  int64_t log_bytes = 0;
};

Result<std::vector<std::string>> Advise(const Snapshot& snapshot,
                                        const std::vector<FileSlice>& slices, const Sizes& sizes) {
  const Timeline& timeline = snapshot.timeline();
  if (const Status writable = CheckWritable(snapshot); !writable.ok()) {
    return std::vector{writable.message()};
  }
  std::vector<std::string> advice;
  if (HasWaitingCompaction(timeline) || sizes.log_bytes * 10 > sizes.base_bytes) {
    advice.push_back(absl::StrCat("`cowl table compact` would merge ", sizes.log_files, " logs"));
  }
  const auto small = ChooseForClustering(snapshot, slices, /*all=*/false);
  if (small.ok() && !small->empty()) {
    advice.push_back(absl::StrCat("`cowl table cluster` would merge small files in ", small->size(),
                                  " of the partitions"));
  }
  ARROW_ASSIGN_OR_RAISE(const CleanPlan clean, PlanClean(snapshot, /*everywhere=*/true));
  if (!clean.files.empty()) advice.emplace_back("`cowl table clean` would delete old files");
  ARROW_ASSIGN_OR_RAISE(const auto archivable, PlanArchival(snapshot, /*when_due=*/true));
  if (!archivable.empty()) {
    advice.emplace_back("`cowl table archive` would shorten the timeline");
  } else if (!timeline.savepoints().empty() &&
             snapshot.commits().size() > 2 * snapshot.config().upkeep.archival.max_commits) {
    advice.push_back("the savepoint " + *timeline.savepoints().begin() +
                     " holds archival back; `cowl table savepoint --delete` removes it");
  }
  for (const TimelineEntry& entry : timeline.entries()) {
    const Instant& instant = entry.instant;
    if (!entry.is_pending() || !IsWrite(instant) || instant.action == "compaction") continue;
    ARROW_ASSIGN_OR_RAISE(const auto heartbeat, InspectHeartbeat(snapshot.store(), instant.time));
    if (heartbeat == Lease::kLive) continue;
    advice.push_back(absl::StrCat("nobody is running the ", instant.action, " ", instant.time,
                                  ", which `cowl table rollback` can remove"));
  }
  return advice;
}

}  // namespace

Result<BatchPtr> Describe(const Table& table) {
  ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(table.store()));
  const TableConfig& config = snapshot->config();
  const Timeline& timeline = snapshot->timeline();
  ARROW_ASSIGN_OR_RAISE(const auto slices, snapshot->AllSlices());
  const Sizes sizes(config, slices);
  ARROW_ASSIGN_OR_RAISE(const auto advice, Advise(*snapshot, slices, sizes));
  ARROW_ASSIGN_OR_RAISE(const Readers readers, Readers::Of(*snapshot));
  const std::string last =
      snapshot->commits().empty() ? "" : snapshot->commits().back().instant.time;
  const std::optional<absl::Time> last_at = ParseInstantTime(last, timeline.zone());

  arrow::FieldVector fields;
  std::vector<Cell> row;
  const auto add = [&](const char* name, const TypePtr& type, Cell value) {
    fields.push_back(arrow::field(name, type));
    row.push_back(std::move(value));
  };
  const auto text = [&](const char* name, const std::string& value) {
    add(name, arrow::utf8(), TextOrNull(value));
  };
  const auto number = [&](const char* name, int64_t value) { add(name, arrow::int64(), value); };
  const auto time = [&](const char* name, std::optional<absl::Time> at) {
    add(name, arrow::timestamp(arrow::TimeUnit::MICRO, "UTC"),
        at ? Cell(absl::ToUnixMicros(*at)) : Cell());
  };
  text("name", config.name);
  text("path", table.path());
  text("type", config.Get(option::kType));
  number("version", config.version);
  text("key", absl::StrJoin(config.key_fields, ","));
  text("ordering", absl::StrJoin(config.ordering_fields, ","));
  text("partition", absl::StrJoin(config.partition_fields, ","));
  number("columns", snapshot->schema().data->num_fields());
  number("partitions", sizes.partitions.size());
  number("file_groups", slices.size());
  number("base_files", sizes.base_files);
  number("base_bytes", sizes.base_bytes);
  number("small_files", sizes.small_files);
  number("log_files", sizes.log_files);
  number("log_bytes", sizes.log_bytes);
  text("last_commit", last);
  time("last_commit_at", last_at);
  number("active_instants", timeline.entries().size());
  number("pending_instants", std::ranges::count_if(timeline.entries(), &TimelineEntry::is_pending));
  text("savepoints", absl::StrJoin(timeline.savepoints(), ","));
  text("readers", absl::StrJoin(readers.kinds, "; "));
  time("base_stale_since", readers.base_stale_since);
  text("iceberg_view", readers.view);
  time("view_stale_since", readers.view_stale_since);
  text("advice", absl::StrJoin(advice, "; "));
  return ToBatch(fields, {row});
}

}  // namespace cowl
