#pragma once

#include "cdc/captured_table.h"

namespace cowl {

/// Gives the streaming tables' pipelines the changes that their log does not list: the rows that
/// foreign keys' actions have reached since the last commit, and keyless tables' deletes. A chain
/// of keys is followed through the tables that hold its middle. A table for which the result may
/// not be exact is doubted. It is for a boundary, after all earlier commits have ended.
Status ReplayUnlistedChanges(CapturedTables& tables, Database& database, uint64_t boundary);

}  // namespace cowl
