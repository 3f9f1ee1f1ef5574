#include "cdc/mysql/server.h"

#include <random>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>

#include "base/bytes.h"
#include "cdc/mysql/lock_watcher.h"

namespace cowl::mysql {
Result<std::unique_ptr<Dump>> Dump::Start(const Server& server, const BinlogPlace& from,
                                          const std::optional<GtidSet>& gtids, uint32_t server_id) {
  enum { kDumpByPlace = 18, kDumpByGtids = 30, kThroughGtids = 4 };
  auto self = std::make_unique<Dump>();
  ARROW_ASSIGN_OR_RAISE(self->connection_, Connection::Open(server.config(), server.is_stopping()));
  // A dump ends any other of the same UUID, and without one any other of the same id.
  ARROW_RETURN_NOT_OK(self->connection_->Query(
      "SET @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32', "
      "@master_heartbeat_period = 50000000, @source_heartbeat_period = 50000000, @slave_uuid = "
      "UUID(), @replica_uuid = @slave_uuid"));
  if (server_id == 0) server_id = std::random_device()() | 1U << 30;
  std::string request;
  const bool is_mariadb = self->connection_->is_mariadb();
  if (is_mariadb) {
    // Without the first, the server would send its own events in MySQL 5.5's forms.
    ARROW_RETURN_NOT_OK(self->connection_->Query(
        absl::StrCat("SET @mariadb_slave_capability = 4",
                     gtids ? ", @slave_connect_state = '" + gtids->ToText() + "'" : "")));
  }
  if (gtids && !is_mariadb) {
    const std::string set = gtids->Encode();
    PutLittleEndian<uint16_t>(request, kThroughGtids);
    PutLittleEndian(request, server_id);
    PutLittleEndian<uint32_t>(request, 0);  // The size of a file's name.
    PutLittleEndian<uint64_t>(request, 4);
    PutLittleEndian<uint32_t>(request, set.size());
    request += set;
  } else {
    const BinlogPlace start = gtids ? BinlogPlace{"", 4} : from;
    if (start.offset > UINT32_MAX)
      return LostPosition("MySQL cannot give its binlog from ", from.ToText());
    PutLittleEndian<uint32_t>(request, start.offset);
    PutLittleEndian<uint16_t>(request, 0);
    PutLittleEndian(request, server_id);
    request += start.file;
  }
  ARROW_RETURN_NOT_OK(
      self->connection_->SendCommand(gtids && !is_mariadb ? kDumpByGtids : kDumpByPlace, request));
  return self;
}

Result<Event> Dump::Next() {
  constexpr unsigned kCannotReadLog = 1236;
  while (true) {
    const Result<std::optional<Event>> event = splitter_.Next();
    if (!event.ok()) return At(event.status(), "after ", place().ToText());
    if (*event) return **event;
    const Result<std::string_view> packet = connection_->ReadPacket();
    if (!packet.ok() && connection_->error() == kCannotReadLog)
      return LostPosition(packet.status().message());
    ARROW_RETURN_NOT_OK(packet);
    if (!packet->starts_with('\0')) return Unavailable("MySQL has stopped sending its binlog");
    splitter_.Offer(packet->substr(1));
  }
}

Result<std::unique_ptr<Server>> Server::Open(const DatabaseConfig& config,
                                             std::function<bool()> is_stopping, Context& context) {
  auto self = std::make_unique<Server>();
  self->context_ = &context;
  self->config_ = config;
  self->is_stopping_ = std::move(is_stopping);
  ARROW_ASSIGN_OR_RAISE(self->connection_, Connection::Open(config, self->is_stopping_));
  Connection& connection = *self->connection_;
  ARROW_ASSIGN_OR_RAISE(const auto variables, connection.Query("SHOW GLOBAL VARIABLES"));
  for (const auto& row : variables) self->variables_[row.at(0)] = row.at(1);
  // SHOW cuts long values short.
  ARROW_ASSIGN_OR_RAISE(
      const auto whole,
      connection.Query(absl::StrCat("SELECT ", connection.ServerIdSql(), ", ",
                                    connection.is_mariadb() ? "''" : "@@global.gtid_purged")));
  self->config_.server_uuid = whole.at(0).at(0);
  self->variables_["gtid_purged"] = whole.at(0).at(1);
  self->folds_names_ = self->Variable("lower_case_table_names") != "0";
  ARROW_ASSIGN_OR_RAISE(const auto collations, connection.Query("SHOW COLLATION"));
  for (const auto& row : collations) {
    if (!row.at(2).empty()) self->charsets_.by_collation[NumberIn(row.at(2))] = row.at(1);
  }
  self->charsets_.ask = [&connection](const std::string& charset,
                                      std::string_view bytes) -> Result<std::string> {
    ARROW_ASSIGN_OR_RAISE(const auto rows, connection.Query(absl::StrCat(
                                               "SELECT CONVERT(CONVERT(", QuoteBytes(bytes),
                                               " USING ", QuoteName(charset), ") USING utf8mb4)")));
    if (rows.at(0).at(0).empty()) return Status::Invalid("it is not ", charset, " text");
    return rows[0][0];
  };
  return self;
}

TableName Server::Folded(TableName name) const {
  if (!folds_names_) return name;
  return {FoldCase(name.first), FoldCase(name.second)};
}

bool Server::CapturesIn(const std::string& database) const {
  const auto watched = watched_.lower_bound(Folded({database, ""}));
  return config_.schemas.Matches(database, folds_names_) ||
         (watched != watched_.end() && watched->first == Folded({database, ""}).first);
}

bool Server::Captures(const TableName& name) const {
  if (watched_.contains(Folded(name))) return true;
  return config_.schemas.Matches(name.first, folds_names_) &&
         (config_.chooses ? config_.chooses(Folded(name))
                          : config_.tables.Matches(name.second, folds_names_));
}

Result<Server::LogState> Server::ReadLogState() {
  // The releases that have this variable, from 8.2, have the new statement.
  const bool is_new = !Variable("set_operations_buffer_size").empty();
  ARROW_ASSIGN_OR_RAISE(const auto rows, connection_->Query(is_new ? "SHOW BINARY LOG STATUS"
                                                                   : "SHOW MASTER STATUS"));
  if (rows.empty() || rows[0].size() < 4)
    return Status::IOError("MySQL at ", config_.Address(),
                           " keeps no binlog; start it with --log-bin");
  const auto& row = rows[0];
  LogState state{{row[0], NumberIn(row[1])},
                 std::nullopt,
                 absl::StrSplit(row[2], ',', absl::SkipEmpty()),
                 absl::StrSplit(row[3], ',', absl::SkipEmpty())};
  if (!has_gtids()) return state;
  ARROW_ASSIGN_OR_RAISE(const auto latest,
                        is_mariadb() ? connection_->Query("SELECT @@global.gtid_binlog_pos")
                                     : Connection::Rows{{row.at(4)}});
  ARROW_ASSIGN_OR_RAISE(state.gtids, GtidSet::Parse(latest.at(0).at(0)));
  return state;
}

Result<GtidSet> Server::GtidsAt(const BinlogPlace& place) {
  ARROW_ASSIGN_OR_RAISE(const auto rows,
                        connection_->Query(absl::StrCat("SELECT COALESCE(BINLOG_GTID_POS(",
                                                        QuoteBytes(place.file, "utf8mb4"), ", ",
                                                        place.offset, "), '-')")));
  if (rows.at(0).at(0) == "-") return Unavailable("MariaDB has no GTIDs for " + place.ToText());
  return GtidSet::Parse(rows[0][0]);
}

Result<int64_t> Server::TimeOfFile(const std::string& file) const {
  ARROW_ASSIGN_OR_RAISE(const auto dump, Dump::Start(*this, {file, 4}));
  while (true) {
    ARROW_ASSIGN_OR_RAISE(const Event event, dump->Next());
    if (event.type == Event::kFormat) return event.seconds;
  }
}

Result<std::vector<BinlogPlace>> Server::ListLogs() {
  ARROW_ASSIGN_OR_RAISE(const auto rows, connection_->Query("SHOW BINARY LOGS"));
  if (rows.empty()) return Status::IOError("MySQL at ", config_.Address(), " has no binlog");
  std::vector<BinlogPlace> logs;
  logs.reserve(rows.size());
  for (const auto& row : rows) logs.push_back({row.at(0), NumberIn(row.at(1))});
  return logs;
}

Result<std::vector<TableName>> Server::ListCaptured() {
  ARROW_ASSIGN_OR_RAISE(const auto databases, connection_->Query("SHOW DATABASES"));
  std::vector<TableName> names;
  for (const auto& database : databases) {
    const std::string& name = database.at(0);
    if (!CapturesIn(name) || name == "mysql" || name == "sys" || name == "performance_schema" ||
        name == "information_schema")
      continue;
    ARROW_ASSIGN_OR_RAISE(const auto tables,
                          connection_->Query("SHOW FULL TABLES IN " + QuoteName(name)));
    for (const auto& table : tables) {
      const bool is_table = table.at(1) == "BASE TABLE" || table.at(1) == "SYSTEM VERSIONED";
      if (is_table && Captures({name, table[0]})) names.push_back(Folded({name, table[0]}));
    }
  }
  return names;
}

Result<TableDefinition> Server::Define(const TableName& name) {
  constexpr unsigned kNoSuchTable = 1146;
  const auto rows = connection_->Query("SHOW CREATE TABLE " + QuoteTable(name));
  if (!rows.ok())
    return connection_->error() == kNoSuchTable ? Unavailable(rows.status().message())
                                                : rows.status();
  auto table = TableDefinition::Create(
      Statement::Read(rows->at(0).at(1), name.first, {.is_mariadb = is_mariadb()}), "");
  if (!table.ok())
    return Status::NotImplemented(Dotted(name), " cannot be followed: ", table.status().message());
  return table;
}

Status Server::RestoreLabels(const TableName& name, TableDefinition& table) {
  for (ColumnDefinition& column : table.columns) {
    for (size_t i = 0; i < column.labels.size(); ++i) {
      if (!absl::StrContains(column.labels[i], '?')) continue;
      const std::string quoted = QuoteName(column.name);
      const std::string sql =
          column.type == "enum"
              ? absl::StrCat("SELECT ", quoted, " FROM ", QuoteTable(name), " WHERE ", quoted,
                             " = ", i + 1)
              : absl::StrCat("SELECT SUBSTRING_INDEX(SUBSTRING_INDEX(", quoted, ", ',', BIT_COUNT(",
                             quoted, " << ", 63 - i, ")), ',', -1) FROM ", QuoteTable(name),
                             " WHERE ", quoted, " >> ", i, " & 1");
      LockWatcher watcher(config_, *context_);
      ARROW_ASSIGN_OR_RAISE(const auto rows,
                            watcher.Query(*connection_, QuoteTable(name), sql + " LIMIT 1"));
      if (!rows.empty()) column.labels[i] = rows[0].at(0);
      if (rows.empty())
        context_->Notice(absl::StrCat("`", column.name, "` of ", name.first, ".", name.second,
                                      " has the unused label ", column.labels[i],
                                      ", in which MySQL may have put ? for an emoji"));
    }
  }
  return Status::OK();
}

Result<std::string> Server::CharsetOf(const std::string& database) {
  ARROW_ASSIGN_OR_RAISE(
      const auto rows,
      connection_->Query("SELECT default_character_set_name FROM information_schema.schemata WHERE "
                         "CAST(schema_name AS BINARY) = " +
                         QuoteBytes(database)));
  return rows.empty() ? Variable("character_set_server") : rows[0].at(0);
}

Status Server::Scan(const BinlogPlace& from, const BinlogPlace& to,
                    const std::function<Result<bool>(const Event&, const BinlogPlace&)>& see) {
  if (!(from < to)) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const auto dump, Dump::Start(*this, from));
  // A compressed transaction's events all end at one place, so only a later event shows the end.
  for (bool goes_on = true; goes_on;) {
    if (is_stopping_()) return Status::Cancelled("interrupted");
    ARROW_ASSIGN_OR_RAISE(const Event event, dump->Next());
    if (to < dump->place() || (event.type == Event::kHeartbeat && !(dump->place() < to))) break;
    ARROW_ASSIGN_OR_RAISE(goes_on, see(event, dump->place()));
  }
  return Status::OK();
}

std::string QuoteTable(const TableName& name) {
  return QuoteName(name.first) + "." + QuoteName(name.second);
}

}  // namespace cowl::mysql
