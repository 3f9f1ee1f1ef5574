#pragma once

#include <atomic>
#include <memory>

#include <absl/time/time.h>

namespace cowl {

/// Decides how long a client of HDFS or S3 waits for its server. Thread-safe.
class ServerWatch {
 public:
  /// `is_stopping` is the Context's.
  explicit ServerWatch(std::shared_ptr<const std::atomic<bool>> is_stopping)
      : is_stopping_(std::move(is_stopping)) {}

  /// Until a server has answered, its address may be wrong, and is not tried for long.
  bool has_answered() const { return has_answered_; }
  void NoteAnswer() { has_answered_ = true; }

  /// Whether to give up on a server that has been silent or failing for that long. Once it has
  /// been given up on while stopping, no later request waits at all.
  bool GivesUpAfter(absl::Duration outage);

  /// While a Request lives, a curl transfer that this thread has passed to Attach is aborted when
  /// the watch gives up.
  class Request {
   public:
    explicit Request(ServerWatch& watch);
    ~Request();
    Request(const Request&) = delete;

    /// Does nothing on a thread that has no Request.
    static void Attach(void* curl);

   private:
    static int OnProgress(void*, int64_t, int64_t received, int64_t, int64_t sent);

    ServerWatch& watch_;
    int64_t bytes_ = 0;
    absl::Time moved_at_;
  };

 private:
  const std::shared_ptr<const std::atomic<bool>> is_stopping_;
  std::atomic<bool> has_answered_ = false;
  std::atomic<bool> has_given_up_ = false;
};

}  // namespace cowl
