#include "write/write_plan.h"

#include "read/log_reader.h"

namespace cowl {

bool FillsOnlyTinyGroups(const Snapshot& snapshot) {
  const TableConfig& config = snapshot.config();
  // Java would read rows that move between groups as changes in a table's change log.
  return (config.merge_on_read || snapshot.store().has_job()) && !config.logs_changes &&
         config.index != IndexType::kBucket;
}

Result<bool> HoldsOffLateEvents(const Snapshot& snapshot, const FileSlice& slice) {
  return snapshot.config().merge.ordering.empty() ? false : HasDeletes(snapshot, slice);
}

Status GroupPlans::LoadPartition(int32_t partition) {
  const auto [entry, added] = by_partition_.try_emplace(partition);
  if (!added) return Status::OK();
  const TableConfig& config = snapshot_->config();
  ARROW_ASSIGN_OR_RAISE(auto slices, snapshot_->Slices(partition_buckets_.partitions()[partition]));
  for (FileSlice& slice : slices) {
    const std::optional<int32_t> bucket = BucketOfFileId(slice.file_id);
    if (config.index == IndexType::kBucket &&
        (!bucket || *bucket >= config.buckets ||
         !by_bucket_.try_emplace({partition, *bucket}, size()).second)) {
      return Status::Invalid(snapshot_->store().PathOf(slice.partition), " is not laid out in ",
                             config.buckets, " buckets (it has the file group ", slice.file_id,
                             "); give the index options that the table was written with");
    }
    entry->second.push_back(size());
    groups_.push_back({std::move(slice), partition});
  }
  return Status::OK();
}

const std::vector<int32_t>& GroupPlans::InPartition(int32_t partition) const {
  static const std::vector<int32_t> none;
  const auto found = by_partition_.find(partition);
  return found == by_partition_.end() ? none : found->second;
}

int32_t GroupPlans::OfBucket(const PartitionBucket& partition_bucket) const {
  const auto found = by_bucket_.find({partition_bucket.partition, partition_bucket.bucket});
  return found == by_bucket_.end() ? -1 : found->second;
}

}  // namespace cowl
