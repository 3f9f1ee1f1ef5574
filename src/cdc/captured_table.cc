#include "cdc/captured_table.h"

#include <ranges>

#include <absl/strings/str_cat.h>
#include "cowl/scan.h"
#include "table/table_store.h"

#include "services/purged_keys.h"

namespace cowl {

namespace {

constexpr const char* kMayShareKeys = "two of its sources' rows may have one key";

}  // namespace

CapturedTable::CapturedTable(std::string name, std::shared_ptr<TablePolicy> policy,
                             const CaptureOptions& options, Database& database,
                             Committer& committer)
    : name_(std::move(name)),
      policy_(std::move(policy)),
      options_(options),
      database_(database),
      committer_(committer),
      load_retries_(options.context->MakeBackoff(absl::Milliseconds(250), absl::Seconds(4))) {}

void CapturedTable::Enter(TableState state) {
  COWL_ASSERT(CanBecome(state_, state));
  has_news_ |= std::exchange(state_, state) != state;
}

void CapturedTable::Detach() {
  if (state_ == TableState::kStreaming) Enter(TableState::kJoining);
  unlogged_changes_.clear();
  fitting_layouts_.clear();
  first_transaction_.reset();
  cascades_ = {};
  ++generation_;
  // A repair that has not been committed is lost too.
  if (doubt_.empty()) TakeDoubt();
  if (pipeline_) pipeline_->Clear();
}

void CapturedTable::Locate() {
  std::optional<uint64_t> earliest;
  const auto note = [&](const LogPosition& position) {
    earliest = std::min(earliest.value_or(UINT64_MAX), database_.OffsetOf(position));
  };
  if (!is_open_) std::ranges::for_each(policy_->NotedPositions(), note);
  for (const SourceState& source : std::views::values(stored_.checkpoint.sources)) {
    if (source.position) note(*source.position);
  }
  reached_ = offset_ = earliest.value_or(0);
}

std::shared_ptr<Table> CapturedTable::table() const {
  return state_ == TableState::kSnapshot ? nullptr : policy_->table();
}

std::optional<uint64_t> CapturedTable::NeededOffset() const {
  // A table that is being loaded will need the log from its snapshot point on.
  if (state_ == TableState::kSnapshot) return 0;
  // A job that stops leaves the log as it is, since an option may let the table go on.
  const bool is_given_up = IsLostPosition(error_) && (options_.pauses_tables || resyncs_);
  // After a failed open or snapshot, the table may have a first commit that has not been seen.
  const bool may_have_position = error_.IsIOError() && (!is_open_ || policy_->table());
  return is_given_up || (offset_ == 0 && !may_have_position) ? std::nullopt
                                                             : std::optional(offset_);
}

Status CapturedTable::Open(std::vector<SourceName> sources, const Listing& listing) {
  listed_ = std::move(sources);
  const Status status = policy_->Open(listed_, listing).Value(&stored_);
  is_open_ = status.ok();
  Locate();
  ARROW_RETURN_NOT_OK(status);
  TakeDoubt();
  const TableCheckpoint& checkpoint = stored_.checkpoint;
  needs_plan_ = checkpoint.sources.empty() || checkpoint.NeedsLoad() ||
                checkpoint.HasUnloggedChanges() || !checkpoint.retired.empty() ||
                !policy_->IsUpToDate(checkpoint);
  if (!needs_plan_) Enter(TableState::kJoining);
  return Status::OK();
}

Status CapturedTable::StartAt(const std::map<SourceName, LogPosition>& positions) {
  if (state_ == TableState::kPaused || !stored_.positions.empty() || listed_.empty())
    return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const SourceSchemas schemas, SourceSchemas::Describe(database_, listed_));
  ARROW_ASSIGN_OR_RAISE(SchemaChangePlan plan, policy_->PlanSchemaChange(database_, {}, schemas));
  for (auto& [name, source] : plan.checkpoint.sources) {
    // A source that has been made since then needs a snapshot.
    if (!positions.contains(name)) continue;
    source.position = positions.at(name);
    source.is_loaded = true;
  }
  plan.checkpoint.lacks_rows = true;
  if (policy_->table()) {
    ARROW_ASSIGN_OR_RAISE(const auto scan, policy_->ScanRows());
    ARROW_ASSIGN_OR_RAISE(const int64_t rows, scan->EstimateRows());
    plan.checkpoint.lacks_rows = rows == 0;
  }
  return Store(std::move(plan.checkpoint));
}

