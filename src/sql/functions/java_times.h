#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <absl/time/time.h>

// Dates are days since 1970. Instants, and wall times as if in UTC, are microseconds.
namespace cowl {

constexpr int64_t kMicrosPerSecond = 1'000'000;
constexpr int64_t kMicrosPerDay = 86'400 * kMicrosPerSecond;

inline int64_t FloorDivide(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
inline int64_t FloorModulo(int64_t a, int64_t b) { return a - FloorDivide(a, b) * b; }

inline absl::CivilSecond CivilOf(int64_t wall) {
  return absl::CivilSecond(1970) + FloorDivide(wall, kMicrosPerSecond);
}
/// Throws if it is too far from today for a time to hold.
int64_t WallOf(absl::CivilSecond civil);

int64_t ToWall(int64_t instant, absl::TimeZone zone);
int64_t ToInstant(int64_t wall, absl::TimeZone zone);

/// The day stays the same, or becomes the month's last.
int64_t AddMonths(int64_t wall, int64_t months);

/// `2024-02-29 10:11:12.5`, with this many digits of a second or, if it is negative, all that are
/// not zero.
std::string WallText(int64_t wall, int digits);
std::string DateText(int64_t days);

/// What the engines' casts take. `zone` is set if Spark's text has one.
std::optional<int64_t> ParseSparkDate(std::string_view text);
std::optional<int64_t> ParseSparkWall(std::string_view text, absl::TimeZone& zone, int64_t now);
std::optional<int64_t> ParseFlinkDate(std::string_view text);
std::optional<int64_t> ParseFlinkWall(std::string_view text);
std::optional<int64_t> ParseTimeOfDay(std::string_view text);

}  // namespace cowl
