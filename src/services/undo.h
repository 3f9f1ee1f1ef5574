#pragma once

#include <set>

#include "table/locked_table.h"

// Removing writes from a table: what rollback, restore and recovery share.
namespace cowl {

/// What some writes left in the partitions.
struct Remains {
  /// Looks in every partition, unless `partitions` is given.
  static Result<Remains> Find(const Snapshot& snapshot, const std::set<std::string>& times,
                              std::optional<std::vector<std::string>> partitions = {});

  Status Remove(LockedTable& table, const std::string& undo_time) const;

  /// Before version 8: a new log, to cancel a write's blocks in logs that others share.
  struct Cancellation {
    std::string partition;
    DataFileName log;
    std::string target;
  };

  FilesByPartition files;
  std::vector<Cancellation> cancellations;
};

/// Rolls back one write, completed or not. A pending compaction keeps its plan unless `drop_plan`.
/// The table needs a Reload afterwards, as it does after the next two.
Status RollBack(LockedTable& table, const Instant& target, const Remains& remains, bool drop_plan);

/// Rolls back `targets`, which are newest first, at one stroke.
Status RestoreTo(LockedTable& table, const std::string& savepoint,
                 const std::vector<Instant>& targets, const Remains& remains);

/// Carries out a rollback or a restore that its writer died in.
Status ResumeUndo(LockedTable& table, const Instant& undo);

}  // namespace cowl
