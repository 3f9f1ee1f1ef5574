#include "write/operations.h"

namespace cowl {

const char* OperationName(Operation operation) {
  constexpr std::array kNames = {"UPSERT", "INSERT",           "BULK_INSERT",
                                 "DELETE", "INSERT_OVERWRITE", "INSERT_OVERWRITE_TABLE"};
  return kNames[static_cast<int>(operation)];
}

const char* ActionOf(const TableConfig& config, bool replaces) {
  if (replaces) return "replacecommit";
  return config.merge_on_read ? "deltacommit" : "commit";
}

bool LooksKeysUp(const TableConfig& config, Operation operation) {
  if (config.key_fields.empty()) return operation == Operation::kDelete;
  return Merges(operation) || Overwrites(operation) || config.index == IndexType::kBucket ||
         config.duplicates != DuplicatePolicy::kKeep;
}

Status ListReplaced(const Snapshot& snapshot, bool drops, Footprint& footprint,
                    CommitMetadata& metadata) {
  std::set<std::string>& partitions = footprint.replaced_partitions;
  if (footprint.replaces_table || snapshot.config().partition_fields.empty()) {
    ARROW_ASSIGN_OR_RAISE(const auto all, snapshot.Partitions());
    partitions.insert(all.begin(), all.end());
  }
  for (const std::string& partition : partitions) {
    ARROW_ASSIGN_OR_RAISE(const auto slices, snapshot.Slices(partition));
    if (slices.empty() && drops) {
      snapshot.store().context().Notice("there is no partition " + partition + " to drop");
      continue;
    }
    std::vector<std::string>& ids = metadata.replaced[partition];
    for (const FileSlice& slice : slices) ids.push_back(slice.file_id);
  }
  return Status::OK();
}

void AddCounts(const std::vector<WriteStat>& stats, CommitResult& result) {
  for (const WriteStat& stat : stats) {
    result.rows_inserted += stat.inserts;
    result.rows_updated += stat.updates;
    result.rows_deleted += stat.deletes;
    result.files_written += 1;
    result.bytes_written += stat.bytes;
  }
}

}  // namespace cowl
