#pragma once

#include "base/status.h"

namespace cowl {

/// Gives the values another type of the same layout, as Arrow's View does. The result has no nulls
/// in the required members of its null structs, which View and Parquet's writer would refuse.
Result<ArrayPtr> ViewAs(const ArrayPtr& values, const TypePtr& type);

}  // namespace cowl
