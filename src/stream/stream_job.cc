#include "stream/stream_job.h"

#include <absl/strings/str_cat.h>

#include "cdc/remedies.h"

namespace cowl {
namespace {

constexpr size_t kMostEvents = 20;

}  // namespace

Result<std::shared_ptr<StreamJob>> StreamJob::Make(std::shared_ptr<Runtime> parent,
                                                   StreamOptions options) {
  if (!parent) {
    ARROW_ASSIGN_OR_RAISE(parent, Runtime::Make());
  }
  if (options.interval.count() < 0 || options.messages_per_second < 0)
    return Status::Invalid("a stream's interval and rate cannot be negative");
  auto self = std::make_shared<StreamJob>();
  Context& outer = parent->context();
  const auto tell = [job = self.get(), &outer](std::string_view text) {
    job->Record(text);
    outer.Announce(std::string(text));
  };
  ARROW_ASSIGN_OR_RAISE(self->runtime_, Runtime::Make({outer.threads, outer.memory_limit_bytes,
                                                       outer.spill_dir, tell}));
  Context& inner = self->runtime_->context();
  inner.clock = outer.clock;
  inner.random = outer.random;
  inner.host = outer.host;
  inner.wrap_storage = outer.wrap_storage;
  inner.remotes.CopyFrom(outer.remotes);
  self->all_bytes_ = inner.working_bytes;
  self->parent_ = std::move(parent);
  self->options_ = std::move(options);
  return self;
}

StreamJob::~StreamJob() {
  is_stopping_ = true;
  if (!thread_.joinable()) return;
  thread_.join();
  const std::lock_guard lock(parent_->context().streams_mutex);
  std::erase(parent_->context().streams, this);
}

void StreamJob::ShareMemory() {
  const std::lock_guard lock(parent_->context().streams_mutex);
  const std::vector<StreamJob*>& jobs = parent_->context().streams;
  const auto running =
      std::ranges::count_if(jobs, [](const StreamJob* job) { return !job->HasEnded(); });
  // A commit and a compaction each take a share, and the source's buffers half of one.
  const int64_t share = std::max(all_bytes_ * 4 / 10 / std::max<int64_t>(running, 1), 8 * kMiB);
  for (const StreamJob* job : jobs) job->runtime_->context().working_bytes = share;
}

Status StreamJob::Start(const SourceTraits& source, const std::string& table,
                        std::function<Status()> work) {
  options_.drain |= source.is_bounded;
  status_.source = source.name;
  status_.table = table;
  status_.lag_unit = source.lag_unit;
  {
    Context& outer = parent_->context();
    const std::lock_guard lock(outer.streams_mutex);
    status_.id = outer.streams.empty() ? 1 : outer.streams.back()->status_.id + 1;
    outer.streams.push_back(this);
  }
  ShareMemory();
  thread_ = std::thread([this, work = std::move(work)]() mutable {
    Status result = SpellRemedy(Catching(work), JobKind::kSql);
    work = nullptr;
    if (result.IsCancelled() && !options_.drain) result = Status::OK();
    const bool has_failed = !result.ok() && !result.IsCancelled();
    if (has_failed) Record(result.message());
    Report([&](StreamStatus& status) {
      status.state = has_failed ? StreamStatus::kFailed : StreamStatus::kEnded;
      result_ = result;
    });
    ShareMemory();
  });
  Await([&] { return status_.state != StreamStatus::kStarting; });
  const std::lock_guard lock(mutex_);
  return result_.value_or(Status::OK());
}

void StreamJob::Await(const std::function<bool()>& is_over) {
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, std::chrono::milliseconds(20), is_over)) {
    if (parent_->context().cancelled) Stop();
  }
}

Status StreamJob::Wait() {
  Await([&] { return result_.has_value(); });
  const std::lock_guard lock(mutex_);
  return result_.value_or(Status::OK());
}

bool StreamJob::HasEnded() const {
  const std::lock_guard lock(mutex_);
  return result_.has_value();
}