// A new snapshot would lose the rows that only the lake keeps, and bring back purged ones.
bool CapturedTable::CanBeReadAgain() const {
  if (!policy_->table() || stored_.checkpoint.keeps_rows || stored_.checkpoint.lacks_rows)
    return false;
  const Result<PurgedKeys> purged = PurgedKeys::Read(*policy_->table()->store());
  return purged.ok() && purged->empty();
}

bool CapturedTable::IsPastRecheck() const {
  return recheck_at_ != 0 && (reached_ >= recheck_at_ || IsLostPosition(error_));
}

bool CapturedTable::IsCaughtUp() const {
  const auto is_left_out = [this](const SourceName& source) { return !policy_->HasSource(source); };
  return IsPastRecheck() ||
         (recheck_at_ != 0 && std::ranges::any_of(stored_.checkpoint.SourceNames(), is_left_out));
}

AwaitedSources CapturedTable::PassedSources() const {
  return IsPastRecheck() ? awaited_ : AwaitedSources();
}

void CapturedTable::Compare(std::vector<SourceName> sources, const Listing& listing, uint64_t end) {
  listed_ = std::move(sources);
  if (state_ == TableState::kPaused || state_ == TableState::kSnapshot) return;
  const auto& known = stored_.checkpoint.sources;
  AwaitedSources awaited;
  for (const SourceName& name : std::views::keys(known)) awaited[name];
  bool differs = false;
  for (const SourceName& name : listed_) {
    const auto found = known.find(name);
    const Json& fingerprint = listing.at(name).fingerprint;
    awaited.erase(name);
    if (found != known.end() && found->second.fingerprint == fingerprint) continue;
    if (found != known.end() &&
        database_.Compare(found->second.fingerprint, fingerprint).awaits_ddl) {
      awaited[name] = fingerprint;
    } else {
      differs = true;
    }
  }
  // The log up to an earlier listing cannot explain what only this one shows.
  const bool has_more = std::ranges::any_of(awaited, [this](const auto& one) {
    return !awaited_.contains(one.first) || awaited_.at(one.first) != one.second;
  });
  awaited_ = std::move(awaited);
  if (awaited_.empty() && !is_provisional_) {
    recheck_at_ = 0;
  } else if (recheck_at_ == 0 || has_more) {
    recheck_at_ = end;
  }
  if (state_ != TableState::kWaiting && !halt_) needs_plan_ |= differs || IsCaughtUp();
}

Status CapturedTable::FollowPlan(uint64_t end) {
  COWL_ASSERT(!is_committing_ && state_ != TableState::kSnapshot);
  needs_plan_ = false;
  has_news_ = true;
  planned_at_ = end;
  ARROW_ASSIGN_OR_RAISE(SourceSchemas schemas, SourceSchemas::Describe(database_, listed_));
  schemas.is_caught_up = IsCaughtUp();
  schemas.resyncs = resyncs_;
  TableCheckpoint& checkpoint = stored_.checkpoint;
  for (const auto& [name, change] : std::exchange(unlogged_changes_, {}))
    checkpoint.sources.at(name).unlogged.Add(change);
  if (stored_.positions.empty() && listed_.empty()) {
    Enter(TableState::kGone);
    return Status::OK();
  }
  const bool awaits_ddl = schemas.AwaitDdl(database_, PassedSources(), checkpoint);
  checkpoint.doubt = doubt_;
  ARROW_ASSIGN_OR_RAISE(SchemaChangePlan plan,
                        policy_->PlanSchemaChange(database_, checkpoint, schemas));
  is_provisional_ = plan.is_provisional || awaits_ddl;
  if (plan.checkpoint.NeedsLoad()) {
    Detach();
    pipeline_.reset();
    halt_.reset();
    Enter(TableState::kWaiting);
    return Status::OK();
  }
  if (!plan.news.empty()) options_.context->Announce(name_ + ": " + plan.news);
  const auto has_same_cascades = [](const auto& a, const auto& b) {
    return a.second.cascades == b.second.cascades;
  };
  // The log is opened again, for other sources or other parents.
  if (!std::ranges::equal(plan.checkpoint.sources, checkpoint.sources, has_same_cascades)) {
    Detach();
    cascades_known_from_ = end;
  }
  // The log may not have shown all that this plan has seen.
  if (plan.checkpoint.retired.size() > checkpoint.retired.size()) recheck_at_ = 0;
  if (plan.checkpoint != checkpoint) ARROW_RETURN_NOT_OK(Store(std::move(plan.checkpoint)));
  if (schemas.is_caught_up) recheck_at_ = 0;
  if (checkpoint.sources.empty()) {
    Enter(TableState::kGone);
  } else if (state_ != TableState::kStreaming) {
    Enter(TableState::kJoining);
  }
  return Status::OK();
}

