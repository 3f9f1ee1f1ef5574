#pragma once

#include "table/snapshot.h"

namespace cowl {

/// A file or folder, and what is wrong.
using AuditFindings = std::vector<std::pair<std::string, std::string>>;

/// Compares each index with the slices that listing finds, which must be readable.
Result<AuditFindings> AuditMetadata(const std::shared_ptr<const Snapshot>& snapshot,
                                    const std::vector<FileSlice>& slices);

}  // namespace cowl
