#pragma once

#include "metadata/definitions.h"
#include "metadata/index_changes.h"
#include "read/stored_file.h"

namespace cowl {

/// One for each indexed column, in order.
using ColumnRanges = std::vector<ColumnRange>;

/// Takes the statistics of files and partitions. Thread-safe.
class StatsTaker {
 public:
  /// The snapshot has the schema that the files are to be read under.
  StatsTaker(std::shared_ptr<const Snapshot> snapshot, const IndexDefinitions& definitions);

  const arrow::FieldVector& columns() const { return columns_; }
  Result<ColumnRanges> Measure(const StoredFile& stored) const;
  /// Puts each file's records in `changes`, if that is given, and returns each partition's sums.
  Result<std::map<std::string, ColumnRanges>> MeasureAll(const std::vector<StoredFile>& files,
                                                         IndexChanges* changes) const;

 private:
  /// Returns the columns that the footer does not tell of.
  Result<std::vector<size_t>> ReadFooter(const DataFile& base, ColumnRanges& ranges) const;

  std::shared_ptr<const Snapshot> snapshot_;
  arrow::FieldVector columns_;
  Result<arrow::FieldVector> seen_by_java_;
  int version_;
};

/// `sum` may be empty.
void AddRanges(ColumnRanges& sum, const ColumnRanges& more);
Status PutPartitionStats(const std::string& partition, const ColumnRanges& ranges, bool is_tight,
                         IndexChanges& changes);

}  // namespace cowl
