#pragma once

#include "base/status.h"
#include "cowl/table.h"

namespace cowl {

/// A database's log decides which version of a row is the last, whatever an ordering column says.
/// So a table that no other kind of stream writes, and that was not asked to merge by event time,
/// is given commit-time ordering, by which other engines then merge it too.
Result<std::shared_ptr<Table>> InLogOrder(std::shared_ptr<Table> table);

}  // namespace cowl
