// Building and dropping the metadata table's indexes on demand.
#include <absl/strings/str_join.h>
#include <arrow/api.h>

#include "base/cells.h"
#include "cowl/services.h"
#include "metadata/building.h"
#include "metadata/definitions.h"
#include "services/recovery.h"
#include "table/metadata_table.h"

namespace cowl {
namespace {

// It must work on a table that refuses writes, so it recovers nothing.
Status DropIndexes(const Table& table, const std::vector<std::string>& names, Effects& effects) {
  ARROW_ASSIGN_OR_RAISE(LockedTable locked, LockedTable::Acquire(table.store()));
  ARROW_RETURN_NOT_OK(CheckNoLiveWriter(*locked.snapshot()));
  IndexNames known = locked.snapshot()->config().metadata.wanted;
  known.merge(IndexNames(locked.snapshot()->config().metadata.inflight));
  for (const std::string& name : names) {
    if (!known.contains(name))
      return Status::Invalid(table.path(), " has no index ", name, "; it has ",
                             known.empty() ? "none" : absl::StrJoin(known, ", "));
  }
  for (const std::string& name : names) {
    ARROW_ASSIGN_OR_RAISE(const IndexNames dropped, DropMetadataIndex(locked, name));
    for (const std::string& one : dropped) effects.push_back({"dropped", "", one});
    ARROW_RETURN_NOT_OK(locked.Reload());
  }
  // Java's indexer would otherwise hold archival back for good.
  for (const TimelineEntry& entry : locked.timeline().entries()) {
    if (entry.is_pending() && entry.instant.action == "indexing" &&
        locked.snapshot()->config().metadata.inflight.empty())
      ARROW_RETURN_NOT_OK(locked.Remove(entry.instant));
  }
  return Status::OK();
}

Status CheckCanBuild(const TableConfig& config, const std::string& name) {
  if (!IsOwnIndex(name))
    return Status::Invalid(
        "Cowl builds files, column_stats, partition_stats and record_index, not ", name);
  if (name == kPartitionStatsIndex && (config.version < 8 || config.partition_fields.empty()))
    return Status::Invalid(name, " is for partitioned tables of version 8 or later");
  return Status::OK();
}

}  // namespace

Result<Effects> ChangeIndexes(const Table& table, const IndexOptions& options) {
  Effects effects;
  for (const std::string& name : options.add)
    ARROW_RETURN_NOT_OK(CheckCanBuild(table.store()->opened, name));
  if (!options.drop.empty()) ARROW_RETURN_NOT_OK(DropIndexes(table, options.drop, effects));
  if (options.add.empty() && !options.rebuild) return effects;
  ARROW_ASSIGN_OR_RAISE(LockedTable locked, LockAndRecover(table.store()));
  ARROW_RETURN_NOT_OK(CheckNoLiveWriter(*locked.snapshot()));
  const IndexNames ready = locked.snapshot()->config().metadata.ready;
  IndexNames wanted = ready;
  wanted.insert(options.add.begin(), options.add.end());
  if (wanted.contains(kPartitionStatsIndex)) wanted.insert(kColumnStatsIndex);
  if (!wanted.empty()) wanted.insert(kFilesIndex);
  if (wanted == ready && !options.rebuild) return effects;
  ARROW_RETURN_NOT_OK(BuildMetadata(locked, wanted));
  for (const std::string& name : wanted) effects.push_back({"built", "", name});
  return effects;
}

Result<BatchPtr> ListIndexes(const Table& table) {
  using arrow::field, arrow::int64, arrow::utf8;
  ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(table.store()));
  ARROW_ASSIGN_OR_RAISE(const auto definitions, IndexDefinitions::Read(*snapshot));
  ARROW_ASSIGN_OR_RAISE(const auto metadata, MetadataTable::Open(*snapshot));
  const MetadataConfig& config = snapshot->config().metadata;
  IndexNames names = config.wanted;
  names.insert(config.inflight.begin(), config.inflight.end());
  CellRows rows;
  for (const std::string& name : names) {
    const bool is_there = metadata && config.Has(name);
    ARROW_ASSIGN_OR_RAISE(const auto groups,
                          is_there ? metadata->Groups(name) : std::vector<IndexGroup>());
    int64_t logs = 0;
    int64_t bytes = 0;
    for (const IndexGroup& group : groups) {
      logs += std::ssize(group.slice.logs);
      bytes += group.slice.bytes();
    }
    const char* state = is_there ? "ready" : "to be built";
    if (!definitions.Obstacle(name).empty() || config.inflight.contains(name))
      state = "stops writes";
    rows.push_back({name, state, std::ssize(groups), logs, bytes});
  }
  return ToBatch({field("index", utf8()), field("state", utf8()), field("file_groups", int64()),
                  field("log_files", int64()), field("bytes", int64())},
                 rows);
}

}  // namespace cowl
