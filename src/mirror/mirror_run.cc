// One log feeds all tables, each from its own place. Whenever a table joins, the log is opened
// again at the earliest place, and the others pass over what they have.
#include "mirror/mirror_run.h"

#include <ranges>

#include <absl/strings/str_cat.h>

#include "mirror/committer.h"
#include "table/options.h"

namespace cowl::mirror {
namespace {

constexpr absl::Duration kTick = absl::Milliseconds(20);

class MirrorRun {
 public:
  MirrorRun(Plan& plan, StreamJob& job, const Lease& lock, Upstream& upstream, Json entries)
      : plan_(plan),
        job_(job),
        lock_(lock),
        upstream_(upstream),
        board_(plan, job),
        roster_(plan, upstream, board_, std::move(entries), [&job] { return job.is_stopping(); }),
        committer_(plan, upstream, roster_, board_) {}

  Status Start(const DatabaseConfig& config) {
    Settings& settings = plan_.checkpoint.settings;
    ARROW_RETURN_NOT_OK(roster_.Survey());
    if (config.start != StartMode::kInitial) {
      ARROW_ASSIGN_OR_RAISE(const Json place, upstream_.StartPlace(roster_.DescribeAll()));
      settings.owns_publication = plan_.config.owns_publication = config.owns_publication;
      plan_.config.publication = config.publication;
      if (!plan_.is_mysql) settings.source_options[option::kPublication] = config.publication;
      ARROW_RETURN_NOT_OK(roster_.Survey());
      ARROW_RETURN_NOT_OK(roster_.StartAllAt(place));
      plan_.config.start = StartMode::kInitial;
    }
    // Before anything is made on the server, so that `drop` can find it.
    settings.has_started = true;
    ARROW_RETURN_NOT_OK(WriteCheckpoint());
    return roster_.TakeRequests();
  }

  Status Run() {
    Status status;
    while (status.ok() && roster_.failure.ok() && !is_drained_ && !job_.is_stopping())
      status = Step();
    roster_.StopLoading();
    if (status.ok()) status = End();
    if (!status.ok()) {
      std::ignore = committer_.Finish();
      return status;
    }
    ARROW_RETURN_NOT_OK(roster_.failure);
    if (!is_drained_) return Status::Cancelled("interrupted");
    for (const auto& [name, table] : roster_.tables) {
      if (table.phase == TrackedTable::kPaused)
        return Status::Invalid("the other tables are drained, but ", name,
                               " is paused: ", table.error);
    }
    return Status::OK();
  }

 private:
  absl::Time Now() const { return plan_.context().Now(); }

  Status Step() {
    if (follower_) {
      ARROW_RETURN_NOT_OK(Read());
    } else {
      plan_.context().clock->SleepFor(next_tick_ - Now());
    }
    const absl::Time now = Now();
    if (now >= next_tick_) {
      next_tick_ = now + kTick;
      is_due_ = true;
      ARROW_RETURN_NOT_OK(Tick(now));
    }
    return is_between_ && std::exchange(is_due_, false) ? Tend(now) : Status::OK();
  }

  Status Read() {
    changes_.clear();
    const Result<Database::Step> step = follower_->Read(changes_, drifts_);
    if (!step.ok()) return LoseLog(step.status());
    is_between_ = step->is_between_transactions;
    if (is_between_) boundary_ = follower_->offset();
    TrackedTable* table = nullptr;
    const RowBlock* block = nullptr;
    for (RowChange& change : changes_) {
      if (std::exchange(block, change.block.get()) != change.block.get())
        table = Follower({block->layout->schema, block->layout->table});
      if (table == nullptr || !table->is_followed) continue;
      ++unreported_;
      // It is copied, since the block must last for as long as it is compared with.
      ARROW_RETURN_NOT_OK(roster_.BlameLane(*table, table->Accept(change, follower_->offset())));
      if (table->is_followed && !table->drifts.empty()) table->needs_exam = is_due_ = true;
    }
    for (const auto& [name, drift] : std::exchange(drifts_, {})) {
      table = Follower(name);
      if (table == nullptr || !table->is_followed) continue;
      table->drifts[name].Add(drift);
      table->needs_exam = is_due_ = true;
      if (!drift.missed.empty())
        ARROW_RETURN_NOT_OK(roster_.Blame(*table, LostPosition(drift.missed)));
    }
    return Status::OK();
  }

  TrackedTable* Follower(const SourceName& source) const {
    const auto found = routes_.find(source);
    return found == routes_.end() ? nullptr : found->second;
  }

  Status LoseLog(const Status& status) {
    if (!IsLostPosition(status)) return status;
    follower_.reset();
    is_between_ = true;
    for (TrackedTable& table : std::views::values(roster_.tables)) {
      if (table.is_followed) ARROW_RETURN_NOT_OK(roster_.Blame(table, status));
    }
    return Status::OK();
  }

