#pragma once

#include <condition_variable>
#include <thread>

#include "base/context.h"
#include "cowl/stream.h"
#include "stream/changes.h"

namespace cowl {

class Committer;

/// A stream's thread, its share of the runtime, and what is known of its progress.
class StreamJob : public Stream {
 public:
  static Result<std::shared_ptr<StreamJob>> Make(std::shared_ptr<Runtime> parent,
                                                 StreamOptions options);
  ~StreamJob() override;

  /// The runtime for all that the job opens. Cancelling the parent does not cancel it, so that the
  /// job can still commit. It must not be used after the job is gone.
  const std::shared_ptr<Runtime>& runtime() const { return runtime_; }
  Context& context() const { return runtime_->context(); }
  /// They may be changed until the job starts.
  StreamOptions& options() { return options_; }

  /// Runs `work` on the job's thread, and waits until that reports a state or ends.
  Status Start(const SourceTraits& source, const std::string& table, std::function<Status()> work);

  void Stop() override { *context().is_stopping = true; }
  /// Stops a job that has all that it wanted, so that it has not been cut short.
  void Finish();
  Status Wait() override;
  StreamStatus status() const override;

  bool HasEnded() const;
  bool is_stopping() const;
  /// Changes the status. Thread-safe.
  void Report(const std::function<void(StreamStatus&)>& change);
  /// Sets each table's progress. If the next report is late, as when a server is silent, the
  /// tables' lag grows by that time.
  void ReportTables(std::vector<StreamStatus::TableProgress> tables);

  /// Whether rows may be staged in a transaction before their commit is due.
  std::atomic<bool> stages_ahead = true;
  /// For Committer::OfReaders.
  std::weak_ptr<Committer> readers_committer;

 private:
  void Await(const std::function<bool()>& is_over);
  void Record(std::string_view event);
  /// Divides the memory afresh among the parent's running jobs.
  void ShareMemory();

  std::shared_ptr<Runtime> parent_;
  std::shared_ptr<Runtime> runtime_;
  StreamOptions options_;
  int64_t all_bytes_ = 0;
  std::atomic<bool> is_finished_ = false;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  StreamStatus status_;
  absl::Time tables_reported_at_;
  std::optional<Status> result_;
  std::thread thread_;
};

}  // namespace cowl
