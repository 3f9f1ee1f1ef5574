#pragma once

#include <condition_variable>
#include <thread>

#include "stream/feed.h"
#include "table/upkeep_health.h"

namespace cowl {

/// A stream's thread, its share of the runtime, and what is known of its progress.
class StreamJob : public Stream {
 public:
  static Result<std::shared_ptr<StreamJob>> Make(std::shared_ptr<Runtime> parent,
                                                 StreamOptions options);
  ~StreamJob() override;

  /// For all that the job opens. Cancelling the parent does not cancel it, so that it can commit.
  /// It must not be used after the job is gone.
  const std::shared_ptr<Runtime>& runtime() const { return runtime_; }
  /// They may be changed until it starts.
  StreamOptions& options() { return options_; }

  /// Runs `work`, and waits until that reports a state or ends.
  Status Start(const SourceTraits& source, const std::string& table, std::function<Status()> work);

  void Stop() override { is_stopping_ = true; }
  Status Wait() override;
  StreamStatus status() const override;

  bool HasEnded() const;
  bool is_stopping() const { return is_stopping_; }
  void Report(const std::function<void(StreamStatus&)>& change);
  /// For a feed that reports to this job.
  Feed::Hooks HooksFor(std::function<Result<Writes>(const Changes&)> shape);

 private:
  void Await(const std::function<bool()>& is_over);
  void Record(std::string_view event);
  /// Divides the memory afresh among the parent's running jobs.
  void ShareMemory();

  std::shared_ptr<Runtime> parent_;
  std::shared_ptr<Runtime> runtime_;
  StreamOptions options_;
  int64_t all_bytes_ = 0;
  std::atomic<bool> is_stopping_ = false;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  StreamStatus status_;
  std::optional<Status> result_;
  std::thread thread_;
};

void ShowUpkeep(UpkeepHealth::Summary upkeep, StreamStatus& status);

/// Adds it to the recent commits, of which the oldest may go.
void NoteRecent(StreamStatus& status, StreamStatus::Commit commit);

/// Writes the source to the table, which must have been opened with the job's runtime.
Status StartWriting(StreamJob& job, std::unique_ptr<Source> source,
                    std::unique_ptr<Transform> transform, std::shared_ptr<Table> table);

/// Hands what `shape` makes of the source to `show`, until that returns false. Nothing is stored.
Status StartShowing(StreamJob& job, std::unique_ptr<Source> source,
                    std::function<Result<Writes>(const Changes&)> shape,
                    std::function<Result<bool>(const BatchPtr&)> show);

}  // namespace cowl
