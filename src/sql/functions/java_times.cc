#include "sql/functions/java_times.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "sql/functions/java_numbers.h"
#include "sql/functions/natives.h"
#include "table/time_zone.h"

namespace cowl {
namespace {

std::optional<int64_t> DaysOf(int year, int month, int day) {
  const absl::CivilDay civil(year, month, day);
  if (civil.month() != month || civil.day() != day) return std::nullopt;
  return civil - absl::CivilDay(1970);
}

// Takes `2024`, `2024-2` or `2024-2-29`, and says whether it had a day.
std::optional<int64_t> TakeSparkDate(std::string_view& text, int most_digits, bool& has_day) {
  const int sign = absl::ConsumePrefix(&text, "-") ? -1 : 1;
  if (sign > 0) absl::ConsumePrefix(&text, "+");
  const size_t before = text.size();
  const int year = TakeNumber(text, most_digits);
  if (before - text.size() < 4) return std::nullopt;
  const int month = absl::ConsumePrefix(&text, "-") ? TakeNumber(text, 2) : 1;
  has_day = absl::ConsumePrefix(&text, "-");
  return DaysOf(sign * year, month, has_day ? TakeNumber(text, 2) : 1);
}

int64_t TakeFraction(std::string_view& text) {
  int64_t micros = 0;
  for (int64_t unit = 100'000; !text.empty() && absl::ascii_isdigit(text[0]); unit /= 10) {
    micros += (text[0] - '0') * unit;
    text.remove_prefix(1);
  }
  return micros;
}

// Takes `10`, `10:11` or `10:11:12.5`, and counts its fields.
std::optional<int64_t> TakeTimeOfDay(std::string_view& text, int& fields) {
  std::array<int, 3> values = {0, 0, 0};
  for (fields = 0; fields < 3 && (fields == 0 || absl::ConsumePrefix(&text, ":")); ++fields) {
    values[fields] = TakeNumber(text, 2);
    if (values[fields] < 0 || values[fields] > (fields == 0 ? 23 : 59)) return std::nullopt;
  }
  const int64_t micros = fields == 3 && absl::ConsumePrefix(&text, ".") ? TakeFraction(text) : 0;
  return (values[0] * 3600 + values[1] * 60 + values[2]) * kMicrosPerSecond + micros;
}

}  // namespace

int64_t WallOf(absl::CivilSecond civil) {
  if (std::abs(civil.year()) > 290'000) NativeRow::Fail("a time is over 290,000 years from today");
  return (civil - absl::CivilSecond(1970)) * kMicrosPerSecond;
}

int64_t ToWall(int64_t instant, absl::TimeZone zone) {
  if (zone == absl::UTCTimeZone()) return instant;
  return WallOf(zone.At(absl::FromUnixMicros(instant)).cs) + FloorModulo(instant, kMicrosPerSecond);
}

int64_t ToInstant(int64_t wall, absl::TimeZone zone) {
  if (zone == absl::UTCTimeZone()) return wall;
  return absl::ToUnixMicros(InstantOf(CivilOf(wall), zone)) + FloorModulo(wall, kMicrosPerSecond);
}

int64_t AddMonths(int64_t wall, int64_t months) {
  const absl::CivilDay day(CivilOf(wall));
  const absl::CivilMonth month = absl::CivilMonth(day) + months;
  const absl::CivilDay last = absl::CivilDay(month + 1) - 1;
  return WallOf(std::min(absl::CivilDay(month) + (day.day() - 1), last)) +
         FloorModulo(wall, kMicrosPerDay);
}

std::string DateText(int64_t days) {
  const absl::CivilDay day = absl::CivilDay(1970) + days;
  const char* sign = day.year() > 9999 ? "+" : day.year() < 0 ? "-" : "";
  return absl::StrFormat("%s%04d-%02d-%02d", sign, std::abs(day.year()), day.month(), day.day());
}

std::string WallText(int64_t wall, int digits) {
  const absl::CivilSecond civil = CivilOf(wall);
  std::string fraction = absl::StrFormat(".%06d000", FloorModulo(wall, kMicrosPerSecond));
  // Flink too prints every digit that is not zero.
  fraction.resize(std::max<int>(fraction.find_last_not_of('0'), digits) + 1);
  return absl::StrFormat("%s %02d:%02d:%02d%s", DateText(FloorDivide(wall, kMicrosPerDay)),
                         civil.hour(), civil.minute(), civil.second(),
                         fraction == "." ? "" : fraction);
}

std::optional<int64_t> ParseSparkDate(std::string_view text) {
  text = JavaTrim(text);
  bool has_day = false;
  const std::optional<int64_t> days = TakeSparkDate(text, 7, has_day);
  const bool ends_well = text.empty() || (has_day && (text[0] == ' ' || text[0] == 'T'));
  return ends_well && days == static_cast<int32_t>(days.value_or(0)) ? days : std::nullopt;
}

std::optional<int64_t> ParseSparkWall(std::string_view text, absl::TimeZone& zone, int64_t now) {
  text = JavaTrim(text);
  std::optional<int64_t> days;
  const bool is_today = absl::ConsumePrefix(&text, "T") || text.find(':') <= 2;
  if (!is_today) {
    bool has_day = false;
    days = TakeSparkDate(text, 6, has_day);
    if (!days || std::abs(*days) > 100'000'000) return std::nullopt;
    if (text.empty()) return *days * kMicrosPerDay;
    if (!has_day || !(absl::ConsumePrefix(&text, " ") || absl::ConsumePrefix(&text, "T")))
      return std::nullopt;
  }
  int fields = 0;
  const std::optional<int64_t> time = TakeTimeOfDay(text, fields);
  if (!time || (!text.empty() && (fields < 3 || !LoadZone(JavaTrim(text)).Value(&zone).ok())))
    return std::nullopt;
  return days.value_or(FloorDivide(ToWall(now, zone), kMicrosPerDay)) * kMicrosPerDay + *time;
}

std::optional<int64_t> ParseFlinkDate(std::string_view text) {
  if (const size_t space = text.find(' '); space > 0) text = text.substr(0, space);
  std::array<int, 3> fields = {0, 1, 1};
  size_t count = 0;
  for (std::string_view field : absl::StrSplit(text, absl::MaxSplits('-', 2))) {
    field = JavaTrim(field);
    fields[count++] = TakeNumber(field, 9);
    if (!field.empty()) return std::nullopt;
  }
  return fields[0] < 0 || fields[0] > 9999 ? std::nullopt : DaysOf(fields[0], fields[1], fields[2]);
}

std::optional<int64_t> ParseFlinkWall(std::string_view text) {
  const size_t before = text.size();
  const int year = TakeNumber(text, 4);
  if (before - text.size() < 4 || !absl::ConsumePrefix(&text, "-")) return std::nullopt;
  const int month = TakeNumber(text, 2);
  const int day = absl::ConsumePrefix(&text, "-") ? TakeNumber(text, 2) : -1;
  if (month < 1 || month > 12 || day > 31) return std::nullopt;
  const auto days = DaysOf(year, month, std::min(day, absl::CivilDay(year, month + 1, 0).day()));
  if (text == " 24:00:00" && days) return (*days + 1) * kMicrosPerDay;
  int fields = 3;
  const auto time = absl::ConsumePrefix(&text, " ") ? TakeTimeOfDay(text, fields) : 0;
  if (!days || !time || fields < 3 || !text.empty()) return std::nullopt;
  return *days * kMicrosPerDay + *time;
}

std::optional<int64_t> ParseTimeOfDay(std::string_view text) {
  int fields = 0;
  const std::optional<int64_t> time = TakeTimeOfDay(text, fields);
  return text.empty() ? time : std::nullopt;
}

}  // namespace cowl
