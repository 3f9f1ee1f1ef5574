#include "stream/job_loop.h"

#include <ranges>

#include "services/readers.h"
#include "table/snapshot.h"

namespace cowl {
namespace {

constexpr absl::Duration kTick = absl::Milliseconds(20);

int64_t UncompactedCommits(const Table& table) {
  if (table.type() != TableType::kMergeOnRead) return 0;
  const auto timeline = Timeline::Load(table.store(), table.store()->opened);
  if (!timeline.ok()) return 0;
  int64_t count = 0;
  for (const TimelineEntry& entry : (*timeline)->entries() | std::views::reverse) {
    if (entry.metadata && entry.instant.action == "commit") break;
    count += entry.metadata && entry.instant.action == "deltacommit" ? 1 : 0;
  }
  return count;
}

}  // namespace

JobLoop::JobLoop(StreamJob& job, Source& source)
    : job_(job),
      context_(job.context()),
      source_(source),
      pacer_(*context_.clock, job.options().messages_per_second),
      outage_(context_.MakeBackoff(absl::Milliseconds(100), absl::Seconds(5))),
      restarts_(context_.MakeBackoff(absl::Milliseconds(100),
                                     absl::Seconds(job.options().drain ? 1 : 5))) {}

Result<bool> JobLoop::Step() {
  if (!std::exchange(is_prepared_, true)) ARROW_RETURN_NOT_OK(source_.Prepare(job_));
  Status status = Work();
  if (status.ok()) return !has_ended_;
  if (reader_) {
    // What was read before a failure is whole, unless that came within a transaction.
    Status rest = reader_->committer().Finish();
    if (rest.ok() && !has_ended_ && !IsRestart(status) && reader_->IsAtBoundary())
      rest = reader_->Flush();
    if (!rest.ok() && IsUnavailable(status)) status = rest;
    if (has_ended_ || !IsUnavailable(status)) reader_.reset();
  }
  ARROW_RETURN_NOT_OK(Retry(status));
  return true;
}

Status JobLoop::Work() {
  if (!reader_) {
    has_ended_ = is_advance_due_ = is_full_ = false;
    ARROW_ASSIGN_OR_RAISE(reader_, source_.Open(job_));
    has_opened_ = true;
    opened_at_ = context_.Now();
    next_commit_ = opened_at_ + absl::FromChrono(job_.options().interval);
    NoteRunning();
  }
  if (job_.is_stopping() || reader_->HasEnded()) return End();
  if (job_.options().messages_per_second > 0 && !pacer_.Wait([this] { return job_.is_stopping(); }))
    return Status::OK();
  const Result<int64_t> count = reader_->Read();
  if (count.status().IsCancelled() && job_.is_stopping()) return End();
  ARROW_RETURN_NOT_OK(count);
  pacer_.Count(*count);
  unreported_messages_ += *count;
  if (outage_.failures() > 0) NoteRunning();

  const absl::Time now = context_.Now();
  // Many messages at once may fill the memory before the next tick.
  constexpr int64_t kManyMessages = 1024;
  if (now >= next_tick_ || *count >= kManyMessages) ARROW_RETURN_NOT_OK(Tick(now));
  if (!reader_->IsAtBoundary() || !std::exchange(is_advance_due_, false)) return Status::OK();
  Committer& committer = reader_->committer();
  if (std::exchange(is_full_, false) || (!committer.is_committing() && IsCommitDue(now))) {
    ARROW_RETURN_NOT_OK(reader_->BeginCommits());
    if (committer.is_committing())
      next_commit_ = context_.Now() + absl::FromChrono(job_.options().interval);
  }
  return reader_->Advance();
}

// A job that is behind takes larger batches. Fewer commits search the stored keys less often, and
// put compaction off.
bool JobLoop::IsCommitDue(absl::Time now) const {
  constexpr int kMostIntervals = 12;
  if (now < next_commit_) return false;
  const absl::Duration interval = absl::FromChrono(job_.options().interval);
  const absl::Duration longest = std::min(kMostIntervals * interval, absl::Minutes(1));
  return now >= next_commit_ - interval + longest || job_.options().messages_per_second > 0 ||
         !reader_->IsBehind();
}

Status JobLoop::Tick(absl::Time now) {
  next_tick_ = now + kTick;
  is_advance_due_ = true;
  Committer& committer = reader_->committer();
  ARROW_RETURN_NOT_OK(committer.FinishIfOver());
  const bool was_full = is_full_;
  ARROW_ASSIGN_OR_RAISE(is_full_, committer.MakeRoom([this] { return reader_->Pipelines(); }));
  // A commit makes room too, but cannot come within a transaction. A job that cannot stage ahead
  // would otherwise commit for every few megabytes.
  if (is_full_ && (was_full || !job_.stages_ahead)) {
    is_full_ = false;
    ARROW_RETURN_NOT_OK(Committer::Spill(reader_->Pipelines()));
  }
  int64_t pending = committer.committing_messages();
  for (const TablePipeline* pipeline : reader_->Pipelines())
    pending += pipeline->pending_messages();
  job_.Report([&](StreamStatus& status) {
    status.rows_read += std::exchange(unreported_messages_, 0);
    status.pending_messages = pending;
  });
  if (now >= next_upkeep_report_) ReportUpkeep();
  ARROW_RETURN_NOT_OK(reader_->Report());
  job_.Report([lag = reader_->Lag()](StreamStatus& status) { status.lag = lag; });
  return Status::OK();
}

void JobLoop::ReportUpkeep() {
  next_upkeep_report_ = context_.Now() + absl::Seconds(2);
  UpkeepHealth::Summary upkeep;
  int64_t uncompacted = 0;
  for (const std::shared_ptr<Table>& table : reader_->Tables()) {
    upkeep.Add(table->store()->health().Summarize());
    // A mirror may have thousands of timelines.
    if (source_.kind() != JobKind::kMirror) uncompacted += UncompactedCommits(*table);
  }
  job_.Report([&](StreamStatus& status) {
    status.uncompacted_commits = uncompacted;
    status.upkeep_failures = upkeep.service_failures;
    status.upkeep_errors = std::move(upkeep.service_errors);
    status.hive_sync_failures = upkeep.sync_failures;
    status.is_hive_sync_behind = upkeep.is_sync_behind;
    status.is_iceberg_behind = upkeep.is_view_behind;
  });
}

Status JobLoop::End() {
  has_ended_ = true;
  const bool is_complete = reader_->HasEnded();
  // The transaction at hand is waited for only briefly, as a new run would read it again.
  const absl::Time deadline = context_.Now() + absl::Seconds(2);
  bool can_read = true;
  while (can_read && !reader_->IsAtBoundary() && context_.Now() < deadline)
    can_read = reader_->Read().ok();
  ARROW_RETURN_NOT_OK(reader_->IsAtBoundary() ? reader_->Flush() : reader_->committer().Finish());
  ARROW_RETURN_NOT_OK(reader_->End());
  job_.Report([&](StreamStatus& status) {
    status.rows_read += unreported_messages_;
    status.lag = reader_->Lag();
    status.pending_messages = 0;
  });
  ReportUpkeep();
  const std::vector<std::shared_ptr<Table>> tables = reader_->Tables();
  reader_.reset();
  if (is_complete && job_.options().drain) SayHowStale(tables, context_);
  return is_complete ? Status::OK() : Status::Cancelled("interrupted");
}

Status JobLoop::Retry(const Status& failure) {
  constexpr int kMostFruitlessRestarts = 10;
  const bool restarts = IsRestart(failure) || IsDiskFull(failure);
  if (!restarts && !IsUnavailable(failure)) return failure;
  if (job_.is_stopping()) return Status::Cancelled("interrupted");
  if (failure.message().empty()) return Status::OK();

  const int64_t commits = job_.status().commits;
  if (std::exchange(commits_at_restart_, commits) != commits ||
      (!job_.options().drain && context_.Now() - opened_at_ > absl::Minutes(1)))
    restarts_.Reset();
  const absl::Duration patience = has_opened_ ? absl::Minutes(5) : absl::Seconds(30);
  if (job_.options().drain &&
      (outage_.elapsed() > patience || restarts_.failures() >= kMostFruitlessRestarts))
    return Unavailable(failure.message());
  if (std::exchange(complaint_, failure.message()) != failure.message())
    context_.Announce(complaint_ + (restarts ? "; going back to the last commit, and" : ";") +
                      " trying again");
  job_.Report([](StreamStatus& status) {
    status.state = StreamStatus::kRetrying;
    status.pending_messages = 0;
    ++status.retries;
  });
  const bool goes_on = (restarts ? restarts_ : outage_).Wait([this] { return job_.is_stopping(); });
  return goes_on ? Status::OK() : Status::Cancelled("interrupted");
}

void JobLoop::NoteRunning() {
  outage_.Reset();
  if (!std::exchange(complaint_, "").empty())
    context_.Announce(job_.status().source + " can be read again");
  job_.Report([](StreamStatus& status) { status.state = StreamStatus::kRunning; });
}

Status StartJob(StreamJob& job, std::shared_ptr<Source> source, const SourceTraits& traits,
                const std::string& target) {
  return job.Start(traits, target, [&job, source = std::move(source)] {
    JobLoop loop(job, *source);
    Result<bool> goes_on = true;
    while (goes_on.ok() && *goes_on) goes_on = loop.Step();
    return SpellRemedy(goes_on.status(), source->kind());
  });
}

}  // namespace cowl
