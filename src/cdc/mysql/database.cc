#include "cdc/mysql/database.h"

#include <absl/strings/str_cat.h>

#include "cdc/mysql/catalog.h"
#include "cdc/mysql/checks.h"
#include "cdc/mysql/collations.h"
#include "cdc/mysql/log_reader.h"
#include "cdc/mysql/start_points.h"

namespace cowl::mysql {
namespace {

Status ReplicaNeedsGtids() {
  return Status::IOError("a snapshot from a replica needs gtid_mode=ON, to know what it has");
}

SelectedTable SelectDescribed(const TableDescription& table,
                              const std::vector<std::string>& columns) {
  TableDefinition definition = TableDefinition::FromJson(table.definition);
  definition.key = table.layout->key;

  return SelectTable({table.layout->schema, table.layout->table}, std::move(definition), columns);
}

// A second dump with the job's server id would end the first.
Result<std::unique_ptr<LogReader>> ReadBinlogAside(DatabaseLink link, const LogStarts& tables) {
  link.config.server_id = 0;
  return ReadBinlog(std::move(link), tables);
}

class BinlogPoint : public SnapshotPoint {
 public:
  BinlogPoint(DatabaseLink link, BinlogPosition position)
      : link_(std::move(link)), position_(std::move(position)) {}

  Status Open() {
    ARROW_RETURN_NOT_OK(AwaitReplica());
    watcher_.emplace(replica_.value_or(link_.config), link_.context);
    return Status::OK();
  }

  // Chunks are read at or after the point, wherever from.
  Status AwaitReplica() {
    if (!link_.replica) return Status::OK();
    if (!position_.gtids) return ReplicaNeedsGtids();
    ARROW_ASSIGN_OR_RAISE(const auto replica,
                          Server::Open(*link_.replica, link_.is_stopping, link_.context));
    replica_ = replica->config();
    const std::string sql = absl::StrCat(
        "SELECT ", replica->is_mariadb() ? "MASTER_GTID_WAIT(" : "WAIT_FOR_EXECUTED_GTID_SET(",
        QuoteBytes(position_.gtids->ToText(), "utf8mb4"), ", 1)");
    for (int seconds = 0; !link_.is_stopping(); ++seconds) {
      ARROW_ASSIGN_OR_RAISE(const auto rows, replica->connection().Query(sql));
      if (rows.at(0).at(0) == "0") return Status::OK();
      if (seconds == 5)
        link_.context.Announce("waiting for " + replica_->Address() + " to catch up with " +
                               link_.config.Address() + "; check that it replicates from there");
    }
    return Status::Cancelled("interrupted");
  }

  bool Prepare(const TableDescriptions&) override { return false; }

  LogPosition PositionOf(const TableDescription& table) const override {
    SchemaHistory definitions(Member(table.definition, "parents"));
    definitions.Set(table.layout->source(), TableDefinition::FromJson(table.definition));
    return position_.With(definitions.Only(WithParents(table.layout->source(), table.cascades)));
  }

  Result<std::unique_ptr<ChunkReader>> OpenChunks(
      const TableDescription& table, const std::vector<std::string>& columns) override {
    return OpenChunkReader(replica_.value_or(link_.config), SelectDescribed(table, columns),
                           *watcher_);
  }

  Result<std::unique_ptr<LogReader>> ReadLog(const LogStarts& tables) override {
    return ReadBinlogAside(link_, tables);
  }

 private:
  const DatabaseLink link_;

  std::optional<DatabaseConfig> replica_;
  const BinlogPosition position_;
  std::optional<LockWatcher> watcher_;
};

class MysqlDatabase : public Database {
 public:
  MysqlDatabase(DatabaseLink link, std::unique_ptr<Server> server)
      : config_(link.config), link_(std::move(link)), server_(std::move(server)) {
    link_.config = server_->config();
  }

  const DatabaseConfig& config() const override { return config_; }
  Result<std::optional<absl::TimeZone>> Zone() override {
    return ChooseZone(*server_, link_.context);
  }
  bool FoldsNames() const override { return server_->folds_names(); }

  Result<Listing> ListTables() override {
    ARROW_ASSIGN_OR_RAISE(listing_, catalog_.ListTables());
    return listing_;
  }

  Result<TableDescription> Describe(const SourceName& table) override {
    ARROW_ASSIGN_OR_RAISE(TableDescription described, catalog_.Describe(table));
    described.fingerprint = listing_[table].fingerprint;
    return described;
  }

  UnloggedChange Compare(const Json& earlier, const Json& later) const override {
    return Catalog::Compare(earlier, later);
  }