  // What cannot wait for a long transaction to end.
  Status Tick(absl::Time now) {
    ARROW_RETURN_NOT_OK(committer_.FinishIfOver());
    const int64_t budget = std::min(plan_.context().working_bytes / 8, 32 * kMiB);
    int64_t bytes = 0;
    TrackedTable* largest = nullptr;
    for (TrackedTable& table : std::views::values(roster_.tables)) {
      if (table.is_idle()) table.reached = std::max(table.reached, boundary_);
      if (!table.lane) continue;
      bytes += table.lane->memory_bytes();
      if (largest == nullptr || table.lane->memory_bytes() > largest->lane->memory_bytes())
        largest = &table;
    }
    is_full_ = bytes > budget;
    if (bytes > 2 * budget && !is_between_)
      ARROW_RETURN_NOT_OK(roster_.BlameLane(*largest, largest->lane->Spill()));
    const bool has_news = roster_.has_news && now >= shown_at_ + 5 * kTick;
    return has_news || now >= shown_at_ + absl::Seconds(1) ? Report(has_news) : Status::OK();
  }

  Status Report(bool must_store) {
    shown_at_ = Now();
    roster_.has_news = false;
    ARROW_ASSIGN_OR_RAISE(const uint64_t end, upstream_.End(/*is_exact=*/false));
    board_.Show(roster_.tables, upstream_, end, follower_ ? follower_->offset() : 0);
    job_.Report(
        [this](StreamStatus& status) { status.rows_read += std::exchange(unreported_, 0); });
    if (!must_store && shown_at_ < next_store_) return Status::OK();
    next_store_ = shown_at_ + std::min(plan_.interval, absl::Seconds(10)) - 5 * kTick;
    ARROW_RETURN_NOT_OK(board_.Store());
    ARROW_RETURN_NOT_OK(roster_.RemoveAnsweredRequests());
    return roster_.TakeRequests();
  }

  // For between transactions.
  Status Tend(absl::Time now) {
    if (now >= next_survey_) ARROW_RETURN_NOT_OK(Survey());
    if (roster_.NeedsExams()) {
      ARROW_RETURN_NOT_OK(Flush());
      ARROW_RETURN_NOT_OK(roster_.ExamineAll());
    }
    ARROW_RETURN_NOT_OK(roster_.TendLoads());
    if (follower_ && (is_full_ || (now >= next_commit_ && !committer_.is_busy()))) {
      next_commit_ = now + plan_.interval;
      ARROW_RETURN_NOT_OK(committer_.Begin(*follower_));
    }
    if (follower_ && follower_->PressesForPosition()) {
      ARROW_RETURN_NOT_OK(Flush());
      next_checkpoint_ = now;
    }
    if (now >= next_checkpoint_) ARROW_RETURN_NOT_OK(WriteCheckpoint());
    if (!roster_.failure.ok()) return Status::OK();
    if (IsTimeToReopen(now)) ARROW_RETURN_NOT_OK(Reopen());
    return plan_.options.drain ? CheckDrained() : Status::OK();
  }

  Status Survey() {
    const absl::Time start = Now();
    ARROW_RETURN_NOT_OK(roster_.Survey());
    next_survey_ = Now() + std::clamp(100 * (Now() - start), absl::Seconds(2), absl::Minutes(1));
    return Status::OK();
  }

  Status Flush() {
    if (follower_) ARROW_RETURN_NOT_OK(committer_.Begin(*follower_));
    return committer_.Finish();
  }

  void AdvanceIdleTables() {
    for (TrackedTable& table : std::views::values(roster_.tables)) {
      if (!follower_ || !is_between_ || !table.is_idle() || table.offset == boundary_) continue;
      table.lake.record = table.RecordAt(*follower_);
      table.Adopt(std::move(table.lake), upstream_);
    }
  }

  Status WriteCheckpoint() {
    next_checkpoint_ = Now() + std::max(plan_.interval, absl::Seconds(10));
    ARROW_RETURN_NOT_OK(lock_.Confirm());
    AdvanceIdleTables();
    bool has_moved = !std::exchange(has_checkpoint_, true);
    uint64_t earliest = boundary_;
    for (const auto& [name, table] : roster_.tables) {
      // A table that is being loaded will need the log from its cut on.
      if (table.phase == TrackedTable::kLoading) earliest = 0;
      if (table.offset != 0 && !table.is_lost) earliest = std::min(earliest, table.offset);
      if (!table.lake.stored) continue;
      Json entry = table.lake.Entry();
      has_moved |= roster_.entries[name] != entry;
      roster_.entries[name] = std::move(entry);
    }
    if (has_moved)
      ARROW_RETURN_NOT_OK(plan_.home.WriteCheckpoint({plan_.checkpoint.settings, roster_.entries}));
    if (follower_) follower_->Acknowledge(earliest);
    return Status::OK();
  }

  bool IsAnyLeftBehind() const {
    return std::ranges::any_of(std::views::values(roster_.tables), [](const TrackedTable& table) {
      return table.phase == TrackedTable::kStreaming && !table.is_followed;
    });
  }

