#pragma once

#include "base/context.h"
#include "storage/storage.h"

namespace cowl {

constexpr absl::Duration kUsualLockWait = absl::Minutes(2);

/// Calls `try_lock` until it gives true. A long wait is announced with what `holder` says, and one
/// that outlasts `most`, or a request to stop, is a conflict of the kind kLockHeld.
Status AwaitLock(Context& context, Backoff backoff, absl::Duration most,
                 const std::function<Result<bool>()>& try_lock,
                 const std::function<std::string()>& holder);

/// Waits for the other threads and processes of this host to let go of `folder`.
Result<std::unique_ptr<StorageLock>> LockFolder(Storage& storage, const std::string& folder,
                                                Context& context,
                                                absl::Duration most = kUsualLockWait);

}  // namespace cowl
