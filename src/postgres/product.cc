#include "postgres/product.h"

#include <random>

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "postgres/slots.h"
#include "postgres/snapshot_session.h"
#include "postgres/tracked_tables.h"
#include "table/options.h"

namespace cowl::postgres {
namespace {

std::string TemporarySlotName() { return absl::StrCat("cowl_temporary_", std::random_device()()); }

class PostgresDatabase : public Database {
 public:
  PostgresDatabase(const Opening& opening, std::unique_ptr<Connection> control)
      : opening_(opening),
        config_(opening.config),
        control_(std::move(control)),
        catalog_(config_, *control_),
        tracked_(config_, catalog_, opening.context),
        decoder_(tracked_.Hooks(), 0) {}

  ~PostgresDatabase() override {
    if (is_streaming_ && Report().ok()) replication_->EndCopy();
  }

  Status Open() {
    const Json& stored = opening_.position;
    ARROW_RETURN_NOT_OK(CheckReplication(config_, *control_, opening_.context));
    ARROW_ASSIGN_OR_RAISE(replication_,
                          Connection::Open(config_, opening_.is_stopping, /*replicates=*/true));
    ARROW_ASSIGN_OR_RAISE(identity_, Identify(*replication_));
    const LogIdentity read{TextOf(Member(stored, "system")), TextOf(Member(stored, "timeline")),
                           ParseLsn(TextOf(Member(stored, "lsn")))};
    if (!stored.is_null())
      ARROW_RETURN_NOT_OK(
          At(CheckSameLog(*replication_, read, identity_), "PostgreSQL at ", config_.Address()));
    ARROW_RETURN_NOT_OK(tracked_.Open(Member(stored, "tables"), opening_.columns));
    std::ranges::transform(tracked_.tables(), std::back_inserter(layouts_), &CapturedTable::layout);
    return Status::OK();
  }

  Status Claim() override {
    const Json& stored = opening_.position;
    if (config_.start != StartMode::kSnapshot) ARROW_RETURN_NOT_OK(Publish());
    slot_ = config_.slot.empty() ? TextOf(Member(stored, "slot")) : config_.slot;
    if (stored.is_null() && slot_.empty()) slot_ = SlotNameFor(config_, opening_.sink);
    if (stored.is_null() && opening_.sink.empty()) slot_ = TemporarySlotName();
    ARROW_ASSIGN_OR_RAISE(const Lsn start, stored.is_null()
                                               ? Begin()
                                               : Resume(ParseLsn(TextOf(Member(stored, "lsn")))));
    decoder_.NoteSent(start);
    if (!opening_.snapshots) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(replay_session_,
                          SnapshotSession::Open(opening_, snapshot_.snapshot, tracked_.tables()));
    return Status::OK();
  }

  const std::vector<LayoutPtr>& tables() const override { return layouts_; }
  std::optional<absl::TimeZone> zone() const override {
    return config_.zone.value_or(absl::UTCTimeZone());
  }

  Result<std::unique_ptr<ChunkReader>> MakeChunkReader() override {
    return SnapshotSession::Open(opening_, snapshot_.snapshot, tracked_.tables());
  }

  Status StartLog() override {
    exporter_.reset();
    ARROW_ASSIGN_OR_RAISE(horizon_, opening_.snapshots ? snapshot_.start : ReadEnd());
    if (config_.start == StartMode::kSnapshot) return Status::OK();
    ARROW_RETURN_NOT_OK(replication_->Query(absl::StrCat(
        "START_REPLICATION SLOT ", QuoteName(slot_), " LOGICAL ", LsnText(decoder_.position()),
        " (proto_version '1', publication_names ", QuoteText(QuoteName(publication_)), ")")));
    is_streaming_ = true;
    // The server would begin wherever the slot is. Now that it is held, it cannot move.
    ARROW_ASSIGN_OR_RAISE(const auto slot, ReadSlot(*control_, slot_));
    return CheckSlot(slot, decoder_.position());
  }

