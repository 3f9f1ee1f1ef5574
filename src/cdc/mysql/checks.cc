#include "cdc/mysql/checks.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "table/options.h"
#include "table/time_zone.h"

namespace cowl::mysql {

namespace {

// Amazon RDS ignores the server's own expiry. Any other server has neither of these.
Status CheckRdsRetention(Server& server, const std::string& where) {
  constexpr const char* kSetting = "binlog retention hours";
  Result<Connection::Rows> rows =
      server.connection().Query("SELECT name, value FROM mysql.rds_configuration");
  if (!rows.ok()) {
    // A procedure leaves more results behind, so it gets a connection of its own.
    ARROW_ASSIGN_OR_RAISE(const auto connection,
                          Connection::Open(server.config(), server.is_stopping()));
    rows = connection->Query("CALL mysql.rds_show_configuration");
  }
  for (const auto& row : rows.ValueOr(Connection::Rows())) {
    if (row.size() < 2 || row[0] != kSetting || !row[1].empty()) continue;
    return Status::IOError(where, " has no '", kSetting, "', so RDS purges its binlog at once; ",
                           "CALL mysql.rds_set_configuration('", kSetting, "', 168)");
  }
  return Status::OK();
}

// A reset begins the files' numbers and the GTIDs again, so that they may seem to go on.
Status CheckNotReset(Server& server, const BinlogPosition& position, const std::string& where) {
  if (position.server_uuid != server.id() || position.file_time == 0) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const auto logs, server.ListLogs());
  const std::string& file = position.place.file;
  bool is_reset = logs.back() < BinlogPlace{file, 0} && logs.back().file.size() == file.size();
  if (std::ranges::count(logs, file, &BinlogPlace::file) > 0) {
    ARROW_ASSIGN_OR_RAISE(const int64_t time, server.TimeOfFile(file));
    is_reset = time != position.file_time;
  }
  if (!is_reset) return Status::OK();
  return LostPosition("the binlog is to be read from ", position.place.ToText(), ", but that of ",
                      where, " has been purged or reset since");
}

// Only a dump can tell whether MariaDB still has what follows a GTID.
Status CheckMariadbHas(Server& server, const BinlogPosition& position) {
  ARROW_ASSIGN_OR_RAISE(const auto dump, Dump::Start(server, {}, position.gtids));
  return dump->Next().status();
}

}  // namespace

Status CheckLogging(Server& server, const std::vector<SelectedTable>& tables, Context& context) {
  const std::string where = "MySQL at " + server.config().Address();
  const char* set = server.IsMysql5() || server.is_mariadb() ? "SET GLOBAL " : "SET PERSIST ";
  ARROW_ASSIGN_OR_RAISE(const Server::LogState log, server.ReadLogState());
  for (const auto& [name, wanted] : {std::pair("binlog_format", "ROW"),
                                     {"binlog_row_image", "FULL"},
                                     {"binlog_row_value_options", ""},
                                     {"binlog_alter_two_phase", "OFF"}}) {
    if (server.Variable(name) == wanted || server.Variable(name).empty()) continue;
    return Status::IOError(where, " has ", name, "=", server.Variable(name),
                           ", so its binlog lacks whole rows; ", set, name, " = '", wanted,
                           "', and have its clients connect again");
  }
  if (int64_t seconds = 0;
      absl::SimpleAtoi(server.Variable("binlog_expire_logs_seconds"), &seconds) && seconds > 0 &&
      seconds < 86'400) {
    context.Notice(absl::StrCat(where, " keeps its binlog for only ", seconds,
                                " s, so a job that is down for longer loses changes; ", set,
                                "binlog_expire_logs_seconds = 604800"));
  }
  ARROW_RETURN_NOT_OK(CheckRdsRetention(server, where));
  if (server.Variable("log_slave_updates") == "OFF" ||
      server.Variable("log_replica_updates") == "OFF") {
    // MariaDB asks for another privilege to show its sources, but has noted what they sent.
    ARROW_ASSIGN_OR_RAISE(
        const auto sources,
        server.connection().Query(
            server.is_mariadb()
                ? "SELECT 1 FROM DUAL WHERE @@global.gtid_slave_pos <> '' AND @@global.read_only"
            : server.Variable("log_replica_updates").empty() ? "SHOW SLAVE STATUS"
                                                             : "SHOW REPLICA STATUS"));
    if (!sources.empty())
      return Status::IOError(
          where,
          " is a replica that does not log what it receives; start it with --log-replica-updates");
  }
  for (const SelectedTable& table : tables) {
    const std::string& database = table.name.first;
    if (std::ranges::count(log.ignored, database) > 0 ||
        (!log.only.empty() && std::ranges::count(log.only, database) == 0))
      return Status::IOError(
          where, " leaves the database ", database,
          " out of its binlog; start it without that --binlog-do-db or --binlog-ignore-db");
  }
  // A missing grant is not to show only after the snapshot.
  ARROW_ASSIGN_OR_RAISE(
      const auto dump,
      Dump::Start(server, {log.end.file, log.end.offset > UINT32_MAX ? 4 : log.end.offset}));
  return dump->Next().status();
}

