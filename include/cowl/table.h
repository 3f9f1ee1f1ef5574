#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <arrow/result.h>
#include <arrow/type_fwd.h>

#include "cowl/instant.h"
#include "cowl/runtime.h"

namespace cowl {

class TableStore;

enum class TableType { kCopyOnWrite, kMergeOnRead };

/// What is left unset comes from the stored table or, for a new one, from the defaults.
struct TableOptions {
  /// Record key columns. With none, keys are generated and every row is new.
  std::vector<std::string> key;
  /// The row with the greatest value wins. With none, the last write wins.
  std::vector<std::string> ordering;
  std::vector<std::string> partition;
  std::optional<TableType> type;
  /// Hudi's own option keys; see docs/options.md.
  std::map<std::string, std::string> properties;
  std::shared_ptr<Runtime> runtime;
};

/// A Hudi table. It holds no snapshot: each call, scan and transaction sees the latest commit.
/// Its path may be a URI; see docs/storage.md. Thread-safe.
class Table {
 public:
  /// Refuses a folder that holds anything. `schema` is without the meta columns.
  static arrow::Result<std::shared_ptr<Table>> Create(const std::string& path,
                                                      const arrow::Schema& schema,
                                                      const TableOptions& options = {});

  /// The same for a first write of such rows: every column may hold nulls, and
  /// `_hoodie_is_deleted` is not stored.
  static arrow::Result<std::shared_ptr<Table>> CreateFor(const std::string& path,
                                                         const arrow::Schema& rows,
                                                         const TableOptions& options = {});

  /// Refuses options that contradict the stored table.
  static arrow::Result<std::shared_ptr<Table>> Open(const std::string& path,
                                                    const TableOptions& options = {});

  /// Of the options, only those for reaching storage count.
  static arrow::Result<bool> Exists(const std::string& path, const TableOptions& options = {});

  const std::string& path() const;
  TableType type() const;
  int version() const;
  const std::vector<std::string>& key() const;
  const std::vector<std::string>& ordering() const;
  const std::vector<std::string>& partition() const;

  /// The latest schema, without the meta columns.
  arrow::Result<std::shared_ptr<arrow::Schema>> ReadSchema() const;

  /// The source positions that transactions have set, by name.
  arrow::Result<std::map<std::string, std::string>> ReadPositions() const;

  /// One row an instant, archived ones included, oldest first; see docs/reading.md.
  arrow::Result<std::shared_ptr<arrow::RecordBatch>> ReadTimeline() const;

  /// One row for each base and log file of the latest snapshot; see docs/reading.md.
  arrow::Result<std::shared_ptr<arrow::RecordBatch>> ReadFiles() const;

  /// Undoes Create, unless something has been written or is being written. For a program whose
  /// first write failed. Returns whether the table is gone.
  arrow::Result<bool> RemoveIfNeverWritten();

  /// For Cowl's own layers.
  const std::shared_ptr<TableStore>& store() const { return store_; }

 private:
  explicit Table(std::shared_ptr<TableStore> store) : store_(std::move(store)) {}
  std::shared_ptr<TableStore> store_;
};

}  // namespace cowl
