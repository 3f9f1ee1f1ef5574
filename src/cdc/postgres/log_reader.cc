#include "cdc/postgres/log_reader.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "cdc/postgres/generated_columns.h"
#include "cdc/postgres/slot_stream.h"
#include "cdc/postgres/table_fingerprint.h"

namespace cowl::postgres {
namespace {

class SlotReader : public LogReader {
 public:
  SlotReader(const DatabaseLink& link, Connection& control)
      : link_(link),
        control_(control),
        catalog_(link.config, control),
        stream_(link.config.Address(), {std::bind_front(&SlotReader::LayOut, this),
                                        std::bind_front(&SlotReader::Truncate, this)}) {}

  Status Start(std::unique_ptr<Connection> replication, const std::string& slot,
               const LogStarts& tables) {
    ARROW_ASSIGN_OR_RAISE(identity_, Identify(*replication));
    ARROW_ASSIGN_OR_RAISE(const auto recovers, replication->Query("SELECT pg_is_in_recovery()"));
    is_standby_ = recovers.at(0).at(0) == "t";
    earliest_ = UINT64_MAX;
    for (const auto& [name, start] : tables) {
      const LogIdentity place = IdentityOf(start.position);
      ARROW_RETURN_NOT_OK(CheckSameLog(*replication, place, identity_));
      Followed& table =
          tables_[name] = {TableOfFingerprint(name, start.fingerprint), place.end, start.columns};
      owners_[table.table.oid] = &table;
      for (const Oid leaf : table.table.leaves) owners_[leaf] = &table;
      has_partitions_ |= table.table.is_partitioned;
      earliest_ = std::min(earliest_, place.end);
      latest_ = std::max(latest_, place.end);
    }
    stream_.connection = std::move(replication);
    stream_.decoder.NoteSent(earliest_);
    ARROW_RETURN_NOT_OK(stream_.Start(slot, link_.config.publication));
    // The server would begin wherever the slot is. Now that it is held, it cannot move.
    ARROW_ASSIGN_OR_RAISE(const auto state, ReadSlot(control_, slot));
    return CheckSlot(slot, state, earliest_);
  }

  Result<LogStep> Read(RowChanges& changes, UnloggedChanges& unlogged_changes) override {
    unlogged_changes_ = &unlogged_changes;
    if (std::exchange(held_offset_, std::nullopt)) return LogStep{true};
    ARROW_ASSIGN_OR_RAISE(LogStep step, stream_.Read(changes));
    const auto lacks_columns = [this](const RowChange& change) {
      return generated_.contains(change.block->layout);
    };
    if (!generated_.empty() && std::ranges::any_of(changes, lacks_columns)) {
      ARROW_ASSIGN_OR_RAISE(step, ReadAhead(changes));
      ARROW_RETURN_NOT_OK(FillGenerated(changes));
    }
    if (stream_.silence() > Connection::kPatience) ARROW_RETURN_NOT_OK(CheckSenderWorks());
    if (offset() >= latest_) return step;
    // Within a transaction, the offset is that of its commit.
    std::erase_if(changes, [this](const RowChange& change) {
      return offset() < tables_.at(change.block->layout->source()).from;
    });
    return step;
  }

  uint64_t offset() const override { return held_offset_.value_or(stream_.decoder.position()); }

  bool IsAfter(uint64_t position) const override { return offset() >= position; }

  Result<LogPosition> PositionOf(const SourceName& table) override {
    // A standby that is promoted goes on sending, from a new timeline.
    if (is_standby_ && offset() > identity_.end) {
      if (!identifier_)
        ARROW_RETURN_NOT_OK(Connection::Open(
                                link_.config, [] { return false; }, /*replicates=*/true)
                                .Value(&identifier_));
      ARROW_ASSIGN_OR_RAISE(identity_, Identify(*identifier_));
    }
    return PositionAt(identity_, std::max(offset(), tables_.at(table).from));
  }

  // A paused table may stand before the slot, which must not go back.
  void Acknowledge(uint64_t offset) override {
    if (offset > earliest_) stream_.Confirm(offset);
  }

  bool PressesForPosition() override { return stream_.TakeRequest(); }

 private:
  struct Followed {
    CatalogTable table;
    Lsn from;
    std::vector<std::string> columns;
  };

