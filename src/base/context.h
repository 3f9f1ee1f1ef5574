#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include <absl/time/time.h>

#include "base/pacing.h"
#include "base/remotes.h"
#include "base/status.h"
#include "cowl/runtime.h"

namespace cowl {

class StreamJob;

constexpr int64_t kMiB = int64_t{1} << 20;

/// The inside of a Runtime.
class Context {
 public:
  explicit Context(RuntimeOptions options);

  /// Gives each distinct text once.
  void Notice(const std::string& text);
  /// For an event that is news each time.
  void Announce(const std::string& text);
  void Report(std::string_view stage, int64_t done, int64_t total);
  Status CheckCancelled() const;

  absl::Time Now() const { return clock->Now(); }
  /// Ends early, with Cancelled, once the context is cancelled.
  Status Sleep(absl::Duration pause) const;
  Backoff MakeBackoff(absl::Duration first, absl::Duration most) const {
    return {first, most, *clock, *random};
  }
  /// Digits for a name that no other process will choose.
  std::string RandomName() const;

  int threads;
  int64_t memory_limit_bytes;
  /// What is left for rows and indexes after the libraries and each thread's buffers.
  std::atomic<int64_t> working_bytes;
  std::string spill_dir;
  std::atomic<bool> cancelled = false;
  /// Set once the work is cancelled, or a job is asked to commit and end. A server that is silent
  /// is then waited for only briefly.
  const std::shared_ptr<std::atomic<bool>> is_stopping = std::make_shared<std::atomic<bool>>(false);
  Remotes remotes;
  /// Tables that share a job share its memory: they take turns at upkeep, and count together the
  /// bytes of their key indexes.
  std::mutex upkeep_turn;
  std::atomic<int64_t> key_index_bytes = 0;

  /// Each is here from its start until it is destroyed.
  std::vector<StreamJob*> streams;
  std::mutex streams_mutex;

  /// Tests replace these.
  std::shared_ptr<Clock> clock = Clock::Real();
  std::shared_ptr<Random> random = Random::Real();
  /// A job then uses one thread, so that a seed replays it. See BackgroundTask.
  bool defers_tasks = false;
  /// The same for all processes that share a kernel, until it restarts.
  std::string host;
  std::function<std::shared_ptr<Storage>(std::shared_ptr<Storage>)> wrap_storage;

 private:
  RuntimeOptions options_;
  std::mutex mutex_;
  std::set<std::string> noticed_;
};

}  // namespace cowl
