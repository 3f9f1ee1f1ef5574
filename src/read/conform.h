#pragma once

#include <string>
#include <vector>

#include <arrow/type.h>

#include "base/columns.h"
#include "table/snapshot.h"

namespace cowl {

/// Gives a stored array the table's type. `named` is `target` with struct members named as the
/// file names them.
Result<ArrayPtr> Conform(const ArrayPtr& stored, const TypePtr& named, const TypePtr& target);

/// The value that a partition's folder gives a column, as an array of one; null where the folder
/// does not tell it.
ArrayPtr PartitionValue(const TableConfig& config, const std::string& partition,
                        const arrow::Field& column);

/// Finds the table's columns in one file or log block, however its schema differs. A wanted field
/// may also be a member, as FindPath gives it.
class FileColumns {
 public:
  /// `instant` is when the file was written.
  FileColumns(const Snapshot& snapshot, SchemaPtr wanted, const std::string& partition,
              const std::string& instant);

  /// What the file calls a wanted column or, for a member's path, the column that it is within.
  std::string StoredName(int column) const { return ColumnOfPath(named_[column]->name()); }
  /// Takes a wanted column from a stored one that is known to be equal to it.
  void Redirect(int column, const std::string& stored_name);

  /// Columns that `stored` lacks are null, and false in `present` if that is given.
  Result<BatchPtr> Conform(const arrow::RecordBatch& stored, std::vector<bool>* present = nullptr);

  /// Whether a time partition's column reads as null where Spark stored the folder's name in it.
  bool lenient = false;

 private:
  Result<ArrayPtr> Absent(int column, int64_t rows) const;

  const Snapshot& snapshot_;
  SchemaPtr wanted_;
  std::string partition_;
  arrow::FieldVector named_;
  SchemaPtr bound_;
  std::vector<int> sources_;
};

}  // namespace cowl
