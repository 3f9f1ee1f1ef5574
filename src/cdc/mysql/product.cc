#include "cdc/mysql/product.h"

#include <ranges>

#include "cdc/mysql/checks.h"
#include "cdc/mysql/start_points.h"

namespace cowl::mysql {
namespace {

class MysqlDatabase : public Database {
 public:
  explicit MysqlDatabase(const Opening& opening)
      : config_(opening.config),
        context_(opening.context),
        stored_(opening.position),
        snapshots_(opening.snapshots) {}

  Status Open(const Opening& opening) {
    ARROW_ASSIGN_OR_RAISE(server_, Server::Open(config_, opening.is_stopping, context_));
    ARROW_RETURN_NOT_OK(FindTables(opening.columns));
    ARROW_RETURN_NOT_OK(CheckLogging(*server_, selected_, context_));
    return ChooseZone(*server_, context_).Value(&zone_);
  }

  Status Claim() override {
    ARROW_ASSIGN_OR_RAISE(position_, stored_.is_null() ? FirstPosition(snapshots_)
                                                       : BinlogPosition::FromJson(stored_));
    ARROW_RETURN_NOT_OK(CheckNoGap(*server_, position_));
    if (server_->Variable("gtid_mode") != "ON") position_.gtids.reset();
    stored_file_ = position_.place.file;
    if (snapshots_) watcher_.emplace(server_->config(), context_);
    return Status::OK();
  }

  const std::vector<LayoutPtr>& tables() const override { return tables_; }
  std::optional<absl::TimeZone> zone() const override { return zone_; }
  Result<std::unique_ptr<ChunkReader>> MakeChunkReader() override {
    return OpenChunkReader(server_->config(), selected_, *watcher_);
  }

  Status StartLog() override {
    watcher_.reset();
    ARROW_ASSIGN_OR_RAISE(const Server::LogState log, server_->ReadLogState());
    horizon_ = log.end;
    ARROW_ASSIGN_OR_RAISE(auto dump, Dump::Start(server_->config(), position_.place,
                                                 position_.gtids, config_.server_id));
    reader_.emplace(*server_, std::move(dump), position_, context_);
    return Status::OK();
  }

  Result<Step> Read(RowChanges& changes) override {
    ARROW_ASSIGN_OR_RAISE(const Step step, reader_->Read(changes));
    if (step.is_between_transactions && position_.server_uuid != uuid_)
      position_.server_uuid = uuid_;
    return step;
  }

  bool HasReachedHorizon() override { return !(reader_->place() < horizon_); }

  std::function<Json()> Mark() const override {
    return [position = position_] { return position.ToJson(); };
  }

  // The file that is done may be purged at any time.
  bool PressesForPosition() override {
    return std::exchange(stored_file_, position_.place.file) != position_.place.file;
  }

  Result<Backlog> Inspect() override {
    ARROW_ASSIGN_OR_RAISE(const auto logs, server_->ListLogs());
    const BinlogPlace& read = reader_ ? reader_->place() : position_.place;
    Backlog backlog;
    for (const BinlogPlace& log : logs) {
      if (read < log)
        backlog.unread_bytes += log.offset - (log.file == read.file ? read.offset : 0);
    }
    return backlog;
  }

  void Acknowledge(const Json&) override {}

 private:
  Status FindTables(const std::vector<std::string>& columns) {
    uuid_ = server_->Variable("server_uuid");
    ARROW_ASSIGN_OR_RAISE(const auto names, server_->ListCaptured());
    if (names.empty()) {
      return Status::IOError("MySQL at ", config_.Address(), " shows no table ", config_.Tables(),
                             "; check the names, or GRANT SELECT ON ",
                             QuoteName(config_.schemas.text()), ".* TO ", QuoteName(config_.user));
    }
    for (const TableName& name : names) {
      ARROW_ASSIGN_OR_RAISE(TableDefinition definition, server_->Define(name));
      selected_.push_back(SelectTable(name, std::move(definition), columns));
    }
    std::ranges::sort(selected_, {},
                      [](const SelectedTable& table) { return table.layout->Name(); });
    std::ranges::transform(selected_, std::back_inserter(tables_), &SelectedTable::layout);
    return Status::OK();
  }

  Result<BinlogPosition> FirstPosition(bool snapshots) {
    std::vector<TableName> names;
    std::ranges::transform(selected_, std::back_inserter(names), &SelectedTable::name);
    ARROW_ASSIGN_OR_RAISE(BinlogPosition position,
                          snapshots ? PositionForSnapshot(*server_, names, context_)
                                    : PositionByMode(*server_, context_));
    if (!snapshots && config_.start != StartMode::kLatest) return position;
    ARROW_RETURN_NOT_OK(position.tables.Learn(*server_, position.place));
    const auto is_known = [&](const TableName& name) {
      return position.tables.Find(name) != nullptr;
    };
    if (!std::ranges::all_of(names, is_known))
      return Unavailable("a table was altered just as the job started");
    return position;
  }

  const DatabaseConfig& config_;
  Context& context_;
  const Json stored_;
  const bool snapshots_;
  std::unique_ptr<Server> server_;
  std::string uuid_;
  std::vector<SelectedTable> selected_;
  std::vector<LayoutPtr> tables_;
  std::optional<absl::TimeZone> zone_;
  /// It lasts for the snapshot.
  std::optional<LockWatcher> watcher_;

  BinlogPosition position_;
  std::string stored_file_;
  BinlogPlace horizon_;
  std::optional<BinlogReader> reader_;
};

Result<std::unique_ptr<Database>> OpenMysql(const Database::Opening& opening) {
  auto database = std::make_unique<MysqlDatabase>(opening);
  ARROW_RETURN_NOT_OK(database->Open(opening));
  return database;
}

}  // namespace

DatabaseProduct Product() { return {"mysql", 3306, /*has_schemas=*/false, OpenMysql}; }

}  // namespace cowl::mysql
