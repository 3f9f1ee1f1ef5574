#pragma once

#include "base/background_task.h"
#include "stream/stream_job.h"
#include "stream/table_pipeline.h"

namespace cowl {

/// Commits batches in rounds, several tables at once, while its owner's thread reads on.
class Committer {
 public:
  struct Commit {
    std::shared_ptr<Sink> sink;
    WriteBatch batch;
    /// As for Sink::Commit.
    Positions before;
    Positions after;
    /// Runs on the owner's thread. An error that a new start may get over IsRestart. What it
    /// returns is the round's error.
    std::function<Status(const Result<CommitResult>&)> on_done;
  };

  explicit Committer(StreamJob& job) : job_(job), task_(job.context()) {}
  /// The one that all readers of the job share, for as long as any of them lasts.
  static std::shared_ptr<Committer> OfReaders(StreamJob& job);

  /// Adds a commit to the next round. No round may be under way.
  void Add(Commit commit);
  /// Starts a round of the commits that were added, if there are any.
  void Begin();
  /// Waits for the work that is under way, and reports its commits.
  Status Finish();
  Status FinishIfOver() { return task_.IsOver() ? Finish() : Status::OK(); }
  Status CommitNow();

  /// True from Add until the round is finished.
  bool is_committing() const { return !round_.empty(); }
  int64_t committing_messages() const;

  /// Keeps the pipelines within their share of memory. It stages the largest one's rows ahead of
  /// their commit, but a job has only one open transaction. Returns whether they are still too
  /// large, which a commit or Spill then mends.
  Result<bool> MakeRoom(const std::function<std::vector<TablePipeline*>()>& list);
  static Status Spill(const std::vector<TablePipeline*>& pipelines);

 private:
  struct Attempt : Commit {
    Result<CommitResult> result = Status::Cancelled("interrupted");
    absl::Duration took;
  };

  Status RunRound();
  void Report(const Attempt& commit);

  StreamJob& job_;
  std::vector<Attempt> round_;
  BackgroundTask task_;
};

}  // namespace cowl