  Result<Step> Read(RowChanges& changes) override {
    if (confirmed_ != reported_ || (++reads_ % 64 == 0 && absl::Now() >= next_report_))
      ARROW_RETURN_NOT_OK(Report());
    ARROW_ASSIGN_OR_RAISE(const auto message, replication_->ReadCopy(20));
    if (!message)
      return Unavailable("PostgreSQL at " + config_.Address() + " has stopped sending its log");
    ByteReader in(*message);
    const uint8_t kind = in.Byte();
    if (kind == 'w') {
      in.Take(24);
      ARROW_RETURN_NOT_OK(decoder_.Read(in.Take(in.remaining()), changes));
    } else if (kind == 'k') {
      decoder_.NoteSent(in.BigEndian<Lsn>());
      in.Take(8);
      // A server that is shutting down asks until its last position is confirmed.
      is_asked_ |= in.Byte() != 0;
    } else if (!message->empty()) {
      return Status::IOError("after ", LsnText(decoder_.position()),
                             ": a replication message is not understood");
    } else if (absl::Now() >= next_report_) {
      ARROW_RETURN_NOT_OK(Report());
    }
    if (replay_session_ && HasReachedHorizon()) replay_session_.reset();
    for (RowChange& change : changes) {
      if (replay_session_) ARROW_RETURN_NOT_OK(replay_session_->FillOmitted(change));
    }
    std::erase_if(changes, [](const RowChange& change) {
      return change.kind == RowChange::kRow && change.before < 0 && change.after < 0;
    });
    return Step{decoder_.is_between_transactions(), message->empty()};
  }

  bool HasReachedHorizon() override { return decoder_.position() >= horizon_; }

  std::function<Json()> Mark() const override {
    return [this, lsn = decoder_.position(), tables = tracked_.json()] {
      return Json{{"system", identity_.system}, {"timeline", identity_.timeline},
                  {"published", entries_},      {"slot", slot_},
                  {"lsn", LsnText(lsn)},        {"tables", *tables}};
    };
  }

  bool PressesForPosition() override { return std::exchange(is_asked_, false); }

  Result<Backlog> Inspect() override {
    ARROW_RETURN_NOT_OK(tracked_.Check());
    ARROW_ASSIGN_OR_RAISE(const PublicationState published,
                          ReadPublication(*control_, publication_));
    if (published != published_)
      return Unavailable("the publication " + publication_ + " has changed");
    ARROW_ASSIGN_OR_RAISE(const auto slot, ReadSlot(*control_, slot_));
    ARROW_ASSIGN_OR_RAISE(const auto end, control_->Query(absl::StrCat("SELECT ", kLogEnd)));
    return Backlog{static_cast<int64_t>(ParseLsn(end.at(0).at(0)) - decoder_.position()),
                   slot ? slot->retained_bytes : 0};
  }

  void Acknowledge(const Json& position) override {
    confirmed_ = ParseLsn(TextOf(Member(position, "lsn")));
  }

 private:
  Status Publish() {
    const Json& stored = opening_.position;
    ARROW_ASSIGN_OR_RAISE(publication_,
                          EnsurePublication(config_, *control_, tracked_.tables(),
                                            /*may_change=*/stored.is_null(), opening_.context));
    ARROW_ASSIGN_OR_RAISE(published_, ReadPublication(*control_, publication_));
    for (const CapturedTable& table : tracked_.tables()) {
      const std::string name = table.layout->Name();
      entries_[name] =
          absl::StrCat(published_.oid, "/",
                       published_.entries.contains(table.oid) ? published_.entries[table.oid] : "");
      if (stored.is_null() || Member(Member(stored, "published"), name) == entries_[name]) continue;
      return Status::IOError(name, " has been out of the publication ", publication_,
                             " for a time, so changes have been missed; ", ResnapshotRemedy());
    }
    return Status::OK();
  }

  // A reader that has just died holds it for a moment longer.
  Result<std::optional<SlotState>> AwaitSlot() {
    for (const absl::Time end = absl::Now() + absl::Seconds(3);;
         absl::SleepFor(absl::Milliseconds(20))) {
      ARROW_ASSIGN_OR_RAISE(auto slot, ReadSlot(*control_, slot_));
      if (!slot || !slot->is_active || absl::Now() > end) return slot;
    }
  }

  Status CheckSlot(const std::optional<SlotState>& slot, Lsn position) const {
    if (!slot || slot->is_lost)
      return Status::IOError("the slot ", slot_, slot ? " has lost its log" : " is gone",
                             ", and with it the changes after ", LsnText(position), "; ",
                             ResnapshotRemedy());
    if (slot->confirmed <= position) return Status::OK();
    return Status::IOError("the slot ", slot_, " is at ", LsnText(slot->confirmed),
                           ", past the table's position ", LsnText(position),
                           ", as after a restore or if another job has used it; ",
                           ResnapshotRemedy());
  }

  // For a slot that exists, and so has no snapshot to give.
  Status TakeLaterSnapshot() {
    ARROW_ASSIGN_OR_RAISE(exporter_,
                          Connection::Open(config_, opening_.is_stopping, /*replicates=*/true));
    return CreateSlot(*exporter_, TemporarySlotName(), /*is_temporary=*/true).Value(&snapshot_);
  }

