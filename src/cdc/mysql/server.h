#pragma once

#include <set>
#include "base/context.h"
#include "cdc/mysql/connection.h"
#include "cdc/mysql/events.h"

namespace cowl::mysql {

class Server;

/// A connection that gives the binlog from some point on.
class Dump {
 public:
  /// With `gtids` it passes those by, and `from` does not count. It has a heartbeat event whenever
  /// there is nothing else for a moment.
  static Result<std::unique_ptr<Dump>> Start(const Server& server, const BinlogPlace& from,
                                             const std::optional<GtidSet>& gtids = std::nullopt,
                                             uint32_t server_id = 0);

  /// It lasts until the next call.
  Result<Event> Next();
  const BinlogPlace& place() const { return splitter_.place(); }

 private:
  std::unique_ptr<Connection> connection_;
  EventSplitter splitter_;
};

/// What a server can be asked, other than for rows. For one thread.
class Server {
 public:
  struct LogState {
    BinlogPlace end;
    /// Unset if transactions have none.
    std::optional<GtidSet> gtids;
    /// The databases that alone are logged, and those that are not.
    std::vector<std::string> only;
    std::vector<std::string> ignored;
  };

  static Result<std::unique_ptr<Server>> Open(const DatabaseConfig& config,
                                              std::function<bool()> is_stopping, Context& context);

  const DatabaseConfig& config() const { return config_; }
  const std::function<bool()>& is_stopping() const { return is_stopping_; }
  Connection& connection() { return *connection_; }
  Charsets& charsets() { return charsets_; }
  /// A global variable, as it was on opening; empty if there is none.
  std::string Variable(const std::string& name) const { return GetOr(variables_, name); }

  bool IsMysql5() const { return Variable("version").starts_with("5."); }

  bool is_mariadb() const { return connection_->is_mariadb(); }
  /// MySQL's UUID, or MariaDB's id.
  const std::string& id() const { return config_.server_uuid; }
  bool has_gtids() const { return is_mariadb() || Variable("gtid_mode") == "ON"; }
  /// From MySQL 9.6 on, the binlog has the rows that foreign keys' actions change.
  bool LogsCascades() const { return Variable("innodb_native_foreign_keys") == "OFF"; }
  bool folds_names() const { return folds_names_; }
  /// The name as the server compares it.
  TableName Folded(TableName name) const;
  bool Captures(const TableName& name) const;
  bool CapturesIn(const std::string& database) const;
  /// Captures a table, whatever the configuration chooses.
  void Watch(const TableName& name) { watched_.insert(name); }

  /// MariaDB's GTIDs may be later than the end.
  Result<LogState> ReadLogState();
  /// The transactions before a place in MariaDB's binlog.
  Result<GtidSet> GtidsAt(const BinlogPlace& place);
  /// When one of the binlog's files was begun, in seconds since 1970.
  Result<int64_t> TimeOfFile(const std::string& file) const;
  /// The binlog's files, each with its size, oldest first.
  Result<std::vector<BinlogPlace>> ListLogs();
  Result<std::vector<TableName>> ListCaptured();
  Result<TableDefinition> Define(const TableName& name);
  /// A definition shows ? for a character of four bytes, so such labels are taken from rows.
  Status RestoreLabels(const TableName& name, TableDefinition& table);
  Result<std::string> CharsetOf(const std::string& database);

  /// Shows a stretch of the binlog, over another connection, until `see` returns false.
  Status Scan(const BinlogPlace& from, const BinlogPlace& to,
              const std::function<Result<bool>(const Event&, const BinlogPlace& after)>& see);

 private:
  DatabaseConfig config_;
  Context* context_ = nullptr;
  std::function<bool()> is_stopping_;
  std::unique_ptr<Connection> connection_;
  Properties variables_;
  bool folds_names_ = false;
  Charsets charsets_;
  std::set<TableName> watched_;
};

std::string QuoteTable(const TableName& name);

}  // namespace cowl::mysql
