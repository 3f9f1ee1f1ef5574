#pragma once

#include <mutex>
#include <optional>

#include "table/locked_table.h"
#include "table/positions.h"
#include "write/conflicts.h"

namespace cowl {

struct PositionChange {
  std::optional<std::string> expected;
  std::string value;
};

/// A write from requested to completed, with its heartbeat and the files made under it. Destroying
/// it before it completes removes them all. CreateFile and AddStat are thread-safe.
class PendingCommit {
 public:
  /// `action` is `commit`, `deltacommit` or `replacecommit`.
  static Result<std::unique_ptr<PendingCommit>> Start(
      const std::shared_ptr<const Snapshot>& snapshot, const std::string& action);
  /// Takes up a requested compaction or clustering. Null if another writer is running it.
  static Result<std::unique_ptr<PendingCommit>> Adopt(LockedTable& table, const Instant& plan,
                                                      bool keep_plan_on_failure);
  /// For a task of a commit that is open to them. Its files have names of their own, and are all
  /// that it removes.
  static Result<std::unique_ptr<PendingCommit>> Join(
      const std::shared_ptr<const Snapshot>& snapshot, const std::string& time);
  /// Takes up one that was detached.
  static Result<std::unique_ptr<PendingCommit>> Resume(LockedTable& table, const std::string& time);
  ~PendingCommit();

  const std::string& time() const { return instant_.time; }
  const std::shared_ptr<const Snapshot>& snapshot() const { return snapshot_; }
  /// 0, but for a task.
  int32_t attempt() const { return attempt_; }
  /// The write token of its files.
  std::string Token() const { return std::to_string(attempt_) + "-" + std::to_string(run_) + "-0"; }

  /// Leaves a marker first, by which a rollback finds the file.
  Result<std::shared_ptr<arrow::io::OutputStream>> CreateFile(const std::string& partition,
                                                              const DataFileName& name,
                                                              bool is_new_group);
  void AddStat(WriteStat stat);
  std::vector<WriteStat>& stats() { return stats_; }

  Status OpenToTasks();
  /// Leaves it pending, with a heartbeat that its tasks are to renew.
  Status Detach();
  /// Hands a task's files over.
  Status Leave();
  /// Takes the files of the stats that have been added, and removes those of all other attempts.
  Status CloseToTasks();

  /// Adds the stats, the positions and, if it has none, the schema to `metadata`, and publishes it
  /// unless it conflicts.
  Result<Instant> Complete(CommitMetadata metadata, const Footprint& footprint = {},
                           const std::map<std::string, PositionChange>& changes = {},
                           const std::function<Status()>& last_step = nullptr);

 private:
  PendingCommit() = default;
  std::string MarkerFolder() const;
  Status CheckOpenToTasks() const;
  Status MarkPartitions(std::vector<std::string>& made);
  Status Publish(LockedTable& table, const Instant& completed, const std::string& content);
  Status DeleteFilesOfRun();
  Status Abort();

  std::shared_ptr<const Snapshot> snapshot_;
  Instant instant_;
  std::unique_ptr<Lease> heartbeat_;
  bool keep_files_ = false;
  bool keep_plan_ = false;
  bool has_tasks_ = false;
  int32_t attempt_ = 0;
  /// It tells the runs of one plan apart, so that a late one cannot touch the files of another.
  uint32_t run_ = 0;

  std::mutex mutex_;
  FilesByPartition created_;
  std::vector<WriteStat> stats_;
};

/// The names of the data files that a write has left markers for.
Result<FilesByPartition> ListMarked(const TableStore& store, const std::string& time);

}  // namespace cowl