  Result<Lsn> Begin() {
    ARROW_ASSIGN_OR_RAISE(const auto slot, AwaitSlot());
    if (slot && slot->is_active)
      return Status::IOError("the slot ", slot_, " is in use; give this job its own ",
                             option::kSlot, ", or none");
    const bool continues = config_.start >= StartMode::kCommitted && !opening_.snapshots;
    if (continues && slot && !slot->is_lost) return slot->confirmed;
    if (continues && config_.start == StartMode::kCommitted) {
      return Status::IOError("the start mode committed-offset needs a table to write to, and the ",
                             option::kSlot, " of a slot that exists");
    }
    if (slot && !slot->is_lost) {
      opening_.context.Notice("the slot " + slot_ + " exists, and this job takes it over");
      ARROW_RETURN_NOT_OK(TakeLaterSnapshot());
      return snapshot_.start;
    }
    if (slot) ARROW_RETURN_NOT_OK(replication_->Query("DROP_REPLICATION_SLOT " + QuoteName(slot_)));
    ARROW_ASSIGN_OR_RAISE(snapshot_, CreateSlot(*replication_, slot_, opening_.sink.empty()));
    if (!opening_.sink.empty())
      opening_.context.Notice(absl::StrCat(
          "PostgreSQL now keeps its log for the slot ", slot_,
          "; when the job is ended for good, SELECT pg_drop_replication_slot('", slot_, "')"));
    return snapshot_.start;
  }

  Result<Lsn> Resume(Lsn position) {
    ARROW_ASSIGN_OR_RAISE(const auto slot, AwaitSlot());
    if (slot && slot->is_active)
      return Unavailable("the slot " + slot_ + " is in use, perhaps by another copy of this job");
    ARROW_RETURN_NOT_OK(CheckSlot(slot, position));
    if (opening_.snapshots) ARROW_RETURN_NOT_OK(TakeLaterSnapshot());
    return position;
  }

  // Commits that did not wait for the disk reach it within a second.
  Result<Lsn> ReadEnd() {
    const std::string sql =
        absl::StrCat("SELECT ", kLogEnd,
                     ", CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_insert_lsn() END");
    ARROW_ASSIGN_OR_RAISE(auto rows, control_->Query(sql));
    const Lsn written = ParseLsn(rows.at(0).at(1));
    for (int tries = 0; tries < 35 && ParseLsn(rows.at(0).at(0)) < written; ++tries) {
      absl::SleepFor(absl::Milliseconds(20));
      ARROW_ASSIGN_OR_RAISE(rows, control_->Query(sql));
    }
    return ParseLsn(rows.at(0).at(0));
  }

  // Only what is committed is confirmed. The reply says how far the server has looked.
  Status Report() {
    reported_ = confirmed_;
    next_report_ = absl::Now() + absl::Milliseconds(500);
    std::string message = "r";
    for (const Lsn lsn : {decoder_.position(), reported_, reported_, Lsn{0}})
      PutBigEndian(message, lsn);
    return replication_->WriteCopy(message + '\1');
  }

  const Opening opening_;
  const DatabaseConfig& config_;
  const std::unique_ptr<Connection> control_;
  Catalog catalog_;
  TrackedTables tracked_;
  std::vector<LayoutPtr> layouts_;
  LogIdentity identity_;
  std::string publication_;
  PublicationState published_;
  /// For each table, what tells that it has been in the publication all along.
  Properties entries_;
  std::string slot_;

  /// One of these two holds the snapshot until the log is started.
  std::unique_ptr<Connection> replication_;
  std::unique_ptr<Connection> exporter_;
  NewSlot snapshot_{};
  /// Until the log has reached the snapshot.
  std::unique_ptr<SnapshotSession> replay_session_;

  PgOutput decoder_;
  bool is_streaming_ = false;
  Lsn horizon_ = 0;
  std::atomic<Lsn> confirmed_ = 0;
  Lsn reported_ = 0;
  absl::Time next_report_;
  int64_t reads_ = 0;
  bool is_asked_ = false;
};

Result<std::unique_ptr<Database>> OpenPostgres(const Database::Opening& opening) {
  ARROW_ASSIGN_OR_RAISE(auto control, Connection::Open(opening.config, opening.is_stopping));
  auto database = std::make_unique<PostgresDatabase>(opening, std::move(control));
  ARROW_RETURN_NOT_OK(database->Open());
  return database;
}

}  // namespace

DatabaseProduct Product() { return {"postgresql", 5432, /*has_schemas=*/true, OpenPostgres}; }

}  // namespace cowl::postgres
