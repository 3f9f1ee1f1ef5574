#pragma once

#include <mutex>
#include <optional>

#include "table/positions.h"
#include "table/snapshot.h"
#include "write/conflicts.h"

namespace cowl {

struct PositionChange {
  std::optional<std::string> expected;
  std::string value;
};

/// An instant from requested to completed, with the files made under it. Destroying it before it
/// completes removes them all. CreateFile and AddStat are thread-safe.
class PendingCommit {
 public:
  /// `action` is `commit`, `deltacommit` or `replacecommit`.
  static Result<std::unique_ptr<PendingCommit>> Start(
      const std::shared_ptr<const Snapshot>& snapshot, const std::string& action);
  ~PendingCommit();

  const std::string& time() const { return instant_.time; }

  /// Leaves a marker first, by which a rollback finds the file.
  Result<std::shared_ptr<arrow::io::OutputStream>> CreateFile(const std::string& partition,
                                                              const DataFileName& name,
                                                              bool is_new_group);
  void AddStat(WriteStat stat);
  const std::vector<WriteStat>& stats() const { return stats_; }

  /// Adds the stats and the positions to `metadata` and publishes it, unless it conflicts.
  Result<Instant> Complete(CommitMetadata metadata, const Footprint& footprint,
                           const std::map<std::string, PositionChange>& changes);

 private:
  PendingCommit() = default;
  std::string InstantPath(const Instant& instant) const;
  std::string MarkerFolder() const;
  Status MarkPartitions();
  Status Publish(const Instant& completed, const std::string& content);
  Status Abort();

  std::shared_ptr<const Snapshot> snapshot_;
  Instant instant_;
  bool keep_files_ = false;

  std::mutex mutex_;
  std::vector<std::string> created_;
  std::set<std::string> partitions_;
  std::vector<WriteStat> stats_;
};

}  // namespace cowl
