#include "mysql/product.h"

#include <ranges>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>

#include "mysql/checks.h"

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
    return Status::OK();
  }

  const std::vector<LayoutPtr>& tables() const override { return tables_; }
  std::optional<absl::TimeZone> zone() const override { return zone_; }
  Result<std::unique_ptr<ChunkReader>> MakeChunkReader() override {
    return OpenChunkReader(server_->config(), selected_);
  }

  Status StartLog() override {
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

  // A transaction is in the binlog a moment before a SELECT can see it. GTIDs count only those that
  // it can; without them, a lock that is taken and dropped at once waits for the others.
  Status AwaitLoggedTransactions() {
    Connection& connection = server_->connection();
    ARROW_RETURN_NOT_OK(connection.Query("SET lock_wait_timeout = 1"));
    const auto for_reading = [](std::string* out, const SelectedTable& table) {
      *out += QuoteTable(table.name) + " READ";
    };
    if (!connection.Query("LOCK TABLES " + absl::StrJoin(selected_, ", ", for_reading)).ok()) {
      constexpr unsigned kLockTimedOut = 1205;
      // The lock's holder may be waiting for a semi-synchronous replica, by default for 10 s.
      const int seconds = connection.error() == kLockTimedOut ? 12 : 1;
      context_.Notice(absl::StrCat("without GTIDs or a lock, the snapshot allows ", seconds,
                                   " s for transactions that are committing",
                                   seconds > 1
                                       ? ""
                                       : absl::StrCat("; to be sure of them, GRANT LOCK TABLES ON ",
                                                      QuoteName(selected_[0].name.first), ".* TO ",
                                                      QuoteName(config_.user))));
      absl::SleepFor(absl::Seconds(seconds));
    }
    ARROW_RETURN_NOT_OK(connection.Query("UNLOCK TABLES"));
    return connection.Query("SET lock_wait_timeout = DEFAULT").status();
  }

  // Before the first transaction that committed at or after the time.
  Result<BinlogPlace> PlaceAt(absl::Time time, const std::vector<BinlogPlace>& logs) {
    BinlogPlace place{logs[0].file, 4};
    bool is_covered = false;
    for (auto log = logs.rbegin(); log != logs.rend() && !is_covered; ++log) {
      place.file = log->file;
      ARROW_RETURN_NOT_OK(server_->Scan(place, *log, [&](const Event& event, const BinlogPlace&) {
        is_covered =
            event.type == Event::kFormat && absl::FromUnixSeconds(event.seconds + 1) <= time;
        return event.type != Event::kFormat;
      }));
    }
    if (!is_covered)
      context_.Notice("the binlog does not reach back to the start time, so it is read from " +
                      place.ToText());
    ARROW_RETURN_NOT_OK(server_->Scan(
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

  Result<BinlogPosition> FirstPosition(bool snapshots) {
    BinlogPosition position{uuid_};
    ARROW_ASSIGN_OR_RAISE(const auto logs, server_->ListLogs());
    if (snapshots || config_.start == StartMode::kLatest) {
      ARROW_ASSIGN_OR_RAISE(const Server::LogState log, server_->ReadLogState());
      position.place = log.end;
      position.gtids = log.gtids;
      if (snapshots && !log.gtids) ARROW_RETURN_NOT_OK(AwaitLoggedTransactions());
      ARROW_RETURN_NOT_OK(position.tables.Learn(*server_, position.place));
      const auto is_known = [&](const SelectedTable& table) {
        return position.tables.Find(table.name) != nullptr;
      };
      if (!std::ranges::all_of(selected_, is_known))
        return Unavailable("a table was altered just as the job started");
    } else if (config_.start_gtids) {
      if (server_->Variable("gtid_mode") != "ON")
        return Status::IOError("MySQL at ", config_.Address(),
                               " has no GTIDs; give a file and a position");
      ARROW_ASSIGN_OR_RAISE(position.gtids, GtidSet::Parse(*config_.start_gtids));
    } else if (config_.start == StartMode::kTimestamp) {
      ARROW_ASSIGN_OR_RAISE(position.place, PlaceAt(config_.start_time, logs));
    } else {
      position.place = config_.start == StartMode::kSpecific
                           ? BinlogPlace{config_.start_file, config_.start_offset}
                           : BinlogPlace{logs[0].file, 4};
    }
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
