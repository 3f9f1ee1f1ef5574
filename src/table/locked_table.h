#pragma once

#include "format/timeline_records.h"
#include "table/snapshot.h"
#include "table/table_lock.h"

namespace cowl {

/// The table's lock, the table as it stands under that lock, and the steps of an instant's life.
/// The steps are durable, and do not show in the snapshot until Reload.
class LockedTable {
 public:
  static Result<LockedTable> Acquire(std::shared_ptr<const TableStore> store);

  const TableStore& store() const { return *store_; }
  const std::shared_ptr<const Snapshot>& snapshot() const { return snapshot_; }
  const Timeline& timeline() const { return snapshot_->timeline(); }
  Status Reload();
  /// Fails with a conflict if the lock has been broken.
  Status Confirm() const { return lock_.Confirm(); }

  /// Later than every time on the timeline, than those drawn before, and than `after`.
  std::string NextTime(const std::string& after = {});
  /// The completed form of a pending instant, with a completion time if the table has them.
  Instant CompletedForm(Instant pending);

  /// Writes one of an instant's files. It is a conflict if that exists, or if the lock is broken.
  Status Put(const Instant& file, std::string_view content);
  /// The same for any file. See TableLock::Create.
  Status Put(const std::string& path, std::string_view content, bool decides = false);
  /// Opens a new instant with its plan.
  Result<Instant> Request(const std::string& action, TimelineRecord record, const Json& plan);
  /// Does nothing if it is already inflight.
  Status MarkInflight(Instant& instant);
  Status Complete(const Instant& pending, TimelineRecord record, const Json& metadata);
  /// Deletes an instant's files, the furthest first.
  Status Remove(const Instant& instant);
  Status SyncTimeline();

 private:
  LockedTable(std::shared_ptr<const TableStore> store, TableLock lock)
      : store_(std::move(store)), lock_(std::move(lock)) {}

  std::shared_ptr<const TableStore> store_;
  TableLock lock_;
  std::shared_ptr<const Snapshot> snapshot_;
  std::string last_drawn_;
};

/// Adds those of a partition's change logs that are chosen.
Status AddChangeLogs(const Snapshot& snapshot, const std::string& partition,
                     const std::function<bool(const DataFileName&)>& choose,
                     FilesByPartition& files);

/// Deletes data files durably, and then the folders that are left empty.
Status DeleteDataFiles(const TableStore& store, const FilesByPartition& files);

/// Removes the drafts in those partitions, and the partitions that hold no file. Needs the lock.
Status TidyPartitions(const TableStore& store, const FilesByPartition& files);

}  // namespace cowl
