#pragma once

#include "table/locked_table.h"

namespace cowl {

/// Files that were superseded before this time may go. Empty if none may.
Result<std::string> RetainedSince(const Snapshot& snapshot, bool shortens_history = false);

/// A file that the snapshots from `until` on do not need.
struct OldFile {
  DataFile file;
  std::string until;
};

/// The files of a group, given oldest first, that were superseded by a commit before `before`.
Result<std::vector<OldFile>> FindOldFiles(const Snapshot& snapshot, const GroupId& group,
                                          const std::vector<DataFile>& files,
                                          const std::string& before);

/// A savepoint that needs the file, or empty.
std::string SavepointOf(const Timeline& timeline, const OldFile& old);

void AddToPlan(const std::string& partition, const OldFile& old, CleanPlan& plan);

/// Unless `everywhere`, it looks only where the active commits have superseded files. With
/// `shortens_history`, the hour that is kept by default is not.
Result<CleanPlan> PlanClean(const Snapshot& snapshot, bool everywhere,
                            bool shortens_history = false);

/// Does nothing if the plan is empty. The table needs a Reload afterwards.
Status RunClean(LockedTable& table, CleanPlan plan);

/// Adds a clean that deletes nothing, and says again how far back the table can be read. The table
/// needs a Reload afterwards.
Status RestateLatestClean(LockedTable& table);

/// Carries out a clean that its writer died in.
Status FinishClean(LockedTable& table, const Instant& clean);

}  // namespace cowl
