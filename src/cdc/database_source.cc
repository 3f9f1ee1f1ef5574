#include "cdc/database_source.h"

#include <ranges>

#include "cdc/auditor.h"
#include "cdc/cascades.h"
#include "cdc/table_set.h"

namespace cowl {
namespace {

// A lost connection takes with it what had been read of a transaction.
Status AsRestart(const Status& status) {
  return IsUnavailable(status) ? Restart(status.message()) : status;
}

class DatabaseReader : public SourceReader {
 public:
  DatabaseReader(StreamJob& job, CaptureOptions& options, std::unique_ptr<CapturePolicy> policy,
                 std::unique_ptr<Database> database)
      : SourceReader(job),
        options_(options),
        policy_(std::move(policy)),
        database_(std::move(database)),
        set_(job, options, *policy_, *database_, committer_),
        auditor_(job, options, *database_, set_) {}

  Status Start() {
    DatabaseConfig& config = options_.config;
    ARROW_RETURN_NOT_OK(policy_->Start(*database_));
    ARROW_RETURN_NOT_OK(set_.ListTables());
    if (config.start != StartMode::kInitial && config.start != StartMode::kSnapshot) {
      ARROW_ASSIGN_OR_RAISE(const auto positions, database_->StartPositions(set_.DescribeAll()));
      config = database_->config();
      ARROW_RETURN_NOT_OK(set_.ListTables());
      for (CapturedTable& table : tables())
        ARROW_RETURN_NOT_OK(table.Fail(table.StartAt(positions)));
      if (!options_.pauses_tables) ARROW_RETURN_NOT_OK(set_.FirstError());
      config.start = StartMode::kInitial;
    }
    // A mirror says that it has started before it makes anything, so that `drop` can find that.
    return policy_->NotePositions(set_.tables());
  }

  Result<int64_t> Read() override {
    if (!log_) {
      job_.context().clock->SleepFor(absl::Milliseconds(5));
      return 0;
    }
    if (failure_.ok()) failure_ = AsRestart(ReadEvent());
    ARROW_RETURN_NOT_OK(failure_);
    const int64_t count = std::exchange(accepted_, 0);
    // Cascades wait in memory for their commit.
    if (is_between_ && 2 * (steps_ - committed_steps_) > MostParentChanges(job_.context()))
      ARROW_RETURN_NOT_OK(Flush());
    if (is_between_ && (std::exchange(is_urgent_, false) || boundary_ >= next_halt_))
      ARROW_RETURN_NOT_OK(Advance());
    return count;
  }

  bool IsAtBoundary() const override { return is_between_; }
  bool HasEnded() const override { return has_ended_; }

  bool IsBehind() const override { return lag_ > 32 * kMiB; }
  int64_t Lag() const override { return lag_; }
  bool IsLoading() const override {
    return set_.Has(TableState::kWaiting) || set_.Has(TableState::kSnapshot);
  }

  Status Report() override {
    ARROW_RETURN_NOT_OK(AsRestart(NoteTransaction()));
    for (CapturedTable& table : tables()) {
      table.NoteBoundary(boundary_);
      has_news_ |= table.TakeNews();
    }
    const absl::Duration age = Now() - reported_at_;
    return age >= absl::Seconds(1) || (has_news_ && age >= absl::Milliseconds(100))
               ? AsRestart(ReportProgress())
               : Status::OK();
  }

  Status Advance() override { return AsRestart(AdvanceTables()); }

  Status End() override {
    set_.StopLoading();
    ARROW_RETURN_NOT_OK(set_.AdvanceLoads());
    ARROW_RETURN_NOT_OK(StorePositions());
    if (is_between_) NoteRound();
    ARROW_RETURN_NOT_OK(NoteTransaction());
    has_news_ = true;
    Status reported = ReportProgress();
    if (has_ended_) ARROW_RETURN_NOT_OK(set_.FirstError());
    return reported;
  }

