#include "cli/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include <absl/strings/str_format.h>
#include <absl/time/clock.h>
#include <absl/time/time.h>
#include <nlohmann/json.hpp>

namespace cowl::cli {
namespace {

using namespace std::chrono_literals;

constexpr const char* kClearLine = "\r\x1B[K";

int Columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

std::string WithoutControls(std::string text) {
  std::ranges::replace_if(text, [](uint8_t c) { return c < ' ' && c != '\n' && c != '\t'; }, '?');
  return text;
}

Console::Console(bool json)
    : json_(json),
      is_terminal_(!json && isatty(STDERR_FILENO) != 0),
      next_draw_(std::chrono::steady_clock::now() + 400ms) {}

void Console::Log(std::string_view level, std::string_view message) {
  EndProgress();
  const std::lock_guard lock(mutex_);
  if (json_) {
    const nlohmann::ordered_json line = {
        {"time", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone())},
        {"level", level},
        {"message", message}};
    std::cerr << line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
    return;
  }
  const std::string text = WithoutControls(std::string(message));
  std::cerr << (level == "info" ? text : absl::StrFormat("cowl: %s: %s", level, text)) + "\n";
}

void Console::ShowProgress(const Progress& progress) {
  constexpr int kWidth = 24;
  const std::lock_guard lock(mutex_);
  const auto now = std::chrono::steady_clock::now();
  if (progress.total > 0 && progress.done >= progress.total) {
    if (std::exchange(drawn_, false)) std::cerr << kClearLine;
    return;
  }
  if (!is_terminal_ || now < next_draw_) return;
  next_draw_ = now + 100ms;
  std::string line = absl::StrFormat("%d rows, %s", progress.done, progress.stage);
  if (progress.total > 0) {
    line = absl::StrFormat("[%-*s] %3d%% %s", kWidth,
                           std::string(kWidth * progress.done / progress.total, '#'),
                           100 * progress.done / progress.total, progress.stage);
  }
  std::cerr << kClearLine + line.substr(0, Columns() - 1);
  drawn_ = true;
}

void Console::EndProgress() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(drawn_, false)) std::cerr << kClearLine;
}

}  // namespace cowl::cli
