// The loop that all sources share: gather deliveries, commit them with their position, acknowledge.
#include <ranges>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include "cowl/services.h"
#include "stream/delivery_queue.h"
#include "stream/log_order.h"
#include "stream/stream_job.h"
#include "table/snapshot.h"

namespace cowl {
namespace {

// A commit's rejects are held in memory until it ends.
constexpr size_t kMostRejectBytes = 4 * kMiB;
constexpr absl::Duration kGlance = absl::Milliseconds(50);

int64_t UncompactedCommits(const Timeline& timeline) {
  int64_t count = 0;
  for (const TimelineEntry& entry : timeline.entries() | std::views::reverse) {
    if (entry.metadata && entry.instant.action == "commit") break;
    count += entry.metadata && entry.instant.action == "deltacommit" ? 1 : 0;
  }
  return count;
}

class IngestLoop {
 public:
  IngestLoop(StreamJob& job, std::unique_ptr<Source> source, std::unique_ptr<Router> router,
             std::shared_ptr<Table> table)
      : job_(job),
        context_(job.runtime()->context()),
        source_(std::move(source)),
        router_(std::move(router)),
        table_(std::move(table)) {}

  Status Run() {
    ARROW_ASSIGN_OR_RAISE(const auto upkeep, BackgroundUpkeep::Start(*table_));
    Feed::Hooks hooks =
        job_.HooksFor([this](const Changes& changes) { return router_->Route(changes); });
    hooks.is_stopping = [this] { return is_closing_ || job_.is_stopping(); };
    feed_.emplace(*source_, job_.options(), std::move(hooks), context_);
    const absl::Cleanup close = [this] { Close(); };
    ARROW_RETURN_NOT_OK(Open());
    due_ = context_.Now() + Interval();
    while (true) {
      // A transaction begins late, to give rivals little time, but before the source is held back.
      const auto is_ready = [&](const DeliveryQueue::View& view) {
        if (job_.is_stopping()) return view.end || view.is_filling;
        return view.end || (view.first != nullptr && (view.is_filling || IsDue()));
      };
      const DeliveryQueue::View view = queue_->Await(is_ready, NextGlance());
      if (context_.Now() >= next_backlog_) MeasureBacklog();
      if (!is_ready(view)) continue;
      const bool is_last = job_.is_stopping();
      Status status = view.first != nullptr ? CommitBatch() : view.end.value_or(Status::OK());
      if (view.first != nullptr && !is_last) status = OutlastStorage(status);
      if (!IsRestart(status) && (!status.ok() || view.first == nullptr)) return status;
      if (is_last) return Status::Cancelled("interrupted");
      // The storage may be down as well as the source.
      for (; IsRestart(status); status = OutlastStorage(Open()))
        ARROW_RETURN_NOT_OK(feed_->NoteRestart(status));
      ARROW_RETURN_NOT_OK(status);
    }
  }

 private:
  // The deliveries of one commit.
  struct Batch {
    Delivery sum;

    /// While they are few, so that a conflict need not read them again.
    std::optional<Writes> held = Writes();
  };

  absl::Duration Interval() const { return absl::FromChrono(job_.options().interval); }
  int64_t QueueBytes() const { return std::min(context_.working_bytes / 4, 64 * kMiB); }
  bool IsDue() const { return context_.Now() >= due_ || job_.is_stopping(); }
  absl::Duration NextGlance() const {
    return IsDue() ? kGlance : std::min(due_ - context_.Now(), kGlance);
  }

  void Close() {
    is_closing_ = true;
    queue_.reset();
    is_closing_ = false;
    job_.Report([](StreamStatus& status) { status.pending_messages = 0; });
  }

  // A job that is to run for good waits for HDFS or S3 to come back, and then reads again.
  Status OutlastStorage(Status failure) {
    const bool is_remote = table_->store()->storage().kind() != Storage::kDisk;
    if (job_.options().drain || !is_remote ||
        !(IsUnavailable(failure) || IsCommitOutcomeUnknown(failure)))
      return failure;
    Close();
    Backoff backoff = context_.MakeBackoff(absl::Seconds(1), absl::Seconds(5));
    do {
      context_.Announce(failure.message() + "; trying again");
      job_.Report([](StreamStatus& status) {
        status.state = StreamStatus::kRetrying;
        ++status.retries;
      });
      if (!backoff.Wait([this] { return job_.is_stopping(); })) return failure;
      failure = table_->ReadPositions().status();
    } while (IsUnavailable(failure));
    return failure.ok() ? Restart() : failure;
  }

