#pragma once

#include "table/snapshot.h"

namespace cowl {

/// Spark does not record a bucket index. If the table's files are buckets and its stored keys allow
/// only one number of them, that; or else 0.
Result<int> InferBucketCount(const std::shared_ptr<const Snapshot>& snapshot);

}  // namespace cowl
