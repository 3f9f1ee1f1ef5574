#include "cdc/postgres/database.h"

#include <absl/strings/str_cat.h>

#include "cdc/postgres/log_reader.h"
#include "cdc/postgres/publication.h"
#include "cdc/postgres/publication_guard.h"
#include "cdc/postgres/snapshot_session.h"
#include "cdc/postgres/table_fingerprint.h"
#include "cdc/postgres/table_reader.h"
#include "cdc/postgres/write_hazards.h"
#include "table/options.h"

namespace cowl::postgres {
namespace {

CatalogTable TableOfDescription(const TableDescription& described) {
  CatalogTable table = TableOfFingerprint({described.layout->schema, described.layout->table},
                                          described.fingerprint);
  table.layout = described.layout;
  return table;
}

std::vector<CatalogTable> TablesOfDescriptions(const TableDescriptions& described) {
  std::vector<CatalogTable> tables;
  for (const auto& [name, table] : described) tables.push_back(TableOfDescription(table));
  return tables;
}

Result<std::unique_ptr<Connection>> OpenStandby(const DatabaseLink& link,
                                                const std::string& system) {
  ARROW_ASSIGN_OR_RAISE(auto standby, Connection::Open(*link.replica, link.is_stopping));
  ARROW_ASSIGN_OR_RAISE(const auto rows,
                        standby->Query("SELECT system_identifier FROM pg_control_system() WHERE "
                                       "pg_is_in_recovery()"));
  if (!rows.empty() && rows[0].at(0) == system) return standby;
  return Status::IOError(link.replica->Address(), " is not a physical standby of ",
                         link.config.Address(), ", as a snapshot from it needs");
}

Status AwaitReplay(const DatabaseLink& link, Connection& standby, Lsn lsn) {
  for (Backoff backoff(absl::Milliseconds(10), absl::Milliseconds(200));;) {
    ARROW_ASSIGN_OR_RAISE(const Lsn replayed, ReadLogEnd(standby, /*is_exact=*/false));
    if (replayed >= lsn) return Status::OK();
    if (!backoff.Wait(link.is_stopping)) return Status::Cancelled("interrupted");
    if (backoff.elapsed() > absl::Seconds(5))
      link.context.Notice("waiting for " + link.replica->Address() + " to catch up with " +
                          link.config.Address());
  }
}

class PresentChunks : public ChunkSource {
 public:
  explicit PresentChunks(const DatabaseLink& link)
      : link_(link), config_(link.replica.value_or(link.config)), watcher_(config_, link.context) {}

  Result<std::unique_ptr<ChunkReader>> OpenChunks(
      const TableDescription& table, const std::vector<std::string>& columns) override {
    return SnapshotSession::Open(config_, link_.is_stopping, /*snapshot=*/"",
                                 TableOfDescription(table), columns, watcher_);
  }

 private:
  const DatabaseLink& link_;
  const DatabaseConfig config_;
  LockWatcher watcher_;
};

class SlotPoint : public SnapshotPoint {
 public:
  SlotPoint(const DatabaseLink& link, Connection& control) : link_(link), control_(control) {}

  Status Take() {
    ARROW_ASSIGN_OR_RAISE(replication_,
                          Connection::Open(link_.config, link_.is_stopping, /*replicates=*/true));
    ARROW_ASSIGN_OR_RAISE(identity_, Identify(*replication_));
    ARROW_RETURN_NOT_OK(watcher_.emplace(link_.config, link_.context).Watch(*replication_));
    ARROW_ASSIGN_OR_RAISE(slot_, CreateSlot(*replication_, name_, /*is_temporary=*/true));
    return link_.replica ? AwaitStandby() : Status::OK();
  }

  LogPosition PositionOf(const TableDescription&) const override {
    return PositionAt(identity_, slot_.start);
  }

