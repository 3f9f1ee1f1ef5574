// Zones, calendars and Java's date patterns.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "sql/functions/java_numbers.h"
#include "sql/functions/java_times.h"
#include "sql/functions/natives.h"
#include "table/date_pattern.h"
#include "table/time_zone.h"

namespace cowl {
namespace {

// The zone that an argument names, or the session's if the call has no such argument.
absl::TimeZone ZoneAt(NativeRow& row, size_t i) {
  if (i >= row.size()) return row.zone();
  return row.Compiled(i, [](std::string_view name) { return OrThrow(LoadZone(name)); });
}

int64_t Product(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product) || std::abs(product) > 9'100'000'000'000'000'000)
    NativeRow::Fail("a time is over 290,000 years from today");
  return product;
}

// Where the clock repeats an hour, Java keeps the offset that the instant had.
int64_t MovedToWall(int64_t instant, int64_t wall, absl::TimeZone zone) {
  const int64_t at_same_offset = wall - (ToWall(instant, zone) - instant);
  return ToWall(at_same_offset, zone) == wall ? at_same_offset : ToInstant(wall, zone);
}

// Spark adds days to the clock of the session's zone, and Flink adds 24 hours.
void GiveShifted(NativeRow& row, int64_t months, int64_t days, int64_t micros, bool is_flink) {
  if (row.family(0) == Family::kDate) {
    const int64_t wall = AddMonths(Product(row.Integer(0), kMicrosPerDay), months);
    return row.GiveInteger(wall / kMicrosPerDay + days + micros / kMicrosPerDay);
  }
  const bool is_zoned = row.family(0) == Family::kInstant && !is_flink;
  const absl::TimeZone zone = is_zoned ? row.zone() : absl::UTCTimeZone();
  int64_t time = row.Integer(0);
  if (months != 0) time = MovedToWall(time, AddMonths(ToWall(time, zone), months), zone);
  if (days != 0) {
    const int64_t wall = ToWall(time, zone);
    time = MovedToWall(
        time, WallOf(CivilOf(wall) + days * 86'400) + FloorModulo(wall, kMicrosPerSecond), zone);
  }
  row.GiveInteger(__int128{time} + micros);
}

void ShiftTime(NativeRow& row) {
  const duckdb::interval_t span = row.Interval(1);
  GiveShifted(row, span.months, span.days + span.micros / kMicrosPerDay,
              span.micros % kMicrosPerDay, row.Integer(2) != 0);
}

struct TimeUnit {
  std::string_view name;
  int64_t months;
  int64_t micros;
};

const TimeUnit& UnitAt(const NativeRow& row, size_t i) {
  static constexpr TimeUnit kUnits[] = {{"year", 12, 0},
                                        {"quarter", 3, 0},
                                        {"month", 1, 0},
                                        {"week", 0, 7 * kMicrosPerDay},
                                        {"day", 0, kMicrosPerDay},
                                        {"dayofyear", 0, kMicrosPerDay},
                                        {"hour", 0, 3600 * kMicrosPerSecond},
                                        {"minute", 0, 60 * kMicrosPerSecond},
                                        {"second", 0, kMicrosPerSecond},
                                        {"millisecond", 0, 1000},
                                        {"microsecond", 0, 1}};
  const auto* unit = std::ranges::find(kUnits, row.Text(i), &TimeUnit::name);
  if (unit == std::end(kUnits))
    NativeRow::Fail(absl::StrCat("the unit ", row.Text(i), " is not supported"));
  return *unit;
}

void AddUnits(NativeRow& row) {
  const TimeUnit& unit = UnitAt(row, 1);
  const int64_t micros = Product(unit.micros, row.Integer(2));
  GiveShifted(row, unit.months * row.Integer(2), micros / kMicrosPerDay, micros % kMicrosPerDay,
              false);
}

void ScaleInterval(NativeRow& row) {
  const duckdb::interval_t span = row.Interval(0);
  const int64_t months = Product(span.months, row.Integer(1));
  if (std::abs(months) > INT32_MAX) NativeRow::Fail("an interval has too many months");
  row.GiveValue(duckdb::Value::INTERVAL(
      months, 0, Product(span.days * kMicrosPerDay + span.micros, row.Integer(1))));
}

int64_t Midnight(int64_t wall) { return wall - FloorModulo(wall, kMicrosPerDay); }

// Java goes as far as the last whole day, and counts the months whose day has come again by then.
// Each month counts as 32 days, more than any has, so dividing by 32 drops an unfinished month.
int64_t JavasMonthsBetween(int64_t start, int64_t end) {
  const absl::CivilDay first(CivilOf(start));
  const absl::CivilDay last = first + static_cast<int64_t>((__int128{end} - start) / kMicrosPerDay);
  return ((absl::CivilMonth(last) - absl::CivilMonth(first)) * 32 + last.day() - first.day()) / 32;
}

// Flink counts months between the dates, where a month is also whole when it has ended. It takes
// one off for an earlier time of day even if it is counting backwards.
int64_t FlinksMonthsBetween(int64_t start, int64_t end) {
  const auto [from, to] = std::minmax(start, end);
  const auto millis = [](int64_t wall) { return FloorModulo(wall, kMicrosPerDay) / 1000; };
  int64_t months = absl::CivilMonth(CivilOf(to)) - absl::CivilMonth(CivilOf(from));
  if (AddMonths(Midnight(from), months) > to) --months;
  if (end < start) months = -months;
  if (AddMonths(Midnight(start), months) == Midnight(end) && millis(end) < millis(start)) --months;
  return months;
}

template <bool kIsFlink>
void UnitsBetween(NativeRow& row) {
  const TimeUnit& unit = UnitAt(row, 0);
  const int64_t start = row.Integer(1);
  const int64_t end = row.Integer(2);
  if (unit.months != 0)
    return row.GiveInteger((kIsFlink ? FlinksMonthsBetween : JavasMonthsBetween)(start, end) /
                           unit.months);
  const int64_t lost = kIsFlink ? 1000 : 1;
  row.GiveInteger((__int128{FloorDivide(end, lost)} - FloorDivide(start, lost)) * lost /
                  unit.micros);
}

void MonthsBetween(NativeRow& row) {
  const absl::CivilSecond a = CivilOf(ToWall(row.Integer(0), row.zone()));
  const absl::CivilSecond b = CivilOf(ToWall(row.Integer(1), row.zone()));
  const double months = absl::CivilMonth(a) - absl::CivilMonth(b);
  const auto is_last = [](absl::CivilSecond time) { return (absl::CivilDay(time) + 1).day() == 1; };
  if (a.day() == b.day() || (is_last(a) && is_last(b))) return row.GiveReal(months);
  // A day has the seconds that have passed since its midnight, whatever the clock shows.
  const auto seconds = [&](absl::CivilSecond time, size_t i) {
    const int64_t midnight = ToInstant(WallOf(absl::CivilDay(time)), row.zone());
    return int64_t{86'400} * time.day() + (row.Integer(i) - midnight) / kMicrosPerSecond;
  };
  const double exact = months + static_cast<double>(seconds(a, 0) - seconds(b, 1)) / (31 * 86'400);
  row.GiveReal(row.Integer(2) != 0 ? std::floor(exact * 1e8 + 0.5) / 1e8 : exact);
}

int64_t Truncated(int64_t wall, const TimeUnit& unit, absl::Weekday first_day) {
  const absl::CivilDay day(CivilOf(wall));
  if (unit.months > 0) return WallOf(absl::CivilMonth(day) - (day.month() - 1) % unit.months);
  if (unit.name == "week") return WallOf(absl::PrevWeekday(day + 1, first_day));
  return wall - FloorModulo(wall, unit.micros);
}

// Spark gives null for a unit that it does not know.
template <bool kIsDate>
void SparkTruncate(NativeRow& row) {
  static const std::map<std::string, TimeUnit> units = {{"year", {"", 12}},
                                                        {"yyyy", {"", 12}},
                                                        {"yy", {"", 12}},
                                                        {"quarter", {"", 3}},
                                                        {"month", {"", 1}},
                                                        {"mon", {"", 1}},
                                                        {"mm", {"", 1}},
                                                        {"week", {"week"}},
                                                        {"day", {"", 0, kMicrosPerDay}},
                                                        {"dd", {"", 0, kMicrosPerDay}},
                                                        {"hour", {"", 0, 3600 * kMicrosPerSecond}},
                                                        {"minute", {"", 0, 60 * kMicrosPerSecond}},
                                                        {"second", {"", 0, kMicrosPerSecond}},
                                                        {"millisecond", {"", 0, 1000}},
                                                        {"microsecond", {"", 0, 1}}};
  const auto unit = units.find(absl::AsciiStrToLower(row.Text(1)));
  if (unit == units.end() || (kIsDate && unit->second.micros > 0)) return;
  const absl::TimeZone zone = kIsDate ? absl::UTCTimeZone() : row.zone();
  const int64_t wall = ToWall(row.Integer(0), zone);
  const int64_t truncated = Truncated(wall, unit->second, absl::Weekday::monday);
  row.GiveInteger(unit->second.micros > 0 ? MovedToWall(row.Integer(0), truncated, zone)
                                          : ToInstant(truncated, zone));
}

// `@flink_floor(wall time, unit, rounds up)`. Past days, only the date decides a ceiling.
void FlinkFloor(NativeRow& row) {
  const TimeUnit& unit = UnitAt(row, 1);
  int64_t wall = row.Integer(0) - FloorModulo(row.Integer(0), 1000);
  if (unit.months > 0 || unit.name == "week") wall = Midnight(wall);
  const int64_t floor = Truncated(wall, unit, absl::Weekday::sunday);
  if (row.Integer(2) == 0 || floor == wall) return row.GiveInteger(floor);
  row.GiveInteger(AddMonths(floor, unit.months) + unit.micros);
}

void KeepDigits(NativeRow& row) {
  int64_t unit = 1;
  for (int64_t digits = row.Integer(1); digits < 6; ++digits) unit *= 10;
  row.GiveInteger(row.Integer(0) - FloorModulo(row.Integer(0), unit));
}

void DayNamed(NativeRow& row) {
  const std::string name = absl::AsciiStrToLower(row.Text(0));
  int number = 1;
  for (const std::string_view day :
       {"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"}) {
    if (name == day || name == day.substr(0, 2) || name == day.substr(0, 3))
      return row.GiveInteger(number);
    ++number;
  }
}

// Takes a year, a month, a day, an hour, a minute and microseconds, of which there may be 60
// seconds.
void MakeWallTime(NativeRow& row) {
  const absl::CivilMinute civil(row.Integer(0), row.Integer(1), row.Integer(2), row.Integer(3),
                                row.Integer(4));
  if (civil.month() != row.Integer(1) || civil.day() != row.Integer(2) ||
      civil.hour() != row.Integer(3) || civil.minute() != row.Integer(4) || row.Integer(5) < 0 ||
      row.Integer(5) > 60 * kMicrosPerSecond)
    return;
  row.GiveInteger(WallOf(civil) + row.Integer(5));
}

// Flink gives null outside the years 0 to 9999.
void EpochInstant(NativeRow& row) {
  if (row.Integer(1) != 0 && row.Integer(1) != 3)
    NativeRow::Fail("TO_TIMESTAMP_LTZ takes the precision 0 or 3");
  const int factor = row.Integer(1) == 0 ? 1000 : 1;
  if (row.family(0) == Family::kReal && !std::isfinite(row.Real(0))) return;
  const BigDecimal given =
      row.family(0) == Family::kReal
          ? BigDecimal::OfDouble(row.Real(0) * factor)
          : BigDecimal{BigDecimal::Digits(row.Unscaled(0)) * factor, row.Scale(0)};
  const std::optional<__int128> millis = given.Rescaled(0, BigDecimal::kDown).Unscaled(18);
  if (millis && *millis >= -62'167'219'200'000 && *millis <= 253'402'300'799'999)
    row.GiveInteger(*millis * 1000);
}

// Java's old TimeZone takes any name that it does not know for GMT.
void CheckLegacyZone(NativeRow& row) {
  const std::string_view name = row.Text(0);
  if (name.empty() || name[0] == '+' || name[0] == '-' ||
      (name.starts_with("UTC") && name != "UTC"))
    NativeRow::Fail(
        absl::StrCat("Flink would take the zone '", name, "' for GMT; write it as GMT+08:00"));
  row.GiveText(name);
}

// A pattern follows the value, and then its engine's name, or `simple` for SimpleDateFormat.
const DatePattern& PatternOf(NativeRow& row, DatePattern::Library library) {
  return row.Compiled(
      1, [&](std::string_view text) { return OrThrow(DatePattern::Make(text, library)); }, library);
}

DatePattern::Library LibraryOf(const NativeRow& row) {
  if (row.Text(2) != "spark")
    return row.Text(2) == "flink" ? DatePattern::kFlink : DatePattern::kSimple;
  return row.shared().time_parser == FunctionState::kLegacy ? DatePattern::kSimpleStrict
                                                            : DatePattern::kSpark;
}

void CheckGregorian(DatePattern::Library library, int64_t instant) {
  if (library >= DatePattern::kSimple && instant < WallOf(absl::CivilYear(1583)))
    NativeRow::Fail(
        "a date before 1583, which this function has in the Julian calendar, is not supported");
}

void FormatByPattern(NativeRow& row) {
  CheckGregorian(LibraryOf(row), row.Integer(0));
  std::string text;
  PatternOf(row, LibraryOf(row)).Format(absl::FromUnixMicros(row.Integer(0)), ZoneAt(row, 3), text);
  row.GiveText(text);
}

// What Flink falls back on: java.sql's Timestamp.valueOf, which carries what is too large.
std::optional<absl::Time> ParseAsSql(std::string_view text) {
  static const DatePattern date = *DatePattern::Make("yyyy-MM-dd", DatePattern::kSimple);
  static const DatePattern time = *DatePattern::Make("yyyy-MM-dd HH:mm:ss", DatePattern::kSimple);
  text = JavaTrim(text);
  const std::optional<int64_t> wall = ParseFlinkWall(text);
  if (!wall) return std::nullopt;
  absl::TimeZone zone;
  return *(absl::StrContains(text, ' ') ? time : date).Parse(text, zone) +
         absl::Microseconds(FloorModulo(*wall, kMicrosPerSecond));
}

template <bool kIsWall>
void ParseByPattern(NativeRow& row) {
  const DatePattern::Library library = LibraryOf(row);
  const DatePattern& pattern = PatternOf(row, library);
  ThrowIfError(pattern.CheckParses());
  absl::TimeZone zone = kIsWall ? absl::UTCTimeZone() : ZoneAt(row, 3);
  std::optional<absl::Time> time = pattern.Parse(row.Text(0), zone);
  if (time && library == DatePattern::kFlink)
    time = absl::FromUnixMillis(absl::ToUnixMillis(*time));
  if (!time && library == DatePattern::kFlink) time = ParseAsSql(row.Text(0));
  if (!time && library == DatePattern::kSpark &&
      row.shared().time_parser == FunctionState::kException &&
      DatePattern::Make(row.Text(1), DatePattern::kSimpleStrict).ok() &&
      PatternOf(row, DatePattern::kSimpleStrict).Parse(row.Text(0), zone)) {
    NativeRow::Fail(absl::StrCat("'", row.Text(0).substr(0, 100), "' fits the pattern ",
                                 row.Text(1),
                                 " only as Spark 2 read it; mend the pattern, or SET "
                                 "spark.sql.legacy.timeParserPolicy to LEGACY or CORRECTED"));
  }
  if (!time) return row.Unreadable(absl::StrCat("in the form ", row.Text(1)));
  if (*time > absl::FromUnixSeconds(9'000'000'000'000))
    NativeRow::Fail("a time is over 290,000 years from today");
  CheckGregorian(library, absl::ToUnixMicros(*time));
  row.GiveInteger(kIsWall ? ToWall(absl::ToUnixMicros(*time), zone) : absl::ToUnixMicros(*time));
}

constexpr Native kTimeNatives[] = {
    {"wall", Native::kWallTime,
     [](NativeRow& row) { row.GiveInteger(ToWall(row.Integer(0), ZoneAt(row, 1))); }},
    {"instant", Native::kInstant,
     [](NativeRow& row) { row.GiveInteger(ToInstant(row.Integer(0), ZoneAt(row, 1))); }},
    {"micros", Native::kInstant,
     [](NativeRow& row) { row.GiveInteger(Product(row.Integer(0), row.Integer(1))); }},
    {"shift", Native::kAsFirst, ShiftTime},
    {"add_units", Native::kAsFirst, AddUnits},
    {"scale_interval", Native::kAsFirst, ScaleInterval},
    {"units_between", Native::kBigInt, UnitsBetween<false>},
    {"flink_units_between", Native::kInt, UnitsBetween<true>},
    {"months_between", Native::kDouble, MonthsBetween},
    {"truncate_date", Native::kWallTime, SparkTruncate<true>},
    {"truncate_time", Native::kInstant, SparkTruncate<false>},
    {"flink_floor", Native::kWallTime, FlinkFloor},
    {"keep_digits", Native::kAsFirst, KeepDigits},
    {"day_named", Native::kInt, DayNamed},
    {"make_wall_time", Native::kWallTime, MakeWallTime},
    {"epoch_instant", Native::kInstant, EpochInstant},
    {"legacy_zone", Native::kText, CheckLegacyZone},
    {"format_time", Native::kText, FormatByPattern},
    {"parse_instant", Native::kInstant, ParseByPattern<false>},
    {"parse_wall_time", Native::kWallTime, ParseByPattern<true>},
};

}  // namespace

std::span<const Native> TimeNatives() { return kTimeNatives; }

}  // namespace cowl
