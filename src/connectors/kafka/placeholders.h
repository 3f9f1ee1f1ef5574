#pragma once

#include "stream/changes.h"

namespace cowl {

/// As a text, as bytes in each mode, as a UUID, or as the JSON of an array or a map of those.
bool IsPlaceholderText(std::string_view text);

/// Notes where a column has Debezium's stand-in for a large value that has not changed.
void FindOmitted(const arrow::Array& values, int column, Changes& changes);

}  // namespace cowl
