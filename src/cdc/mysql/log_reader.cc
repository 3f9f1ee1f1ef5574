#include "cdc/mysql/log_reader.h"

#include "cdc/mysql/checks.h"
#include "cdc/mysql/parent_watch.h"

namespace cowl::mysql {
namespace {

// Takes each table in once the binlog has reached its position.
class TablesReader : public LogReader {
 public:
  Status Start(DatabaseLink link, const LogStarts& tables) {
    DatabaseConfig& config = link.config;
    config.chooses = [this](const TableName& name) { return active_.contains(name); };
    ARROW_ASSIGN_OR_RAISE(server_, Server::Open(config, link.is_stopping, link.context));
    for (const auto& [name, start] : tables) {
      ARROW_ASSIGN_OR_RAISE(BinlogPosition position, BinlogPosition::Of(start.position));
      if (!server_->has_gtids()) position.gtids.reset();
      auto group = std::ranges::find_if(waiting_, [&](const Waiting& other) {
        return other.at.gtids == position.gtids && other.at.place.file == position.place.file &&
               other.at.place.offset == position.place.offset;
      });
      if (group == waiting_.end()) {
        ARROW_RETURN_NOT_OK(CheckNoGap(*server_, position));
        group = waiting_.insert(group, {position});
      }
      group->tables[name] = position.tables;
      unreached_[name] = start.position;
      cascades_[name] = start.cascades;
    }
    ARROW_RETURN_NOT_OK(ChooseEarliest());
    stored_file_ = position_.place.file;
    ARROW_ASSIGN_OR_RAISE(
        auto dump, Dump::Start(*server_, position_.place, position_.gtids, config.server_id));
    reader_.emplace(*server_, std::move(dump), position_, link.context);
    Admit();
    return Status::OK();
  }

  Result<LogStep> Read(RowChanges& changes, UnloggedChanges& unlogged_changes) override {
    ARROW_ASSIGN_OR_RAISE(const LogStep step, reader_->Read(changes, unlogged_changes));
    if (!parents_.empty()) parents_.Translate(active_, changes, unlogged_changes);
    for (const auto& [name, change] : unlogged_changes) {
      if (!change.missed.empty()) active_.erase(name);
    }
    if (!waiting_.empty() && (step.is_between_transactions || was_between_)) Admit();
    was_between_ = step.is_between_transactions;
    return step;
  }

  uint64_t offset() const override { return OffsetOfPlace(reader_->place()); }

  Result<LogPosition> PositionOf(const SourceName& table) override {
    if (const auto found = unreached_.find(table); found != unreached_.end()) return found->second;
    return position_.With(position_.tables.Only(WithParents(table, cascades_.at(table))));
  }

  // The file that is done may be purged at any time.
  bool PressesForPosition() override {
    return std::exchange(stored_file_, position_.place.file) != position_.place.file;
  }

 private:
  struct Waiting {
    BinlogPosition at;
    std::map<TableName, SchemaHistory> tables;
  };

  Status ChooseEarliest() {
    const std::string uuid = server_->id();
    const bool has_gtids =
        std::ranges::all_of(waiting_, [](const Waiting& one) { return one.at.gtids.has_value(); });
    position_ = {uuid, waiting_[0].at.place, has_gtids ? waiting_[0].at.gtids : std::nullopt};
    for (const Waiting& other : waiting_) {
      if (other.at.place < position_.place) position_.place = other.at.place;
      if (position_.gtids && other.at.gtids) {
        position_.gtids = position_.gtids->SharedWith(*other.at.gtids);
      } else if (other.at.server_uuid != uuid || other.at.place.file.empty()) {
        return LostPosition("some tables stand at GTIDs and some in this server's files");
      }
    }
    return Status::OK();
  }

  // Another server may have logged the same transactions in another order. A table is then taken
  // in early, as whole rows can be replayed.
  bool IsReached(const BinlogPosition& at) const {
    if (!at.gtids || !position_.gtids) return !(position_.place < at.place);
    const std::optional<Gtid> current = reader_->gtid();
    return (current && !at.gtids->Contains(*current)) ||
           at.gtids->Without(*position_.gtids).empty();
  }

  void Admit() {
    std::erase_if(waiting_, [this](const Waiting& group) {
      if (!IsReached(group.at)) return false;
      for (const auto& [name, history] : group.tables) {
        reader_->Adopt(name, history.Find(name));
        active_.insert(name);
        unreached_.erase(name);
      }
      for (const auto& [name, history] : group.tables) {
        for (const ForeignKey& key : cascades_.at(name)) {
          if (!server_->Captures(key.parent)) reader_->Adopt(key.parent, history.Find(key.parent));
          server_->Watch(key.parent);
        }
        parents_.Add(name, cascades_.at(name));
      }
      return true;
    });
  }

  std::set<TableName> active_;
  std::map<TableName, ForeignKeys> cascades_;
  ParentWatch parents_;
  std::vector<Waiting> waiting_;
  std::map<TableName, LogPosition> unreached_;
  std::unique_ptr<Server> server_;
  BinlogPosition position_;
  std::string stored_file_;
  std::optional<BinlogReader> reader_;

  bool was_between_ = true;
};

}  // namespace

std::set<TableName> WithParents(const TableName& table, const ForeignKeys& cascades) {
  std::set<TableName> names = {table};
  for (const ForeignKey& key : cascades) names.insert(key.parent);
  return names;
}

uint64_t OffsetOfPlace(const BinlogPlace& place) {
  const uint64_t number = NumberIn(place.file.substr(place.file.rfind('.') + 1));
  return number == 0 ? 0 : number << 38 | place.offset;
}

Result<std::unique_ptr<LogReader>> ReadBinlog(DatabaseLink link, const LogStarts& tables) {
  auto reader = std::make_unique<TablesReader>();
  ARROW_RETURN_NOT_OK(reader->Start(std::move(link), tables));
  return reader;
}

}  // namespace cowl::mysql
