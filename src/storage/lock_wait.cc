#include "storage/lock_wait.h"

#include <absl/strings/str_cat.h>

namespace cowl {

Status AwaitLock(Context& context, Backoff backoff, absl::Duration most,
                 const std::function<Result<bool>()>& try_lock,
                 const std::function<std::string()>& holder) {
  constexpr absl::Duration kBriefly = absl::Seconds(3);
  for (bool has_announced = false;; backoff.Wait()) {
    ARROW_ASSIGN_OR_RAISE(const bool has_lock, try_lock());
    if (has_lock) return Status::OK();
    ARROW_RETURN_NOT_OK(context.CheckCancelled());
    const absl::Duration waited = backoff.elapsed();
    if (waited >= most || (waited >= kBriefly && *context.is_stopping)) {
      return WithKind(Status::IOError(holder(), " for ",
                                      absl::FormatDuration(absl::Trunc(std::min(waited, most),
                                                                       absl::Milliseconds(1))),
                                      "; run it again, or raise hoodie.write.lock.wait_time_ms"),
                      ErrorKind::kLockHeld);
    }
    if (waited >= kBriefly && !std::exchange(has_announced, true))
      context.Announce("waiting: " + holder());
  }
}

Result<std::unique_ptr<StorageLock>> LockFolder(Storage& storage, const std::string& folder,
                                                Context& context, absl::Duration most) {
  std::unique_ptr<StorageLock> lock;
  ARROW_RETURN_NOT_OK(AwaitLock(
      context, Backoff(absl::Microseconds(200), absl::Milliseconds(5)), most,
      [&]() -> Result<bool> {
        ARROW_ASSIGN_OR_RAISE(lock, storage.TryLock(folder));
        return lock != nullptr;
      },
      [&] {
        const int process = storage.HolderOf(folder);
        return absl::StrCat(process > 0 ? absl::StrCat("process ", process) : "another process",
                            " of this host has held the lock of ", folder);
      }));
  return lock;
}

}  // namespace cowl
