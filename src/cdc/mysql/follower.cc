#include "cdc/mysql/follower.h"

#include "cdc/mysql/checks.h"

namespace cowl::mysql {
namespace {

class BinlogFollower : public LogFollower {
 public:
  Status Start(const UpstreamLink& link, DatabaseConfig config, const Bookmarks& tables) {
    config.chooses = [this](const TableName& name) { return active_.contains(name); };
    ARROW_ASSIGN_OR_RAISE(server_, Server::Open(config, link.is_stopping, link.context));
    for (const auto& [name, bookmark] : tables) {
      ARROW_ASSIGN_OR_RAISE(BinlogPosition position, BinlogPosition::FromJson(bookmark.place));
      if (server_->Variable("gtid_mode") != "ON") position.gtids.reset();
      auto group = std::ranges::find_if(waiting_, [&](const Waiting& other) {
        return other.at.gtids == position.gtids && other.at.place.file == position.place.file &&
               other.at.place.offset == position.place.offset;
      });
      if (group == waiting_.end()) {
        ARROW_RETURN_NOT_OK(CheckNoGap(*server_, position));
        group = waiting_.insert(group, {position});
      }
      group->tables[name] = position.tables;
      unreached_[name] = bookmark.place;
    }
    ARROW_RETURN_NOT_OK(ChooseEarliest());
    stored_file_ = position_.place.file;
    ARROW_ASSIGN_OR_RAISE(auto dump, Dump::Start(server_->config(), position_.place,
                                                 position_.gtids, config.server_id));
    reader_.emplace(*server_, std::move(dump), position_, link.context);
    reader_->on_drift = [this](const TableName& name, const Drift& drift) {
      (*drifts_)[name].Add(drift);
      if (!drift.missed.empty()) active_.erase(name);
    };
    Admit();
    return Status::OK();
  }

  Result<Database::Step> Read(RowChanges& changes, Drifts& drifts) override {
    drifts_ = &drifts;
    ARROW_ASSIGN_OR_RAISE(const Database::Step step, reader_->Read(changes));
    if (!waiting_.empty() && (step.is_between_transactions || was_between_)) Admit();
    was_between_ = step.is_between_transactions;
    return step;
  }

  uint64_t offset() const override { return OffsetOfPlace(reader_->place()); }

  Json PlaceOf(const SourceName& table) const override {
    if (const auto found = unreached_.find(table); found != unreached_.end()) return found->second;
    return PlaceOfTable(position_, table, position_.tables.Find(table));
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
    const std::string uuid = server_->Variable("server_uuid");
    const bool has_gtids =
        std::ranges::all_of(waiting_, [](const Waiting& one) { return one.at.gtids.has_value(); });
    position_ = {uuid, waiting_[0].at.place, has_gtids ? waiting_[0].at.gtids : std::nullopt};
    for (const Waiting& other : waiting_) {
      if (other.at.place < position_.place) position_.place = other.at.place;
      if (position_.gtids && other.at.gtids) {
        position_.gtids = position_.gtids->Without(position_.gtids->Without(*other.at.gtids));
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
      return true;
    });
  }

  std::set<TableName> active_;
  std::vector<Waiting> waiting_;
  std::map<TableName, Json> unreached_;
  std::unique_ptr<Server> server_;
  BinlogPosition position_;
  std::string stored_file_;
  std::optional<BinlogReader> reader_;
  Drifts* drifts_ = nullptr;
  bool was_between_ = true;
};

}  // namespace

uint64_t OffsetOfPlace(const BinlogPlace& place) {
  const uint64_t number = NumberIn(place.file.substr(place.file.rfind('.') + 1));
  return number == 0 ? 0 : number << 38 | place.offset;
}

Json PlaceOfTable(BinlogPosition position, const TableName& name, const TableDefinition* table) {
  position.tables = {};
  if (table != nullptr) position.tables.Set(name, *table);
  return position.ToJson();
}

Result<std::unique_ptr<LogFollower>> FollowBinlog(const UpstreamLink& link, DatabaseConfig config,
                                                  const Bookmarks& tables) {
  auto follower = std::make_unique<BinlogFollower>();
  ARROW_RETURN_NOT_OK(follower->Start(link, std::move(config), tables));
  return follower;
}

}  // namespace cowl::mysql
