#pragma once

#include "base/status.h"
#include "cowl/table.h"

namespace cowl {

/// Gives a table the record key that a new one would get by the options `as_new`, and opens it
/// again with `options`. Its stored rows keep
/// their keys, so its next commit must be a rebuild, with the `columns`.
Result<std::shared_ptr<Table>> ChangeKey(const Table& table, const arrow::Schema& columns,
                                         const TableOptions& as_new, const TableOptions& options);

}  // namespace cowl