  // Reads from where the table stands, which after the first time must be where this job left it.
  Status Open(bool waits = true) {
    Close();
    router_->carrier().Forget();
    ARROW_ASSIGN_OR_RAISE(const Positions stored, table_->ReadPositions());
    if (std::exchange(has_opened_, true) && source_->Own(stored) != committed_ &&
        source_->Own(stored) != doubted_) {
      return PositionMismatch(absl::StrCat("another copy of this job has committed to ",
                                           table_->path(), ", or the table was rolled back; ",
                                           "this one stops, so that no message is written twice"));
    }
    committed_ = source_->Own(stored);
    ARROW_ASSIGN_OR_RAISE(
        const bool must_store,
        feed_->Start({stored, table_->version(), job_.options().drain, &router_->facts()}, waits));
    const auto start =
        source_->CanResumeAfter(0) ? std::optional(source_->PositionsAfter(0)) : std::nullopt;
    if (must_store && start) {
      const Status status = Transaction::Run(*table_, [&](Transaction& transaction) {
                              SetPositions(transaction, *start);
                              return Status::OK();
                            }).status();
      if (IsPositionMismatch(status)) return Open(waits);
      if (IsCommitOutcomeUnknown(status)) doubted_ = *start;
      ARROW_RETURN_NOT_OK(status);
      committed_ = *start;
    }
    source_->Acknowledge(committed_);
    job_.Report([](StreamStatus& status) { status.state = StreamStatus::kRunning; });
    queue_.emplace(*feed_, QueueBytes(), start, [this](const Delivery& delivery) {
      job_.Report([&, lag = source_->Lag()](StreamStatus& status) {
        status.rows_read += delivery.rows;
        status.pending_messages += delivery.messages;
        status.lag = lag;
        status.retained_log_bytes = source_->RetainedBytes();
      });
    });
    return Status::OK();
  }

  void SetPositions(Transaction& transaction, const Positions& positions) const {
    for (const auto& [name, value] : positions) {
      transaction.SetPosition(
          name, committed_.contains(name) ? std::optional(committed_.at(name)) : std::nullopt,
          value);
    }
  }

  // Unset once the batch is complete, or nothing more can come.
  std::optional<Delivery> NextFor(const Batch& batch, absl::Time begun) {
    const int64_t cap = source_->traits().most_per_commit;
    while (true) {
      const bool can_end = batch.sum.positions.has_value();
      const bool is_due = can_end && IsDue();
      const auto fits = [&](const Delivery& next) {
        if (!can_end) return true;
        return (cap == 0 || batch.sum.messages + next.messages <= cap) &&
               (!is_due || next.time <= std::max(begun, due_) || job_.is_stopping());
      };
      const auto has_news = [&](const DeliveryQueue::View& view) {
        return is_due || view.end ||
               (view.first != nullptr && (fits(*view.first) || job_.options().drain));
      };
      if (can_end && batch.sum.rejects.size() > kMostRejectBytes) return std::nullopt;
      const DeliveryQueue::View view = queue_->Await(has_news, NextGlance());
      if (view.first != nullptr && fits(*view.first)) return queue_->Pop();
      if (has_news(view)) return std::nullopt;
    }
  }

  // A source that commits after this look makes the commit conflict, and so brings another.
  Status Truncate(Transaction& transaction) const {
    ARROW_ASSIGN_OR_RAISE(const Positions stored, table_->ReadPositions());
    if (source_->Own(stored).size() == stored.size()) return transaction.Truncate();
    return Status::IOError(
        table_->path(), " is to be emptied for ", source_->traits().name,
        ", but has the rows of other sources too; use a new table or, after a TRUNCATE, set '",
        option::kSkippedOperations, "' = 't'");
  }

  Status Stage(Transaction& transaction, const Writes& writes) const {
    for (const auto& [operation, rows] : writes) {
      if (operation == Operation::kOverwriteTable) {
        ARROW_RETURN_NOT_OK(Truncate(transaction));
        continue;
      }
      ARROW_ASSIGN_OR_RAISE(const auto reader, arrow::RecordBatchReader::Make({rows}));
      ARROW_RETURN_NOT_OK(transaction.Write(operation, *reader));
    }
    return Status::OK();
  }

  // Runs again after each conflict.
  Status Fill(Transaction& transaction, Batch& batch, absl::Time begun) {
    if (!batch.held) {
      // Other writers are waiting for this one's turn to end.
      ARROW_RETURN_NOT_OK(Open(/*waits=*/false));
      batch = {};
    }
    if (router_->finds_keys_anywhere()) transaction.FindKeysAnywhere();
    ARROW_RETURN_NOT_OK(Stage(transaction, batch.held.value_or(Writes())));
    while (const std::optional<Delivery> next = NextFor(batch, begun)) {
      ARROW_RETURN_NOT_OK(Stage(transaction, next->writes));
      batch.sum.Count(*next);
      if (batch.sum.bytes > QueueBytes()) batch.held.reset();
      if (batch.held) std::ranges::copy(next->writes, std::back_inserter(*batch.held));
    }
    if (!batch.sum.positions) {
      const Status end = queue_->Await([](const auto&) { return true; }, absl::ZeroDuration())
                             .end.value_or(Status::OK());
      return end.ok() ? Status::Cancelled("interrupted") : end;
    }
    SetPositions(transaction, *batch.sum.positions);
    const std::string& folder = job_.options().reject_path;
    if (folder.empty()) return Status::OK();
    // Any earlier, and a copy of the job that is about to be fenced could replace this one's.
    transaction.BeforePublishing([&] {
      return KeepRejects(context_, folder, table_->path() + source_->traits().name, committed_,
                         batch.sum.rejects);
    });
    return Status::OK();
  }

