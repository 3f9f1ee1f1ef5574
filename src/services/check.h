#pragma once

#include "table/snapshot.h"

namespace cowl {

/// A file group that cannot be read.
struct DamagedGroup {
  GroupId group;
  /// The commit that wrote the bad file. Empty if that cannot be told.
  std::string writer;
};

/// Reads all of the snapshot.
Result<std::vector<DamagedGroup>> FindDamagedGroups(std::shared_ptr<const Snapshot> snapshot);

}  // namespace cowl