  std::vector<TablePipeline*> Pipelines() override {
    std::vector<TablePipeline*> pipelines;
    for (const CapturedTable& table : tables()) {
      if (table.pipeline() != nullptr) pipelines.push_back(table.pipeline());
    }
    return pipelines;
  }

  std::vector<std::shared_ptr<Table>> Tables() const override {
    std::vector<std::shared_ptr<Table>> all;
    for (const CapturedTable& table : std::views::values(set_.tables())) {
      if (table.table()) all.push_back(table.table());
    }
    return all;
  }

 private:
  /// Where a source's changes go, and the offset up to which that table has them already.
  struct Route {
    CapturedTable* table;
    uint64_t skips_until = 0;
  };

  absl::Time Now() const { return job_.context().Now(); }
  std::ranges::values_view<std::ranges::ref_view<CapturedTables>> tables() {
    return std::views::values(set_.tables());
  }

  Status ReadEvent() {
    changes_.clear();
    unlogged_changes_.clear();
    const uint64_t transaction = boundary_;
    const Result<LogStep> step = log_->Read(changes_, unlogged_changes_);
    if (!step.ok()) return LoseLog(step.status());
    // Until all its changes are delivered, nothing may be committed.
    is_between_ = false;

    const auto deliver = [&](const std::vector<Route>& routes, const auto& accept) {
      for (const auto& [table, skips_until] : routes) {
        if (table->state() != TableState::kStreaming || !log_->IsAfter(skips_until)) continue;
        ARROW_RETURN_NOT_OK(table->Fail(accept(*table), transaction));
        is_urgent_ |= table->needs_plan() || table->state() != TableState::kStreaming;
      }
      return Status::OK();
    };
    const RowBlock* block = nullptr;
    const std::vector<Route>* routes = nullptr;
    for (const RowChange& change : changes_) {
      if (change.kind == RowChange::kCascade) {
        ++steps_;
        ARROW_RETURN_NOT_OK(
            deliver(cascade_routes_[change.block->layout->source()], [&](CapturedTable& table) {
              return table.AcceptCascade(change, steps_, transaction, log_->offset());
            }));
        continue;
      }
      if (block != change.block.get()) {
        block = change.block.get();
        routes = &routes_[block->layout->source()];
      }
      ARROW_RETURN_NOT_OK(deliver(*routes, [&](CapturedTable& table) {
        accepted_ += change.kind == RowChange::kRow ? 1 : 0;
        return table.Accept(change, transaction, log_->offset());
      }));
    }
    for (const auto& unlogged : unlogged_changes_) {
      ARROW_RETURN_NOT_OK(deliver(routes_[unlogged.first], [&](CapturedTable& table) {
        return table.Accept(unlogged.first, unlogged.second);
      }));
    }
    is_between_ = step->is_between_transactions;
    if (is_between_) boundary_ = log_->offset();
    return Status::OK();
  }

  Status LoseLog(const Status& status) {
    if (!IsLostPosition(status)) return status;
    log_.reset();
    is_between_ = is_urgent_ = true;
    for (CapturedTable& table : tables()) {
      if (table.state() == TableState::kStreaming)
        ARROW_RETURN_NOT_OK(table.Fail(status, boundary_));
    }
    return Status::OK();
  }

  Status AddCommits() override { return AsRestart(AddCommits(/*even_if_idle=*/false)); }

  Status AddCommits(bool even_if_idle) {
    ARROW_RETURN_NOT_OK(NoteTransaction());
    committed_steps_ = steps_;
    if (log_) {
      ARROW_RETURN_NOT_OK(ReplayUnlistedChanges(set_.tables(), *database_, boundary_));
      ARROW_RETURN_NOT_OK(auditor_.NoteCommit());
    }
    NoteRound();
    for (CapturedTable& table : tables()) {
      if (log_)
        ARROW_RETURN_NOT_OK(table.Fail(table.AddCommit(*log_, boundary_, even_if_idle), boundary_));
    }
    return Status::OK();
  }