  bool Prepare(const TableDescriptions& tables) override {
    fillers_.clear();
    reads_standby_ = standby_ != nullptr;
    // An update that leaves a value out cannot be replayed on a row of the standby's later
    // snapshot.
    for (const auto& [name, table] : tables) {
      if (!reads_standby_ ||
          std::ranges::none_of(table.layout->columns, &SourceColumn::may_be_omitted))
        continue;
      reads_standby_ = false;
      link_.context.Notice(Dotted(name) + " has large values, so it is read from " +
                           link_.config.Address() + "; REPLICA IDENTITY FULL lets a standby serve");
    }
    return !reads_standby_;
  }

  Result<std::unique_ptr<ChunkReader>> OpenChunks(
      const TableDescription& table, const std::vector<std::string>& columns) override {
    return OpenSession(table, columns, reads_standby_);
  }

  Status FillOmitted(const TableDescription& table, const std::vector<std::string>& columns,
                     RowChange& change) override {
    if (std::ranges::count(change.block->places, RowBlock::kOmitted, &RowBlock::Place::size) == 0)
      return Status::OK();
    std::unique_ptr<SnapshotSession>& session = fillers_[table.layout->Name()];
    if (!session)
      ARROW_RETURN_NOT_OK(OpenSession(table, columns, /*is_standby=*/false).Value(&session));
    return session->FillOmitted(change);
  }

  Result<std::unique_ptr<LogReader>> ReadLog(const LogStarts& tables) override {
    standby_.reset();
    standby_watcher_.reset();
    watcher_.reset();
    return ReadSlotLog(link_, control_, std::move(replication_), name_, tables);
  }

 private:
  Result<std::unique_ptr<SnapshotSession>> OpenSession(const TableDescription& table,
                                                       const std::vector<std::string>& columns,
                                                       bool is_standby) {
    return SnapshotSession::Open(is_standby ? *link_.replica : link_.config, link_.is_stopping,
                                 is_standby ? standby_snapshot_ : slot_.snapshot,
                                 TableOfDescription(table), columns,
                                 is_standby ? *standby_watcher_ : *watcher_);
  }

  Status AwaitStandby() {
    ARROW_ASSIGN_OR_RAISE(standby_, OpenStandby(link_, identity_.system));
    standby_watcher_.emplace(*link_.replica, link_.context);
    ARROW_RETURN_NOT_OK(AwaitReplay(link_, *standby_, slot_.start));
    ARROW_ASSIGN_OR_RAISE(const auto rows,
                          standby_->Query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT "
                                          "pg_export_snapshot()"));
    standby_snapshot_ = rows.at(0).at(0);
    return Status::OK();
  }

  const DatabaseLink& link_;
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
  bool reads_standby_ = false;
  std::map<std::string, std::unique_ptr<SnapshotSession>> fillers_;
};

class PostgresDatabase : public Database {
 public:
  PostgresDatabase(DatabaseLink link, std::unique_ptr<Connection> control)
      : link_(std::move(link)),
        config_(link_.config),
        control_(std::move(control)),
        catalog_(config_, *control_) {}

  const DatabaseConfig& config() const override { return config_; }

  Result<std::optional<absl::TimeZone>> Zone() override {
    return config_.zone.value_or(absl::UTCTimeZone());
  }

  Result<Listing> ListTables() override {
    ARROW_ASSIGN_OR_RAISE(const auto tables, catalog_.ListCaptured());
    ARROW_ASSIGN_OR_RAISE(listing_, FingerprintTables(*control_, tables, config_.publication));
    ARROW_RETURN_NOT_OK(FindObstacles());
    return listing_;
  }

  Result<std::map<SourceName, TableComments>> ReadComments() override {
    return catalog_.ReadComments();
  }

  Result<TableDescription> Describe(const SourceName& name) override {
    const Json& fingerprint = listing_.at(name).fingerprint;
    CatalogTable table = TableOfFingerprint(name, fingerprint);
    ARROW_RETURN_NOT_OK(catalog_.Describe(table));
    if (table.layout->columns.empty()) return Unavailable(Dotted(name) + " has just been dropped");
    return TableDescription{table.layout, fingerprint};
  }

