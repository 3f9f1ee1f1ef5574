#pragma once

#include "table/locked_table.h"

namespace cowl {

/// The instants that can leave the active timeline, oldest first. With `when_due`, none until
/// there are enough to be worth it.
Result<std::vector<Instant>> PlanArchival(const Snapshot& snapshot, bool when_due);

/// The times that data files are named for, but for the archived ones. It lists every partition,
/// and needs no lock.
Result<std::set<std::string>> ListRecentWriters(const Snapshot& snapshot);

/// `instants` is left with those that went. The table needs a Reload afterwards.
Status RunArchival(LockedTable& table, std::vector<Instant>& instants,
                   std::set<std::string> writers);

}  // namespace cowl
