#pragma once

#include "write/key_join.h"

namespace cowl {

/// Gives batches of StoredColumn from the groups that are not blind, on any thread. `filter_of`
/// takes a partition.
Status ReadStoredKeys(GroupPlans& groups,
                      const std::function<std::shared_ptr<const RowFilter>(int32_t)>& filter_of,
                      const std::function<Status(const BatchPtr&)>& visit);

/// Makes blind the groups that hold none of the keys, and those whose keys `join`, if there is one,
/// takes on trust. Returns whether the index could tell.
Result<bool> ConsultRecordIndex(GroupPlans& groups,
                                const std::function<std::vector<std::string_view>()>& keys,
                                KeyJoin* join = nullptr);

/// Staged rows wait by partition bucket, in arrival order, with their keys apart, until all have
/// come.
class KeyLookup {
 public:
  KeyLookup(Context& context, int64_t piece_bytes);

  /// `stored` is what is to be written for the rows; null for a batch of deletes.
  Status Stage(const PreparedRows& rows, const BatchPtr& stored);
  bool has_deletes() const { return has_deletes_; }

  /// Looks the keys up in the groups that are loaded and not blind, fills in their plans, and
  /// sorts the winning rows into `routed` by GroupTarget and ZoneTarget. Call it once.
  Status Route(GroupPlans& groups, const JoinRules& rules, Shuffle& routed);

 private:
  Status JoinInMemory(GroupPlans& groups, const JoinRules& rules, Pieces incoming);
  Status JoinInShards(GroupPlans& groups, const JoinRules& rules, Pieces incoming, int32_t rounds);
  Status Keep(KeyJoin& join);
  Status SortRows(Shuffle& routed);

  Context& context_;
  Shuffle rows_;
  Shuffle keys_;
  /// By partition bucket: how many rows it has; and once all have come, how many the partition
  /// buckets before it have.
  std::vector<int64_t> partition_bucket_rows_;
  int64_t row_count_ = 0;
  bool has_deletes_ = false;
  /// (row, target) pairs, by the row's window.
  Shuffle routes_;
  Shuffle tombstones_;
};

}  // namespace cowl
