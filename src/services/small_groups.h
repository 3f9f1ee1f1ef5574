#pragma once

#include "table/snapshot.h"

namespace cowl {

/// Of a partition's slices, those that are due to become one, smallest first. Each row that is
/// copied lands in a file at least four times as large, so a row is copied about five times in its
/// life, and a partition has at most about 30 files that are under a quarter full.
std::vector<FileSlice> ChooseSmallGroups(const TableConfig& config, std::vector<FileSlice> slices);

/// Merges the small groups of the partitions where the latest commit began a file. Returns whether
/// it committed.
///
/// The rows move into the largest of the groups, and the others get an empty base file and take new
/// keys again later. That is an ordinary commit: a replacecommit would keep the timeline from being
/// archived until the replaced files are cleaned.
Result<bool> MergeSmallGroups(const std::shared_ptr<const Snapshot>& snapshot);

}  // namespace cowl
