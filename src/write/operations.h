#pragma once

#include "cowl/transaction.h"
#include "write/pending_commit.h"

// What each operation means, wherever its files are written.
namespace cowl {

inline bool Merges(Operation operation) {
  return operation == Operation::kUpsert || operation == Operation::kDelete;
}

inline bool Overwrites(Operation operation) {
  return operation == Operation::kOverwrite || operation == Operation::kOverwriteTable;
}

const char* ActionOf(const TableConfig& config, bool replaces);
bool LooksKeysUp(const TableConfig& config, Operation operation);

/// A write whose tasks have written their files.
struct FinishedWrite {
  Operation operation = Operation::kUpsert;
  /// It is an overwrite with no rows.
  bool drops_partitions = false;
  /// The table's Avro schema after the write.
  std::string schema;
  int64_t rows = 0;
  /// An overwrite replaces its `replaced_partitions`.
  Footprint footprint;
  std::map<std::string, PositionChange> positions;
  /// As in Transaction::BeforePublishing; it may be null.
  std::function<Status()> last_step;
};

/// Completes the commit, which has the statistics of all the write's tasks.
Result<CommitResult> PublishWrite(PendingCommit& commit, FinishedWrite write);

/// The counts of a commit that has completed at that instant.
CommitResult ResultOf(PendingCommit& commit, Instant instant);

}  // namespace cowl
