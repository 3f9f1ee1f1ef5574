#pragma once

#include <memory>
#include <vector>

#include "storage/lease.h"
#include "storage/lock_wait.h"
#include "table/table_store.h"

namespace cowl {

/// Holds off other writers' changes to the timeline, by the protocol of Hudi's
/// FileSystemBasedLockProvider or, on an object store, its StorageBasedLockProvider. The store must
/// outlive it.
class TableLock {
 public:
  /// Fails with a conflict if a holder outlasts the wait.
  static Result<TableLock> Acquire(const TableStore& store);

  /// Fails with a conflict if the lock has been broken.
  Status Confirm() const;

  /// Makes a file of the table as CreateIfAbsent does, if the lock still holds. One that `decides`
  /// something is seen by every later holder, or else never appears; see Lease::Publish.
  Result<bool> Create(Storage& storage, const std::string& path, std::string_view content,
                      bool decides) const;

 private:
  /// Writers on one host queue here, so a lock file that one of them finds is never another's.
  std::unique_ptr<StorageLock> queue_;
  /// Of the folder that an option names, which may be elsewhere than the table.
  std::shared_ptr<Storage> other_storage_;
  std::vector<std::unique_ptr<Lease>> files_;
};

/// A lock file by the protocol of its storage. Null if a live process holds it. Those on one host
/// must take turns to call it.
Result<std::unique_ptr<Lease>> TryLockFile(Storage& storage, const std::string& path,
                                           const Context& context, absl::Duration expiry,
                                           absl::Duration javas_expiry);

/// Keeps writes that have not yet begun on this host from beginning, so that one that keeps losing
/// conflicts gets through. It is for fairness alone. Take it before the table's lock.
Result<std::unique_ptr<StorageLock>> TakeTurn(const TableStore& store);
Status AwaitTurn(const TableStore& store);

/// Says that the instant's writer is alive. Null if it has a heartbeat. Needs the table's lock.
Result<std::unique_ptr<Lease>> StartHeartbeat(const TableStore& store, const std::string& time);
Result<Lease::State> InspectHeartbeat(const TableStore& store, const std::string& time);

constexpr const char* kHeartbeatFolder = ".hoodie/.heartbeat";
constexpr const char* kMarkerFolder = ".hoodie/.temp";

}  // namespace cowl
