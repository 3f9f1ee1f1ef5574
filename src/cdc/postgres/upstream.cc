#include "cdc/postgres/upstream.h"

#include <absl/strings/str_cat.h>

#include "cdc/postgres/follower.h"
#include "cdc/postgres/publication.h"
#include "cdc/postgres/snapshot_session.h"
#include "cdc/postgres/table_facts.h"
#include "table/options.h"

namespace cowl::postgres {
namespace {

CapturedTable TableOfDescription(const Description& described) {
  CapturedTable table =
      TableOfFacts({described.layout->schema, described.layout->table}, described.facts);
  table.layout = described.layout;
  return table;
}

std::vector<CapturedTable> TablesOfDescriptions(const Descriptions& described) {
  std::vector<CapturedTable> tables;
  for (const auto& [name, table] : described) tables.push_back(TableOfDescription(table));
  return tables;
}

Result<std::unique_ptr<Connection>> OpenStandby(const UpstreamLink& link,
                                                const std::string& system) {
  ARROW_ASSIGN_OR_RAISE(auto standby, Connection::Open(*link.replica, link.is_stopping));
  ARROW_ASSIGN_OR_RAISE(const auto rows,
                        standby->Query("SELECT system_identifier FROM pg_control_system() WHERE "
                                       "pg_is_in_recovery()"));
  if (!rows.empty() && rows[0].at(0) == system) return standby;
  return Status::IOError(link.replica->Address(), " is not a physical standby of ",
                         link.config.Address(), ", as a snapshot from it needs");
}

class SlotCut : public Cut {
 public:
  SlotCut(UpstreamLink link, Connection& control) : link_(std::move(link)), control_(control) {}

  Status Take() {
    ARROW_ASSIGN_OR_RAISE(replication_,
                          Connection::Open(link_.config, link_.is_stopping, /*replicates=*/true));
    ARROW_ASSIGN_OR_RAISE(identity_, Identify(*replication_));
    ARROW_RETURN_NOT_OK(watcher_.emplace(link_.config, link_.context).Watch(*replication_));
    ARROW_ASSIGN_OR_RAISE(slot_, CreateSlot(*replication_, name_, /*is_temporary=*/true));
    return link_.replica != nullptr ? AwaitStandby() : Status::OK();
  }

  Json PlaceOf(const Description&) const override { return PlaceAtLsn(identity_, slot_.start); }

  Result<std::unique_ptr<ChunkReader>> Read(const Description& table,
                                            const std::vector<std::string>& columns) override {
    // An update that leaves a value out cannot be replayed on a later row.
    const bool must_be_exact = std::ranges::any_of(table.layout->columns, [&](const auto& column) {
      return column.may_be_omitted && IsAmong(column.name, columns);
    });
    if (standby_ && must_be_exact)
      link_.context.Notice(table.layout->Name() + " has large values, so it is read from " +
                           link_.config.Address() + "; REPLICA IDENTITY FULL lets a standby serve");
    const bool from_standby = standby_ && !must_be_exact;
    return SnapshotSession::Open({.config = from_standby ? *link_.replica : link_.config,
                                  .columns = columns,
                                  .context = link_.context,
                                  .is_stopping = link_.is_stopping},
                                 from_standby ? standby_snapshot_ : slot_.snapshot,
                                 {TableOfDescription(table)},
                                 from_standby ? *standby_watcher_ : *watcher_);
  }

  Result<std::unique_ptr<LogFollower>> Follow(const Bookmarks& tables) override {
    standby_.reset();
    standby_watcher_.reset();
    watcher_.reset();
    return FollowSlot(link_.config, control_, std::move(replication_), name_, tables);
  }

 private:
  Status AwaitStandby() {
    ARROW_ASSIGN_OR_RAISE(standby_, OpenStandby(link_, identity_.system));
    standby_watcher_.emplace(*link_.replica, link_.context);
    for (Backoff backoff(absl::Milliseconds(10), absl::Milliseconds(200));;) {
      ARROW_ASSIGN_OR_RAISE(const Lsn replayed, ReadLogEnd(*standby_, /*is_exact=*/false));
      if (replayed >= slot_.start) break;
      if (!backoff.Wait(link_.is_stopping)) return Status::Cancelled("interrupted");
      if (backoff.elapsed() > absl::Seconds(5))
        link_.context.Notice("waiting for " + link_.replica->Address() + " to catch up with " +
                             link_.config.Address());
    }
    ARROW_ASSIGN_OR_RAISE(const auto rows,
                          standby_->Query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT "
                                          "pg_export_snapshot()"));
    standby_snapshot_ = rows.at(0).at(0);
    return Status::OK();
  }

