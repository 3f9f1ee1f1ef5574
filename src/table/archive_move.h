#pragma once

#include <span>

#include "table/timeline.h"

namespace cowl {

/// Moves completed instants, given oldest first, off a table's timeline or its metadata table's.
/// Needs the table's lock.
Status MoveToArchive(const TableStore& store, const TableConfig& config, const Timeline& timeline,
                     std::span<const Instant> instants);

}  // namespace cowl
