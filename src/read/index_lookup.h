#pragma once

#include "read/row_filter.h"

// What the metadata table's indexes spare a reader. One that cannot be read only costs time.
namespace cowl {

using KeysByGroup = std::map<GroupId, std::vector<std::string_view>>;

/// Those of these record keys that each file group holds. Unset if the record index cannot tell.
Result<std::optional<KeysByGroup>> LocateKeys(const Snapshot& snapshot,
                                              std::vector<std::string_view> keys);

/// Takes out the slices that can have no row that matches.
Status SkipByIndexes(const Snapshot& snapshot, const RowFilter& filter,
                     std::vector<FileSlice>& slices);

}  // namespace cowl
