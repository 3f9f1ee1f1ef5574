#include "table/table_lock.h"

#include <absl/strings/str_cat.h>

namespace cowl {
namespace {

constexpr const char* kAuxFolder = ".hoodie/.aux";

Result<std::unique_ptr<Lease>> TakeLockFile(const TableStore& store, Storage& storage,
                                            const std::string& path) {
  const LockConfig& config = store.opened.lock;
  Context& context = store.context();
  std::unique_ptr<Lease> lease;
  ARROW_RETURN_NOT_OK(AwaitLock(
      context, context.MakeBackoff(absl::Milliseconds(2), absl::Milliseconds(200)), config.wait,
      [&]() -> Result<bool> {
        ARROW_ASSIGN_OR_RAISE(
            lease, TryLockFile(storage, path, context, config.expiry, config.javas_expiry));
        return lease != nullptr;
      },
      [&] {
        return absl::StrCat(
            "a writer of Java's (whose lock stays if it dies) or of another host has held ", path);
      }));
  return lease;
}

Result<std::unique_ptr<StorageLock>> Queue(const TableStore& store, const char* folder) {
  return LockFolder(store.storage(), store.PathOf(folder), store.context(), store.opened.lock.wait);
}

}  // namespace

Result<std::unique_ptr<Lease>> TryLockFile(Storage& storage, const std::string& path,
                                           const Context& context, absl::Duration expiry,
                                           absl::Duration javas_expiry) {
  if (storage.kind() == Storage::kObjectStore) {
    constexpr absl::Duration kJavasValidity = absl::Minutes(5);
    return Lease::TakeConditionally(storage, path, context,
                                    expiry == absl::InfiniteDuration() ? kJavasValidity : expiry);
  }
  while (true) {
    ARROW_ASSIGN_OR_RAISE(auto lease, Lease::Take(storage, path, context));
    if (lease) return lease;
    ARROW_ASSIGN_OR_RAISE(const auto content, storage.ReadIfPresent(path));
    ARROW_ASSIGN_OR_RAISE(const auto state,
                          Lease::Inspect(storage, path, context, expiry, javas_expiry));
    if (state != Lease::kDiedHere && state != Lease::kExpired) return nullptr;
    // A rival may have broken it first. Should both get through, Confirm lets only one write.
    if (content) ARROW_RETURN_NOT_OK(storage.DeleteIfHolds(path, *content));
  }
}

Result<TableLock> TableLock::Acquire(const TableStore& store) {
  TableLock lock;
  ARROW_ASSIGN_OR_RAISE(lock.queue_, Queue(store, ".hoodie"));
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

Result<bool> TableLock::Create(Storage& storage, const std::string& path, std::string_view content,
                               bool decides) const {
  const LeaseGuard guard([this] { return Confirm(); });
  return decides ? files_[0]->Publish(path, content) : storage.CreateIfAbsent(path, content);
}

Result<std::unique_ptr<StorageLock>> TakeTurn(const TableStore& store) {
  ARROW_RETURN_NOT_OK(store.storage().MakeFolder(store.PathOf(kAuxFolder)));
  return Queue(store, kAuxFolder);
}

Status AwaitTurn(const TableStore& store) {
  if (store.storage().kind() != Storage::kDisk) return Queue(store, kAuxFolder).status();
  ARROW_ASSIGN_OR_RAISE(const auto folder, store.storage().Stat(store.PathOf(kAuxFolder)));
  return folder ? Queue(store, kAuxFolder).status() : Status::OK();
}

Result<std::unique_ptr<Lease>> StartHeartbeat(const TableStore& store, const std::string& time) {
  return Lease::Take(store.storage(), store.PathOf(JoinPath(kHeartbeatFolder, time)),
                     store.context());
}

Result<Lease::State> InspectHeartbeat(const TableStore& store, const std::string& time) {
  constexpr absl::Duration kExpiry = absl::Minutes(2);  // Java's: two missed beats.
  return Lease::Inspect(store.storage(), store.PathOf(JoinPath(kHeartbeatFolder, time)),
                        store.context(), kExpiry, kExpiry);
}

}  // namespace cowl