  // After this round, the streaming tables will all stand at the boundary, unless the log has been
  // opened before where some of them are.
  void NoteRound() {
    in_step_.emplace();
    for (const CapturedTable& table : tables()) {
      if (table.state() != TableState::kStreaming) continue;
      if (table.LatestOffset() > boundary_) return in_step_.reset();
      in_step_->insert(table.name());
    }
  }

  Status NoteTransaction() {
    if (!in_step_ || committer_.is_committing()) return Status::OK();
    return policy_->NoteTransaction(set_.tables(), *std::exchange(in_step_, std::nullopt));
  }

  Status ReportProgress() {
    reported_at_ = Now();
    ARROW_ASSIGN_OR_RAISE(const uint64_t end, database_->End(/*is_exact=*/false));
    ARROW_ASSIGN_OR_RAISE(const int64_t retained, database_->RetainedBytes());
    std::optional<int64_t> proved_at;
    for (CapturedTable& table : tables()) {
      if (table.state() != TableState::kGone)
        proved_at = std::min(proved_at.value_or(INT64_MAX), table.audit.proved_at);
      const bool holds_log = table.IsStuck() && options_.pauses_tables &&
                             options_.product.has_schemas && table.NeededOffset();
      if (!holds_log) continue;
      const int64_t held = table.reached() == 0 ? retained : database_->BytesAfter(table.reached());
      if (held > options_.config.paused_log_bytes) table.GiveUpLog(held);
    }
    lag_ = log_ && log_->offset() != 0 ? database_->BytesAfter(log_->offset()) : 0;
    job_.Report([&](StreamStatus& status) {
      status.proved_at = proved_at.value_or(0);
      status.retained_log_bytes = retained;
    });
    return policy_->Report(set_.tables(), *database_, end, std::exchange(has_news_, false));
  }

  bool HasFailed() const { return !options_.pauses_tables && set_.Has(TableState::kPaused); }
  bool only_snapshots() const { return options_.config.start == StartMode::kSnapshot; }

  Status AdvanceTables() {
    ARROW_RETURN_NOT_OK(HaltTables());
    if (Now() >= next_listing_ && !only_snapshots()) ARROW_RETURN_NOT_OK(ListTables());
    if (set_.NeedsPlans() && !HasFailed()) {
      ARROW_RETURN_NOT_OK(Flush());
      ARROW_RETURN_NOT_OK(set_.FollowPlans());
    }
    ARROW_RETURN_NOT_OK(set_.AdvanceLoads());
    if (log_ && log_->PressesForPosition()) {
      ARROW_RETURN_NOT_OK(Flush());
      next_store_ = Now();
    }
    if (Now() >= next_store_) ARROW_RETURN_NOT_OK(StorePositions());
    if (!policy_->notes_positions()) Acknowledge();
    has_ended_ = HasFailed();
    if (has_ended_) return Status::OK();
    if (IsTimeToReopen()) ARROW_RETURN_NOT_OK(Reopen());
    ARROW_RETURN_NOT_OK(auditor_.Advance(boundary_, IsBehind()));
    return job_.options().drain || options_.drains ? CheckDrained() : Status::OK();
  }

  Status HaltTables() {
    if (boundary_ < next_halt_) return Status::OK();
    ARROW_RETURN_NOT_OK(Flush());
    next_halt_ = UINT64_MAX;
    for (CapturedTable& table : tables()) {
      const uint64_t halt = table.halt_offset().value_or(UINT64_MAX);
      if (boundary_ >= halt) ARROW_RETURN_NOT_OK(table.Halt());
      if (boundary_ < halt) next_halt_ = std::min(next_halt_, halt);
    }
    return Status::OK();
  }

  Status ListTables() {
    const absl::Time start = Now();
    ARROW_RETURN_NOT_OK(set_.ListTables());
    next_listing_ = Now() + std::clamp(100 * (Now() - start), absl::Seconds(2), absl::Minutes(1));
    return Status::OK();
  }

  Status AdvanceIdleTables() {
    for (CapturedTable& table : tables()) {
      if (log_ && is_between_ && policy_->notes_positions())
        ARROW_RETURN_NOT_OK(table.AdvanceIfIdle(*log_, boundary_));
    }
    return Status::OK();
  }

