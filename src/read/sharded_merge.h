#pragma once

#include <optional>
#include <vector>

#include "read/base_reader.h"
#include "read/log_reader.h"
#include "read/slice_reader.h"

namespace cowl {

/// By position: what each row comes to in a merge, or nullopt if it is superseded.
using RowFates = std::vector<std::optional<RowState>>;

struct SliceFates {
  RowFates base;
  RowFates logs;
};

inline RowState StateOfSurvivor(uint8_t flags) {
  if ((flags & kDeletes) == 0) return RowState::kLive;
  return (flags & kUnordered) != 0 ? RowState::kUnorderedTombstone : RowState::kTombstone;
}

/// Merges whole rows whose keys do not fit in memory, by spilling the keys in shards that do.
/// `keys` asks for the columns that the rule needs.
Result<SliceFates> MergeInShards(const Snapshot& snapshot, const FileSlice& slice,
                                 const MergeRule& rule, const std::vector<LiveBlock>& blocks,
                                 const BaseRequest& keys, int32_t shards);

}  // namespace cowl
