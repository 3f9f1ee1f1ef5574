#pragma once

#include <random>

#include "base/shuffle.h"
#include "read/merge.h"

namespace cowl {

/// Sorts more rows than memory holds: it samples them, parts them into ranges, and sorts each.
class Sorter {
 public:
  /// The last of `columns` should be unique, or one range may outgrow memory. Nulls come first.
  Sorter(Context& context, std::vector<int> columns)
      : context_(context),
        columns_(std::move(columns)),
        share_bytes_(std::min(context.working_bytes / 4, 256 * kMiB)),
        rows_(context, share_bytes_) {}

  Status Add(const BatchPtr& rows);
  /// Call it once.
  Status Drain(const std::function<Status(const BatchPtr&)>& visit);

 private:
  Ordering OrderOf(const arrow::RecordBatch& rows) const;
  RowRuns Sort(const arrow::RecordBatchVector& batches) const;
  Result<BatchPtr> TakeSplitters(int64_t ranges);
  Status DrainRange(Pieces pieces, const std::function<Status(const BatchPtr&)>& visit) const;

  Context& context_;
  std::vector<int> columns_;
  int64_t share_bytes_;
  Shuffle rows_;
  int64_t unsampled_bytes_ = 0;
  arrow::RecordBatchVector samples_;
  std::minstd_rand random_{1};  // NOLINT(bugprone-random-generator-seed): any fixed order will do.
};

}  // namespace cowl
