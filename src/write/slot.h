#pragma once

#include "base/key_table.h"
#include "table/key_generator.h"
#include "table/snapshot.h"

// A write that tasks in several processes share. Every file group belongs to one of its slots, and
// only that slot's task may write to it.
namespace cowl {

struct Slot {
  /// -1 owns nothing.
  int32_t index = -1;
  int32_t count = 1;

  static int32_t OfKey(std::string_view key, int32_t count) {
    // Not by ShardOf's bits, or a task's keys would all fall in one of its own shards.
    return static_cast<int32_t>(HashKey(key, 1) % count);
  }

  static int32_t OfBucket(std::string_view partition, int32_t bucket, int32_t count) {
    return (OfKey(partition, count) + bucket) % count;
  }

  static int32_t OfGroup(const TableConfig& config, const FileSlice& slice, int32_t count) {
    if (config.index != IndexType::kBucket) return OfKey(slice.file_id, count);
    return OfBucket(slice.partition, BucketOfFileId(slice.file_id).value_or(0), count);
  }
};

}  // namespace cowl
