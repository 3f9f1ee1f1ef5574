#pragma once

#include <deque>
#include <vector>

#include "base/shuffle.h"
#include "table/snapshot.h"
#include "write/row_preparer.h"

namespace cowl {

/// A MERGE_ON_READ group this small is rewritten to take new keys even if that merges its logs.
constexpr int64_t kTinyGroupBytes = 16 * kMiB;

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