  // The sender answers each report, unless it is busy with a transaction that has nothing to send.
  Status CheckSenderWorks() {
    if (absl::Now() < next_check_) return Status::OK();
    next_check_ = absl::Now() + absl::Seconds(5);
    ARROW_ASSIGN_OR_RAISE(
        const auto busy,
        control_.Query(absl::StrCat("SELECT FROM pg_stat_activity WHERE coalesce(wait_event_type, "
                                    "'') NOT IN ('Client', 'Activity') AND pid = ",
                                    stream_.connection->backend())));
    if (!busy.empty()) return Status::OK();
    return Unavailable("PostgreSQL at " + link_.config.Address() + " has stopped sending its log");
  }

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
    if (owner == nullptr) return LayoutPtr();
    ARROW_ASSIGN_OR_RAISE(LayoutPtr layout, catalog_.LayOut(owner->table, relation));
    ARROW_ASSIGN_OR_RAISE(auto generated,
                          GeneratedColumns::Make(control_, catalog_, owner->table, relation.oid,
                                                 *layout, owner->columns));
    std::erase_if(generated_, [](const auto& one) { return one.first.use_count() == 1; });
    if (generated) generated_[layout] = std::move(generated);
    return layout;
  }

  // Takes more of the transaction's changes, so that one query serves them all. Its end is left for
  // the next Read, as the changes' offset must be their transaction's.
  Result<LogStep> ReadAhead(RowChanges& changes) {
    constexpr size_t kMostChanges = 500;
    const Lsn transaction = offset();
    int64_t bytes = 0;
    while (changes.size() < kMostChanges && bytes < 4 * kMiB &&
           !stream_.decoder.is_between_transactions()) {
      const size_t count = changes.size();
      ARROW_ASSIGN_OR_RAISE(const LogStep step, stream_.Read(changes));
      if (step.is_between_transactions) held_offset_ = transaction;
      if (changes.size() == count) break;
      bytes += changes.back().block->MemoryBytes();
    }
    return LogStep{!held_offset_ && stream_.decoder.is_between_transactions()};
  }

  Status FillGenerated(RowChanges& changes) {
    std::map<LayoutPtr, std::vector<RowChange*>> by_layout;
    for (RowChange& change : changes) {
      if (generated_.contains(change.block->layout))
        by_layout[change.block->layout].push_back(&change);
    }
    for (const auto& [layout, lacking] : by_layout) {
      ARROW_ASSIGN_OR_RAISE(const bool is_exact, generated_.at(layout)->Fill(control_, lacking));
      if (!is_exact)
        unlogged_changes_->emplace_back(layout->source(), UnloggedChange{.is_doubtful = true});
    }
    return Status::OK();
  }

  void Truncate(const std::vector<Oid>& relations, const std::string& origin, RowChanges& changes) {
    const auto is_listed = [&](Oid oid) { return std::ranges::count(relations, oid) > 0; };
    for (const auto& [name, followed] : tables_) {
      const CatalogTable& table = followed.table;
      if (offset() < followed.from ||
          (!is_listed(table.oid) && std::ranges::none_of(table.leaves, is_listed)))
        continue;
      if (!is_listed(table.oid) && !std::ranges::all_of(table.leaves, is_listed)) {
        unlogged_changes_->emplace_back(name, UnloggedChange{.lost_rows = true, .origin = origin});
        continue;
      }
      const auto layout = std::make_shared<RowLayout>(RowLayout{name.first, name.second});
      changes.push_back({.block = std::make_shared<RowBlock>(RowBlock{layout, origin}),
                         .kind = RowChange::kTruncate});
    }
  }

  const DatabaseLink& link_;
  Connection& control_;
  Catalog catalog_;
  std::map<SourceName, Followed> tables_;
  std::map<Oid, Followed*> owners_;
  bool has_partitions_ = false;
  /// By the layouts that lack generated columns.
  std::map<LayoutPtr, std::unique_ptr<GeneratedColumns>> generated_;
  /// Set once ReadAhead has met the end of the transaction at this offset.
  std::optional<Lsn> held_offset_;
  LogIdentity identity_;
  bool is_standby_ = false;
  /// Asks a standby for its timeline.
  std::unique_ptr<Connection> identifier_;
  absl::Time next_check_;
  Lsn earliest_ = 0;
  Lsn latest_ = 0;
  UnloggedChanges* unlogged_changes_ = nullptr;
  SlotStream stream_;
};

}  // namespace

LogPosition PositionAt(const LogIdentity& log, Lsn lsn) { return {log.system, lsn, log.timeline}; }

LogIdentity IdentityOf(const LogPosition& position) {
  return {position.server, position.timeline, position.offset};
}

Result<std::unique_ptr<LogReader>> ReadSlotLog(const DatabaseLink& link, Connection& control,
                                               std::unique_ptr<Connection> replication,
                                               const std::string& slot, const LogStarts& tables) {
  auto reader = std::make_unique<SlotReader>(link, control);
  ARROW_RETURN_NOT_OK(reader->Start(std::move(replication), slot, tables));
  return reader;
}

}  // namespace cowl::postgres
