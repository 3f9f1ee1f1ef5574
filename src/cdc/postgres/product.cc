#include "cdc/postgres/product.h"

#include <absl/strings/str_cat.h>

#include "cdc/postgres/publication.h"
#include "cdc/postgres/publication_guard.h"
#include "cdc/postgres/slot_stream.h"
#include "cdc/postgres/slots.h"
#include "cdc/postgres/snapshot_session.h"
#include "cdc/postgres/tracked_tables.h"
#include "table/options.h"

namespace cowl::postgres {
namespace {

class PostgresDatabase : public Database {
 public:
  PostgresDatabase(const Opening& opening, std::unique_ptr<Connection> control)
      : opening_(opening),
        config_(opening.config),
        control_(std::move(control)),
        catalog_(config_, *control_),
        tracked_(config_, catalog_, opening.context),
        stream_(config_.Address(), tracked_.Hooks()) {}

  Status Open() {
    const Json& stored = opening_.position;
    ARROW_ASSIGN_OR_RAISE(guard_, PublicationGuard::Start(config_, publication_, opening_.context));
    ARROW_RETURN_NOT_OK(CheckReplication(config_, *control_, opening_.context));
    ARROW_ASSIGN_OR_RAISE(stream_.connection,
                          Connection::Open(config_, opening_.is_stopping, /*replicates=*/true));
    ARROW_ASSIGN_OR_RAISE(identity_, Identify(*stream_.connection));
    const LogIdentity read{TextOf(Member(stored, "system")), TextOf(Member(stored, "timeline")),
                           ParseLsn(TextOf(Member(stored, "lsn")))};
    if (!stored.is_null())
      ARROW_RETURN_NOT_OK(At(CheckSameLog(*stream_.connection, read, identity_), "PostgreSQL at ",
                             config_.Address()));
    ARROW_RETURN_NOT_OK(tracked_.Open(Member(stored, "tables"), opening_.columns));
    std::ranges::transform(tracked_.tables(), std::back_inserter(layouts_), &CapturedTable::layout);
    return Status::OK();
  }

  Status Claim() override {
    const Json& stored = opening_.position;
    if (config_.start != StartMode::kSnapshot) ARROW_RETURN_NOT_OK(Publish());
    if (opening_.snapshots)
      ARROW_RETURN_NOT_OK(watcher_.emplace(config_, opening_.context).Watch(*stream_.connection));
    slot_ = config_.slot.empty() ? TextOf(Member(stored, "slot")) : config_.slot;
    if (stored.is_null() && slot_.empty()) slot_ = SlotNameFor(config_, opening_.sink);
    if (stored.is_null() && opening_.sink.empty()) slot_ = TemporarySlotName();
    ARROW_ASSIGN_OR_RAISE(const Lsn start, stored.is_null()
                                               ? Begin()
                                               : Resume(ParseLsn(TextOf(Member(stored, "lsn")))));
    stream_.decoder.NoteSent(start);
    if (!opening_.snapshots) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(replay_session_, OpenSnapshot());
    return Status::OK();
  }

  const std::vector<LayoutPtr>& tables() const override { return layouts_; }
  std::optional<absl::TimeZone> zone() const override {
    return config_.zone.value_or(absl::UTCTimeZone());
  }

  Result<std::unique_ptr<ChunkReader>> MakeChunkReader() override { return OpenSnapshot(); }

  Status StartLog() override {
    exporter_.reset();
    ARROW_ASSIGN_OR_RAISE(
        horizon_, opening_.snapshots ? snapshot_.start : ReadLogEnd(*control_, /*is_exact=*/true));
    if (config_.start == StartMode::kSnapshot) return Status::OK();
    ARROW_RETURN_NOT_OK(stream_.Start(slot_, publication_));
    // The server would begin wherever the slot is. Now that it is held, it cannot move.
    ARROW_ASSIGN_OR_RAISE(const auto slot, ReadSlot(*control_, slot_));
    return CheckSlot(slot_, slot, stream_.decoder.position());
  }

  Result<Step> Read(RowChanges& changes) override {
    ARROW_ASSIGN_OR_RAISE(const Step step, stream_.Read(changes));
    if (replay_session_ && HasReachedHorizon()) {
      replay_session_.reset();
      watcher_.reset();
    }
    for (RowChange& change : changes) {
      if (replay_session_) ARROW_RETURN_NOT_OK(replay_session_->FillOmitted(change));
    }
    std::erase_if(changes, [](const RowChange& change) {
      return change.kind == RowChange::kRow && change.before < 0 && change.after < 0;
    });
    return step;
  }

  bool HasReachedHorizon() override { return stream_.decoder.position() >= horizon_; }

  std::function<Json()> Mark() const override {
    return [this, lsn = stream_.decoder.position(), tables = tracked_.json()] {
      return Json{{"system", identity_.system}, {"timeline", identity_.timeline},
                  {"published", entries_},      {"slot", slot_},
                  {"lsn", LsnText(lsn)},        {"tables", *tables}};
    };
  }

  bool PressesForPosition() override { return stream_.TakeRequest(); }