  // Stores how far the tables without changes have come, so that the server can let its log go.
  Status StorePositions() {
    next_store_ = Now() + options_.idle_interval;
    if (is_between_ && !policy_->notes_positions()) {
      ARROW_RETURN_NOT_OK(committer_.Finish());
      const Status added = AddCommits(/*even_if_idle=*/true);
      ARROW_RETURN_NOT_OK(added & committer_.CommitNow());
    }
    ARROW_RETURN_NOT_OK(AdvanceIdleTables());
    ARROW_RETURN_NOT_OK(policy_->NotePositions(set_.tables()));
    Acknowledge();
    return Status::OK();
  }

  // Every table's checkpoint must be durable.
  void Acknowledge() {
    uint64_t earliest = boundary_;
    for (const CapturedTable& table : tables())
      earliest = std::min(earliest, table.NeededOffset().value_or(earliest));
    if (log_) log_->Acknowledge(earliest);
  }

  bool IsAnyJoining() const { return set_.Has(TableState::kJoining) && !only_snapshots(); }

  // The tables that are streaming get at least half of the time.
  bool IsTimeToReopen() {
    if (!log_ || !set_.Has(TableState::kStreaming)) return IsAnyJoining();
    if (!next_reopen_ && boundary_ >= read_before_)
      next_reopen_ = Now() + (Now() - reopened_at_) + absl::Seconds(set_.is_loading() ? 1 : 0);
    return next_reopen_ && Now() >= *next_reopen_ && IsAnyJoining();
  }

  Status Reopen() {
    ARROW_RETURN_NOT_OK(Flush());
    ARROW_RETURN_NOT_OK(AdvanceIdleTables());
    read_before_ = std::exchange(boundary_, 0);
    log_.reset();
    reopened_at_ = Now();
    next_reopen_.reset();
    next_halt_ = UINT64_MAX;
    for (CapturedTable& table : tables()) {
      if (table.state() == TableState::kJoining) ARROW_RETURN_NOT_OK(table.Fail(table.Attach()));
      next_halt_ = std::min(next_halt_, table.halt_offset().value_or(UINT64_MAX));
    }
    const LogStarts starts = RouteSources();
    if (starts.empty()) return Status::OK();
    const Status status = database_->ReadLog(starts).Value(&log_);
    // A new start finds which of the tables it is that cannot go on.
    if (std::exchange(has_opened_log_, true) && IsLostPosition(status)) return Restart();
    return status.ok() ? status : LoseLog(status);
  }

  // A source that feeds several tables is read from the earliest of their positions.
  LogStarts RouteSources() {
    routes_.clear();
    cascade_routes_.clear();
    LogStarts starts;
    for (CapturedTable& table : tables()) {
      if (table.state() != TableState::kStreaming) continue;
      for (const auto& [name, start] : table.stored().checkpoint.Starts()) {
        LogStart& earliest = starts.try_emplace(name, start).first->second;
        std::vector<std::string> columns = earliest.columns;
        if (std::tie(start.position.file, start.position.offset) <
            std::tie(earliest.position.file, earliest.position.offset))
          earliest = start;
        std::ranges::copy_if(start.columns, std::back_inserter(columns),
                             [&](const auto& column) { return !IsAmong(column, columns); });
        earliest.columns = std::move(columns);
        for (const ForeignKey& key : start.cascades) {
          std::vector<Route>& routes = cascade_routes_[key.parent];
          if (routes.empty() || routes.back().table != &table)
            routes.push_back({&table, table.reached()});
        }
        routes_[name].push_back({&table, database_->OffsetOf(start.position)});
      }
    }
    for (auto& [name, routes] : routes_) {
      const uint64_t start = database_->OffsetOf(starts.at(name).position);
      for (Route& route : routes)
        route.skips_until = route.skips_until > start ? route.skips_until : 0;
    }
    return starts;
  }

