#include "write/operations.h"

namespace cowl {
namespace {

const char* OperationName(Operation operation) {
  constexpr std::array kNames = {"UPSERT", "INSERT",           "BULK_INSERT",
                                 "DELETE", "INSERT_OVERWRITE", "INSERT_OVERWRITE_TABLE"};
  return kNames[static_cast<int>(operation)];
}

// Lists the groups of the footprint's partitions or, if it replaces the table, of all, which it
// then has too. With `drops`, a partition that has none gets a notice.
Status ListReplaced(const Snapshot& snapshot, bool drops, Footprint& footprint,
                    CommitMetadata& metadata) {
  std::set<std::string>& partitions = footprint.replaced_partitions;
  if (footprint.replaces_table || snapshot.config().partition_fields.empty()) {
    ARROW_ASSIGN_OR_RAISE(const auto all, snapshot.Partitions());
    partitions.insert(all.begin(), all.end());
  }
  for (const std::string& partition : partitions) {
    ARROW_ASSIGN_OR_RAISE(const auto slices, snapshot.Slices(partition, /*names_damaged=*/true));
    if (slices.empty() && drops) {
      snapshot.store().context().Notice("there is no partition " + partition + " to drop");
      continue;
    }
    std::vector<std::string>& ids = metadata.replaced[partition];
    for (const FileSlice& slice : slices) ids.push_back(slice.file_id);
  }
  return Status::OK();
}

}  // namespace

const char* ActionOf(const TableConfig& config, bool replaces) {
  if (replaces) return "replacecommit";
  return config.merge_on_read ? "deltacommit" : "commit";
}

bool LooksKeysUp(const TableConfig& config, Operation operation) {
  if (config.key_fields.empty()) return operation == Operation::kDelete;
  return Merges(operation) || Overwrites(operation) || config.index == IndexType::kBucket ||
         config.duplicates != DuplicatePolicy::kKeep;
}

Result<CommitResult> PublishWrite(PendingCommit& commit, FinishedWrite write) {
  CommitMetadata metadata{
      .operation = write.drops_partitions ? "DELETE_PARTITION" : OperationName(write.operation),
      .extra = {{"schema", std::move(write.schema)}}};
  Footprint& footprint = write.footprint;
  footprint.changes_schema_or_positions |= !write.positions.empty();
  footprint.replaces_table |= write.operation == Operation::kOverwriteTable;
  if (Overwrites(write.operation))
    ARROW_RETURN_NOT_OK(
        ListReplaced(*commit.snapshot(), write.drops_partitions, footprint, metadata));
  ARROW_ASSIGN_OR_RAISE(Instant instant, commit.Complete(std::move(metadata), footprint,
                                                         write.positions, write.last_step));
  CommitResult result = ResultOf(commit, std::move(instant));
  result.rows_received = write.rows;
  return result;
}

CommitResult ResultOf(PendingCommit& commit, Instant instant) {
  CommitResult result{std::move(instant)};
  for (const WriteStat& stat : commit.stats()) {
    result.rows_inserted += stat.inserts;
    result.rows_updated += stat.updates;
    result.rows_deleted += stat.deletes;
    result.files_written += 1;
    result.bytes_written += stat.bytes;
  }
  return result;
}

}  // namespace cowl