  Result<Backlog> Inspect() override {
    ARROW_RETURN_NOT_OK(tracked_.Check());
    ARROW_ASSIGN_OR_RAISE(const PublicationState published,
                          ReadPublication(*control_, publication_));
    if (published != published_)
      return Unavailable("the publication " + publication_ + " has changed");
    ARROW_ASSIGN_OR_RAISE(const auto slot, ReadSlot(*control_, slot_));
    ARROW_ASSIGN_OR_RAISE(const Lsn end, ReadLogEnd(*control_, /*is_exact=*/false));
    return Backlog{static_cast<int64_t>(end - stream_.decoder.position()),
                   slot ? slot->retained_bytes : 0};
  }

  void Acknowledge(const Json& position) override {
    stream_.Confirm(ParseLsn(TextOf(Member(position, "lsn"))));
  }

 private:
  Result<std::unique_ptr<SnapshotSession>> OpenSnapshot() {
    return SnapshotSession::Open(opening_, snapshot_.snapshot, tracked_.tables(), *watcher_);
  }

  // A user who may not make one is left to the usual publication, which an owner can make.
  Status TryTemporaryPublication() {
    auto made = TemporaryPublication::Make(config_, *control_, tracked_.tables(), opening_.context);
    if (!made.ok()) return Status::OK();
    temporary_publication_ = std::move(*made);
    publication_ = temporary_publication_->name();
    return PublicationGuard::Start(config_, publication_, opening_.context).Value(&guard_);
  }

  Status Publish() {
    const Json& stored = opening_.position;
    if (opening_.sink.empty() && config_.publication.empty() && stored.is_null())
      ARROW_RETURN_NOT_OK(TryTemporaryPublication());
    ARROW_RETURN_NOT_OK(EnsurePublication(config_, *control_, publication_, tracked_.tables(),
                                          /*may_change=*/stored.is_null(), opening_.context));
    ARROW_ASSIGN_OR_RAISE(published_, ReadPublication(*control_, publication_));
    for (const CapturedTable& table : tracked_.tables()) {
      const std::string name = table.layout->Name();
      entries_[name] =
          absl::StrCat(published_.oid, "/",
                       published_.entries.contains(table.oid) ? published_.entries[table.oid] : "");
      if (stored.is_null() || Member(Member(stored, "published"), name) == entries_[name]) continue;
      return LostPosition(name, " has been out of the publication ", publication_,
                          " for a time, so changes have been missed");
    }
    return Status::OK();
  }

  // For a slot that exists, and so has no snapshot to give.
  Status TakeLaterSnapshot() {
    ARROW_ASSIGN_OR_RAISE(exporter_,
                          Connection::Open(config_, opening_.is_stopping, /*replicates=*/true));
    if (watcher_) ARROW_RETURN_NOT_OK(watcher_->Watch(*exporter_));
    return CreateSlot(*exporter_, TemporarySlotName(), /*is_temporary=*/true).Value(&snapshot_);
  }

  Result<Lsn> Begin() {
    ARROW_ASSIGN_OR_RAISE(const auto slot, AwaitSlot(*control_, slot_));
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
    if (slot)
      ARROW_RETURN_NOT_OK(stream_.connection->Query("DROP_REPLICATION_SLOT " + QuoteName(slot_)));
    ARROW_ASSIGN_OR_RAISE(snapshot_, CreateSlot(*stream_.connection, slot_, opening_.sink.empty()));
    if (!opening_.sink.empty())
      opening_.context.Notice(absl::StrCat(
          "PostgreSQL now keeps its log for the slot ", slot_,
          "; when the job is ended for good, SELECT pg_drop_replication_slot('", slot_, "')"));
    return snapshot_.start;
  }

  Result<Lsn> Resume(Lsn position) {
    ARROW_ASSIGN_OR_RAISE(const auto slot, AwaitSlot(*control_, slot_));
    if (slot && slot->is_active)
      return Unavailable("the slot " + slot_ + " is in use, perhaps by another copy of this job");
    ARROW_RETURN_NOT_OK(CheckSlot(slot_, slot, position));
    if (opening_.snapshots) ARROW_RETURN_NOT_OK(TakeLaterSnapshot());
    return position;
  }

  const Opening opening_;
  const DatabaseConfig& config_;
  const std::unique_ptr<Connection> control_;
  Catalog catalog_;
  TrackedTables tracked_;
  std::vector<LayoutPtr> layouts_;
  LogIdentity identity_;
  std::string publication_ = PublicationName(config_);
  std::unique_ptr<TemporaryPublication> temporary_publication_;
  std::unique_ptr<PublicationGuard> guard_;
  PublicationState published_;
  /// For each table, what tells that it has been in the publication all along.
  Properties entries_;
  std::string slot_;

  /// One of these two holds the snapshot until the log is started.
  SlotStream stream_;
  std::unique_ptr<Connection> exporter_;
  NewSlot snapshot_{};
  /// These two last until the log has reached the snapshot.
  std::optional<LockWatcher> watcher_;
  std::unique_ptr<SnapshotSession> replay_session_;

  Lsn horizon_ = 0;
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
