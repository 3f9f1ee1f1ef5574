#include "cdc/postgres/lock_watcher.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>

#include "cdc/rows.h"

namespace cowl::postgres {

Status LockWatcher::Watch(Connection& session) {
  // Behind a pooler, the number that the client is told at its login is not the server's.
  ARROW_ASSIGN_OR_RAISE(const auto rows, session.Query("SELECT pg_backend_pid()"));
  const std::lock_guard lock(mutex_);
  watched_.insert(NumberIn(rows.at(0).at(0)));
  return Connect();
}

Status LockWatcher::Connect() {
  const auto is_overdue = [end = absl::Now() + absl::Seconds(10)] { return absl::Now() > end; };
  if (!connection_) return Connection::Open(config_, is_overdue).Value(&connection_);
  connection_->StopWaitingIf(is_overdue);
  return Status::OK();
}

void LockWatcher::Look() {
  const std::lock_guard lock(mutex_);
  const Status status = watched_.empty() ? Status::OK() : EndBlockers();
  if (status.ok()) return;
  connection_.reset();
  context_.Notice("cannot see whether a session waits for Cowl's locks: " + status.message());
}

Status LockWatcher::EndBlockers() {
  ARROW_RETURN_NOT_OK(Connect());
  const std::string pids = absl::StrJoin(watched_, ",");
  // The name tells a watched session from a later one that has been given its number.
  ARROW_ASSIGN_OR_RAISE(
      auto blocked,
      connection_->Query(absl::StrCat(
          "SELECT a.pid, l.pid, l.virtualtransaction FROM pg_locks l, "
          "unnest(pg_blocking_pids(l.pid)) blocker, pg_stat_activity a WHERE NOT l.granted AND "
          "a.pid = blocker AND a.application_name = 'cowl' AND a.pid = ANY ('{",
          pids, "}')")));
  std::swap(blocked, blocked_);
  for (const auto& pair : blocked_) {
    if (std::ranges::count(blocked, pair) == 0) continue;
    ARROW_RETURN_NOT_OK(connection_->Query("SELECT pg_terminate_backend(" + pair[0] + ")"));
    context_.Announce(absl::StrCat("giving way to the session ", pair[1], " of ", config_.Address(),
                                   ", which waits for a lock"));
  }
  return Status::OK();
}

}  // namespace cowl::postgres
