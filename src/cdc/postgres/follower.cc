#include "cdc/postgres/follower.h"

#include <absl/strings/str_cat.h>

#include "cdc/postgres/slot_stream.h"
#include "cdc/postgres/table_facts.h"

namespace cowl::postgres {
namespace {

class SlotFollower : public LogFollower {
 public:
  SlotFollower(const DatabaseConfig& config, Connection& control)
      : control_(control),
        catalog_(config, control),
        stream_(config.Address(), {std::bind_front(&SlotFollower::LayOut, this),
                                   std::bind_front(&SlotFollower::Truncate, this)}) {}

  Status Start(const DatabaseConfig& config, std::unique_ptr<Connection> replication,
               const std::string& slot, const Bookmarks& tables) {
    ARROW_ASSIGN_OR_RAISE(identity_, Identify(*replication));
    earliest_ = UINT64_MAX;
    for (const auto& [name, bookmark] : tables) {
      const LogIdentity place = IdentityOfPlace(bookmark.place);
      ARROW_RETURN_NOT_OK(CheckSameLog(*replication, place, identity_));
      Followed& table = tables_[name] = {TableOfFacts(name, bookmark.facts), place.end};
      owners_[table.table.oid] = &table;
      for (const Oid leaf : table.table.leaves) owners_[leaf] = &table;
      has_partitions_ |= table.table.is_partitioned;
      earliest_ = std::min(earliest_, place.end);
      latest_ = std::max(latest_, place.end);
    }
    stream_.connection = std::move(replication);
    stream_.decoder.NoteSent(earliest_);
    ARROW_RETURN_NOT_OK(stream_.Start(slot, config.publication));
    // The server would begin wherever the slot is. Now that it is held, it cannot move.
    ARROW_ASSIGN_OR_RAISE(const auto state, ReadSlot(control_, slot));
    return CheckSlot(slot, state, earliest_);
  }

  Result<Database::Step> Read(RowChanges& changes, Drifts& drifts) override {
    drifts_ = &drifts;
    ARROW_ASSIGN_OR_RAISE(const Database::Step step, stream_.Read(changes));
    if (offset() >= latest_) return step;
    // Within a transaction, the offset is that of its commit.
    std::erase_if(changes, [this](const RowChange& change) {
      return offset() <
             tables_.at({change.block->layout->schema, change.block->layout->table}).from;
    });
    return step;
  }

  uint64_t offset() const override { return stream_.decoder.position(); }

  Json PlaceOf(const SourceName& table) const override {
    return PlaceAtLsn(identity_, std::max(offset(), tables_.at(table).from));
  }

  // A paused table may stand before the slot, which must not go back.
  void Acknowledge(uint64_t offset) override {
    if (offset > earliest_) stream_.Confirm(offset);
  }

  bool PressesForPosition() override { return stream_.TakeRequest(); }

 private:
  struct Followed {
    CapturedTable table;
    Lsn from;
  };

  // Null if it is no part of a followed table.
  Result<Followed*> Owner(Oid relation) {
    if (!owners_.contains(relation) && has_partitions_) {
      ARROW_RETURN_NOT_OK(catalog_.AwaitVisible(relation));
      ARROW_ASSIGN_OR_RAISE(const auto root, control_.Query(absl::StrCat(
                                                 "SELECT pg_partition_root(", relation, ")::oid")));
      Followed* const owner = owners_[NumberIn(root.at(0).at(0))];
      if (owner != nullptr) owner->table.leaves.insert(relation);
      owners_[relation] = owner;
    }
    return owners_[relation];
  }

  Result<LayoutPtr> LayOut(const Relation& relation) {
    ARROW_ASSIGN_OR_RAISE(const Followed* owner, Owner(relation.oid));
    return owner == nullptr ? LayoutPtr() : catalog_.LayOut(owner->table, relation);
  }

  void Truncate(const std::vector<Oid>& relations, const std::string& origin, RowChanges& changes) {
    const auto is_listed = [&](Oid oid) { return std::ranges::count(relations, oid) > 0; };
    for (const auto& [name, followed] : tables_) {
      const CapturedTable& table = followed.table;
      if (offset() < followed.from ||
          (!is_listed(table.oid) && std::ranges::none_of(table.leaves, is_listed)))
        continue;
      if (!is_listed(table.oid)) {
        (*drifts_)[name].lost_rows = true;
        continue;
      }
      const auto layout = std::make_shared<RowLayout>(RowLayout{name.first, name.second});
      changes.push_back({.block = std::make_shared<RowBlock>(RowBlock{layout, origin}),
                         .kind = RowChange::kTruncate});
    }
  }

  Connection& control_;
  Catalog catalog_;
  std::map<SourceName, Followed> tables_;
  std::map<Oid, Followed*> owners_;
  bool has_partitions_ = false;
  LogIdentity identity_;
  Lsn earliest_ = 0;
  Lsn latest_ = 0;
  Drifts* drifts_ = nullptr;
  SlotStream stream_;
};

}  // namespace

Json PlaceAtLsn(const LogIdentity& log, Lsn lsn) {
  return {{"system", log.system}, {"timeline", log.timeline}, {"lsn", LsnText(lsn)}};
}

LogIdentity IdentityOfPlace(const Json& place) {
  return {TextOf(Member(place, "system")), TextOf(Member(place, "timeline")),
          ParseLsn(TextOf(Member(place, "lsn")))};
}

Result<std::unique_ptr<LogFollower>> FollowSlot(const DatabaseConfig& config, Connection& control,
                                                std::unique_ptr<Connection> replication,
                                                const std::string& slot, const Bookmarks& tables) {
  auto follower = std::make_unique<SlotFollower>(config, control);
  ARROW_RETURN_NOT_OK(follower->Start(config, std::move(replication), slot, tables));
  return follower;
}

}  // namespace cowl::postgres
