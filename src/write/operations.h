#pragma once

#include "cowl/transaction.h"
#include "write/conflicts.h"

// What each operation means, wherever its files are written.
namespace cowl {

inline bool Merges(Operation operation) {
  return operation == Operation::kUpsert || operation == Operation::kDelete;
}

inline bool Overwrites(Operation operation) {
  return operation == Operation::kOverwrite || operation == Operation::kOverwriteTable;
}

/// As commits record it.
const char* OperationName(Operation operation);
const char* ActionOf(const TableConfig& config, bool replaces);
bool LooksKeysUp(const TableConfig& config, Operation operation);

/// Lists the groups of the footprint's partitions or, if it replaces the table, of all, which it
/// then has too. With `drops`, a partition that has none gets a notice.
Status ListReplaced(const Snapshot& snapshot, bool drops, Footprint& footprint,
                    CommitMetadata& metadata);

void AddCounts(const std::vector<WriteStat>& stats, CommitResult& result);

}  // namespace cowl
