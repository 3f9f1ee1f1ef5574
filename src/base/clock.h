#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include <absl/time/time.h>

// Time and chance reach a job through its Context, so that a test can replace them. Only the
// clients of real servers use the real ones directly.
namespace cowl {

/// Thread-safe.
class Clock {
 public:
  static const std::shared_ptr<Clock>& Real();
  virtual ~Clock() = default;

  virtual absl::Time Now() const = 0;
  virtual void SleepFor(absl::Duration pause) = 0;
  /// Whether it should agree with the times that storage gives files.
  virtual bool TellsRealTime() const { return false; }

  /// Sleeps in short steps. Returns false as soon as `is_stopping`, which may be null.
  bool SleepUntil(absl::Time time, const std::function<bool()>& is_stopping);
};

/// A source of random bits, which the standard distributions accept. Thread-safe.
class Random {
 public:
  using result_type = uint32_t;
  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return UINT32_MAX; }

  /// The system's source. Processes that are forked from one another still draw different bits.
  static const std::shared_ptr<Random>& Real();
  virtual ~Random() = default;

  virtual result_type operator()() = 0;
};

}  // namespace cowl
