#include "sql/statements/session_streams.h"

#include "stream/job_loop.h"

namespace cowl {

SessionStreams::~SessionStreams() {
  for (const auto& job : jobs_) job->Stop();
}

int64_t SessionStreams::NumberOf(StreamTable table) {
  const int64_t number = std::ranges::find(tables_, table) - tables_.begin();
  if (number == tables_.size()) tables_.push_back(std::move(table));
  return number;
}

Status SessionStreams::RunUnlessStreaming(bool only_shows, const std::function<Status()>& bounded,
                                          const std::function<Status()>& streaming) {
  has_met_stream_ = false;
  only_shows_ = only_shows;
  const Status status = bounded();
  only_shows_ = false;
  return !status.ok() && has_met_stream_ ? streaming() : status;
}

Status SessionStreams::CheckRoute(const std::string& source, const std::string& table,
                                  const std::string& query, const std::string& table_name) const {
  const auto found = routes_.find({source, table});
  if (found == routes_.end() || found->second == query) return Status::OK();
  return Status::NotImplemented("another INSERT already writes ", source, " to ", table_name,
                                "; join the two in one query");
}

Status SessionStreams::StartPlanned() {
  for (Planned& planned : std::exchange(planned_, {}))
    ARROW_RETURN_NOT_OK(Start(std::move(planned), /*in_foreground=*/false));
  return Status::OK();
}

Status SessionStreams::Start(Planned planned, bool in_foreground) {
  ARROW_RETURN_NOT_OK(
      StartJob(*planned.job, std::move(planned.source), planned.traits, planned.targets));
  jobs_.push_back(planned.job);
  return in_foreground || planned.job->options().drain ? Await(planned.job.get()) : Status::OK();
}

Status SessionStreams::Await(const StreamJob* only) {
  const auto has_failed = [](const auto& job) { return job->HasEnded() && !job->Wait().ok(); };
  const auto is_awaited = [&](const auto& job) { return only == nullptr || job.get() == only; };
  const auto keeps_waiting = [&](const auto& job) { return is_awaited(job) && !job->HasEnded(); };
  while (!context_.cancelled && std::ranges::none_of(jobs_, has_failed) &&
         std::ranges::any_of(jobs_, keeps_waiting))
    context_.clock->SleepFor(absl::Milliseconds(only != nullptr ? 5 : 50));
  for (const auto& job : jobs_) {
    if (is_awaited(job)) job->Stop();
  }
  Status status;
  std::erase_if(jobs_, [&](const auto& job) {
    if (!is_awaited(job) && !has_failed(job)) return false;
    status &= job->Wait();
    return true;
  });
  return status;
}

std::vector<Status> SessionStreams::TakeFailures() {
  std::vector<Status> failures;
  std::erase_if(jobs_, [&](const auto& job) {
    if (!job->HasEnded()) return false;
    if (!job->Wait().ok()) failures.push_back(job->Wait());
    return true;
  });
  return failures;
}

}  // namespace cowl