  // The tables that are followed get at least half of the time.
  bool IsTimeToReopen(absl::Time now) {
    if (!follower_) return IsAnyLeftBehind();
    if (!next_reopen_ && boundary_ >= read_before_)
      next_reopen_ = now + (now - reopened_at_) + absl::Seconds(roster_.is_loading() ? 1 : 0);
    return next_reopen_ && now >= *next_reopen_ && IsAnyLeftBehind();
  }

  Status Reopen() {
    ARROW_RETURN_NOT_OK(Flush());
    AdvanceIdleTables();
    read_before_ = std::exchange(boundary_, 0);
    follower_.reset();
    routes_.clear();
    reopened_at_ = Now();
    next_reopen_.reset();
    Bookmarks bookmarks;
    for (TrackedTable& table : std::views::values(roster_.tables)) {
      if (table.phase != TrackedTable::kStreaming) continue;
      ARROW_RETURN_NOT_OK(roster_.Blame(table, table.Attach()));
      for (const auto& [name, source] : table.lake.record.sources) {
        if (!table.is_followed) break;
        bookmarks[name] = {source.place, source.facts};
        routes_[name] = &table;
      }
    }
    if (bookmarks.empty()) return Status::OK();
    const Status status = upstream_.Follow(bookmarks).Value(&follower_);
    // A new start finds which of the tables it is that cannot go on.
    if (std::exchange(has_followed_, true) && IsLostPosition(status)) return Restart();
    return status.ok() ? status : LoseLog(status);
  }

  Status CheckDrained() {
    if (roster_.Has(TrackedTable::kWaiting) || roster_.Has(TrackedTable::kLoading)) {
      horizon_.reset();
      return Status::OK();
    }
    if (IsAnyLeftBehind() || roster_.NeedsExams()) return Status::OK();
    if (!horizon_) {
      ARROW_ASSIGN_OR_RAISE(horizon_, upstream_.End(/*is_exact=*/true));
    }
    if (follower_ && boundary_ < *horizon_) return Status::OK();
    ARROW_RETURN_NOT_OK(Flush());
    for (TrackedTable& table : std::views::values(roster_.tables)) {
      if (table.is_idle()) table.reached = std::max(table.reached, boundary_);
    }
    ARROW_RETURN_NOT_OK(Survey());
    for (const TrackedTable& table : std::views::values(roster_.tables)) {
      if (table.is_followed) horizon_ = std::max(*horizon_, table.gone_at);
    }
    is_drained_ =
        !IsAnyLeftBehind() && !roster_.NeedsExams() && (!follower_ || boundary_ >= *horizon_);
    return Status::OK();
  }

  Status End() {
    // The transaction at hand is waited for only briefly, as a new run would read it again.
    for (const absl::Time end = Now() + absl::Seconds(2); !is_between_ && Now() < end;)
      ARROW_RETURN_NOT_OK(Read());
    ARROW_RETURN_NOT_OK(is_between_ ? Flush() : committer_.Finish());
    ARROW_RETURN_NOT_OK(roster_.TendLoads());
    ARROW_RETURN_NOT_OK(WriteCheckpoint());
    return Report(/*must_store=*/true);
  }

  Plan& plan_;
  StreamJob& job_;
  const Lease& lock_;
  Upstream& upstream_;
  ProgressBoard board_;
  Roster roster_;
  Committer committer_;

  std::unique_ptr<LogFollower> follower_;
  absl::flat_hash_map<SourceName, TrackedTable*> routes_;
  RowChanges changes_;
  Drifts drifts_;
  bool is_between_ = true;
  /// The follower's offset when it was last between transactions.
  uint64_t boundary_ = 0;
  int64_t unreported_ = 0;

  bool is_due_ = false;
  bool is_full_ = false;
  absl::Time next_tick_;
  absl::Time next_commit_ = Now() + plan_.interval;
  absl::Time next_survey_ = Now() + absl::Seconds(2);
  absl::Time next_checkpoint_;
  absl::Time shown_at_;
  absl::Time next_store_;
  bool has_checkpoint_ = false;

  bool has_followed_ = false;
  absl::Time reopened_at_;
  /// How far the last follower had come.
  uint64_t read_before_ = 0;
  std::optional<absl::Time> next_reopen_;

  std::optional<uint64_t> horizon_;
  bool is_drained_ = false;
};

}  // namespace

Status RunMirror(Plan& plan, StreamJob& job, const Lease& lock,
                 const std::function<Status()>& on_running) {
  ARROW_RETURN_NOT_OK(lock.Confirm());
  ARROW_ASSIGN_OR_RAISE(auto checkpoint, plan.home.ReadCheckpoint());
  DatabaseConfig config = plan.config;
  ARROW_ASSIGN_OR_RAISE(const auto upstream,
                        plan.Connect(config, [&job] { return job.is_stopping(); }));
  MirrorRun run(plan, job, lock, *upstream, checkpoint.value_or(Checkpoint()).tables);
  ARROW_RETURN_NOT_OK(run.Start(config));
  ARROW_RETURN_NOT_OK(on_running());
  return run.Run();
}

}  // namespace cowl::mirror