StreamStatus StreamJob::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

void StreamJob::Report(const std::function<void(StreamStatus&)>& change) {
  const std::lock_guard lock(mutex_);
  const StreamStatus::State before = status_.state;
  change(status_);
  if (status_.state != before) changed_.notify_all();
}

void StreamJob::Record(std::string_view event) {
  Report([&](StreamStatus& status) {
    if (status.events.size() == kMostEvents) status.events.erase(status.events.begin());
    status.events.push_back({absl::ToChronoTime(parent_->context().Now()), std::string(event)});
  });
}

Feed::Hooks StreamJob::HooksFor(std::function<Result<Writes>(const Changes&)> shape) {
  return {std::move(shape), [this] { return is_stopping(); },
          [this](bool retries) {
            Report([&](StreamStatus& status) {
              status.state = retries ? StreamStatus::kRetrying : StreamStatus::kRunning;
              status.retries += retries ? 1 : 0;
            });
          }};
}

std::vector<StreamStatus> ListStreams(const Runtime& runtime) {
  std::vector<StreamStatus> all;
  const std::lock_guard lock(runtime.context().streams_mutex);
  all.reserve(runtime.context().streams.size());
  for (const StreamJob* job : runtime.context().streams) all.push_back(job->status());
  return all;
}

Status StartShowing(StreamJob& job, std::unique_ptr<Source> source,
                    std::function<Result<Writes>(const Changes&)> shape,
                    std::function<Result<bool>(const BatchPtr&)> show) {
  const SourceTraits& traits = source->traits();
  return job.Start(
      traits, "",
      [&job, source = std::shared_ptr(std::move(source)), shape = std::move(shape),
       show = std::move(show)]() -> Status {
        Feed feed(*source, job.options(), job.HooksFor(shape), job.runtime()->context());
        SourceStart start{.drains = job.options().drain};
        const auto open = [&] {
          ARROW_RETURN_NOT_OK(feed.Start(start));
          job.Report([](StreamStatus& status) { status.state = StreamStatus::kRunning; });
          return Status::OK();
        };
        ARROW_RETURN_NOT_OK(open());
        while (!feed.HasEnded()) {
          const Result<Delivery> next = feed.Next();
          // A source with no position would start again at its first row.
          if (IsRestart(next.status()) && start.stored.empty() && job.status().rows_read > 0)
            return Unavailable(next.status().message() + "; run the query again");
          if (IsRestart(next.status())) {
            ARROW_RETURN_NOT_OK(feed.NoteRestart(next.status()));
            ARROW_RETURN_NOT_OK(open());
            continue;
          }
          ARROW_ASSIGN_OR_RAISE(const Delivery delivery, next);
          start.stored = delivery.positions.value_or(start.stored);
          ARROW_RETURN_NOT_OK(feed.KeepRejectsOf(delivery));
          job.Report([&, lag = source->Lag()](StreamStatus& status) {
            status.rows_read += delivery.rows;
            status.lag = lag;
          });
          for (const auto& [operation, rows] : delivery.writes) {
            ARROW_ASSIGN_OR_RAISE(const bool wants_more, show(rows));
            if (!wants_more) return Status::OK();
          }
          // Or the server would keep its log from the start on.
          if (source->traits().is_log) source->Acknowledge(start.stored);
        }
        return Status::OK();
      });
}

void ShowUpkeep(UpkeepHealth::Summary upkeep, StreamStatus& status) {
  status.upkeep_failures = upkeep.service_failures;
  status.upkeep_errors = std::move(upkeep.service_errors);
  status.hive_sync_failures = upkeep.sync_failures;
  status.is_hive_sync_behind = upkeep.is_sync_behind;
}

void NoteRecent(StreamStatus& status, StreamStatus::Commit commit) {
  constexpr size_t kMostRecentCommits = 20;
  auto& recent = status.recent_commits;
  if (recent.size() == kMostRecentCommits) recent.erase(recent.begin());
  recent.push_back(std::move(commit));
}

}  // namespace cowl
