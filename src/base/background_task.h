#pragma once

#include <future>

#include "base/assert.h"
#include "base/context.h"

namespace cowl {

/// Work that runs on a thread of its own while its owner goes on. Under Context::defers_tasks it
/// runs on the owner's thread instead, at a moment that the context's random numbers choose.
class BackgroundTask {
 public:
  explicit BackgroundTask(Context& context) : context_(context) {}

  /// Earlier work must have been waited for.
  void Start(std::function<Status()> work) {
    COWL_ASSERT(!is_started());
    result_ = std::async(context_.defers_tasks ? std::launch::deferred : std::launch::async,
                         [work = std::move(work)] { return Catching(work); });
  }

  /// True from Start until Wait.
  bool is_started() const { return result_.valid(); }

  /// Whether work was started, and Wait would return at once.
  bool IsOver() const {
    if (!is_started()) return false;
    if (context_.defers_tasks) return (*context_.random)() % 3 == 0;
    return result_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

  /// Gives the work's result, or OK if none was started.
  Status Wait() { return is_started() ? result_.get() : Status::OK(); }

 private:
  Context& context_;
  std::future<Status> result_;
};

}  // namespace cowl
