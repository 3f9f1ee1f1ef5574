#pragma once

#include "read/merge.h"
#include "spill/shuffle.h"

namespace cowl {

/// Sorts more rows than memory holds: it samples them, parts them into ranges, and sorts each.
class Sorter {
 public:
  /// The last of `columns` should be unique, or one range may outgrow memory. Nulls come first.
  Sorter(Context& context, std::vector<int> columns)
      : context_(context), columns_(std::move(columns)), rows_(context, Share()) {}

  Status Add(const BatchPtr& rows);
  /// Call it once.
  Status Drain(const std::function<Status(const BatchPtr&)>& visit);

 private:
  int64_t Share() const { return std::min(context_.working_bytes / 4, 256 * kMiB); }
  Ordering OrderOf(const arrow::RecordBatch& rows) const;
  RowRuns Sort(const arrow::RecordBatchVector& batches) const;
  Status DrainRange(Pieces pieces, const std::function<Status(const BatchPtr&)>& visit) const;

  Context& context_;
  std::vector<int> columns_;
  Shuffle rows_;
};

}  // namespace cowl
