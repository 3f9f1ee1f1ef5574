#pragma once

#include "base/context.h"

namespace cowl {

/// Refuses, with a CapacityError that names its column, a value that is too large to be written
/// within the memory limit.
Status CheckValueSizes(const Context& context, const arrow::RecordBatch& rows);

}  // namespace cowl
