#pragma once

#include <map>
#include <string>
#include <vector>

#include "table/key_generator.h"

namespace cowl {

/// Where a new key would go: a partition, and a bucket in it if the table has them.
struct PartitionBucket {
  int32_t partition;
  int32_t bucket;
};

/// Numbers the partitions and partition buckets that a write meets.
class PartitionBuckets {
 public:
  int32_t AddPartition(const std::string& path);
  int32_t AddPartitionBucket(int32_t partition, int32_t bucket);

  const std::vector<std::string>& partitions() const { return partitions_; }
  int32_t size() const { return static_cast<int32_t>(partition_buckets_.size()); }
  const PartitionBucket& operator[](int32_t partition_bucket) const {
    return partition_buckets_[partition_bucket];
  }

 private:
  std::vector<std::string> partitions_;
  std::map<std::string, int32_t> partition_ids_;
  std::vector<PartitionBucket> partition_buckets_;
  std::vector<std::vector<int32_t>> partition_bucket_ids_;
};

struct PreparedRows {
  /// In the table's schema; for deletes, only the columns that find a row.
  BatchPtr data;
  /// Null if the table generates them.
  ArrayPtr keys;
  arrow::ArrayVector ordering;
  std::vector<int32_t> partition_buckets;
  /// ChangeFlag bits.
  std::vector<uint8_t> flags;
};

/// Turns input batches into the table's types and works out where each row belongs.
class RowPreparer {
 public:
  /// Refuses input that lacks one of the first `old_columns`; later ones have no values to lose.
  static Result<RowPreparer> Make(const KeyGenerator& generator, const SchemaPtr& schema,
                                  int old_columns, const arrow::Schema& input, bool deleting);

  /// Deletes that do not name their partition must be looked for in all.
  bool knows_partitions() const { return knows_partitions_; }

  /// Errors carry their row.
  Result<PreparedRows> Prepare(const arrow::RecordBatch& input,
                               PartitionBuckets& partition_buckets) const;

 private:
  Status SetFlags(const arrow::RecordBatch& input, PreparedRows& rows) const;

  const KeyGenerator* generator_ = nullptr;
  bool deleting_ = false;
  bool knows_partitions_ = true;
  SchemaPtr columns_;
  std::vector<int> sources_;
  int flag_source_ = -1;
  int key_source_ = -1;
};

}  // namespace cowl
