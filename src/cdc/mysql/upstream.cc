#include "cdc/mysql/upstream.h"

#include <absl/strings/str_cat.h>

#include "cdc/mysql/checks.h"
#include "cdc/mysql/follower.h"
#include "cdc/mysql/start_points.h"

namespace cowl::mysql {
namespace {

Status ReplicaNeedsGtids() {
  return Status::IOError("a snapshot from a replica needs gtid_mode=ON, to know what it has");
}

SelectedTable SelectDescribed(const Description& table, const std::vector<std::string>& columns) {
  TableDefinition definition = TableDefinition::FromJson(table.definition);
  definition.key = table.layout->key;
  definition.has_cascades = Member(table.definition, "cascades") == true;
  return SelectTable({table.layout->schema, table.layout->table}, std::move(definition), columns);
}

class BinlogCut : public Cut {
 public:
  BinlogCut(UpstreamLink link, DatabaseConfig primary, BinlogPosition position)
      : link_(std::move(link)), primary_(std::move(primary)), position_(std::move(position)) {}

  Status Prepare() {
    ARROW_RETURN_NOT_OK(AwaitReplica());
    watcher_.emplace(replica_.value_or(primary_), link_.context);
    return Status::OK();
  }

  // Chunks are read at or after the cut, wherever from.
  Status AwaitReplica() {
    if (link_.replica == nullptr) return Status::OK();
    if (!position_.gtids) return ReplicaNeedsGtids();
    ARROW_ASSIGN_OR_RAISE(const auto replica,
                          Server::Open(*link_.replica, link_.is_stopping, link_.context));
    replica_ = replica->config();
    const std::string sql = absl::StrCat("SELECT WAIT_FOR_EXECUTED_GTID_SET(",
                                         QuoteBytes(position_.gtids->ToText(), "utf8mb4"), ", 1)");
    for (int seconds = 0; !link_.is_stopping(); ++seconds) {
      ARROW_ASSIGN_OR_RAISE(const auto rows, replica->connection().Query(sql));
      if (rows.at(0).at(0) == "0") return Status::OK();
      if (seconds == 5)
        link_.context.Announce("waiting for " + replica_->Address() + " to catch up with " +
                               primary_.Address() + "; check that it replicates from there");
    }
    return Status::Cancelled("interrupted");
  }

  Json PlaceOf(const Description& table) const override {
    const TableDefinition definition = TableDefinition::FromJson(table.definition);
    return PlaceOfTable(position_, {table.layout->schema, table.layout->table}, &definition);
  }

  Result<std::unique_ptr<ChunkReader>> Read(const Description& table,
                                            const std::vector<std::string>& columns) override {
    return OpenChunkReader(replica_.value_or(primary_), {SelectDescribed(table, columns)},
                           *watcher_);
  }

  Result<std::unique_ptr<LogFollower>> Follow(const Bookmarks& tables) override {
    DatabaseConfig config = primary_;
    config.server_id = 0;
    return FollowBinlog(link_, std::move(config), tables);
  }

 private:
  const UpstreamLink link_;
  const DatabaseConfig primary_;
  std::optional<DatabaseConfig> replica_;
  const BinlogPosition position_;
  std::optional<LockWatcher> watcher_;
};

class MysqlUpstream : public Upstream {
 public:
  MysqlUpstream(UpstreamLink link, std::unique_ptr<Server> server)
      : link_(std::move(link)), server_(std::move(server)) {}

  Result<Listing> Survey() override {
    ARROW_ASSIGN_OR_RAISE(const auto names, server_->ListCaptured());
    Listing listing;
    std::set<std::string> databases;
    for (const TableName& name : names) {
      listing[name];
      databases.insert(name.first);
    }
    for (const std::string& database : databases) {
      ARROW_ASSIGN_OR_RAISE(
          const auto keyed,
          server_->connection().Query(
              "SELECT table_schema, table_name FROM information_schema.statistics "
              "WHERE index_name = 'PRIMARY' AND table_schema = " +
              QuoteBytes(database, "utf8")));
      for (const auto& row : keyed) {
        const auto found = listing.find(server_->Folded({row.at(0), row.at(1)}));
        if (found != listing.end()) found->second.has_key = true;
      }
    }
    return listing;
  }

  Result<Description> Describe(const SourceName& table) override {
    ARROW_ASSIGN_OR_RAISE(TableDefinition definition, server_->Define(table));
    ARROW_RETURN_NOT_OK(server_->RestoreLabels(table, definition));
    Json json = definition.ToJson();
    json["cascades"] = definition.has_cascades;
    return Description{SelectTable(table, std::move(definition), {}).layout, Json(),
                       std::move(json)};
  }

  Status Check(const Descriptions& tables) override {
    std::vector<SelectedTable> selected;
    for (const auto& [name, table] : tables) selected.push_back(SelectDescribed(table, {}));
    ARROW_RETURN_NOT_OK(CheckLogging(*server_, selected, link_.context));
    if (link_.replica == nullptr) return Status::OK();
    if (server_->Variable("gtid_mode") != "ON") return ReplicaNeedsGtids();
    return Connection::Open(*link_.replica).status();
  }

  Status Claim(const Descriptions& tables) override { return Check(tables); }

  Result<std::vector<std::string>> Retire(const std::vector<SourceName>&, bool) override {
    return std::vector<std::string>();
  }

  Result<Json> StartPlace(const Descriptions&) override {
    ARROW_ASSIGN_OR_RAISE(const BinlogPosition position, PositionByMode(*server_, link_.context));
    ARROW_RETURN_NOT_OK(CheckNoGap(*server_, position));
    return position.ToJson();
  }

  Status CheckReplay(const Json& place) override {
    ARROW_ASSIGN_OR_RAISE(const BinlogPosition position, BinlogPosition::FromJson(place));
    return CheckNoGap(*server_, position);
  }

  Result<std::unique_ptr<Cut>> TakeCut(const Descriptions& tables) override {
    std::vector<TableName> names;
    for (const auto& [name, table] : tables) names.push_back(name);
    ARROW_ASSIGN_OR_RAISE(BinlogPosition position,
                          PositionForSnapshot(*server_, names, link_.context));
    auto cut = std::make_unique<BinlogCut>(link_, server_->config(), std::move(position));
    ARROW_RETURN_NOT_OK(cut->Prepare());
    return cut;
  }

  Result<std::unique_ptr<LogFollower>> Follow(const Bookmarks& tables) override {
    return FollowBinlog(link_, server_->config(), tables);
  }

  Result<uint64_t> End(bool) override {
    ARROW_ASSIGN_OR_RAISE(logs_, server_->ListLogs());
    return OffsetOfPlace(logs_.back());
  }

  uint64_t OffsetOf(const Json& place) const override {
    if (Member(place, "server") != server_->Variable("server_uuid")) return 0;
    return OffsetOfPlace({TextOf(Member(place, "file")), IntegerOf(Member(place, "offset"))});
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
  const UpstreamLink link_;
  const std::unique_ptr<Server> server_;
  std::vector<BinlogPlace> logs_;
};

}  // namespace

Result<std::unique_ptr<Upstream>> Connect(const UpstreamLink& link) {
  ARROW_ASSIGN_OR_RAISE(auto server, Server::Open(link.config, link.is_stopping, link.context));
  return std::make_unique<MysqlUpstream>(link, std::move(server));
}

}  // namespace cowl::mysql
