#pragma once

#include "metadata/column_stats.h"
#include "table/locked_table.h"

// Each commit and clean of a table has a delta commit of the same time in its metadata table, which
// completes first and counts once the table's does.
namespace cowl {

class MetadataTable;

class MetadataUpdate {
 public:
  /// Reads the commit's files, and needs no lock. `snapshot` is where the commit began. Null if the
  /// table has no metadata table.
  static Result<std::unique_ptr<MetadataUpdate>> ForCommit(std::shared_ptr<const Snapshot> snapshot,
                                                           const std::string& time,
                                                           const CommitMetadata& commit);

  /// For after the files are deleted.
  static Status PublishClean(LockedTable& table, const std::string& time,
                             const FilesByPartition& files);

  /// Call it once. It replaces what an earlier try of the instant left.
  Status Publish(LockedTable& table);

 private:
  MetadataUpdate(std::shared_ptr<const Snapshot> snapshot, std::string time);
  Status MeasureFiles(const CommitMetadata& commit);
  Status UpdatePartitionStats(const LockedTable& table, const MetadataTable& metadata);
  Status Remeasure(const Snapshot& now, const std::string& partition, ColumnRanges ranges);

  std::shared_ptr<const Snapshot> snapshot_;
  std::string time_;
  MetadataChanges changes_;
  /// The taker for the files of earlier commits.
  std::optional<StatsTaker> stats_;
  /// Of the new files, for each partition whose rows change.
  std::map<std::string, ColumnRanges> sums_;
  /// The partitions that are measured whole, each with the file groups that it loses.
  std::map<std::string, std::vector<std::string>> replaced_;
};

/// Whether the metadata table can forget a write that is to be undone. If not, it must be built
/// anew.
Result<bool> CanForgetInMetadata(const LockedTable& table, const Instant& write);
/// Forgets it, or suspends the metadata table. The table's own instant must not be completed.
Status ForgetInMetadata(LockedTable& table, const std::string& time);

}  // namespace cowl
