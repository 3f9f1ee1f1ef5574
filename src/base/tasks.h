#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "base/context.h"

namespace cowl {

/// Runs tasks, in the order added, on the context's threads, of which the owner is one: it joins
/// in when it waits. The first error drops the tasks not yet started.
class TaskGroup {
 public:
  using Task = std::function<Status()>;

  explicit TaskGroup(Context& context) : context_(context) {}
  /// Drops the tasks not yet started, and waits for the others.
  ~TaskGroup();

  void Add(Task task);
  /// Returns when all tasks have ended. The group can then be used again.
  Status Wait();
  /// Returns when all but the last `newest` have ended. Meanwhile it may run those too.
  Status WaitForAllBut(size_t newest);

 private:
  void RunNext(std::unique_lock<std::mutex>& lock);

  Context& context_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> queue_;
  std::vector<std::thread> helpers_;
  /// Tasks are numbered as they start, which is the order that they were added in.
  size_t started_ = 0;
  std::set<size_t> running_;
  bool closing_ = false;
  Status status_;
};

/// Calls `task` for 0 to `count` - 1, reporting progress under `stage` unless that is empty.
Status ParallelFor(Context& context, std::string_view stage, size_t count,
                   const std::function<Status(size_t)>& task);

}  // namespace cowl
