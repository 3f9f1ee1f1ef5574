#pragma once

#include "cowl/services.h"
#include "write/base_sink.h"

namespace cowl {

/// By partition.
using ClusteringGroups = std::map<std::string, std::vector<FileSlice>>;

/// Small files, where merging them would leave fewer. With `all`, every file.
Result<ClusteringGroups> ChooseForClustering(const Snapshot& snapshot,
                                             const std::vector<FileSlice>& slices, bool all);

/// Copies the slices' rows, with their commit times, into the sink and finishes it.
Status MergeSlices(WriteContext& context, const std::vector<FileSlice>& slices,
                   const std::vector<std::string>& sort_by, BaseSink& sink);

/// Runs a clustering if the table asks for them and one is due. Returns whether it did.
Result<bool> ClusterIfDue(const Snapshot& snapshot);

/// Takes the content of a requested file. Cowl's own plans last no longer than their writer.
bool IsOthersClustering(const Json& request);

}  // namespace cowl
