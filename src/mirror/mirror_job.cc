// A mirror as a stream: the check before the start, and a new run after each lost connection.

#include "cdc/postgres/publication_guard.h"
#include "cdc/remedies.h"
#include "mirror/mirror_run.h"
#include "mirror/review.h"
#include "mirror/roster.h"

namespace cowl {
namespace mirror {
namespace {

class MirrorJob {
 public:
  MirrorJob(std::unique_ptr<Plan> plan, StreamJob& job) : plan_(std::move(plan)), job_(job) {}

  Status Run() {
    // The source's writes come before any refusal of the mirror's own.
    ARROW_RETURN_NOT_OK(GuardPublication());
    ARROW_ASSIGN_OR_RAISE(const MirrorPreview preview,
                          Review(*plan_, [this] { return job_.is_stopping(); }));
    ARROW_RETURN_NOT_OK(preview.check);
    if (!plan_->reject_path.empty()) {
      ARROW_ASSIGN_OR_RAISE(const Location folder, Locate(plan_->reject_path, plan_->context()));
      ARROW_RETURN_NOT_OK(folder.storage->MakeFolder(folder.path));
    }
    const Context& context = plan_->context();
    Backoff backoff = context.MakeBackoff(absl::Milliseconds(100), absl::Seconds(5));
    while (true) {
      const absl::Time start = context.Now();
      Status status = RunOnce();
      // Another mirror has the lake.
      if (!IsPassing(status) || (!lock_ && (!has_run_ || IsCommitConflict(status)))) return status;
      if (job_.is_stopping()) return Status::Cancelled("interrupted");
      if (context.Now() - start > absl::Minutes(1)) backoff.Reset();
      if (plan_->options.drain && backoff.elapsed() > absl::Minutes(5))
        return Unavailable(status.message());
      Complain(status);
      if (!backoff.Wait([this] { return job_.is_stopping(); }))
        return Status::Cancelled("interrupted");
    }
  }

 private:
  Status GuardPublication() {
    const DatabaseConfig& config = plan_->config;
    if (plan_->is_mysql || (guard_ && guard_->publication() == config.publication))
      return Status::OK();
    return postgres::PublicationGuard::Start(config, config.publication, plan_->context())
        .Value(&guard_);
  }

  Status RunOnce() {
    // A long outage of the storage outlasts the lock.
    if (!lock_ || !lock_->Confirm().ok()) {
      running_.reset();
      lock_.reset();
      ARROW_ASSIGN_OR_RAISE(auto lock, plan_->home.Lock());
      ARROW_ASSIGN_OR_RAISE(running_, plan_->home.MarkRunning());
      lock_ = std::move(lock);
    }
    return RunMirror(*plan_, job_, *lock_, [this] {
      has_run_ = true;
      if (!std::exchange(complaint_, "").empty()) plan_->context().Announce("the mirror goes on");
      job_.Report([](StreamStatus& status) { status.state = StreamStatus::kRunning; });
      // A start from another job's slot has just chosen that job's publication.
      return GuardPublication();
    });
  }

  void Complain(const Status& status) {
    if (status.message().empty()) return;
    if (std::exchange(complaint_, status.message()) != status.message())
      plan_->context().Announce(status.message() + "; trying again");
    job_.Report([](StreamStatus& shown) {
      shown.state = StreamStatus::kRetrying;
      ++shown.retries;
    });
  }

  const std::unique_ptr<Plan> plan_;
  StreamJob& job_;
  std::unique_ptr<postgres::PublicationGuard> guard_;
  std::unique_ptr<Lease> lock_;
  std::unique_ptr<Lease> running_;
  bool has_run_ = false;
  std::string complaint_;
};

}  // namespace
}  // namespace mirror

Result<std::shared_ptr<Stream>> StartMirror(const MirrorOptions& options) {
  using namespace mirror;
  ARROW_ASSIGN_OR_RAISE(auto job, StreamJob::Make(options.runtime, {.drain = options.drain}));
  MirrorOptions own = options;
  own.runtime = job->runtime();
  ARROW_ASSIGN_OR_RAISE(auto plan, Plan::Make(own, Plan::kRun));
  const SourceTraits source{.name = plan->SourceText(), .lag_unit = "bytes of log"};
  const std::string lake = plan->home.lake().address;
  ARROW_RETURN_NOT_OK(
      job->Start(source, lake, [work = std::make_shared<MirrorJob>(std::move(plan), *job)] {
        return SpellRemedy(work->Run(), JobKind::kMirror);
      }));
  return job;
}

Result<MirrorPreview> PreviewMirror(const MirrorOptions& options) {
  using namespace mirror;
  ARROW_ASSIGN_OR_RAISE(const auto plan, Plan::Make(options, Plan::kRun));
  return Review(*plan, plan->IsCancelled());
}

}  // namespace cowl
