#include "base/clock.h"

#include <random>

#include <absl/time/clock.h>

namespace cowl {
namespace {

class RealClock : public Clock {
 public:
  absl::Time Now() const override { return absl::Now(); }
  void SleepFor(absl::Duration pause) override { absl::SleepFor(pause); }
  bool TellsRealTime() const override { return true; }
};

class RealRandom : public Random {
 public:
  result_type operator()() override {
    thread_local std::random_device device;
    return device();
  }
};

}  // namespace

const std::shared_ptr<Clock>& Clock::Real() {
  static const std::shared_ptr<Clock> real = std::make_shared<RealClock>();
  return real;
}

bool Clock::SleepUntil(absl::Time time, const std::function<bool()>& is_stopping) {
  while (!is_stopping || !is_stopping()) {
    const absl::Duration left = time - Now();
    if (left <= absl::ZeroDuration()) return true;
    SleepFor(std::min(left, absl::Milliseconds(20)));
  }
  return false;
}

const std::shared_ptr<Random>& Random::Real() {
  static const std::shared_ptr<Random> real = std::make_shared<RealRandom>();
  return real;
}

}  // namespace cowl