Status CheckNoGap(Server& server, const BinlogPosition& position) {
  const std::string where = "MySQL at " + server.config().Address();
  ARROW_ASSIGN_OR_RAISE(const Server::LogState log, server.ReadLogState());
  ARROW_RETURN_NOT_OK(CheckNotReset(server, position, where));
  if (position.gtids && log.gtids) {
    ARROW_ASSIGN_OR_RAISE(const GtidSet purged, GtidSet::Parse(server.Variable("gtid_purged")));
    if (const GtidSet gap = purged.Without(*position.gtids); !gap.empty())
      return LostPosition(where, " has purged the transactions ", gap.ToText(),
                          " before they were read");
    // A replica of MariaDB that began from a backup has transactions that its binlog lacks.
    ARROW_ASSIGN_OR_RAISE(const GtidSet applied, GtidSet::Parse(server.Variable("gtid_slave_pos")));
    if (const GtidSet gap = applied.Without(*position.gtids).Without(*log.gtids);
        !gap.empty() && position.server_uuid != server.id())
      return LostPosition(where, " has not logged the transactions up to ", gap.ToText());
    // A transaction is sent a moment before it counts as executed.
    GtidSet ahead = position.gtids->Without(*log.gtids).Without(applied);
    if (!ahead.empty()) {
      absl::SleepFor(absl::Seconds(1));
      ARROW_ASSIGN_OR_RAISE(const Server::LogState later, server.ReadLogState());
      ahead = ahead.Without(later.gtids.value_or(GtidSet()));
    }
    if (ahead.empty())
      return server.is_mariadb() ? CheckMariadbHas(server, position) : Status::OK();
    return LostPosition(where, " lacks the transactions ", ahead.ToText(),
                        ", which have been read; let it catch up if it is a replica");
  }
  if (position.server_uuid != server.id())
    return LostPosition("the position ", position.place.ToText(),
                        " is in the binlog of the server ", position.server_uuid, ", and ", where,
                        " is another, with no GTIDs to go by");
  ARROW_ASSIGN_OR_RAISE(const auto logs, server.ListLogs());
  const auto found = std::ranges::find(logs, position.place.file, &BinlogPlace::file);
  if (found != logs.end() && found->offset >= position.place.offset) return Status::OK();
  return LostPosition("the binlog is to be read from ", position.place.ToText(), ", but that of ",
                      where, " has been purged or reset, and runs from ", logs[0].file, " to ",
                      logs.back().ToText());
}

Result<std::optional<absl::TimeZone>> ChooseZone(Server& server, Context& context) {
  ARROW_ASSIGN_OR_RAISE(
      const auto rows,
      server.connection().Query("SELECT TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), "
                                "CONVERT_TZ(UTC_TIMESTAMP(), '+00:00', @@global.time_zone))"));
  const auto agrees = [&](absl::TimeZone zone) {
    return std::to_string(zone.At(absl::Now()).offset) == rows.at(0).at(0);
  };
  const bool is_systems = server.Variable("time_zone") == "SYSTEM";
  const std::string name = server.Variable(is_systems ? "system_time_zone" : "time_zone");
  if (const auto& given = server.config().zone) {
    if (!agrees(*given))
      context.Notice(absl::StrCat(option::kServerZone, " is ", given->name(), ", but MySQL at ",
                                  server.config().Address(), " is in ", name,
                                  "; TIMESTAMP columns will differ from what its clients see"));
    return given;
  }
  // The system's name is an abbreviation, which many zones share.
  const Result<absl::TimeZone> own =
      is_systems && name != "UTC" ? Status::Invalid(name) : LoadZone(name);
  return own.ok() && agrees(*own) ? std::optional(*own) : std::nullopt;
}

}  // namespace cowl::mysql
