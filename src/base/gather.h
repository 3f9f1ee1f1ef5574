#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/status.h"

namespace cowl {

/// Consecutive rows of one of several batches.
struct RowRun {
  int32_t batch;
  int32_t row;
  int32_t count;
};

using RowRuns = std::vector<RowRun>;

inline void AddRow(RowRuns& runs, int32_t batch, int32_t row) {
  if (!runs.empty() && runs.back().batch == batch && runs.back().row + runs.back().count == row) {
    ++runs.back().count;
  } else {
    runs.push_back({batch, row, 1});
  }
}

/// Copies the runs' rows, in order. Sources that no run names may be null. A single run is sliced
/// rather than copied.
Result<ArrayPtr> Gather(const TypePtr& type, const arrow::ArrayVector& sources,
                        std::span<const RowRun> runs);
Result<BatchPtr> Gather(const SchemaPtr& schema, const arrow::RecordBatchVector& sources,
                        std::span<const RowRun> runs);
Result<BatchPtr> Gather(const BatchPtr& source, std::span<const RowRun> runs);

/// The bytes of the batch's own rows, which for a slice are fewer than its buffers'.
int64_t RowBytes(const arrow::RecordBatch& batch);

}  // namespace cowl
