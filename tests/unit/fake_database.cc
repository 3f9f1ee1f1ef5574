#include "unit/fake_database.h"

#include <ranges>

#include <absl/strings/str_cat.h>
#include <arrow/type.h>

namespace cowl::testing {
namespace {

void AddCells(const FakeServer::Row& row, RowBlock& block) {
  for (const SourceColumn& column : block.layout->columns)
    row.contains(column.name) ? block.Add(row.at(column.name)) : block.AddMissing(RowBlock::kNull);
}

}  // namespace

FakeServer::FakeServer(Kind kind, int seed, Clock& clock, bool changes_tables)
    : kind_(kind), changes_tables_(changes_tables), clock_(clock), random_(seed) {
  for (const char* name : {"a", "b"}) {
    CreateTable(name, static_cast<int>(random_() % 12), log_.emplace_back());
    history_[name].push_back(tables_[name].rows);
  }
}

void FakeServer::AllowTraffic(int transactions) {
  const std::lock_guard lock(mutex_);
  transactions_left_ += transactions;
}

void FakeServer::FinishTraffic() {
  const std::lock_guard lock(mutex_);
  while (transactions_left_ > 0) Transact();
  down_until_ = absl::InfinitePast();
}

bool FakeServer::has_traffic_left() const {
  const std::lock_guard lock(mutex_);
  return transactions_left_ > 0;
}

std::map<std::string, FakeServer::Table> FakeServer::tables() const {
  const std::lock_guard lock(mutex_);
  return tables_;
}

std::vector<FakeServer::Rows> FakeServer::HistoryOf(const std::string& table) const {
  const std::lock_guard lock(mutex_);
  return history_.at(table);
}

Status FakeServer::Serve(int generation) {
  if (transactions_left_ > 0 && OneIn(5)) Transact();
  if (transactions_left_ > 0 && OneIn(150)) {
    ++generation_;
    // A server that falls silent is found out only by the client's timeout.
    if (OneIn(3)) clock_.SleepFor(absl::Seconds(45));
    down_until_ = clock_.Now() + absl::Milliseconds(random_() % 2000);
  }
  if (generation == generation_ && clock_.Now() >= down_until_) return Status::OK();
  return Unavailable("the connection is lost");
}

std::string FakeServer::NewValue() { return absl::StrCat("x", ++serial_); }

void FakeServer::Transact() {
  --transactions_left_;
  const auto any_table = [this] {
    return std::next(tables_.begin(), random_() % tables_.size())->first;
  };
  std::vector<Event> events;
  if (changes_tables_ && OneIn(14)) {
    const std::string name(1, "bcd"[random_() % 3]);
    if (!tables_.contains(name)) {
      CreateTable(name, static_cast<int>(random_() % 6), events);
    } else {
      events.push_back(
          {name, tables_.at(name).identity, {}, {.is_altered = true, .lost_rows = true}});
      tables_.erase(name);
    }
  } else if (OneIn(8)) {
    ChangeSchema(any_table(), events);
  } else {
    for (size_t left = 1 + random_() % 5; left > 0; --left) ChangeRow(any_table(), events);
  }
  log_.push_back(std::move(events));
  for (const auto& [name, table] : tables_) history_[name].push_back(table.rows);
}

void FakeServer::CreateTable(const std::string& name, int rows, std::vector<Event>& events) {
  Table& table = tables_[name] = {++serial_};
  events.push_back({name, table.identity, {}, {.is_altered = true}});
  history_[name].emplace_back();
  for (int id = 0; id < rows; ++id) {
    const auto block =
        std::make_shared<RowBlock>(RowBlock{LayoutOf(name, table.columns), "the log"});
    AddCells(
        table.rows[2 * id] = {{"id", absl::StrCat(2 * id)}, {"v", NewValue()}, {"big", NewValue()}},
        *block);
    events.push_back({name, table.identity, {.block = block, .after = 0}});
  }
}

void FakeServer::ChangeSchema(const std::string& name, std::vector<Event>& events) {
  Table& table = tables_.at(name);
  Event event{name, table.identity, {}, {.is_altered = true}};
  if (OneIn(4)) {
    table.rows.clear();
    event.change = {.block = std::make_shared<RowBlock>(RowBlock{LayoutOf(name, {}), "the log"}),
                    .kind = RowChange::kTruncate};
  } else if (table.columns.size() > 3 && OneIn(2)) {
    for (Row& row : std::views::values(table.rows)) row.erase(table.columns.back());
    table.columns.pop_back();
  } else {
    const std::string& column = table.columns.emplace_back(absl::StrCat("c", ++serial_));
    if (OneIn(3)) {
      for (Row& row : std::views::values(table.rows)) row[column] = "default";
      table.filled.insert(column);
      event.ddl.rewritten.insert(column);
    }
  }
  events.push_back(std::move(event));
}

void FakeServer::ChangeRow(const std::string& name, std::vector<Event>& events) {
  constexpr int kKeys = 24;
  Table& table = tables_.at(name);
  const auto block = std::make_shared<RowBlock>(RowBlock{LayoutOf(name, table.columns), "the log"});
  RowChange change{block};
  int id = static_cast<int>(random_() % kKeys);
  const std::optional<Row> old =
      table.rows.contains(id) ? std::optional(table.rows.at(id)) : std::nullopt;
  if (old) {
    AddCells(kind_ == kSlot ? Row{{"id", old->at("id")}} : *old, *block);
    change.before = 0;
    table.rows.erase(id);
  }
  if (!old || !OneIn(4)) {
    if (const int other = static_cast<int>(random_() % kKeys);
        OneIn(4) && !table.rows.contains(other))
      id = other;
    Row& row = table.rows[id] = old.value_or(Row());
    for (const std::string& column : table.columns) {
      if (!old || OneIn(2)) row[column] = NewValue();
    }
    row["id"] = absl::StrCat(id);
    change.after = block->rows();
    change.is_update = old.has_value();
    AddCells(row, *block);
    if (kind_ == kSlot && old && old->at("big") == row.at("big"))
      block->places[table.columns.size() + 2].size = RowBlock::kOmitted;
  }
  events.push_back({name, table.identity, change});
}

SourceName FakeServer::NameOf(const std::string& table) const {
  return {kind_ == kSlot ? "public" : "shop", table};
}

LayoutPtr FakeServer::LayoutOf(const std::string& name,
                               const std::vector<std::string>& columns) const {
  RowLayout layout{NameOf(name).first, name, {}, {"id"}, kind_ == kSlot};
  for (const std::string& column : columns) {
    layout.columns.push_back({.name = column,
                              .type = column == "id" ? arrow::int32() : arrow::utf8(),
                              .may_be_omitted = kind_ == kSlot && column == "big"});
  }
  return std::make_shared<RowLayout>(std::move(layout));
}

Json FakeServer::FingerprintOf(const Table& table) const {
  if (kind_ == kBinlog) return {};
  return {{"identity", table.identity}, {"columns", table.columns}, {"filled", table.filled}};
}

class FakeServer::Log : public LogReader {
 public:
  Log(FakeServer& server, LogStarts starts, bool is_aside)
      : server_(server), starts_(std::move(starts)), is_aside_(is_aside) {
    for (const LogStart& start : std::views::values(starts_))
      offset_ = std::min(offset_, start.position.offset);
    transaction_ = offset_ / 10 - 1;
  }

