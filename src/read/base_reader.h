#pragma once

#include <memory>
#include <vector>

#include "read/conform.h"
#include "read/row_filter.h"

namespace cowl {

struct BaseRequest {
  SchemaPtr columns;
  /// Row groups that cannot match it are skipped. May be null.
  const RowFilter* filter = nullptr;
  /// Skip only by conditions that all versions of a key agree on.
  bool only_by_key = false;
  /// Which share of the row groups to read.
  int part = 0;
  int parts = 1;
  bool lossless = false;
};

/// Streams a base file in the table's types. The snapshot and the filter must outlive it.
class BaseReader {
 public:
  static Result<std::shared_ptr<ParquetFile>> OpenFile(const Snapshot& snapshot,
                                                       const DataFile& base);

  BaseReader(const Snapshot& snapshot, const FileSlice& slice, std::shared_ptr<ParquetFile> file,
             BaseRequest request);

  /// Null at the end.
  Result<BatchPtr> Next();
  /// The place in the file of the last batch's first row.
  int64_t position() const { return position_; }

 private:
  Result<bool> IsNeeded(int row_group);
  Result<bool> HasMatch(int row_group, int column, const RowFilter::Condition& condition);

  const Snapshot& snapshot_;
  const FileSlice& slice_;
  std::shared_ptr<ParquetFile> file_;
  BaseRequest request_;
  FileColumns mapping_;
  std::vector<int> stored_columns_;

  int next_row_group_ = 0;
  std::unique_ptr<arrow::RecordBatchReader> reader_;
  int64_t position_ = 0;
  int64_t next_position_ = 0;
};

}  // namespace cowl
