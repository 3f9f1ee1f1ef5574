#pragma once

#include "metadata/index_changes.h"
#include "table/snapshot.h"

namespace cowl {

/// Visits the record keys of a slice's live rows.
Status VisitKeys(const std::shared_ptr<const Snapshot>& snapshot, const FileSlice& slice,
                 const std::function<Status(std::string_view)>& visit);

/// Puts every key of the slices.
Status IndexSlices(const std::shared_ptr<const Snapshot>& snapshot,
                   const std::vector<FileSlice>& slices, IndexChanges& changes);

/// Finds the keys that a commit, which began at the snapshot, brings to groups and takes from them.
Status IndexCommit(const std::shared_ptr<const Snapshot>& snapshot, const std::string& time,
                   const CommitMetadata& commit, IndexChanges& changes);

}  // namespace cowl
