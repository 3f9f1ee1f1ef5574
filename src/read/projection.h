#pragma once

#include <functional>

#include "cowl/scan.h"
#include "read/row_filter.h"

namespace cowl {

/// A scan request bound to a schema: what to read, and how to turn that into the result.
struct Projection {
  static Result<Projection> Make(const Snapshot& snapshot, const SchemaPtr& schema,
                                 const ScanRequest& request);

  /// Streams what `next` returns until it returns null, filtered and cut to `output`.
  std::shared_ptr<arrow::RecordBatchReader> Stream(std::function<Result<BatchPtr>()> next) const;

  SchemaPtr output;
  /// The output's columns once each, and those that exact filters need.
  SchemaPtr read;
  std::shared_ptr<const RowFilter> filter;
  bool prune_only = false;
};

}  // namespace cowl
