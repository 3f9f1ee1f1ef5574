#include "publish/hive/sync_thread.h"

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
  constexpr absl::Duration kLeastRest = absl::Seconds(1);
  Backoff backoff = store_.context().MakeBackoff(2 * kLeastRest, absl::Seconds(30));
  std::unique_lock lock(mutex_);
  for (bool last = false; !last;) {
    woken_.wait(lock, [this] { return due_ || ending_; });
    last = ending_;
    if (!std::exchange(due_, false)) return;
    lock.unlock();
    const bool is_done = sync_->Try();
    store_.health().NoteSync(is_done);
    if (is_done) backoff.Reset();
    const absl::Duration rest = is_done ? kLeastRest : backoff.NextPause();
    lock.lock();
    due_ |= !is_done;
    woken_.wait_for(lock, absl::ToChronoMilliseconds(rest), [this] { return ending_; });
  }
}

}  // namespace cowl