  const UpstreamLink link_;
  Connection& control_;
  const std::string name_ = TemporarySlotName();
  /// Each holds its snapshot.
  std::unique_ptr<Connection> replication_;
  std::unique_ptr<Connection> standby_;
  std::optional<LockWatcher> watcher_;
  std::optional<LockWatcher> standby_watcher_;
  LogIdentity identity_;
  NewSlot slot_{};
  std::string standby_snapshot_;
};

class PostgresUpstream : public Upstream {
 public:
  PostgresUpstream(UpstreamLink link, std::unique_ptr<Connection> control)
      : link_(std::move(link)),
        config_(link_.config),
        control_(std::move(control)),
        catalog_(config_, *control_) {}

  Result<Listing> Survey() override {
    ARROW_ASSIGN_OR_RAISE(auto tables, catalog_.ListCaptured());
    std::erase_if(tables, [this](const CapturedTable& table) {
      return !config_.chooses({table.schema, table.name});
    });
    ARROW_ASSIGN_OR_RAISE(listing_, SurveyTables(*control_, tables, config_.publication));
    return listing_;
  }

  Result<Description> Describe(const SourceName& name) override {
    const Json& facts = listing_.at(name).facts;
    CapturedTable table = TableOfFacts(name, facts);
    ARROW_RETURN_NOT_OK(catalog_.Describe(table, {}));
    RowLayout layout = *table.layout;
    if (layout.columns.empty()) return Unavailable(Dotted(name) + " has just been dropped");
    std::erase_if(layout.columns, [&](const SourceColumn& column) {
      if (!column.is_generated) return false;
      link_.context.Notice(
          absl::StrCat("`", column.name, "` of ", Dotted(name),
                       " is generated, so the log does not have it, and it is left "
                       "out; a transform can compute it"));
      return true;
    });
    return Description{std::make_shared<RowLayout>(std::move(layout)), facts};
  }

  Drift Compare(const Json& earlier, const Json& facts) const override {
    return CompareFacts(earlier, facts);
  }

  Status Check(const Descriptions& tables) override {
    ARROW_RETURN_NOT_OK(CheckReplication(config_, *control_, link_.context));
    ARROW_ASSIGN_OR_RAISE(const LogIdentity identity, Identify());
    if (link_.replica != nullptr) ARROW_RETURN_NOT_OK(OpenStandby(link_, identity.system));
    if (tables.empty()) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const auto slot, AwaitSlot(*control_, config_.slot));
    if (slot && slot->is_active)
      return Status::IOError("the slot ", config_.slot, " is in use; give this mirror its own ",
                             option::kSlot, ", or none");
    ARROW_ASSIGN_OR_RAISE(const auto spare,
                          control_->Query("SELECT current_setting('max_replication_slots')::int - "
                                          "count(*) FROM pg_replication_slots"));
    if (NumberIn(spare.at(0).at(0)) < (slot ? 1 : 2))
      return Status::IOError(
          "a mirror needs a slot, and one more for snapshots; raise "
          "max_replication_slots on ",
          config_.Address(), ", and restart it");
    if (config_.start != StartMode::kInitial) return Status::OK();
    ARROW_RETURN_NOT_OK(control_->Query("BEGIN"));
    const Status status = Publish(tables, /*may_change=*/true);
    return status & control_->Query("ROLLBACK").status();
  }

