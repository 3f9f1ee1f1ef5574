#pragma once

#include <chrono>
#include <mutex>
#include <string>
#include <string_view>

#include "cowl/runtime.h"

namespace cowl::cli {

/// For text that quotes users' data, which must not drive the terminal.
std::string WithoutControls(std::string text);

/// Standard error: notices, errors and, at a terminal, a progress bar. Thread-safe.
class Console {
 public:
  explicit Console(bool json);
  ~Console() { EndProgress(); }

  /// `level` is `info`, `notice` or `error`.
  void Log(std::string_view level, std::string_view message);
  /// Draws nothing until the work has taken a moment.
  void ShowProgress(const Progress& progress);
  void EndProgress();

 private:
  bool json_;
  bool is_terminal_;
  std::mutex mutex_;
  bool drawn_ = false;
  std::chrono::steady_clock::time_point next_draw_;
};

}  // namespace cowl::cli
