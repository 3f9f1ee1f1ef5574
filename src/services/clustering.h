#pragma once

#include "cowl/services.h"
#include "table/snapshot.h"

namespace cowl {

/// By partition.
using ClusteringGroups = std::map<std::string, std::vector<FileSlice>>;

/// Small files, where merging them would leave fewer. With `all`, every file.
Result<ClusteringGroups> ChooseForClustering(const Snapshot& snapshot,
                                             const std::vector<FileSlice>& slices, bool all);

/// Runs a clustering if the table asks for them and one is due. Returns whether it did.
Result<bool> ClusterIfDue(const Snapshot& snapshot);

/// Takes the content of a requested file. Cowl's own plans last no longer than their writer.
bool IsOthersClustering(const Json& request);

}  // namespace cowl