Status CapturedTable::Store(TableCheckpoint next) {
  fitting_layouts_.clear();
  ++generation_;
  // A table that has no source left keeps its columns.
  TableCheckpoint& shaped = next.sources.empty() ? stored_.checkpoint : next;
  ARROW_ASSIGN_OR_RAISE(pipeline_, policy_->MakePipeline(stored_, shaped));
  if (next.rebuilds) pipeline_->sink()->Replace();
  ARROW_RETURN_NOT_OK(policy_->StartUpkeep(/*is_writing=*/true));
  ARROW_RETURN_NOT_OK(cowl::AddCommit(committer_, *policy_, *pipeline_, std::move(next), stored_,
                                      [](const auto& result) { return result.status(); }));
  ARROW_RETURN_NOT_OK(committer_.CommitNow());
  Locate();
  TakeDoubt();
  Watch(is_watched_);
  return Status::OK();
}

void CapturedTable::TakeDoubt() {
  doubt_.clear();
  if (!stored_.checkpoint.doubt.empty()) Doubt(stored_.checkpoint.doubt);
}

void CapturedTable::Doubt(const std::string& reason) {
  const TableCheckpoint& checkpoint = stored_.checkpoint;
  // A repair would empty the columns that the table keeps.
  if (!policy_->IsComparable() || (checkpoint.KeepsColumns() && checkpoint.retired.empty()))
    return options_.context->Notice(absl::StrCat(name_, " lacks some changes, since ", reason));
  has_news_ |= doubt_.empty();
  if (doubt_.empty()) doubt_ = reason;
  ++doubt_count_;
}

void CapturedTable::NoteProved(absl::Time time) {
  has_news_ = true;
  doubt_.clear();
  audit.proved_at = absl::ToUnixSeconds(time);
}

Status CapturedTable::GiveUpComparing(const std::string& cause, bool was_doubted) {
  const bool is_mirror = options_.job == JobKind::kMirror;
  if (is_mirror && was_doubted && !stored_.checkpoint.keeps_rows) {
    options_.context->Announce(absl::StrCat(name_, ": ", cause));
    RequestResync();
    return Status::OK();
  }
  return Fail(Status::IOError(cause, " from its source's; ",
                              is_mirror ? "if the source is right, run `cowl mirror resync` for it"
                                        : RemedyText(Remedy::kNewSnapshot, options_.job)));
}

bool CapturedTable::CanBeWatched() const {
  return !is_committing_ && !(pipeline_ && pipeline_->sink()->has_open_transaction());
}

void CapturedTable::Watch(bool is_watched) {
  is_watched_ = is_watched;
  if (!pipeline_) return;
  const auto has_cascades = [](const SourceState& source) { return !source.cascades.empty(); };
  pipeline_->sink()->holds_rows =
      is_watched || pipeline_->decoder().is_keyless() ||
      std::ranges::any_of(std::views::values(stored_.checkpoint.sources), has_cascades);
}

uint64_t CapturedTable::LatestOffset() const {
  uint64_t latest = 0;
  for (const SourceState& source : std::views::values(stored_.checkpoint.sources)) {
    if (source.position) latest = std::max(latest, database_.OffsetOf(*source.position));
  }
  return latest;
}

bool CapturedTable::IsStuck() const {
  return state_ == TableState::kPaused ||
         (state_ == TableState::kWaiting && next_load_ - failing_since_ > absl::Hours(1));
}