  Result<LogStep> Read(RowChanges& changes, UnloggedChanges& unlogged_changes) override {
    const std::lock_guard lock(server_.mutex_);
    ARROW_RETURN_NOT_OK(server_.Serve(generation_));
    if (transaction_ == server_.log_.size()) {
      server_.clock_.SleepFor(absl::Milliseconds(60));
      return LogStep{true};
    }
    server_.clock_.SleepFor(absl::Milliseconds(server_.random_() % 30));
    offset_ = OffsetAfter(transaction_ + 1);
    const std::vector<Event>& events = server_.log_[transaction_];
    const Event& event = events[event_++];
    const auto start = starts_.find(server_.NameOf(event.table));
    const bool is_wanted =
        start != starts_.end() && offset_ > start->second.position.offset &&
        (server_.kind_ == kBinlog || start->second.fingerprint.at("identity") == event.identity);
    if (is_wanted && event.change.block) changes.push_back(event.change);
    if (is_wanted && !event.change.block && server_.kind_ == kBinlog)
      unlogged_changes.emplace_back(start->first, event.ddl);
    if (event_ < events.size()) return LogStep{false};
    ++transaction_;
    event_ = 0;
    return LogStep{true};
  }

  uint64_t offset() const override { return offset_; }

  Result<LogPosition> PositionOf(const SourceName& table) override {
    return PositionAt(std::max(offset_, starts_.at(table).position.offset));
  }

  void Acknowledge(uint64_t offset) override {
    const std::lock_guard lock(server_.mutex_);
    if (is_aside_ || offset <= server_.acknowledged_) return;
    server_.acknowledged_ = offset;
    server_.on_acknowledge(offset);
  }

  bool PressesForPosition() override {
    const std::lock_guard lock(server_.mutex_);
    return server_.OneIn(40);
  }