  Status CheckDrained() {
    if (IsLoading()) {
      horizon_.reset();
      return Status::OK();
    }
    has_ended_ = only_snapshots();
    const auto has_work = [this] {
      return IsAnyJoining() || set_.NeedsPlans() || next_halt_ != UINT64_MAX;
    };
    if (has_ended_ || has_work()) return Status::OK();
    if (!horizon_) ARROW_RETURN_NOT_OK(database_->End(/*is_exact=*/true).Value(&horizon_));
    if (log_ && boundary_ < *horizon_) return Status::OK();
    if (auditor_.HasWork(*horizon_)) return auditor_.awaits_commit() ? Flush() : Status::OK();
    ARROW_RETURN_NOT_OK(Flush());
    for (CapturedTable& table : tables()) table.NoteBoundary(boundary_);
    ARROW_RETURN_NOT_OK(ListTables());
    for (const CapturedTable& table : tables()) {
      if (table.state() == TableState::kStreaming)
        horizon_ = std::max(*horizon_, table.recheck_at());
    }
    has_ended_ = !has_work() && !auditor_.HasWork(*horizon_) && (!log_ || boundary_ >= *horizon_);
    return Status::OK();
  }

  CaptureOptions& options_;
  const std::unique_ptr<CapturePolicy> policy_;
  const std::unique_ptr<Database> database_;
  TableSet set_;
  Auditor auditor_;

  std::unique_ptr<LogReader> log_;
  absl::flat_hash_map<SourceName, std::vector<Route>> routes_;
  /// The tables that a change of each parent may cascade to.
  absl::flat_hash_map<SourceName, std::vector<Route>> cascade_routes_;
  /// These count the changes that may have cascaded: all, and those before the last commits.
  int64_t steps_ = 0;
  int64_t committed_steps_ = 0;
  /// The tables that the last round has brought to one transaction, until the policy is told.
  std::optional<std::set<std::string>> in_step_;
  RowChanges changes_;
  UnloggedChanges unlogged_changes_;
  int64_t accepted_ = 0;
  /// Set once an event has failed, after which the log cannot be read on.
  Status failure_;
  bool is_between_ = true;
  /// The log's offset when it was last between transactions.
  uint64_t boundary_ = 0;
  /// A table cannot wait for the next tick, but only for the next boundary.
  bool is_urgent_ = false;
  /// The earliest of the tables' halt offsets.
  uint64_t next_halt_ = UINT64_MAX;

  absl::Time next_listing_ = Now() + absl::Seconds(2);
  absl::Time next_store_ = Now() + options_.idle_interval;
  absl::Time reported_at_;
  int64_t lag_ = 0;
  bool has_news_ = false;

  bool has_opened_log_ = false;
  absl::Time reopened_at_;
  /// How far the last reader of the log had come.
  uint64_t read_before_ = 0;
  std::optional<absl::Time> next_reopen_;

  /// The offset that a drain must reach.
  std::optional<uint64_t> horizon_;
  bool has_ended_ = false;
};

}  // namespace

Status DatabaseCapture::Guard() {
  const DatabaseConfig& config = options_.config;
  if (!options_.product.guard || config.publication == guarded_publication_) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(guard_, options_.product.guard(config, *options_.context));
  guarded_publication_ = config.publication;
  return Status::OK();
}

Result<std::unique_ptr<SourceReader>> DatabaseCapture::Open(StreamJob& job,
                                                            std::unique_ptr<CapturePolicy> policy) {
  // The source's writes come before any refusal of the job's own.
  ARROW_RETURN_NOT_OK(Guard());
  ARROW_ASSIGN_OR_RAISE(auto database, options_.Connect([&job] { return job.is_stopping(); }));
  auto reader =
      std::make_unique<DatabaseReader>(job, options_, std::move(policy), std::move(database));
  ARROW_RETURN_NOT_OK(reader->Start());
  // The start may have chosen another publication.
  ARROW_RETURN_NOT_OK(Guard());
  return reader;
}

}  // namespace cowl
