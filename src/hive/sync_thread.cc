#include "hive/sync_thread.h"

namespace cowl {

SyncThread::~SyncThread() {
  {
    const std::lock_guard lock(mutex_);
    ending_ = true;
  }
  woken_.notify_one();
  thread_.join();
}

void SyncThread::Wake() {
  const std::lock_guard lock(mutex_);
  due_ = true;
  woken_.notify_one();
}

void SyncThread::Work() {
  constexpr std::chrono::seconds kLeastRest{1};
  constexpr std::chrono::seconds kMostRest{30};
  std::chrono::seconds rest = kLeastRest;
  std::unique_lock lock(mutex_);
  for (bool last = false; !last;) {
    woken_.wait(lock, [this] { return due_ || ending_; });
    last = ending_;
    if (!std::exchange(due_, false)) return;
    lock.unlock();
    const bool is_done = sync_->Try();
    store_.is_sync_behind = !is_done;
    store_.sync_failures += is_done ? 0 : 1;
    rest = is_done ? kLeastRest : std::min(2 * rest, kMostRest);
    lock.lock();
    due_ |= !is_done;
    woken_.wait_for(lock, rest, [this] { return ending_; });
  }
}

}  // namespace cowl
