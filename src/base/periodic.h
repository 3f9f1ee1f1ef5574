#pragma once

#include <functional>
#include <thread>

#include <absl/time/time.h>

namespace cowl {

/// Calls `work` on a thread of its own, a `period` after its start and after each call, until it is
/// stopped or destroyed. Declare it after the members that `work` uses.
class Periodic {
 public:
  Periodic(absl::Duration period, std::function<void()> work);

  /// Waits for a call that is under way.
  void Stop() { thread_ = {}; }

 private:
  std::jthread thread_;
};

}  // namespace cowl
