#pragma once

#include "table/locked_table.h"

namespace cowl {

/// Takes the lock of a writable table, and finishes or rolls back what dead writers left.
/// Unless `upgrading`, it also builds the indexes that are wanted.
Result<LockedTable> LockAndRecover(const std::shared_ptr<const TableStore>& store,
                                   bool upgrading = false);

/// The latest snapshot of a writable table, recovered. It takes the lock only if it must.
Result<std::shared_ptr<const Snapshot>> LoadForWriting(
    const std::shared_ptr<const TableStore>& store);

/// Runs a service that deletes. `work` gets no table in a dry run, and must then change nothing.
Status RunDeleting(const std::shared_ptr<const TableStore>& store, bool dry_run,
                   const std::function<Status(const Snapshot&, LockedTable*)>& work);

/// Fails with a conflict if a writer is at work on the table.
Status CheckNoLiveWriter(const Snapshot& snapshot);

}  // namespace cowl
