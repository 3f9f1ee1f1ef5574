#include "stream/delivery_queue.h"

#include <absl/cleanup/cleanup.h>

namespace cowl {

DeliveryQueue::DeliveryQueue(Feed& feed, int64_t most_bytes, std::optional<Positions> start,
                             std::function<void(const Delivery&)> on_read)
    : most_bytes_(most_bytes),
      thread_([this, &feed, start = std::move(start), on_read = std::move(on_read)] {
        const Status status = Catching([&] { return Fill(feed, start, on_read); });
        const std::lock_guard lock(mutex_);
        end_ = status;
        changed_.notify_all();
      }) {}

DeliveryQueue::~DeliveryQueue() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

Status DeliveryQueue::Fill(Feed& feed, std::optional<Positions> last,
                           const std::function<void(const Delivery&)>& on_read) {
  std::optional<Delivery> put_off;
  // Whatever ends the stream, its last position is stored.
  const absl::Cleanup finish = [&] {
    const std::lock_guard lock(mutex_);
    if (put_off) waiting_.push_back(*std::move(put_off));
  };
  while (!feed.HasEnded()) {
    ARROW_ASSIGN_OR_RAISE(Delivery delivery, feed.Next());
    on_read(delivery);
    if (delivery.messages == 0 && delivery.positions == last) continue;
    put_off.reset();
    if (delivery.can_wait && last) {
      put_off = std::move(delivery);
      continue;
    }
    last = delivery.positions;
    std::unique_lock lock(mutex_);
    bytes_ += delivery.bytes;
    waiting_.push_back(std::move(delivery));
    changed_.notify_all();
    while (!changed_.wait_for(lock, std::chrono::seconds(1),
                              [&] { return is_closing_ || bytes_ < most_bytes_; }))
      on_read({});
  }
  return Status::OK();
}

DeliveryQueue::View DeliveryQueue::Look() const {
  return {waiting_.empty() ? nullptr : &waiting_.front(), bytes_ >= most_bytes_ / 2, end_};
}

DeliveryQueue::View DeliveryQueue::Await(const std::function<bool(const View&)>& is_enough,
                                         absl::Duration most) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, absl::ToChronoMicroseconds(most), [&] { return is_enough(Look()); });
  return Look();
}

Delivery DeliveryQueue::Pop() {
  const std::lock_guard lock(mutex_);
  Delivery first = std::move(waiting_.front());
  waiting_.pop_front();
  bytes_ -= first.bytes;
  changed_.notify_all();
  return first;
}

}  // namespace cowl