void CapturedTable::GiveUpLog(int64_t held_bytes) {
  Enter(TableState::kPaused);
  needs_plan_ = resyncs_ = false;
  const std::string news = absl::StrCat("it held back ", held_bytes / kMiB,
                                        " MiB of the source's log, which has now been let go");
  options_.context->Announce(absl::StrCat(name_, ": ", news));
  error_ = SpellRemedy(LostPosition(error_.message(), "; ", news), options_.job);
  has_news_ = true;
}

void CapturedTable::RequestResync() {
  Detach();
  halt_.reset();
  failing_since_ = absl::InfiniteFuture();
  resyncs_ = needs_plan_ = true;
  Enter(TableState::kWaiting);
}

bool CapturedTable::CanLoad() const {
  return state_ == TableState::kWaiting && !needs_plan_ && !is_committing_ &&
         options_.context->Now() >= next_load_;
}

Load CapturedTable::BeginLoad() {
  Load load{name_, policy_, stored_, resyncs_, IsCaughtUp(), PassedSources()};
  load.stored.checkpoint.doubt = doubt_;
  loaded_rows_ = load.rows;
  Enter(TableState::kSnapshot);
  return load;
}

Status CapturedTable::EndLoad(Load load) {
  stored_ = std::move(load.stored);
  resyncs_ = load.resyncs;
  loaded_rows_.reset();
  pipeline_.reset();
  fitting_layouts_.clear();
  ++generation_;
  audit.cursor.clear();
  Locate();
  TakeDoubt();
  if (load.may_share_keys) Doubt(kMayShareKeys);
  const Status& result = load.result;
  Enter(result.ok() ? TableState::kJoining : TableState::kWaiting);
  failing_since_ = IsUnavailable(result) ? std::min(failing_since_, options_.context->Now())
                                         : absl::InfiniteFuture();
  if (result.ok()) {
    load_retries_.Reset();
    error_ = Status::OK();
    needs_plan_ = stored_.checkpoint.HasUnloggedChanges() || is_provisional_;
    return Status::OK();
  }
  if (result.IsCancelled()) return Status::OK();
  if (!IsSourceChanged(result) && !IsUnavailable(result)) return result;
  // The other tables go on meanwhile, as it may be only the replica that is down.
  needs_plan_ = true;
  next_load_ = options_.context->Now() + load_retries_.NextPause();
  if (IsUnavailable(result) && std::exchange(error_, result).message() != result.message())
    options_.context->Announce(absl::StrCat(name_, ": ", result.message(), "; trying again"));
  return Status::OK();
}

Status CapturedTable::Attach() {
  COWL_ASSERT(!is_committing_);
  if (state_ == TableState::kJoining) Detach();
  Enter(TableState::kStreaming);
  return policy_->StartUpkeep(/*is_writing=*/false);
}

Status CapturedTable::MakePipeline() {
  if (pipeline_) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(pipeline_, policy_->MakePipeline(stored_, stored_.checkpoint));
  Watch(is_watched_);
  return Status::OK();
}

Status CapturedTable::CheckLayout(const LayoutPtr& layout, uint64_t offset) {
  if (const auto found = fitting_layouts_.find(layout.get());
      found != fitting_layouts_.end() && !found->second.expired())
    return Status::OK();
  absl::erase_if(fitting_layouts_, [](const auto& one) { return one.second.expired(); });
  ARROW_ASSIGN_OR_RAISE(const LayoutFit fit, policy_->FitOf(stored_.checkpoint, *layout));
  const bool is_news = fit.differs && offset >= planned_at_;
  const SourceName source = layout->source();
  const bool is_gone = std::ranges::count(listed_, source) == 0;
  // No plan could learn the columns of a source that has been dropped since.
  if (is_gone && (fit.differs || fit.loses_values)) {
    options_.context->Notice(absl::StrCat(Dotted(source), " was altered and then dropped, so ",
                                          name_, " keeps its rows in the earlier columns"));
    unlogged_changes_[source].gained_rows = true;
  }
  if (is_gone || (!is_news && !fit.loses_values)) {
    fitting_layouts_[layout.get()] = layout;
    return Status::OK();
  }
  Detach();
  needs_plan_ = true;
  // The plan saw a later table, and has no column for these values.
  if (!is_news) unlogged_changes_[source].gained_rows = true;
  return Status::OK();
}

