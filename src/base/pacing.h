#pragma once

#include "base/clock.h"

namespace cowl {

/// The pauses between tries of one thing. They double from `first` up to `most`, and each is cut by
/// up to half at random, so that rivals fall out of step.
class Backoff {
 public:
  Backoff(absl::Duration first, absl::Duration most, Clock& clock = *Clock::Real(),
          Random& random = *Random::Real())
      : first_(first), most_(most), clock_(&clock), random_(&random) {}

  /// Counts a failed try, and returns the pause before the next.
  absl::Duration NextPause();
  /// Counts a failed try, and sleeps. Returns false as soon as `is_stopping`, which may be null.
  bool Wait(const std::function<bool()>& is_stopping = nullptr);
  /// Forgets the failures, after a try that worked.
  void Reset();

  int failures() const { return failures_; }
  /// The time since the first of the failures, or zero.
  absl::Duration elapsed() const;

 private:
  absl::Duration first_;
  absl::Duration most_;
  Clock* clock_;
  Random* random_;
  int failures_ = 0;
  absl::Time failing_since_;
};

/// Holds a loop to a number of rows a second. Time in which the loop was idle is not made up for.
class Pacer {
 public:
  /// A rate of 0 is no limit.
  Pacer(Clock& clock, int64_t rows_per_second)
      : clock_(clock), rows_per_second_(rows_per_second), turn_began_(clock.Now()) {}

  /// Counts the rows that the loop has taken since its last Wait.
  void Count(int64_t rows);
  /// Sleeps until the rate allows the rows that were counted. Returns false as soon as
  /// `is_stopping`.
  bool Wait(const std::function<bool()>& is_stopping);

 private:
  Clock& clock_;
  const int64_t rows_per_second_;
  absl::Time turn_began_;
  absl::Time next_turn_ = absl::InfinitePast();
};

}  // namespace cowl
