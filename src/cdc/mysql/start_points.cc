#include "cdc/mysql/start_points.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

namespace cowl::mysql {
namespace {

// A transaction is in the binlog a moment before a SELECT can see it. GTIDs count only those that
// it can; without them, a lock that is taken and dropped at once waits for the others. A read lock
// that waits holds up no writer, but one that is held meanwhile would, so tables are taken singly.
Status AwaitLoggedTransactions(Server& server, const std::vector<TableName>& tables,
                               Context& context) {
  ARROW_ASSIGN_OR_RAISE(const auto connection,
                        Connection::Open(server.config(), server.is_stopping()));
  ARROW_RETURN_NOT_OK(connection->Query("SET lock_wait_timeout = 1"));
  const auto can_lock = [&](const TableName& table) {
    return connection->RunTogether("LOCK TABLES " + QuoteTable(table) + " READ", "UNLOCK TABLES")
        .ok();
  };
  if (std::ranges::all_of(tables, can_lock)) return Status::OK();
  // The server counts a transaction that has no GTID from when it is logged until it can be seen.
  for (Backoff backoff(absl::Milliseconds(1), absl::Milliseconds(20));;) {
    ARROW_ASSIGN_OR_RAISE(
        const auto counts,
        server.connection().Query(
            "SHOW GLOBAL STATUS WHERE Variable_name = 'Ongoing_anonymous_transaction_count'"));
    if (counts.at(0).at(1) == "0") return Status::OK();
    if (backoff.elapsed() > absl::Seconds(10))
      context.Notice(
          absl::StrCat("the snapshot waits for a moment at which no transaction is committing; to "
                       "spare it that, "
                       "turn GTIDs on, or GRANT LOCK TABLES ON ",
                       QuoteName(tables[0].first), ".* TO ", QuoteName(server.config().user)));
    if (!backoff.Wait(server.is_stopping())) return Status::Cancelled("interrupted");
  }
}

// Before the first transaction that committed at or after the time.
Result<BinlogPlace> PlaceAt(Server& server, absl::Time time, const std::vector<BinlogPlace>& logs,
                            Context& context) {
  BinlogPlace place{logs[0].file, 4};
  bool is_covered = false;
  for (auto log = logs.rbegin(); log != logs.rend() && !is_covered; ++log) {
    place.file = log->file;
    ARROW_RETURN_NOT_OK(server.Scan(place, *log, [&](const Event& event, const BinlogPlace&) {
      is_covered = event.type == Event::kFormat && absl::FromUnixSeconds(event.seconds + 1) <= time;
      return event.type != Event::kFormat;
    }));
  }
  if (!is_covered)
    context.Notice("the binlog does not reach back to the start time, so it is read from " +
                   place.ToText());
  ARROW_RETURN_NOT_OK(server.Scan(
      BinlogPlace(place), logs.back(),
      [&](const Event& event, const BinlogPlace& after) -> Result<bool> {
        if (event.begins_transaction()) {
          ARROW_ASSIGN_OR_RAISE(const TransactionStart start, TransactionStart::Parse(event));
          if (absl::FromUnixMillis(start.commit_time_ms) >= time) return false;
        }
        place = after;
        return true;
      }));
  return place;
}

}  // namespace

Result<BinlogPosition> PositionAtEnd(Server& server) {
  ARROW_ASSIGN_OR_RAISE(const Server::LogState log, server.ReadLogState());
  BinlogPosition position{server.id(), log.end, log.gtids};
  if (server.is_mariadb()) {
    // MariaDB says where in its binlog a snapshot stands.
    Connection& connection = server.connection();
    ARROW_RETURN_NOT_OK(connection.Query("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"));
    ARROW_ASSIGN_OR_RAISE(const auto seen,
                          connection.Query("SHOW STATUS LIKE 'binlog_snapshot_%'"));
    ARROW_RETURN_NOT_OK(connection.Query("COMMIT"));
    position.place = {seen.at(0).at(1), NumberIn(seen.at(1).at(1))};
    ARROW_ASSIGN_OR_RAISE(position.gtids, server.GtidsAt(position.place));
  }
  ARROW_ASSIGN_OR_RAISE(position.file_time, server.TimeOfFile(position.place.file));
  return position;
}

Result<BinlogPosition> PositionForSnapshot(Server& server, const std::vector<TableName>& tables,
                                           Context& context) {
  ARROW_ASSIGN_OR_RAISE(BinlogPosition position, PositionAtEnd(server));
  if (!position.gtids) ARROW_RETURN_NOT_OK(AwaitLoggedTransactions(server, tables, context));
  return position;
}

Result<BinlogPosition> PositionByMode(Server& server, Context& context) {
  const DatabaseConfig& config = server.config();
  if (config.start == StartMode::kLatest) return PositionAtEnd(server);
  BinlogPosition position{server.id()};
  ARROW_ASSIGN_OR_RAISE(const auto logs, server.ListLogs());
  if (config.start_gtids) {
    if (!server.has_gtids())
      return Status::IOError("MySQL at ", config.Address(),
                             " has no GTIDs; give a file and a position");
    ARROW_ASSIGN_OR_RAISE(position.gtids, GtidSet::Parse(*config.start_gtids));
  } else if (config.start == StartMode::kTimestamp) {
    ARROW_ASSIGN_OR_RAISE(position.place, PlaceAt(server, config.start_time, logs, context));
  } else {
    position.place = config.start == StartMode::kSpecific
                         ? BinlogPlace{config.start_file, config.start_offset}
                         : BinlogPlace{logs[0].file, 4};
  }
  if (server.is_mariadb() && !position.gtids) {
    if (const auto gtids = server.GtidsAt(position.place); gtids.ok()) position.gtids = *gtids;
  }
  return position;
}

}  // namespace cowl::mysql
