#pragma once

#include <string>
#include <variant>
#include <vector>

#include "base/status.h"

// Small reports, built a row at a time.
namespace cowl {

/// A number stands for any type that is held as one.
using Cell = std::variant<std::monostate, std::string, int64_t>;
using CellRows = std::vector<std::vector<Cell>>;

inline Cell TextOrNull(const std::string& text) { return text.empty() ? Cell() : Cell(text); }

Result<BatchPtr> ToBatch(const arrow::FieldVector& fields, const CellRows& rows);

}  // namespace cowl
