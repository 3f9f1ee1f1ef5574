#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <absl/time/time.h>

#include "base/status.h"

namespace cowl {

std::string FormatInstantTime(absl::Time time, absl::TimeZone zone);
std::optional<absl::Time> ParseInstantTime(std::string_view time, absl::TimeZone zone);

/// The clock's time, or just past `latest` if that is not behind it.
std::string NextInstantTime(absl::Time now, absl::TimeZone zone, std::string_view latest);

/// Turns an instant, or a date with an optional time and offset, into an instant time in `zone`.
Result<std::string> ParseTimeBound(std::string_view text, absl::TimeZone zone);

}  // namespace cowl
