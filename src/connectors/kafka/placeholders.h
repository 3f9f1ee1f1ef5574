#pragma once

#include "stream/changes.h"

namespace cowl {

/// Notes where a column has Debezium's stand-in for a large value that has not changed.
void FindOmitted(const arrow::Array& values, int column, Changes& changes);

}  // namespace cowl
