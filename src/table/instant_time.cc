#include "table/instant_time.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

namespace cowl {

std::string FormatInstantTime(absl::Time time, absl::TimeZone zone) {
  return absl::StrFormat("%s%03d", absl::FormatTime("%E4Y%m%d%H%M%S", time, zone),
                         absl::ToInt64Milliseconds(zone.At(time).subsecond));
}

std::optional<absl::Time> ParseInstantTime(std::string_view time, absl::TimeZone zone) {
  if (time.size() != 14 && time.size() < 17) return std::nullopt;
  int millis = 999;
  if (time.size() > 14 && !absl::SimpleAtoi(time.substr(14, 3), &millis)) return std::nullopt;
  absl::Time parsed;
  if (!absl::ParseTime("%E4Y%m%d%H%M%S", time.substr(0, 14), zone, &parsed, nullptr)) {
    return std::nullopt;
  }
  return parsed + absl::Milliseconds(millis);
}

std::string NextInstantTime(absl::Time now, absl::TimeZone zone, std::string_view latest) {
  std::string time = FormatInstantTime(now, zone);
  if (time > latest) return time;
  // Counted in UTC, where no hour repeats.
  const auto parsed = ParseInstantTime(latest, absl::UTCTimeZone());
  if (!parsed) return absl::StrCat(latest, "1");
  return FormatInstantTime(*parsed + absl::Milliseconds(1), absl::UTCTimeZone());
}

Result<std::string> ParseTimeBound(std::string_view text, absl::TimeZone zone) {
  std::string value(absl::StripAsciiWhitespace(text));
  if (!value.empty() && std::ranges::all_of(value, absl::ascii_isdigit)) {
    if (value.find_first_not_of('0') == std::string::npos) return value;
    if (value.size() == 8 || value.size() == 12) value.resize(17, '0');
    if (ParseInstantTime(value, zone)) return value;
  } else {
    absl::StrReplaceAll({{"/", "-"}, {" UTC", "Z"}, {"T", " "}}, &value);
    for (const char* clock : {"", " %H:%M", " %H:%M:%E*S"}) {
      for (const char* offset : {"", " %Ez"}) {
        absl::Time time;
        if (absl::ParseTime(absl::StrCat("%E4Y-%m-%d", clock, offset), value, zone, &time,
                            nullptr) &&
            time < absl::InfiniteFuture() && time > absl::InfinitePast()) {
          return FormatInstantTime(time, zone);
        }
      }
    }
  }
  return Status::Invalid("\"", text, "\" is neither an instant such as 20240131093000000 nor a ",
                         "time such as 2024-01-31 09:30:00");
}

}  // namespace cowl
