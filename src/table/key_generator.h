#pragma once

#include <optional>
#include <string>
#include <vector>

#include "table/time_partitioner.h"

namespace cowl {

/// The distinct partition paths of a batch, and each row's.
struct RowPartitions {
  std::vector<std::string> paths;
  std::vector<int32_t> of_row;
};

/// Builds record keys, partition paths and bucket numbers as Java does. Batches have the table's
/// types; errors carry their row. Thread-safe.
class KeyGenerator {
 public:
  static Result<KeyGenerator> Make(const TableConfig& config);

  const TableConfig& config() const { return config_; }

  Result<ArrayPtr> RecordKeys(const arrow::RecordBatch& rows) const;
  Result<RowPartitions> Partitions(const arrow::RecordBatch& rows) const;
  int32_t Bucket(std::string_view key) const;

 private:
  TableConfig config_;
  std::optional<TimePartitioner> time_;
};

/// The bucket that a file id names, if it has a bucket's form.
std::optional<int32_t> BucketOfFileId(std::string_view file_id);

}  // namespace cowl
