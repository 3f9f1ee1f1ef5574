#pragma once

#include "table/timeline.h"

// Cleaning must write a lock and a plan before it deletes, so a job keeps a small file in reserve
// whose removal makes room for those.

namespace cowl {

/// Makes the reserve if the table is on local disk and has none. A failure is passed over.
void KeepReserve(const TableStore& store);

/// Gives the reserve up and cleans, a few files first. With `shortens_history`, a table that has no
/// option for its retention keeps only its last ten commits. Returns the files that went.
Result<FilesByPartition> CleanFullDisk(const std::shared_ptr<const TableStore>& store,
                                       bool shortens_history);

/// What a job does when its commit meets a full disk. It says what came of it.
void FreeHistory(const std::shared_ptr<const TableStore>& store);

}  // namespace cowl
