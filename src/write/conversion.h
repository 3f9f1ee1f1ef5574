#pragma once

#include <vector>

#include "base/status.h"

namespace cowl {

/// For each wanted field, the index of the one with its name in any letter case, or -1.
std::vector<int> MatchColumns(const arrow::FieldVector& wanted, const arrow::FieldVector& among);

/// Gives input values a column's type without changing any of them. Errors name the column and,
/// if one value is to blame, carry its row.
Result<ArrayPtr> Convert(const ArrayPtr& values, const arrow::Field& column);

}  // namespace cowl
