#include "mirror/lake_publisher.h"

#include "mirror/projection.h"
#include "services/upkeep.h"

namespace cowl::mirror {
namespace {

// Empty if the table is at the transaction.
std::string TroubleOf(const CapturedTable& table, bool is_in_step) {
  const TableCheckpoint& checkpoint = table.stored().checkpoint;
  if (table.state() == TableState::kPaused) return "is paused";
  if (table.state() == TableState::kGone) return "has lost its source";
  if (!is_in_step) return "is being loaded";
  if (!checkpoint.doubt.empty()) return "is being mended";
  const auto has_unlogged = [](const SourceState& source) {
    return source.unlogged.changes_rows();
  };
  const bool is_changing =
      !checkpoint.retired.empty() ||
      std::ranges::any_of(std::views::values(checkpoint.sources), has_unlogged);
  return is_changing ? "is following a change of its schema" : "";
}

}  // namespace

Status LakePublisher::Load(const char* file, Json& stored) const {
  if (!stored.is_null()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const Json found, mirror_.state_dir.ReadJson(file));
  stored = found.is_null() ? Json::object() : Member(found, "tables");
  return Status::OK();
}

Status LakePublisher::Store(const char* file, Json tables, Json& stored) const {
  ARROW_RETURN_NOT_OK(Load(file, stored));
  if (stored == tables) return Status::OK();
  ARROW_RETURN_NOT_OK(mirror_.state_dir.WriteJson(file, {{"tables", tables}}));
  stored = std::move(tables);
  return Status::OK();
}

Status LakePublisher::NoteTransaction(const CapturedTables& tables,
                                      const std::set<std::string>& in_step) {
  ARROW_RETURN_NOT_OK(Load(kManifestFile, manifest_));
  Manifest manifest;
  for (const auto& [name, table] : tables) {
    const bool is_streaming = table.state() == TableState::kStreaming;
    // A table that only reads its changes again will soon be back, so the last manifest stands.
    if ((table.state() == TableState::kJoining || (is_streaming && !in_step.contains(name))) &&
        !Member(Member(manifest_, name), "checkpoint").empty() &&
        TextOf(Member(Member(manifest_, name), "trouble")).empty())
      return Status::OK();
    if (table.state() == TableState::kGone && table.stored().positions.empty()) continue;
    ManifestEntry& entry = manifest[name];
    entry.trouble = TroubleOf(table, is_streaming && in_step.contains(name));
    // A table on its own is always at one transaction.
    if (entry.trouble.empty() && tables.size() > 1)
      entry.checkpoint = DigestOfCheckpoint(table.stored().positions.at(kCheckpointName));
  }
  return Store(kManifestFile, manifest, manifest_);
}

Status LakePublisher::NoteComments(Database& database, const Groups& groups) {
  const absl::Time now = mirror_.context().Now();
  if (now < next_comments_ && groups == commented_) return Status::OK();
  next_comments_ = now + absl::Minutes(1);
  commented_ = groups;
  ARROW_ASSIGN_OR_RAISE(const auto by_source, database.ReadComments());
  LakeComments comments;
  for (const auto& [name, sources] : groups) {
    for (const SourceName& source : sources) {
      const auto found = by_source.find(source);
      if (found == by_source.end() || comments.contains(name) || !mirror_.Feeds(source, name))
        continue;
      const Rule* rule = mirror_.TransformOf(source);
      const Result<ColumnUse> use = ColumnUse::Of(rule != nullptr ? *rule : Rule());
      comments[name].table = found->second.table;
      for (const auto& [column, comment] : found->second.columns) {
        if (use.ok() && use->Copies(column)) comments[name].columns[StoredName({column})] = comment;
      }
    }
  }
  return Store(kCommentsFile, comments, comments_);
}

void LakePublisher::ShareComments(const CapturedTables& tables) const {
  if (mirror_.options.catalog.empty() || comments_.is_null()) return;
  for (const auto& [name, table] : tables) {
    if (table.table()) SetComments(*table.table()->store(), comments_.value(name, TableComments()));
  }
}

}  // namespace cowl::mirror
