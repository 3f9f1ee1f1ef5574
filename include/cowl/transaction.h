#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <arrow/result.h>
#include <arrow/type_fwd.h>

#include "cowl/errors.h"
#include "cowl/instant.h"
#include "cowl/table.h"

namespace cowl {

enum class Operation {
  kUpsert,          ///< Adds new keys and merges known ones by the table's merge mode.
  kInsert,          ///< Appends without looking keys up, filling small files first.
  kBulkInsert,      ///< Appends to new files.
  kDelete,          ///< Needs only the key columns, and the partition's if it is to be quick.
  kOverwrite,       ///< Replaces the partitions that the rows fall in.
  kOverwriteTable,  ///< Replaces everything.
};

struct CommitResult {
  Instant instant;
  int64_t rows_received = 0;
  /// MERGE_ON_READ tables with buckets write without looking keys up, and count those as updated.
  int64_t rows_inserted = 0;
  int64_t rows_updated = 0;
  int64_t rows_deleted = 0;
  int64_t files_written = 0;
  int64_t bytes_written = 0;
};

/// One atomic change to a table: readers see all of its rows or none of them.
///
/// Use it from one thread at a time. After any error it cannot commit. Destroying it uncommitted
/// removes whatever it wrote.
class Transaction {
 public:
  /// Starts from the latest commit, having cleared up after dead writers. Returns NotImplemented,
  /// before writing, if the table uses a feature that Cowl cannot preserve.
  static arrow::Result<std::unique_ptr<Transaction>> Begin(const Table& table);

  /// Begins, lets `stage` write, and commits; after a conflict, does it all again. `stage` must
  /// neither commit nor run another write to the table.
  static arrow::Result<CommitResult> Run(const Table& table,
                                         const std::function<arrow::Status(Transaction&)>& stage);

  virtual ~Transaction() = default;

  /// Drains `rows`, matching columns by name in any letter case. It may be called again with the
  /// same operation; upserts and deletes may also be mixed, and then apply in order. Columns can
  /// be added or widened only until the first row is stored; an empty reader can announce them.
  virtual arrow::Status Write(Operation operation, arrow::RecordBatchReader& rows) = 0;

  /// Removes partitions, given by their paths relative to the table. It may follow an
  /// overwrite, and mixes with no other Write.
  virtual arrow::Status DropPartitions(const std::vector<std::string>& paths) = 0;

  /// Removes every row, stored or written so far; upserts and deletes may follow. It needs a table
  /// with a key, and mixes with no other operation.
  virtual arrow::Status Truncate() = 0;

  /// Truncate, after which the table has just these columns, all nullable. Its key, ordering and
  /// partition columns must be among them. Call it before Write.
  virtual arrow::Status Rebuild(const arrow::Schema& columns) = 0;

  /// Makes this transaction treat the index as global: a row moves if its partition has changed,
  /// and deletes need no partition columns. Call it before Write.
  virtual void FindKeysAnywhere() = 0;

  /// Stores a source position with the commit, provided that the stored one is then `expected`
  /// (nullopt: there is none). Otherwise Commit fails with IsPositionMismatch.
  virtual void SetPosition(const std::string& name, std::optional<std::string> expected,
                           std::string value) = 0;

  /// `step` runs under the table's lock, once no rival can stop the commit. Its error does.
  virtual void BeforePublishing(std::function<arrow::Status()> step) = 0;

  /// Publishes the change durably, then does the upkeep that is due. Call it once. On error nothing
  /// was published, unless IsCommitOutcomeUnknown says that it may be.
  virtual arrow::Result<CommitResult> Commit() = 0;
};

}  // namespace cowl
