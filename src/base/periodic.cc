#include "base/periodic.h"

#include <condition_variable>
#include <mutex>

namespace cowl {

Periodic::Periodic(absl::Duration period, std::function<void()> work)
    : thread_([pause = absl::ToChronoMilliseconds(period),
               work = std::move(work)](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any never;
        while (!never.wait_for(lock, stop, pause, [&] { return stop.stop_requested(); })) work();
      }) {}

}  // namespace cowl
