#pragma once

#include "write/locked_table.h"

namespace cowl {

/// The instants that can leave the active timeline, oldest first. With `when_due`, none until
/// there are enough to be worth it.
Result<std::vector<Instant>> PlanArchival(const Snapshot& snapshot, bool when_due);

/// The table needs a Reload afterwards.
Status RunArchival(LockedTable& table, const std::vector<Instant>& instants);

}  // namespace cowl
