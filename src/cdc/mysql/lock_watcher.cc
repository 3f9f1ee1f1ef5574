#include "cdc/mysql/lock_watcher.h"

#include <random>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "cdc/rows.h"

namespace cowl::mysql {

Status LockWatcher::Stream(Connection& connection, const std::string& table, const std::string& sql,
                           const std::function<Status(Connection::Cells)>& take) {
  std::random_device random;
  const std::string comment = absl::StrCat("/* cowl ", random(), random(), " */ ");
  {
    const std::lock_guard lock(mutex_);
    if (!has_connected_) ARROW_RETURN_NOT_OK(Connect());
    has_connected_ = true;
    running_[comment] = {table, absl::Now()};
  }
  const absl::Cleanup forget = [&] {
    const std::lock_guard lock(mutex_);
    running_.erase(comment);
  };
  return connection.Stream(comment + sql, take);
}

Result<Connection::Rows> LockWatcher::Query(Connection& connection, const std::string& table,
                                            const std::string& sql) {
  Connection::Rows rows;
  ARROW_RETURN_NOT_OK(Stream(connection, table, sql, [&](Connection::Cells cells) {
    rows.emplace_back(cells.begin(), cells.end());
    return Status::OK();
  }));
  return rows;
}

Status LockWatcher::Connect() {
  return Connection::Open(config_, nullptr, absl::Seconds(10)).Value(&connection_);
}

void LockWatcher::Look() {
  const Status status = EndBlockers();
  if (status.ok()) return;
  connection_.reset();
  context_.Notice("cannot see whether a session waits for Cowl's locks: " + status.message());
}

// Seeing other users' sessions takes a privilege, so the watcher tries the table as they would.
Status LockWatcher::EndBlockers() {
  constexpr std::array kTimedOut = {3024U, 1969U};
  enum { kId = 0, kState = 6, kStatement = 7 };
  std::unique_lock lock(mutex_);
  std::map<std::string, std::vector<std::string>> comments_by_table;
  for (const auto& [comment, select] : running_) {
    if (absl::Now() - select.start > absl::Milliseconds(200))
      comments_by_table[select.table].push_back(comment);
  }
  lock.unlock();
  for (const auto& [table, comments] : comments_by_table) {
    if (!connection_) ARROW_RETURN_NOT_OK(Connect());
    const char* select = connection_->is_mariadb()
                             ? "SET STATEMENT max_statement_time = 0.25 FOR SELECT"
                             : "SELECT /*+ MAX_EXECUTION_TIME(250) */";
    Status probe = connection_->Query(absl::StrCat(select, " 1 FROM ", table, " LIMIT 0")).status();
    if (probe.ok()) continue;
    if (std::ranges::count(kTimedOut, connection_->error()) == 0) return probe;
    ARROW_ASSIGN_OR_RAISE(const auto sessions, connection_->Query("SHOW PROCESSLIST"));
    for (const auto& session : sessions) {
      const auto begins = [&](const std::string& comment) {
        return session.at(kStatement).starts_with(comment);
      };
      // A SELECT that waits for the table itself holds nothing up.
      if (std::ranges::none_of(comments, begins) ||
          session.at(kState).starts_with("Waiting for table"))
        continue;
      ARROW_RETURN_NOT_OK(connection_->Query(absl::StrCat("KILL ", NumberIn(session.at(kId)))));
      context_.Announce(absl::StrCat("giving way to a session of ", config_.Address(),
                                     " that waits for a lock on ", table));
    }
  }
  return Status::OK();
}

}  // namespace cowl::mysql
