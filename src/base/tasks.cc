#include "base/tasks.h"

namespace cowl {

TaskGroup::~TaskGroup() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
    queue_.clear();
  }
  changed_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void TaskGroup::Add(Task task) {
  const std::lock_guard lock(mutex_);
  if (!status_.ok()) return;
  queue_.push_back(std::move(task));
  if (helpers_.size() + 1 < context_.threads) {
    helpers_.emplace_back([this] {
      std::unique_lock held(mutex_);
      while (true) {
        changed_.wait(held, [this] { return closing_ || !queue_.empty(); });
        if (closing_) return;
        RunNext(held);
      }
    });
  }
  changed_.notify_all();
}

Status TaskGroup::Wait() { return WaitForAllBut(0); }

Status TaskGroup::WaitForAllBut(size_t newest) {
  std::unique_lock lock(mutex_);
  const size_t end = started_ + queue_.size() - newest;
  const auto is_over = [&] {
    if (newest == 0 || !status_.ok()) return queue_.empty() && running_.empty();
    return (running_.empty() ? started_ : *running_.begin()) >= end;
  };
  while (!is_over()) queue_.empty() ? changed_.wait(lock) : RunNext(lock);
  return status_;
}

void TaskGroup::RunNext(std::unique_lock<std::mutex>& lock) {
  Task task = std::move(queue_.front());
  queue_.pop_front();
  const size_t number = started_++;
  running_.insert(number);
  lock.unlock();
  Status status = context_.CheckCancelled();
  if (status.ok()) status = Catching(task);
  task = nullptr;  // Frees its rows before the next task starts.
  lock.lock();
  running_.erase(number);
  if (!status.ok() && status_.ok()) {
    status_ = std::move(status);
    queue_.clear();
  }
  changed_.notify_all();
}

Status ParallelFor(Context& context, std::string_view stage, size_t count,
                   const std::function<Status(size_t)>& task) {
  std::atomic<int64_t> done = 0;
  TaskGroup group(context);
  for (size_t i = 0; i < count; ++i) {
    group.Add([&, i] {
      Status status = task(i);
      if (!stage.empty()) context.Report(stage, ++done, count);
      return status;
    });
  }
  return group.Wait();
}

}  // namespace cowl