 private:
  FakeServer& server_;
  const int generation_ = server_.generation_;
  const LogStarts starts_;
  const bool is_aside_;
  uint64_t offset_ = UINT64_MAX;
  /// The next event's place in the log.
  size_t transaction_;
  size_t event_ = 0;
};

class FakeServer::Chunks : public ChunkReader {
 public:
  // `tables` are the server's own, or a copy from a snapshot point.
  Chunks(FakeServer& server, const std::map<std::string, Table>& tables, LayoutPtr layout)
      : server_(server), tables_(tables), layout_(std::move(layout)) {}

  Result<ChunkBound> FindBound(const ChunkBound& after, int64_t rows) override {
    ARROW_ASSIGN_OR_RAISE(const Rows rest, RowsAfter(after));
    if (std::ssize(rest) <= rows) return ChunkBound();
    return ChunkBound{absl::StrCat(std::next(rest.begin(), rows - 1)->first)};
  }

  Status Read(const ChunkBound& after, const ChunkBound& last, const Take& take) override {
    ARROW_ASSIGN_OR_RAISE(const Rows rest, RowsAfter(after));
    const auto block = NewBlock(layout_);
    for (const auto& [id, row] : rest) {
      if (last.empty() || id <= std::stoi(last[0])) AddCells(row, *block);
    }
    return block->rows() > 0 ? take(block) : Status::OK();
  }

  void Interrupt() override {}

 private:
  Result<Rows> RowsAfter(const ChunkBound& after) {
    const std::lock_guard lock(server_.mutex_);
    server_.clock_.SleepFor(absl::Milliseconds(server_.random_() % 800));
    ARROW_RETURN_NOT_OK(server_.Serve(generation_));
    if (server_.is_replica_down) return Unavailable("the replica is down");
    const auto table = tables_.find(layout_->table);
    const auto is_there = [&](const SourceColumn& column) {
      return IsAmong(column.name, table->second.columns);
    };
    if (table == tables_.end() || !std::ranges::all_of(layout_->columns, is_there))
      return Unavailable("a table has changed during its snapshot");
    const Rows& rows = table->second.rows;
    return Rows(after.empty() ? rows.begin() : rows.upper_bound(std::stoi(after[0])), rows.end());
  }

  FakeServer& server_;
  const int generation_ = server_.generation_;
  const std::map<std::string, Table>& tables_;
  const LayoutPtr layout_;
};

class FakeServer::Present : public ChunkSource {
 public:
  explicit Present(FakeServer& server) : server_(server) {}

  Result<std::unique_ptr<ChunkReader>> OpenChunks(
      const TableDescription& table, const std::vector<std::string>& columns) override {
    const std::lock_guard lock(server_.mutex_);
    return std::make_unique<Chunks>(server_, server_.tables_,
                                    server_.LayoutOf(table.layout->table, columns));
  }

 private:
  FakeServer& server_;
};

class FakeServer::Point : public SnapshotPoint {
 public:
  explicit Point(FakeServer& server) : server_(server) {}

  LogPosition PositionOf(const TableDescription&) const override { return PositionAt(offset_); }
  bool Prepare(const TableDescriptions&) override { return server_.kind_ == kSlot; }

  Result<std::unique_ptr<ChunkReader>> OpenChunks(
      const TableDescription& table, const std::vector<std::string>& columns) override {
    const std::lock_guard lock(server_.mutex_);
    return std::make_unique<Chunks>(server_, server_.kind_ == kSlot ? tables_ : server_.tables_,
                                    server_.LayoutOf(table.layout->table, columns));
  }

  Status FillOmitted(const TableDescription& table, const std::vector<std::string>&,
                     RowChange& change) override {
    if (change.block->At(change.after, 2).size != RowBlock::kOmitted) return Status::OK();
    const auto block = std::make_shared<RowBlock>(*change.block);
    const Rows& rows = tables_.at(table.layout->table).rows;
    const auto row = rows.find(std::stoi(std::string(block->BytesAt(block->At(change.after, 0)))));
    if (row == rows.end()) {
      change = {.block = block, .before = change.before};
      return Status::OK();
    }
    const std::string& value = row->second.at("big");
    block->places[change.after * block->layout->columns.size() + 2] = {
        static_cast<uint32_t>(block->bytes.size()), static_cast<int32_t>(value.size())};
    block->bytes += value;
    change.block = block;
    return Status::OK();
  }

  Result<std::unique_ptr<LogReader>> ReadLog(const LogStarts& tables) override {
    const std::lock_guard lock(server_.mutex_);
    return std::make_unique<Log>(server_, tables, /*is_aside=*/true);
  }

