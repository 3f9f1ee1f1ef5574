#pragma once

#include <string>

namespace cowl {

enum class InstantState { kRequested, kInflight, kCompleted };

/// One action on a table's timeline. Times are `yyyyMMddHHmmssSSS` and order as strings.
struct Instant {
  std::string time;
  /// Empty until completed, and on tables before version 8, which do not record it.
  std::string completion_time;
  /// As in the instant's file name: `commit`, `deltacommit`, `replacecommit`, `clean` and so on.
  std::string action;
  InstantState state = InstantState::kRequested;
};

}  // namespace cowl
