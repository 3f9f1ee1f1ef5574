#pragma once

#include "base/context.h"
#include "storage/storage.h"

namespace cowl {

/// Keeps a lease alive: a quarter of the shortest expiry that Java can be given.
constexpr absl::Duration kRenewalPeriod = absl::Seconds(15);

/// A file that says its maker is alive, as Hudi's lock and heartbeat files do. Other hosts judge
/// by time, so it is renewed in the background. Destroying it gives it up.
class Lease {
 public:
  enum State {
    kAbsent,
    kLive,
    kDiedHere,  ///< On this host, since it last started: no write of that process was lost.
    kExpired,
  };

  /// Null if the file is already there. Those on one host must take turns to call it.
  static Result<std::unique_ptr<Lease>> Take(Storage& storage, const std::string& path,
                                             const Context& context);
  /// Java never renews a lock file, so one of its making has an expiry of its own.
  static Result<State> Inspect(Storage& storage, const std::string& path, const Context& context,
                               absl::Duration expiry, absl::Duration javas_expiry);

  /// By the protocol of Hudi's StorageBasedLockProvider, for object stores: the file stays, and
  /// says who holds it and until when. Null if a live writer does.
  static Result<std::unique_ptr<Lease>> TakeConditionally(Storage& storage, const std::string& path,
                                                          const Context& context,
                                                          absl::Duration validity);

  virtual ~Lease() = default;

  /// Fails with a conflict if another writer has taken it for expired.
  virtual Status Confirm() const = 0;

  /// Makes a file as CreateIfAbsent does, in a way that no later holder can fail to see, however
  /// long this one is paused. The file must lie in the folder above that of a conditional lease.
  /// After an error that IsUnavailable it may yet appear.
  virtual Result<bool> Publish(const std::string& path, std::string_view content) const = 0;
};

}  // namespace cowl
