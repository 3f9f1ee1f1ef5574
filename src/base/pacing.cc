#include "base/pacing.h"

#include <algorithm>
#include <random>

namespace cowl {

absl::Duration Backoff::NextPause() {
  constexpr int kMostDoublings = 30;
  if (failures_ == 0) failing_since_ = clock_->Now();
  const absl::Duration doubled = first_ * (int64_t{1} << std::min(failures_, kMostDoublings));
  ++failures_;
  return std::min(doubled, most_) * std::uniform_real_distribution(0.5, 1.0)(*random_);
}

bool Backoff::Wait(const std::function<bool()>& is_stopping) {
  const absl::Duration pause = NextPause();
  return clock_->SleepUntil(clock_->Now() + pause, is_stopping);
}

void Backoff::Reset() { failures_ = 0; }

absl::Duration Backoff::elapsed() const {
  return failures_ == 0 ? absl::ZeroDuration() : clock_->Now() - failing_since_;
}

void Pacer::Count(int64_t rows) {
  // A sleep that overruns by this much is made up for, or the rate could not be reached.
  constexpr absl::Duration kSlack = absl::Milliseconds(20);
  if (rows_per_second_ == 0) return;
  next_turn_ = std::max(next_turn_, turn_began_ - kSlack) + absl::Seconds(rows) / rows_per_second_;
}

bool Pacer::Wait(const std::function<bool()>& is_stopping) {
  const bool goes_on = clock_.SleepUntil(next_turn_, is_stopping);
  turn_began_ = clock_.Now();
  return goes_on;
}

}  // namespace cowl