Status CapturedTable::Accept(RowChange change, uint64_t transaction, uint64_t offset) {
  const RowBlock& block = *change.block;
  if (change.kind == RowChange::kTruncate && !policy_->AppliesTruncate(stored_.checkpoint))
    return Accept(block.layout->source(), TruncationOf(block));
  if (change.kind == RowChange::kRow) ARROW_RETURN_NOT_OK(CheckLayout(block.layout, offset));
  // A mirror's columns are not declared, so a layout without rows has nothing to refuse.
  const bool is_moot = change.kind == RowChange::kLayout && options_.job == JobKind::kMirror;
  if (state_ != TableState::kStreaming || is_moot) return Status::OK();
  ARROW_RETURN_NOT_OK(MakePipeline());
  if (!first_transaction_) first_transaction_ = transaction;
  change.transaction_offset = transaction;
  return pipeline_->Add(std::move(change));
}

Status CapturedTable::Accept(const SourceName& source, const UnloggedChange& change) {
  if (!change.missed.empty()) return LostPosition(change.missed);
  ARROW_ASSIGN_OR_RAISE(const bool needs_plan, policy_->NeedsPlan(source, change));
  if (!needs_plan) return Status::OK();
  if (change.is_altered || change.is_doubtful || change.changes_rows())
    unlogged_changes_[source].Add(change);
  needs_plan_ = true;
  return Status::OK();
}

Status CapturedTable::AcceptCascade(const RowChange& change, int64_t step, uint64_t transaction,
                                    uint64_t offset) {
  const TableCheckpoint& checkpoint = stored_.checkpoint;
  const auto reached = std::ranges::find_if(checkpoint.sources, [&](const auto& one) {
    return MayReach(change, one.first, one.second.cascades);
  });
  if (reached == checkpoint.sources.end()) return Status::OK();
  const auto& [name, source] = *reached;
  if (!policy_->IsComparable())
    return Accept(name, {.origin = change.block->origin, .cause = UnloggedChange::kCascade});
  ++cascade_count_;
  ARROW_RETURN_NOT_OK(MakePipeline());
  if (!first_transaction_) first_transaction_ = transaction;
  // A row that is wrong may move to where a comparison has already been.
  if (change.after >= 0 && !doubt_.empty()) Doubt(doubt_);
  const bool is_known = offset_ != 0 && offset > cascades_known_from_ && checkpoint.retired.empty();
  Status status =
      checkpoint.sources.size() > 1
          ? Status::NotImplemented("a cascade has reached one of its shards")
      : !is_known
          ? Status::NotImplemented("a cascade has come among changes of its schema or its server")
          : cascades_.Add(change, step, name, source.cascades, *pipeline_);
  if (!status.IsNotImplemented()) return status;
  Doubt(status.message());
  return Status::OK();
}

bool CapturedTable::HasEveryRow() const {
  const TableCheckpoint& checkpoint = stored_.checkpoint;
  const Result<Tolerance> tolerance = policy_->ToleranceOf(checkpoint);
  return checkpoint.sources.size() == 1 && pipeline_->sink()->facts()->has_every_row &&
         tolerance.ok() && !tolerance->keeps_rows && !tolerance->lacks_rows;
}

Result<std::optional<int64_t>> CapturedTable::ExpectedRows() const {
  ARROW_ASSIGN_OR_RAISE(const bool may_share,
                        MayShareKeys(*policy_, stored_.checkpoint, pipeline_->decoder()));
  // A filter drops some inserts, and a table with buckets does not count its new keys.
  const bool can_count = may_share && pipeline_->sink()->facts()->has_every_row &&
                         pipeline_->sink()->facts()->counts_keys;
  return can_count && !stored_.checkpoint.lacks_rows ? pipeline_->net_rows() : std::nullopt;
}

bool CapturedTable::has_changes() const {
  return !unlogged_changes_.empty() || !cascades_.rows_before.empty() ||
         doubt_ != stored_.checkpoint.doubt || (pipeline_ && pipeline_->pending_messages() > 0);
}

Result<TableCheckpoint> CapturedTable::CheckpointAt(LogReader& log, uint64_t boundary) const {
  TableCheckpoint checkpoint = stored_.checkpoint;
  checkpoint.doubt = doubt_;
  for (auto& [name, source] : checkpoint.sources) {
    // The log may have been opened earlier, for another table of the same source.
    if (source.position && database_.OffsetOf(*source.position) > boundary) continue;
    ARROW_ASSIGN_OR_RAISE(source.position, log.PositionOf(name));
  }
  for (const auto& [name, change] : unlogged_changes_)
    checkpoint.sources.at(name).unlogged.Add(change);
  return checkpoint;
}

