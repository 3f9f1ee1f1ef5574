#pragma once

#include <map>
#include <mutex>

#include "base/context.h"
#include "base/periodic.h"
#include "cdc/mysql/connection.h"

namespace cowl::mysql {

/// Ends a long SELECT of Cowl's that holds up DDL, behind which every other use of the table would
/// queue. The watcher has its own thread and connection.
/// Thread-safe.
class LockWatcher {
 public:
  LockWatcher(DatabaseConfig config, Context& context)
      : config_(std::move(config)), context_(context) {}

  /// As Connection::Stream, for a SELECT of `table`, which is quoted. One that is ended gives an
  /// error that IsUnavailable.
  Status Stream(Connection& connection, const std::string& table, const std::string& sql,
                const std::function<Status(Connection::Cells)>& take);
  Result<Connection::Rows> Query(Connection& connection, const std::string& table,
                                 const std::string& sql);

 private:
  struct Select {
    std::string table;
    absl::Time start;
  };

  Status Connect();
  void Look();
  Status EndBlockers();

  const DatabaseConfig config_;
  Context& context_;
  std::mutex mutex_;
  /// By the comment that each begins with, which finds it among the server's sessions.
  std::map<std::string, Select> running_;

  /// The first SELECT opens it, so that none runs unwatched. It is the watcher's thread's after
  /// that.
  std::unique_ptr<Connection> connection_;
  bool has_connected_ = false;
  Periodic looks_{absl::Milliseconds(200), [this] { Look(); }};
};

}  // namespace cowl::mysql