 private:
  FakeServer& server_;
  const uint64_t offset_ = server_.End();
  const std::map<std::string, Table> tables_ = server_.tables_;
};

class FakeServer::Connection : public Database {
 public:
  Connection(FakeServer& server, DatabaseConfig config)
      : server_(server), config_(std::move(config)) {}

  const DatabaseConfig& config() const override { return config_; }
  Result<std::optional<absl::TimeZone>> Zone() override { return absl::UTCTimeZone(); }

  Result<Listing> ListTables() override {
    return Ask([this]() -> Result<Listing> {
      listed_ = server_.tables_;
      Listing listing;
      for (const auto& [name, table] : listed_)
        listing[server_.NameOf(name)] = {server_.FingerprintOf(table)};
      return listing;
    });
  }

  Result<TableDescription> Describe(const SourceName& name) override {
    return Ask([&]() -> Result<TableDescription> {
      const auto table = server_.tables_.find(name.second);
      if (table == server_.tables_.end()) return Unavailable("a table has just been dropped");
      const std::vector<std::string>& columns = table->second.columns;
      return TableDescription{server_.LayoutOf(name.second, columns),
                              server_.FingerprintOf(listed_.at(name.second)),
                              server_.kind_ == kBinlog ? Json(columns) : Json()};
    });
  }

  UnloggedChange Compare(const Json& earlier, const Json& later) const override {
    UnloggedChange change{.is_altered = earlier != later};
    change.lost_rows = change.gained_rows =
        Member(earlier, "identity") != Member(later, "identity");
    const Json& known = Member(earlier, "filled");
    for (const Json& column : Member(later, "filled")) {
      if (std::find(known.begin(), known.end(), column) == known.end())
        change.rewritten.insert(TextOf(column));
    }
    return change;
  }

  Status Check(const TableDescriptions&) override { return End(false).status(); }
  Status Claim(const TableDescriptions&) override { return End(false).status(); }

  Result<std::map<SourceName, LogPosition>> StartPositions(const TableDescriptions&) override {
    return Status::NotImplemented("the fake server has only the start mode initial");
  }

  Status CheckReplay(const LogPosition& position) override {
    return Ask([&] {
      const bool is_dropped = server_.kind_ == kSlot && position.offset < server_.acknowledged_;
      return is_dropped ? LostPosition("the log before ", server_.acknowledged_, " is gone")
                        : Status::OK();
    });
  }

  Result<std::unique_ptr<SnapshotPoint>> TakeSnapshotPoint(const TableDescriptions&) override {
    return Ask([this]() -> Result<std::unique_ptr<SnapshotPoint>> {
      return std::make_unique<Point>(server_);
    });
  }

  Result<std::unique_ptr<ChunkSource>> ReadPresent() override {
    return Ask([this]() -> Result<std::unique_ptr<ChunkSource>> {
      return std::make_unique<Present>(server_);
    });
  }

  Result<std::unique_ptr<LogReader>> ReadLog(const LogStarts& tables) override {
    return OpenLog(tables, false);
  }
  Result<std::unique_ptr<LogReader>> ReadLogAside(const LogStarts& tables) override {
    return OpenLog(tables, true);
  }

  Result<uint64_t> End(bool) override {
    return Ask([this]() -> Result<uint64_t> { return end_ = server_.End(); });
  }

  uint64_t OffsetOf(const LogPosition& position) const override { return position.offset; }
  int64_t BytesAfter(uint64_t offset) const override { return end_ - std::min(offset, end_); }

 private:
  template <typename Question>
  auto Ask(const Question& question) -> decltype(question()) {
    const std::lock_guard lock(server_.mutex_);
    ARROW_RETURN_NOT_OK(server_.Serve(generation_));
    return question();
  }

  Result<std::unique_ptr<LogReader>> OpenLog(const LogStarts& tables, bool is_aside) {
    const std::lock_guard lock(server_.mutex_);
    for (const LogStart& start : std::views::values(tables))
      ARROW_RETURN_NOT_OK(CheckReplay(start.position));
    return std::make_unique<Log>(server_, tables, is_aside);
  }

  FakeServer& server_;
  const int generation_ = server_.generation_;
  const DatabaseConfig config_;
  std::map<std::string, Table> listed_;
  uint64_t end_ = 0;
};

DatabaseProduct FakeServer::Product() {
  return {kind_ == kSlot ? "postgresql" : "mysql", 1, kind_ == kSlot,
          [this](const DatabaseLink& link) -> Result<std::unique_ptr<Database>> {
            const std::lock_guard lock(mutex_);
            ARROW_RETURN_NOT_OK(Serve(generation_));
            return std::make_unique<Connection>(*this, link.config);
          }};
}

}  // namespace cowl::testing
