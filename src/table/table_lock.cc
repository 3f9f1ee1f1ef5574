#include "table/table_lock.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

namespace cowl {
namespace {

constexpr const char* kAuxFolder = ".hoodie/.aux";

Result<std::unique_ptr<Lease>> TakeLockFile(const TableStore& store, const std::string& path) {
  const LockConfig& config = store.opened.lock;
  const Context& context = store.context();
  const absl::Time deadline = absl::Now() + config.wait;
  for (absl::Duration pause = absl::Milliseconds(2);;) {
    ARROW_ASSIGN_OR_RAISE(auto lease, Lease::Take(store.storage(), path, context));
    if (lease) return lease;
    ARROW_ASSIGN_OR_RAISE(const auto state,
                          Lease::Inspect(store.storage(), path, context, config.expiry));
    if (state == Lease::kDiedHere || state == Lease::kExpired) {
      ARROW_RETURN_NOT_OK(store.storage().Delete(path));
      continue;
    }
    ARROW_RETURN_NOT_OK(context.CheckCancelled());
    if (absl::Now() > deadline) {
      return CommitConflict(absl::StrCat("another writer has held ", path, " for ",
                                         absl::FormatDuration(config.wait),
                                         "; run it again, or raise ", option::kLockWait));
    }
    absl::SleepFor(std::exchange(pause, std::min(2 * pause, absl::Milliseconds(200))));
  }
}

}  // namespace

Result<TableLock> TableLock::Acquire(const TableStore& store) {
  TableLock lock;
  ARROW_ASSIGN_OR_RAISE(lock.queue_, store.storage().Lock(store.PathOf(".hoodie")));
  // Java's provider defaults to the first, and its ready-made configuration names the second.
  std::vector<std::string> folders = {store.PathOf(".hoodie"), store.PathOf(kAuxFolder)};
  if (!store.opened.lock.folder.empty()) {
    ARROW_ASSIGN_OR_RAISE(const Location given, Locate(store.opened.lock.folder));
    if (std::ranges::count(folders, given.path) == 0) folders.push_back(given.path);
  }
  for (const std::string& folder : folders) {
    ARROW_ASSIGN_OR_RAISE(lock.files_.emplace_back(), TakeLockFile(store, folder + "/lock"));
  }
  return lock;
}

Status TableLock::Confirm() const {
  for (const auto& file : files_) ARROW_RETURN_NOT_OK(file->Confirm());
  return Status::OK();
}

Result<std::unique_ptr<StorageLock>> TakeTurn(const TableStore& store) {
  ARROW_RETURN_NOT_OK(store.storage().MakeFolder(store.PathOf(kAuxFolder)));
  return store.storage().Lock(store.PathOf(kAuxFolder));
}

Status AwaitTurn(const TableStore& store) {
  ARROW_ASSIGN_OR_RAISE(const auto folder, store.storage().Stat(store.PathOf(kAuxFolder)));
  return folder ? store.storage().Lock(store.PathOf(kAuxFolder)).status() : Status::OK();
}

Result<std::unique_ptr<Lease>> StartHeartbeat(const TableStore& store, const std::string& time) {
  return Lease::Take(store.storage(), store.PathOf(JoinPath(kHeartbeatFolder, time)),
                     store.context());
}

Result<Lease::State> InspectHeartbeat(const TableStore& store, const std::string& time) {
  constexpr absl::Duration kExpiry = absl::Minutes(2);  // Java's: two missed beats.
  return Lease::Inspect(store.storage(), store.PathOf(JoinPath(kHeartbeatFolder, time)),
                        store.context(), kExpiry);
}

}  // namespace cowl