  UnloggedChange Compare(const Json& earlier, const Json& fingerprint) const override {
    return CompareFingerprints(earlier, fingerprint);
  }

  Status Check(const TableDescriptions& tables) override {
    ARROW_RETURN_NOT_OK(CheckReplication(config_, *control_, link_.context));
    ARROW_ASSIGN_OR_RAISE(const LogIdentity identity, Identify());
    if (link_.replica) ARROW_RETURN_NOT_OK(OpenStandby(link_, identity.system));
    if (tables.empty() || config_.is_temporary) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const auto slot, AwaitSlot(*control_, config_.slot));
    if (slot && slot->is_active)
      return Status::IOError("the slot ", config_.slot, " is in use; give this job its own ",
                             option::kSlot, ", or none");
    ARROW_ASSIGN_OR_RAISE(const auto spare,
                          control_->Query("SELECT current_setting('max_replication_slots')::int - "
                                          "count(*) FROM pg_replication_slots"));
    if (NumberIn(spare.at(0).at(0)) < (slot ? 1 : 2))
      return Status::IOError(
          "a job needs a slot, and one more for snapshots; raise max_replication_slots on ",
          config_.Address(), ", and restart it");
    if (config_.start != StartMode::kInitial) return Status::OK();
    ARROW_RETURN_NOT_OK(control_->Query("BEGIN"));
    const Status status = Publish(tables, /*may_change=*/true);
    return status & control_->Query("ROLLBACK").status();
  }

