#include "table/time_zone.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>

namespace cowl {
namespace {

constexpr std::pair<std::string_view, std::string_view> kShortZoneNames[] = {
    {"ACT", "Australia/Darwin"},    {"AET", "Australia/Sydney"},    {"AST", "America/Anchorage"},
    {"BET", "America/Sao_Paulo"},   {"BST", "Asia/Dhaka"},          {"CAT", "Africa/Harare"},
    {"CST", "America/Chicago"},     {"CTT", "Asia/Shanghai"},       {"EAT", "Africa/Addis_Ababa"},
    {"ECT", "Europe/Paris"},        {"IST", "Asia/Kolkata"},        {"JST", "Asia/Tokyo"},
    {"NST", "Pacific/Auckland"},    {"PLT", "Asia/Karachi"},        {"PNT", "America/Phoenix"},
    {"PRT", "America/Puerto_Rico"}, {"PST", "America/Los_Angeles"}, {"VST", "Asia/Ho_Chi_Minh"}};

}  // namespace

int TakeNumber(std::string_view& text, int most_digits) {
  int value = -1;
  for (; most_digits > 0 && !text.empty() && absl::ascii_isdigit(text[0]); --most_digits) {
    value = 10 * std::max(value, 0) + (text[0] - '0');
    text.remove_prefix(1);
  }
  return value;
}

std::optional<absl::TimeZone> TakeOffset(std::string_view& text) {
  if (absl::ConsumePrefix(&text, "Z")) return absl::UTCTimeZone();
  const bool negative = absl::ConsumePrefix(&text, "-");
  if (!negative && !absl::ConsumePrefix(&text, "+")) return std::nullopt;
  const int hours = TakeNumber(text, 2);
  absl::ConsumePrefix(&text, ":");
  const int minutes = std::max(TakeNumber(text, 2), 0);
  if (hours < 0 || hours > 23 || minutes > 59) return std::nullopt;
  return absl::FixedTimeZone((negative ? -60 : 60) * (60 * hours + minutes));
}

Result<absl::TimeZone> LoadZone(std::string_view name) {
  std::string_view rest = name;
  if (!absl::ConsumePrefix(&rest, "GMT")) absl::ConsumePrefix(&rest, "UTC");
  if (rest.empty()) return absl::UTCTimeZone();
  if (const auto offset = TakeOffset(rest); offset && rest.empty()) return *offset;
  for (const auto& [short_name, region] : kShortZoneNames) {
    if (name == short_name) name = region;
  }
  absl::TimeZone zone;
  const bool is_name = absl::ascii_isalpha(name[0]) && !absl::StrContains(name, "..");
  if (is_name && absl::LoadTimeZone(name, &zone)) return zone;
  return Status::Invalid("the time zone \"", name, "\" is unknown; give one such as ",
                         "Asia/Shanghai or GMT+8:00");
}

}  // namespace cowl