  Status CommitBatch() {
    Batch batch;
    const absl::Time begun = context_.Now();
    absl::Time filled;
    const Result<CommitResult> commit = Transaction::Run(*table_, [&](Transaction& transaction) {
      ARROW_RETURN_NOT_OK(Fill(transaction, batch, begun));
      filled = context_.Now();
      return Status::OK();
    });
    // It may only be that a job on another topic has taken the Streamer's key.
    if (IsPositionMismatch(commit.status())) return Restart();
    Positions reached = batch.sum.positions.value_or(Positions());
    reached.insert(committed_.begin(), committed_.end());
    if (IsCommitOutcomeUnknown(commit.status())) doubted_ = reached;
    ARROW_RETURN_NOT_OK(commit);
    due_ = filled + Interval();
    committed_ = std::move(reached);
    doubted_.reset();
    source_->Acknowledge(committed_);
    const Delivery& sum = batch.sum;
    router_->carrier().NoteCommitted(sum.rows);
    job_.Report([&](StreamStatus& status) {
      ++status.commits;
      status.messages += sum.messages;
      status.pending_messages -= sum.messages;
      status.rows += sum.rows;
      status.rejected_messages += sum.rejected_messages;
      status.empty_messages += sum.empty_messages;
      status.nulled_values += sum.nulled_values;
      NoteRecent(status, {commit->instant.time, absl::ToChronoTime(context_.Now()), sum.messages,
                          sum.rows, commit->bytes_written,
                          absl::ToDoubleSeconds(context_.Now() - filled), table_->path()});
    });
    return Status::OK();
  }

  void MeasureBacklog() {
    next_backlog_ = context_.Now() + absl::Seconds(2);
    job_.Report(
        [&](StreamStatus& status) { ShowUpkeep(table_->store()->health().Summarize(), status); });
    if (table_->type() != TableType::kMergeOnRead) return;
    const auto timeline = Timeline::Load(table_->store(), table_->store()->opened);
    if (timeline.ok())
      job_.Report([&](StreamStatus& status) {
        status.uncompacted_commits = UncompactedCommits(**timeline);
      });
  }

  StreamJob& job_;
  Context& context_;
  const std::unique_ptr<Source> source_;
  const std::unique_ptr<Router> router_;
  const std::shared_ptr<Table> table_;

  std::atomic<bool> is_closing_ = false;
  std::optional<Feed> feed_;
  std::optional<DeliveryQueue> queue_;
  bool has_opened_ = false;
  Positions committed_;
  /// Those of a commit that may have landed.
  std::optional<Positions> doubted_;
  absl::Time due_;
  absl::Time next_backlog_;
};

}  // namespace

Status StartWriting(StreamJob& job, std::unique_ptr<Source> source,
                    std::unique_ptr<Transform> transform, std::shared_ptr<Table> table) {
  const SourceTraits& traits = source->traits();
  const StreamOptions& options = job.options();
  const std::string path = table->path();
  if (traits.name == path)
    return Status::Invalid("a stream cannot write to the table that it reads, ", path);
  if (!options.reject_path.empty()) {
    ARROW_ASSIGN_OR_RAISE(const Location folder,
                          Locate(options.reject_path, job.runtime()->context()));
    if ((folder.address + "/").starts_with(path + "/"))
      return Status::Invalid("the reject path lies within the table; choose another folder");
    ARROW_RETURN_NOT_OK(folder.storage->MakeFolder(folder.path));
  }
  if (traits.is_log) {
    ARROW_ASSIGN_OR_RAISE(table, InLogOrder(std::move(table)));
  }
  ARROW_ASSIGN_OR_RAISE(auto router,
                        Router::Make(traits, std::move(transform), *table, options.operation));
  if (options.messages_per_second > 0) {
    job.runtime()->context().Notice(absl::StrCat(option::kRateLimit, " holds ", path, " to ",
                                                 options.messages_per_second, " rows a second"));
  }
  return job.Start(traits, path,
                   [loop = std::make_shared<IngestLoop>(job, std::move(source), std::move(router),
                                                        std::move(table))] { return loop->Run(); });
}

}  // namespace cowl
