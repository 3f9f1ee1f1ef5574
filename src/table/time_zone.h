#pragma once

#include <optional>
#include <string_view>

#include <absl/time/time.h>

#include "base/status.h"

namespace cowl {

/// Takes a region such as `Asia/Shanghai`, an offset such as `GMT+8:00`, or one of Java's short
/// names, such as `PST`.
Result<absl::TimeZone> LoadZone(std::string_view name);

/// Takes `Z`, `+8`, `+0800` or `+08:00` off the text.
std::optional<absl::TimeZone> TakeOffset(std::string_view& text);

/// Takes digits off the text. Returns -1 if there is none.
int TakeNumber(std::string_view& text, int most_digits);

/// As Java chooses: the earlier instant of a repeated time, and past the gap for a skipped one.
inline absl::Time InstantOf(absl::CivilSecond civil, absl::TimeZone zone) {
  return zone.At(civil).pre;
}

}  // namespace cowl
