#include "stream/stream_job.h"

#include <absl/strings/str_cat.h>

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
  inner.defers_tasks = outer.defers_tasks;
  inner.host = outer.host;
  inner.wrap_storage = outer.wrap_storage;
  inner.remotes.CopyFrom(outer.remotes);
  self->all_bytes_ = inner.working_bytes;
  self->parent_ = std::move(parent);
  self->options_ = std::move(options);
  return self;
}

StreamJob::~StreamJob() {
  if (runtime_) StreamJob::Stop();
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
    Status result = Catching(work);
    work = nullptr;
    if (result.IsCancelled() && (!options_.drain || is_finished_)) result = Status::OK();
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
  constexpr int64_t kMostSecondsBetweenReports = 2;
  const std::lock_guard lock(mutex_);
  StreamStatus status = status_;
  const int64_t silence = absl::ToInt64Seconds(context().Now() - tables_reported_at_);
  for (StreamStatus::TableProgress& table : status.tables) {
    const bool has_source = table.phase != "gone" && table.phase != "left out";
    if (!result_ && has_source && silence > kMostSecondsBetweenReports)
      table.lag_seconds += silence;
  }
  return status;
}

void StreamJob::Finish() {
  is_finished_ = true;
  Stop();
}

bool StreamJob::is_stopping() const { return *context().is_stopping; }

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

void StreamJob::ReportTables(std::vector<StreamStatus::TableProgress> tables) {
  Report([&](StreamStatus& status) {
    status.tables = std::move(tables);
    tables_reported_at_ = context().Now();
  });
}

std::vector<StreamStatus> ListStreams(const Runtime& runtime) {
  std::vector<StreamStatus> all;
  const std::lock_guard lock(runtime.context().streams_mutex);
  all.reserve(runtime.context().streams.size());
  for (const StreamJob* job : runtime.context().streams) all.push_back(job->status());
  return all;
}

}  // namespace cowl
