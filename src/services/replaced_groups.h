#pragma once

#include "table/snapshot.h"

// An active replacecommit is all that says that its groups are dead, and their files are kept for
// an hour. So that archival need not wait for that, each group can be given a marker: a last base
// file with no rows, named for the replacecommit. Any engine then finds the group empty from that
// time on.
namespace cowl {

/// The groups that the commit replaced, and that still have files but no marker.
Result<std::vector<GroupId>> UnmarkedGroups(const Snapshot& snapshot, const TimelineEntry& commit);

/// A bucket may have only one group, and a metadata table would not list the markers.
bool CanMarkReplacedGroups(const TableConfig& config);

/// Writes the markers that the commit lacks. The table must be locked.
Status MarkReplacedGroups(const Snapshot& snapshot, const TimelineEntry& commit);

}  // namespace cowl
