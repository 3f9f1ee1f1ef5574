#pragma once

#include "table/snapshot.h"

namespace cowl {

/// With the others' new columns and members, and their wider numbers.
arrow::FieldVector WidenColumns(arrow::FieldVector columns, const arrow::FieldVector& others);

/// `current` after taking rows of `input`: with its new columns, and with numbers widened
/// where the input's are wider and no stored value would change.
Result<TableSchema> EvolveSchema(const std::shared_ptr<const Snapshot>& snapshot,
                                 const TableSchema& current, const arrow::Schema& input);

/// For a commit that replaces every row.
Result<TableSchema> ReplaceSchema(const Snapshot& snapshot, const arrow::Schema& columns);

}  // namespace cowl