  Status Claim(const TableDescriptions& tables) override {
    if (config_.start == StartMode::kSnapshot) return Status::OK();
    if (config_.is_temporary) return ClaimTemporarily(tables);
    ARROW_RETURN_NOT_OK(Publish(tables, /*may_change=*/true));
    ARROW_ASSIGN_OR_RAISE(const auto slot, ReadSlot(*control_, config_.slot));
    if (slot && !slot->is_lost) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const auto replication, Replicate());
    if (slot) ARROW_RETURN_NOT_OK(DropSlot());
    ARROW_RETURN_NOT_OK(CreateSlot(*replication, config_.slot, /*is_temporary=*/false));
    link_.context.Announce(
        "PostgreSQL now keeps its log for the slot " + config_.slot +
        (link_.job == JobKind::kMirror
             ? ", until `cowl mirror drop`"
             : "; when the job is ended for good, SELECT pg_drop_replication_slot('" +
                   config_.slot + "')"));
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
      ARROW_RETURN_NOT_OK(ListTables());
      for (const SourceName& name : tables) {
        const CatalogTable table = TableOfFingerprint(name, listing_[name].fingerprint);
        if (!state.entries.contains(table.oid)) continue;
        ARROW_RETURN_NOT_OK(
            control_->Query(absl::StrCat("ALTER PUBLICATION ", QuoteName(config_.publication),
                                         " DROP TABLE ", table.OwnRows())));
        removed.push_back(Dotted(name) + " in " + publication);
      }
    }
    return removed;
  }

  Result<std::map<SourceName, LogPosition>> StartPositions(
      const TableDescriptions& tables) override {
    ARROW_ASSIGN_OR_RAISE(const LogPosition position, StartPosition(tables));
    std::map<SourceName, LogPosition> positions;
    for (const auto& [name, table] : tables) positions[name] = position;
    return positions;
  }

  Status CheckReplay(const LogPosition& position) override {
    const LogIdentity stored = IdentityOf(position);
    if (!replication_) ARROW_RETURN_NOT_OK(Replicate().Value(&replication_));
    ARROW_ASSIGN_OR_RAISE(const LogIdentity identity, postgres::Identify(*replication_));
    ARROW_RETURN_NOT_OK(CheckSameLog(*replication_, stored, identity));
    ARROW_ASSIGN_OR_RAISE(const auto slot, ReadSlot(*control_, config_.slot));
    return CheckSlot(config_.slot, slot, stored.end);
  }

  Result<std::unique_ptr<SnapshotPoint>> TakeSnapshotPoint(const TableDescriptions&) override {
    auto point = std::make_unique<SlotPoint>(link_, *control_);
    ARROW_RETURN_NOT_OK(point->Take());
    return point;
  }

  Result<std::unique_ptr<ChunkSource>> ReadPresent() override {
    if (link_.replica) {
      ARROW_ASSIGN_OR_RAISE(const Lsn end, End(/*is_exact=*/true));
      ARROW_ASSIGN_OR_RAISE(const auto standby,
                            Connection::Open(*link_.replica, link_.is_stopping));
      ARROW_RETURN_NOT_OK(AwaitReplay(link_, *standby, end));
    }
    return std::make_unique<PresentChunks>(link_);
  }

  Result<std::unique_ptr<LogReader>> ReadLog(const LogStarts& tables) override {
    ARROW_RETURN_NOT_OK(Publish({}, /*may_change=*/false));
    ARROW_ASSIGN_OR_RAISE(const auto slot, AwaitSlot(*control_, config_.slot));
    if (slot && slot->is_active && !config_.is_temporary)
      return Unavailable("the slot " + config_.slot + " is in use by another reader");
    if (!slot || slot->is_lost) return CheckReplay(tables.begin()->second.position);
    if (!replication_) ARROW_RETURN_NOT_OK(Replicate().Value(&replication_));
    return ReadSlotLog(link_, *control_, std::move(replication_), config_.slot, tables);
  }

  Result<std::unique_ptr<LogReader>> ReadLogAside(const LogStarts& tables) override {
    ARROW_RETURN_NOT_OK(CheckReplay(tables.begin()->second.position));
    const std::string copy = TemporarySlotName();
    ARROW_RETURN_NOT_OK(replication_->Query(absl::StrCat("SELECT pg_copy_logical_replication_slot(",
                                                         QuoteText(config_.slot), ", ",
                                                         QuoteText(copy), ", true)")));
    return ReadSlotLog(link_, *control_, std::move(replication_), copy, tables);
  }

  Result<uint64_t> End(bool is_exact) override {
    ARROW_ASSIGN_OR_RAISE(end_, ReadLogEnd(*control_, is_exact));
    return end_;
  }

  Result<int64_t> RetainedBytes() override {
    ARROW_ASSIGN_OR_RAISE(const auto slot, ReadSlot(*control_, config_.slot));
    return slot ? slot->retained_bytes : 0;
  }

  uint64_t OffsetOf(const LogPosition& position) const override { return position.offset; }
  int64_t BytesAfter(uint64_t offset) const override { return end_ - std::min(offset, end_); }

 private:
  Result<std::unique_ptr<Connection>> Replicate() const {
    return Connection::Open(config_, link_.is_stopping, /*replicates=*/true);
  }

  // A table that has a primary key, and still no replica identity, gets an error of its own.
  Status FindObstacles() {
    std::map<Oid, ListedTable*> keyless;
    for (ListedTable& table : std::views::values(listing_)) {
      if (Member(table.fingerprint, "key").is_null())
        keyless[IntegerOf(Member(table.fingerprint, "oid"))] = &table;
    }
    if (keyless.empty()) return Status::OK();
    const auto oids = std::views::keys(keyless);
    ARROW_ASSIGN_OR_RAISE(
        const auto hazards,
        FindWriteHazards(*control_,
                         absl::StrCat("SELECT unnest('{",
                                      absl::StrJoin(oids.begin(), oids.end(), ","), "}'::oid[])")));
    for (const WriteHazard& hazard : hazards) {
      if (hazard.kind != WriteHazard::kStoredColumn)
        keyless.at(hazard.oid)->obstacle = hazard.ToText();
    }
    return Status::OK();
  }

  Result<LogIdentity> Identify() const {
    ARROW_ASSIGN_OR_RAISE(const auto replication, Replicate());
    return postgres::Identify(*replication);
  }

  Status Publish(const TableDescriptions& tables, bool may_change) {
    return EnsurePublication(config_, *control_, config_.publication, TablesOfDescriptions(tables),
                             may_change, link_.context);
  }

  // A connection that has been given the slot's name is not the one that made it.
  Status ClaimTemporarily(const TableDescriptions& tables) {
    if (!config_.slot.empty()) return Status::OK();
    if (config_.publication.empty()) {
      auto made = TemporaryPublication::Make(config_, *control_, TablesOfDescriptions(tables),
                                             link_.context);
      if (made.ok()) temporary_publication_ = std::move(*made);
      // A user who may not make one is left to the usual publication, which an owner can make.
      config_.publication = made.ok() ? temporary_publication_->name() : config_.NameFor("");
    }
    ARROW_RETURN_NOT_OK(Publish(tables, /*may_change=*/true));
    config_.slot = TemporarySlotName();
    ARROW_ASSIGN_OR_RAISE(replication_, Replicate());
    ARROW_RETURN_NOT_OK(CreateSlot(*replication_, config_.slot, /*is_temporary=*/true));
    // The next command releases the slot's snapshot.
    return postgres::Identify(*replication_).status();
  }

  Result<LogPosition> StartPosition(const TableDescriptions& tables) {
    ARROW_ASSIGN_OR_RAISE(const LogIdentity identity, Identify());
    ARROW_ASSIGN_OR_RAISE(const auto slot, ReadSlot(*control_, config_.slot));
    const bool has_slot = slot && !slot->is_lost;
    if (config_.start == StartMode::kLatest || config_.is_temporary ||
        (config_.start == StartMode::kCommittedIfAny && !has_slot)) {
      ARROW_RETURN_NOT_OK(Claim(tables));
      SlotPoint point(link_, *control_);
      ARROW_RETURN_NOT_OK(point.Take());
      return point.PositionOf({});
    }
    if (!has_slot)
      return Status::IOError("PostgreSQL at ", config_.Address(), " has no slot ", config_.slot,
                             " that still has its log; pg_replication_slots lists them");
    // The slot gives only what was published at the time, so one that is made now would not do.
    ARROW_ASSIGN_OR_RAISE(
        auto names, control_->Query("SELECT pubname FROM pg_publication ORDER BY pubname <> " +
                                    QuoteText(config_.publication) + ", oid"));
    const std::string own = config_.publication;
    if (!config_.owns_publication) names = {{own}};
    for (const auto& name : names) {
      config_.publication = name.at(0);
      if (!Publish(tables, /*may_change=*/false).ok()) continue;
      config_.owns_publication &= config_.publication == own;
      return PositionAt(identity, slot->confirmed);
    }
    return Status::IOError("to go on from the slot ", config_.slot,
                           ", one publication must already have all changes of all the tables; "
                           "choose fewer tables, or start with a snapshot");
  }

  Status DropSlot() {
    return control_->Query("SELECT pg_drop_replication_slot(" + QuoteText(config_.slot) + ")")
        .status();
  }

  DatabaseLink link_;
  DatabaseConfig& config_;
  const std::unique_ptr<Connection> control_;
  std::unique_ptr<TemporaryPublication> temporary_publication_;
  /// Open from the check of a position, or the making of a temporary slot, until the log is read.
  std::unique_ptr<Connection> replication_;
  Catalog catalog_;
  Listing listing_;
  Lsn end_ = 0;
};

Result<std::unique_ptr<Database>> Connect(DatabaseLink link) {
  ARROW_ASSIGN_OR_RAISE(auto control, Connection::Open(link.config, link.is_stopping));
  return std::make_unique<PostgresDatabase>(std::move(link), std::move(control));
}

}  // namespace

DatabaseProduct Product() {
  return {"postgresql",           5432, /*has_schemas=*/true, Connect, OpenTableReader,
          PublicationGuard::Start};
}

}  // namespace cowl::postgres