  Result<std::map<SourceName, TableComments>> ReadComments() override {
    return catalog_.ReadComments();
  }

  Result<std::string> SortKey(const std::string& collation, std::string_view text) override {
    return collations_.SortKey(collation, text);
  }

  Status Check(const TableDescriptions& tables) override {
    std::vector<SelectedTable> selected;
    for (const auto& [name, table] : tables) selected.push_back(SelectDescribed(table, {}));
    ARROW_RETURN_NOT_OK(CheckLogging(*server_, selected, link_.context));
    if (!link_.replica) return Status::OK();
    if (!server_->has_gtids()) return ReplicaNeedsGtids();
    return Connection::Open(*link_.replica, link_.is_stopping).status();
  }

  Status Claim(const TableDescriptions& tables) override { return Check(tables); }

  Result<std::map<SourceName, LogPosition>> StartPositions(
      const TableDescriptions& tables) override {
    ARROW_ASSIGN_OR_RAISE(BinlogPosition position, PositionByMode(*server_, link_.context));
    ARROW_RETURN_NOT_OK(CheckNoGap(*server_, position));
    // Only at the binlog's end are the definitions sure to be cheap to find.
    if (config_.start == StartMode::kLatest)
      ARROW_RETURN_NOT_OK(position.tables.Learn(*server_, position.place));
    std::map<SourceName, LogPosition> positions;
    for (const auto& [name, table] : tables)
      positions[name] = position.With(position.tables.Only(WithParents(name, table.cascades)));
    return positions;
  }

  Status CheckReplay(const LogPosition& stored) override {
    ARROW_ASSIGN_OR_RAISE(const BinlogPosition position, BinlogPosition::Of(stored));
    return CheckNoGap(*server_, position);
  }

  Result<std::unique_ptr<SnapshotPoint>> TakeSnapshotPoint(
      const TableDescriptions& tables) override {
    ARROW_RETURN_NOT_OK(catalog_.AwaitLaterSecond(tables));
    std::vector<TableName> names;
    for (const auto& [name, table] : tables) names.push_back(name);
    ARROW_ASSIGN_OR_RAISE(BinlogPosition position,
                          PositionForSnapshot(*server_, names, link_.context));
    auto point = std::make_unique<BinlogPoint>(link_, std::move(position));
    ARROW_RETURN_NOT_OK(point->Open());
    return point;
  }

  Result<std::unique_ptr<ChunkSource>> ReadPresent() override {
    ARROW_ASSIGN_OR_RAISE(const Server::LogState log, server_->ReadLogState());
    auto point =
        std::make_unique<BinlogPoint>(link_, BinlogPosition{server_->id(), log.end, log.gtids});
    ARROW_RETURN_NOT_OK(point->Open());
    return point;
  }

  Result<std::unique_ptr<LogReader>> ReadLog(const LogStarts& tables) override {
    return ReadBinlog(link_, tables);
  }

  Result<std::unique_ptr<LogReader>> ReadLogAside(const LogStarts& tables) override {
    return ReadBinlogAside(link_, tables);
  }

  Result<uint64_t> End(bool) override {
    ARROW_ASSIGN_OR_RAISE(logs_, server_->ListLogs());
    return OffsetOfPlace(logs_.back());
  }

  uint64_t OffsetOf(const LogPosition& position) const override {
    if (position.server != link_.config.server_uuid) return 0;
    return OffsetOfPlace({position.file, static_cast<int64_t>(position.offset)});
  }

  int64_t BytesAfter(uint64_t offset) const override {
    int64_t bytes = 0;
    for (const BinlogPlace& log : logs_) {
      const uint64_t end = OffsetOfPlace(log);
      if (offset < end) bytes += std::min<uint64_t>(log.offset, end - offset);
    }
    return bytes;
  }

 private:
  const DatabaseConfig config_;
  /// Its configuration names the server that has answered, so that no connection goes to another.
  DatabaseLink link_;
  const std::unique_ptr<Server> server_;
  Catalog catalog_{*server_};
  Collations collations_{server_->connection()};
  Listing listing_;
  std::vector<BinlogPlace> logs_;
};

Result<std::unique_ptr<Database>> Connect(DatabaseLink link) {
  ARROW_ASSIGN_OR_RAISE(auto server, Server::Open(link.config, link.is_stopping, link.context));
  return std::make_unique<MysqlDatabase>(std::move(link), std::move(server));
}

}  // namespace

DatabaseProduct Product() {
  return {"mysql", 3306, /*has_schemas=*/false, Connect, OpenTableReader};
}

}  // namespace cowl::mysql
