#include "table/table_lock.h"

#include <absl/strings/str_cat.h>

namespace cowl {
namespace {

constexpr const char* kAuxFolder = ".hoodie/.aux";

Result<std::unique_ptr<Lease>> TakeLockFile(const TableStore& store, Storage& storage,
                                            const std::string& path) {
  const LockConfig& config = store.opened.lock;
  const Context& context = store.context();
  Backoff backoff = context.MakeBackoff(absl::Milliseconds(2), absl::Milliseconds(200));
  while (true) {
    ARROW_ASSIGN_OR_RAISE(auto lease, TryLockFile(storage, path, context, config.expiry));
    if (lease) return lease;
    ARROW_RETURN_NOT_OK(context.CheckCancelled());
    if (backoff.elapsed() >= config.wait) {
      return CommitConflict(absl::StrCat("another writer has held ", path, " for ",
                                         absl::FormatDuration(config.wait),
                                         "; run it again, or raise ", option::kLockWait));
    }
    backoff.Wait();
  }
}

}  // namespace

Result<std::unique_ptr<Lease>> TryLockFile(Storage& storage, const std::string& path,
                                           const Context& context, absl::Duration expiry) {
  if (storage.kind() == Storage::kObjectStore) {
    constexpr absl::Duration kJavasValidity = absl::Minutes(5);
    return Lease::TakeConditionally(storage, path, context,
                                    expiry == absl::InfiniteDuration() ? kJavasValidity : expiry);
  }
  while (true) {
    ARROW_ASSIGN_OR_RAISE(auto lease, Lease::Take(storage, path, context));
    if (lease) return lease;
    ARROW_ASSIGN_OR_RAISE(const auto state, Lease::Inspect(storage, path, context, expiry));
    if (state != Lease::kDiedHere && state != Lease::kExpired) return nullptr;
    ARROW_RETURN_NOT_OK(storage.Delete(path));
  }
}

Result<TableLock> TableLock::Acquire(const TableStore& store) {
  TableLock lock;
  ARROW_ASSIGN_OR_RAISE(lock.queue_, store.storage().Lock(store.PathOf(".hoodie")));
  // Java's provider defaults to the first, and its ready-made configuration names the second.
  std::vector<std::string> paths = {store.PathOf(".hoodie/lock"),
                                    store.PathOf(kAuxFolder) + "/lock"};
  if (store.storage().kind() == Storage::kObjectStore)
    paths = {store.PathOf(".hoodie/.locks/table_lock.json")};
  for (const std::string& path : paths) {
    ARROW_ASSIGN_OR_RAISE(lock.files_.emplace_back(), TakeLockFile(store, store.storage(), path));
  }
  if (store.opened.lock.folder.empty()) return lock;
  ARROW_ASSIGN_OR_RAISE(const Location given, Locate(store.opened.lock.folder, store.context(),
                                                     RemoteOptionsOf(store.options())));
  // Java's provider cannot lock there either. The table's own folders have several spellings.
  const auto is_taken = [&](const std::string& path) {
    return given.storage->kind() == Storage::kDisk ? path == given.path + "/lock"
                                                   : KeyOf(path) == KeyOf(given.path + "/lock");
  };
  if (given.storage->kind() == Storage::kObjectStore || std::ranges::any_of(paths, is_taken))
    return lock;
  lock.other_storage_ = given.storage;
  ARROW_ASSIGN_OR_RAISE(lock.files_.emplace_back(),
                        TakeLockFile(store, *given.storage, given.path + "/lock"));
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
  if (store.storage().kind() != Storage::kDisk)
    return store.storage().Lock(store.PathOf(kAuxFolder)).status();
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
