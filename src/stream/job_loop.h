#pragma once

#include "stream/source.h"

namespace cowl {

/// The loop that every job runs: read, commit when that is due, and after a fault that may pass,
/// wait and go on from the last commits.
class JobLoop {
 public:
  /// Both must outlive the loop.
  JobLoop(StreamJob& job, Source& source);

  /// Does a little of the work. Returns false once the job has ended. A job that was stopped gives
  /// Cancelled, having committed what it had read.
  Result<bool> Step();

 private:
  Status Work();
  bool IsCommitDue(absl::Time now) const;
  Status Tick(absl::Time now);
  Status End();
  /// Waits before the next try, or returns the error that ends the job.
  Status Retry(const Status& failure);
  void NoteRunning();
  void ReportUpkeep();

  StreamJob& job_;
  Context& context_;
  Source& source_;
  std::unique_ptr<SourceReader> reader_;
  Pacer pacer_;
  bool is_prepared_ = false;
  bool has_opened_ = false;
  bool has_ended_ = false;

  absl::Time next_tick_;
  absl::Time next_commit_;
  absl::Time next_upkeep_report_;
  /// A tick has passed since the last boundary.
  bool is_advance_due_ = false;
  bool is_full_ = false;
  int64_t unreported_messages_ = 0;

  /// Counts the failed tries since the source last answered.
  Backoff outage_;
  /// Counts the new starts since the last commit.
  Backoff restarts_;
  int64_t commits_at_restart_ = 0;
  absl::Time opened_at_;
  /// The last failure that was announced, until the job goes on.
  std::string complaint_;
};

/// Runs the loop on the job's thread. Returns once the job is running, or is trying again to reach
/// its source. `traits` and `target` name the job in its status.
Status StartJob(StreamJob& job, std::shared_ptr<Source> source, const SourceTraits& traits,
                const std::string& target);

}  // namespace cowl
