#include "write/bucket_count.h"

#include <numeric>
#include <ranges>

#include "metadata/record_index.h"
#include "table/key_generator.h"

namespace cowl {

// A key's hash less its bucket is a multiple of the count.
Result<int> InferBucketCount(const std::shared_ptr<const Snapshot>& snapshot) {
  constexpr int64_t kEnoughKeys = 1000;
  // With fewer, hashes of the wrong fields of a key could agree by chance.
  constexpr int64_t kLeastCompositeKeys = 16;
  const auto is_bucket = [](const WriteStat& stat) {
    return stat.file_id.starts_with("0000") && BucketOfFileId(stat.file_id);
  };
  const auto has_buckets = [&](const TimelineEntry& commit) {
    return std::ranges::any_of(commit.metadata->stats | std::views::take(1), is_bucket);
  };
  TableConfig config = snapshot->config();
  if (config.all.contains(option::kIndex) || config.index == IndexType::kBucket ||
      std::ranges::none_of(snapshot->commits(), has_buckets))
    return 0;
  config.buckets = INT32_MAX;
  ARROW_ASSIGN_OR_RAISE(const KeyGenerator generator, KeyGenerator::Make(config));
  ARROW_ASSIGN_OR_RAISE(const auto slices, snapshot->AllSlices());
  int64_t multiple = 0;
  int64_t keys = 0;
  int highest = 0;
  for (const FileSlice& slice : slices) {
    const std::optional<int32_t> bucket = BucketOfFileId(slice.file_id);
    if (!bucket) return 0;
    highest = std::max(highest, *bucket);
    if (keys >= kEnoughKeys) continue;
    ARROW_RETURN_NOT_OK(VisitKeys(snapshot, slice, [&](std::string_view key) {
      ++keys;
      multiple = std::gcd(multiple, generator.Bucket(key) - *bucket);
      return Status::OK();
    }));
  }
  if (config.key_fields.size() > 1 && keys < kLeastCompositeKeys) return 0;
  int found = 0;
  for (int count = highest + 1; count <= kMaxBuckets; ++count) {
    if (multiple % count == 0 && std::exchange(found, count) != 0) return 0;
  }
  return found;
}

}  // namespace cowl
