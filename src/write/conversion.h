#pragma once

#include <functional>
#include <vector>

#include "base/status.h"

namespace cowl {

/// For each wanted field, the index of the one with its name in any letter case, or -1.
std::vector<int> MatchColumns(const arrow::FieldVector& wanted, const arrow::FieldVector& among);

/// The values with `change` applied to each part that is not nested. It may give other types.
Result<ArrayPtr> MapLeaves(const ArrayPtr& values,
                           const std::function<Result<ArrayPtr>(const ArrayPtr&)>& change);

/// Cuts times and durations of nanoseconds to the microseconds that Hudi holds. Sets `is_cut` if
/// that changes one.
Result<ArrayPtr> WithoutNanoseconds(const ArrayPtr& values, bool& is_cut);
std::string NanosecondsNotice(const std::string& column);

/// Gives input values a column's type without changing any of them. Errors name the column and,
/// if one value is to blame, carry its row.
Result<ArrayPtr> Convert(const ArrayPtr& values, const arrow::Field& column);

}  // namespace cowl
