#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/context.h"
#include "storage/storage.h"

namespace cowl {

/// A file that says its maker is alive, as Hudi's lock and heartbeat files do. Other hosts judge
/// by its age, so it is renewed in the background. Destroying it deletes the file.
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
  static Result<State> Inspect(Storage& storage, const std::string& path, const Context& context,
                               absl::Duration expiry);
  ~Lease();

  /// Fails with a conflict if another writer has taken it for expired.
  Status Confirm() const;

 private:
  Lease(Storage& storage, std::string path, std::string host, std::unique_ptr<FileClaim> claim);

  Storage& storage_;
  std::string path_;
  std::string host_;
  std::unique_ptr<FileClaim> claim_;

  std::mutex mutex_;
  std::condition_variable ending_;
  bool ended_ = false;
  std::thread renewer_;
};

}  // namespace cowl
