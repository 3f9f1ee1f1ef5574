#pragma once

#include <mutex>
#include <set>

#include "base/context.h"
#include "base/periodic.h"
#include "cdc/postgres/connection.h"

namespace cowl::postgres {

/// Ends a session of Cowl's that another session has waited for during a quarter of a second. Its
/// user then gets an error that IsUnavailable. The watcher has its own thread and connection, since
/// a session's own thread may be held back by the lake. Thread-safe.
class LockWatcher {
 public:
  LockWatcher(DatabaseConfig config, Context& context)
      : config_(std::move(config)), context_(context) {}

  /// Call it before the session takes a lock or a snapshot. It fails if the watcher cannot connect.
  Status Watch(Connection& session);

 private:
  void Look();
  /// These two need the mutex.
  Status Connect();
  Status EndBlockers();

  const DatabaseConfig config_;
  Context& context_;
  std::mutex mutex_;
  std::set<int64_t> watched_;
  /// Null after an error, until the next look.
  std::unique_ptr<Connection> connection_;
  /// The sessions that blocked at the last look, each with the session that waited.
  Connection::Rows blocked_;
  Periodic looks_{absl::Milliseconds(250), [this] { Look(); }};
};

}  // namespace cowl::postgres
