#pragma once

#include "cowl/services.h"
#include "write/pending_commit.h"

namespace cowl {

/// The slices that the table's trigger says to compact now. Unless `everywhere`, the default
/// trigger looks only where the active commits have written logs.
Result<std::vector<FileSlice>> DueCompaction(const Snapshot& snapshot, bool everywhere);

/// The slices whose oldest log is too old, whatever the trigger.
Result<std::vector<FileSlice>> OverdueCompaction(const Snapshot& snapshot);

/// Since when a reader of base files alone has missed changes; the infinite future if it has not.
Result<absl::Time> OldestLogTime(const Snapshot& snapshot);

/// Returns the plan's time, or empty if there are no slices. The table needs a Reload afterwards.
Result<std::string> ScheduleCompaction(LockedTable& table, const std::vector<FileSlice>& slices);

/// Whether a compaction is requested, and so waits for someone to run it.
bool HasWaitingCompaction(const Timeline& timeline);

/// The oldest that waits and that no other writer is taking up, or null.
Result<std::unique_ptr<PendingCommit>> AdoptCompaction(
    const std::shared_ptr<const TableStore>& store);

/// Those of a pending compaction that are still in use, in order.
Result<std::vector<GroupId>> CompactedGroups(const Snapshot& snapshot, const std::string& time);
/// Writes their new base files.
Status CompactGroups(PendingCommit& commit, const std::vector<GroupId>& groups);

/// Runs the waiting compactions, oldest first.
Status RunCompactions(const std::shared_ptr<const TableStore>& store, Effects& effects);

}  // namespace cowl
