#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "stream/feed.h"

namespace cowl {

/// Runs a started feed on a thread of its own, so that reading overlaps writing, and holds it back
/// when `most_bytes` are waiting.
class DeliveryQueue {
 public:
  /// `on_read` is called on that thread, with each delivery and now and then with an empty one.
  DeliveryQueue(Feed& feed, int64_t most_bytes, std::optional<Positions> start,
                std::function<void(const Delivery&)> on_read);
  /// The feed's `is_stopping` must hold by now, unless it has ended.
  ~DeliveryQueue();

  struct View {
    /// Null if it is empty. It lasts until Pop.
    const Delivery* first = nullptr;
    bool is_filling = false;
    /// Why nothing more will be added, once that is so.
    std::optional<Status> end;
  };

  /// Waits until `is_enough` or the time is over.
  View Await(const std::function<bool(const View&)>& is_enough, absl::Duration most);
  Delivery Pop();

 private:
  Status Fill(Feed& feed, std::optional<Positions> last,
              const std::function<void(const Delivery&)>& on_read);
  View Look() const;

  const int64_t most_bytes_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Delivery> waiting_;
  int64_t bytes_ = 0;
  bool is_closing_ = false;
  std::optional<Status> end_;
  std::thread thread_;
};

}  // namespace cowl