Status CapturedTable::AddCommit(LogReader& log, uint64_t boundary, bool even_if_idle) {
  if (state_ != TableState::kStreaming || !(has_changes() || (even_if_idle && offset_ < boundary)))
    return Status::OK();
  ARROW_RETURN_NOT_OK(MakePipeline());
  ARROW_RETURN_NOT_OK(policy_->StartUpkeep(/*is_writing=*/true));
  ARROW_ASSIGN_OR_RAISE(TableCheckpoint next, CheckpointAt(log, boundary));
  ARROW_ASSIGN_OR_RAISE(const std::optional<int64_t> expected, ExpectedRows());
  const auto on_done = [this, expected](const Result<CommitResult>& result) {
    is_committing_ = false;
    if (result.ok() && expected && *expected != result->rows_inserted - result->rows_deleted)
      Doubt(kMayShareKeys);
    Locate();
    // Later changes must not be committed without those that have failed.
    if (!result.ok()) Detach();
    return Fail(result.status());
  };
  ARROW_RETURN_NOT_OK(
      cowl::AddCommit(committer_, *policy_, *pipeline_, std::move(next), stored_, on_done));
  unlogged_changes_.clear();
  first_transaction_.reset();
  is_committing_ = true;
  return Status::OK();
}

void CapturedTable::NoteBoundary(uint64_t boundary) {
  if (state_ == TableState::kStreaming && !is_committing_ && !has_changes())
    reached_ = std::max(reached_, boundary);
}

Status CapturedTable::AdvanceIfIdle(LogReader& log, uint64_t boundary) {
  if (state_ != TableState::kStreaming || is_committing_ || has_changes() || offset_ >= boundary)
    return Status::OK();
  ARROW_ASSIGN_OR_RAISE(stored_.checkpoint, CheckpointAt(log, boundary));
  Locate();
  return Status::OK();
}

std::optional<uint64_t> CapturedTable::halt_offset() const {
  return halt_ && state_ == TableState::kStreaming ? std::optional(halt_->second) : std::nullopt;
}

Status CapturedTable::Halt() { return halt_ ? Fail(Status(halt_->first)) : Status::OK(); }

Status CapturedTable::Fail(const Status& status, std::optional<uint64_t> transaction) {
  if (status.ok() || status.IsCancelled() || IsUnavailable(status)) return status;
  if (pipeline_ && pipeline_->failed_at()) transaction = pipeline_->failed_at();
  const bool is_reading = transaction.has_value();
  const bool has_earlier_changes = is_reading && first_transaction_ && policy_->table() &&
                                   first_transaction_ < transaction &&
                                   (!halt_ || transaction < halt_->second);
  if (IsRestart(status) && !is_reading) return status;
  Detach();
  // A value has outgrown its column, or the sources are not what they were.
  needs_plan_ |= IsSourceChanged(status);
  if (IsRestart(status) || IsSourceChanged(status)) return Status::OK();
  pipeline_.reset();
  halt_.reset();
  if (has_earlier_changes) {
    halt_ = {status, *transaction};
    needs_plan_ = false;
    return Status::OK();
  }
  has_news_ = true;
  error_ = status;
  if (IsLostPosition(status) && options_.resyncs_lost_tables && !resyncs_) {
    options_.context->Announce(absl::StrCat(name_, " has lost its position: ", status.message()));
    RequestResync();
    return Status::OK();
  }
  if (IsDamaged(status) && options_.pauses_tables && !resyncs_ && CanBeReadAgain()) {
    options_.context->Announce(absl::StrCat(name_, " is read again, since ", status.message()));
    RequestResync();
    return Status::OK();
  }
  Enter(TableState::kPaused);
  error_ = SpellRemedy(status, options_.job);
  needs_plan_ = resyncs_ = false;
  if (options_.pauses_tables)
    options_.context->Announce(absl::StrCat(name_, " is paused: ", error_.message()));
  return Status::OK();
}

}  // namespace cowl