  Status Claim(const Descriptions& tables) override {
    ARROW_RETURN_NOT_OK(Publish(tables, /*may_change=*/true));
    ARROW_ASSIGN_OR_RAISE(const auto slot, ReadSlot(*control_, config_.slot));
    if (slot && !slot->is_lost) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const auto replication, Replicate());
    if (slot) ARROW_RETURN_NOT_OK(DropSlot());
    ARROW_RETURN_NOT_OK(CreateSlot(*replication, config_.slot, /*is_temporary=*/false));
    link_.context.Announce("PostgreSQL now keeps its log for the slot " + config_.slot +
                           ", until `cowl mirror drop`");
    return Status::OK();
  }

  Result<std::vector<std::string>> Retire(const std::vector<SourceName>& tables,
                                          bool are_last) override {
    std::vector<std::string> removed;
    ARROW_ASSIGN_OR_RAISE(const auto slot, AwaitSlot(*control_, config_.slot));
    if (slot && are_last) {
      ARROW_RETURN_NOT_OK(DropSlot());
      removed.push_back("the slot " + config_.slot);
    }
    ARROW_ASSIGN_OR_RAISE(const PublicationState state,
                          ReadPublication(*control_, config_.publication));
    const std::string publication = "the publication " + config_.publication;
    if (state.oid.empty()) return removed;
    if (!config_.owns_publication) {
      link_.context.Notice(publication + " stays as it is, since Cowl did not name it");
    } else if (are_last) {
      ARROW_RETURN_NOT_OK(control_->Query("DROP PUBLICATION " + QuoteName(config_.publication)));
      removed.push_back(publication);
    } else {
      ARROW_RETURN_NOT_OK(Survey());
      for (const SourceName& name : tables) {
        const CapturedTable table = TableOfFacts(name, listing_[name].facts);
        if (!state.entries.contains(table.oid)) continue;
        ARROW_RETURN_NOT_OK(
            control_->Query(absl::StrCat("ALTER PUBLICATION ", QuoteName(config_.publication),
                                         " DROP TABLE ", table.OwnRows())));
        removed.push_back(Dotted(name) + " in " + publication);
      }
    }
    return removed;
  }

  Result<Json> StartPlace(const Descriptions& tables) override {
    ARROW_ASSIGN_OR_RAISE(const LogIdentity identity, Identify());
    if (config_.start == StartMode::kLatest) {
      ARROW_RETURN_NOT_OK(Claim(tables));
      SlotCut cut(link_, *control_);
      ARROW_RETURN_NOT_OK(cut.Take());
      return cut.PlaceOf({});
    }
    ARROW_ASSIGN_OR_RAISE(const auto slot, ReadSlot(*control_, config_.slot));
    if (!slot || slot->is_lost)
      return Status::IOError("PostgreSQL at ", config_.Address(), " has no slot ", config_.slot,
                             " that still has its log; pg_replication_slots lists them");
    // The slot gives only what was published at the time, so one that is made now would not do.
    ARROW_ASSIGN_OR_RAISE(auto names,
                          control_->Query("SELECT pubname FROM pg_publication ORDER BY oid"));
    if (!std::exchange(config_.owns_publication, false)) names = {{config_.publication}};
    for (const auto& name : names) {
      config_.publication = name.at(0);
      if (Publish(tables, /*may_change=*/false).ok()) return PlaceAtLsn(identity, slot->confirmed);
    }
    return Status::IOError("to go on from the slot ", config_.slot,
                           ", one publication must already have all changes of all the tables; "
                           "narrow --tables, or leave --start-from out");
  }

  Status CheckReplay(const Json& place) override {
    const LogIdentity stored = IdentityOfPlace(place);
    if (!replication_) ARROW_RETURN_NOT_OK(Replicate().Value(&replication_));
    ARROW_ASSIGN_OR_RAISE(const LogIdentity identity, postgres::Identify(*replication_));
    ARROW_RETURN_NOT_OK(CheckSameLog(*replication_, stored, identity));
    ARROW_ASSIGN_OR_RAISE(const auto slot, ReadSlot(*control_, config_.slot));
    return CheckSlot(config_.slot, slot, stored.end);
  }

  Result<std::unique_ptr<Cut>> TakeCut(const Descriptions&) override {
    auto cut = std::make_unique<SlotCut>(link_, *control_);
    ARROW_RETURN_NOT_OK(cut->Take());
    return cut;
  }

  Result<std::unique_ptr<LogFollower>> Follow(const Bookmarks& tables) override {
    ARROW_RETURN_NOT_OK(Publish({}, /*may_change=*/false));
    ARROW_ASSIGN_OR_RAISE(const auto slot, AwaitSlot(*control_, config_.slot));
    if (slot && slot->is_active)
      return Unavailable("the slot " + config_.slot + " is in use by another reader");
    if (!slot || slot->is_lost) return CheckReplay(tables.begin()->second.place);
    if (!replication_) ARROW_RETURN_NOT_OK(Replicate().Value(&replication_));
    return FollowSlot(config_, *control_, std::move(replication_), config_.slot, tables);
  }

  Result<uint64_t> End(bool is_exact) override {
    ARROW_ASSIGN_OR_RAISE(end_, ReadLogEnd(*control_, is_exact));
    return end_;
  }

  uint64_t OffsetOf(const Json& place) const override { return IdentityOfPlace(place).end; }
  int64_t BytesAfter(uint64_t offset) const override { return end_ - std::min(offset, end_); }

 private:
  Result<std::unique_ptr<Connection>> Replicate() const {
    return Connection::Open(config_, link_.is_stopping, /*replicates=*/true);
  }

  Result<LogIdentity> Identify() const {
    ARROW_ASSIGN_OR_RAISE(const auto replication, Replicate());
    return postgres::Identify(*replication);
  }

  Status Publish(const Descriptions& tables, bool may_change) {
    return EnsurePublication(config_, *control_, config_.publication, TablesOfDescriptions(tables),
                             may_change, link_.context);
  }

  Status DropSlot() {
    return control_->Query("SELECT pg_drop_replication_slot(" + QuoteText(config_.slot) + ")")
        .status();
  }

  const UpstreamLink link_;
  DatabaseConfig& config_;
  const std::unique_ptr<Connection> control_;
  /// From the checks of places until the log is followed.
  std::unique_ptr<Connection> replication_;
  Catalog catalog_;
  Listing listing_;
  Lsn end_ = 0;
};

}  // namespace

Result<std::unique_ptr<Upstream>> Connect(const UpstreamLink& link) {
  ARROW_ASSIGN_OR_RAISE(auto control, Connection::Open(link.config, link.is_stopping));
  return std::make_unique<PostgresUpstream>(link, std::move(control));
}

}  // namespace cowl::postgres
