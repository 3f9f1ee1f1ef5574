#pragma once

#include <deque>
#include <vector>

#include "base/shuffle.h"
#include "table/snapshot.h"
#include "write/row_preparer.h"

namespace cowl {

/// A group this small costs little more to rewrite than a new file costs to write.
constexpr int64_t kTinyGroupBytes = 16 << 10;

/// The write token of a base file that has no rows, by which it is known without being opened.
constexpr const char* kEmptiedToken = "0-0-999999";
inline bool IsEmptied(const FileSlice& slice) {
  return slice.base && slice.base->write_token == kEmptiedToken && slice.logs.empty();
}

/// Whether a write rewrites a group to add keys only if the group is tiny, or no larger than they
/// are. MergeSmallGroups then keeps the files few.
bool FillsOnlyTinyGroups(const Snapshot& snapshot);

/// Whether the slice's logs have deletes that still beat older rows, which a rewrite would forget.
Result<bool> HoldsOffLateEvents(const Snapshot& snapshot, const FileSlice& slice);

/// What a write does to an existing file group.
struct GroupPlan {
  FileSlice slice;
  int32_t partition = 0;

  /// By position: stored rows that are updated or deleted.
  std::vector<bool> dropped;
  int64_t updates = 0;
  int64_t deletes = 0;
  /// A log would be merged to another result than the right one.
  bool needs_rewrite = false;
  /// Takes its rows and deletes without a look at its keys.
  bool blind = false;
  /// Another task of the write owns it.
  bool is_foreign = false;

  /// The rows that it takes: updates, then any new keys.
  Pieces rows;
  /// Keys and ordering values, for a delete block.
  Pieces tombstones;
};

/// The file groups that a write may touch, listed a partition at a time.
class GroupPlans {
 public:
  GroupPlans(std::shared_ptr<const Snapshot> snapshot, PartitionBuckets& partition_buckets)
      : snapshot_(std::move(snapshot)), partition_buckets_(partition_buckets) {}

  Status LoadPartition(int32_t partition);

  const std::shared_ptr<const Snapshot>& snapshot() const { return snapshot_; }
  const PartitionBuckets& partition_buckets() const { return partition_buckets_; }
  int32_t size() const { return static_cast<int32_t>(groups_.size()); }
  GroupPlan& operator[](int32_t group) { return groups_[group]; }
  /// Empty unless the partition is loaded.
  const std::vector<int32_t>& InPartition(int32_t partition) const;
  /// The group of a partition bucket of a table with buckets, or -1.
  int32_t OfBucket(const PartitionBucket& partition_bucket) const;

 private:
  std::shared_ptr<const Snapshot> snapshot_;
  PartitionBuckets& partition_buckets_;
  std::deque<GroupPlan> groups_;
  std::map<int32_t, std::vector<int32_t>> by_partition_;
  std::map<std::pair<int32_t, int32_t>, int32_t> by_bucket_;
};

/// A staged row goes to an existing group, or is a new key of its partition bucket. These number
/// both kinds as a Shuffle's targets.
inline int32_t GroupTarget(int32_t group) { return 2 * group; }
inline int32_t PartitionBucketTarget(int32_t partition_bucket) { return 2 * partition_bucket + 1; }

}  // namespace cowl
