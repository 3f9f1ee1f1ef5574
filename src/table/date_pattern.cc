#include "table/date_pattern.h"

#include <array>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_format.h>
#include <absl/strings/strip.h>

namespace cowl {
namespace {

constexpr std::array<std::string_view, 12> kMonths = {
    "January", "February", "March",     "April",   "May",      "June",
    "July",    "August",   "September", "October", "November", "December"};

// Returns -1 if there is no digit.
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

int TakeMonthName(std::string_view& text) {
  for (int i = 0; i < kMonths.size(); ++i) {
    for (const std::string_view name : {kMonths[i], kMonths[i].substr(0, 3)}) {
      if (!absl::StartsWithIgnoreCase(text, name)) continue;
      text.remove_prefix(name.size());
      return i + 1;
    }
  }
  return -1;
}

}  // namespace

Result<DatePattern> DatePattern::Make(std::string_view pattern, Library library) {
  DatePattern self;
  self.library_ = library;
  bool quoted = false;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const char c = pattern[i];
    if (pattern.substr(i, 2) == "''") {
      self.tokens_.push_back({0, 0, std::string(1, pattern[++i])});
    } else if (c == '\'') {
      quoted = !quoted;
    } else if (quoted || !absl::ascii_isalpha(c)) {
      self.tokens_.push_back({0, 0, std::string(1, c)});
    } else if (!absl::StrContains(library == kJoda ? "yYMdHhmsSaZX" : "yuMdDEQHhmsSaZX", c)) {
      return Status::NotImplemented("the letter ", c, " in the date pattern ", pattern,
                                    " is not supported", c == 'Y' ? "; write y for the year" : "");
    } else if (i > 0 && pattern[i - 1] == c) {
      ++self.tokens_.back().count;
    } else {
      self.tokens_.push_back({c == 'Y' || c == 'u'           ? 'y'
                              : c == 'X' && library == kJoda ? 'Z'
                                                             : c,
                              1, ""});
    }
  }
  return self;
}

void DatePattern::Format(absl::Time time, absl::TimeZone zone, std::string& out) const {
  const absl::TimeZone::CivilInfo at = zone.At(time);
  for (const Token& token : tokens_) {
    const auto number = [&](int64_t value) {
      absl::StrAppendFormat(&out, "%0*d", token.count, value);
    };
    switch (token.letter) {
      case 'y':
        number(token.count == 2 ? at.cs.year() % 100 : at.cs.year());
        break;
      case 'M':
        if (token.count < 3) number(at.cs.month());
        if (token.count >= 3) out += kMonths[at.cs.month() - 1].substr(0, token.count == 3 ? 3 : 9);
        break;
      case 'd':
        number(at.cs.day());
        break;
      case 'H':
        number(at.cs.hour());
        break;
      case 'h':
        number((at.cs.hour() + 11) % 12 + 1);
        break;
      case 'm':
        number(at.cs.minute());
        break;
      case 's':
        number(at.cs.second());
        break;
      case 'S':
        absl::StrAppendFormat(&out, "%06d",
                              library_ == kJoda ? absl::ToInt64Milliseconds(at.subsecond) * 1000
                                                : absl::ToInt64Microseconds(at.subsecond));
        out.resize(out.size() - 6 + token.count, '0');
        break;
      case 'D':
        number(absl::GetYearDay(at.cs));
        break;
      case 'Q':
        number((at.cs.month() + 2) / 3);
        break;
      case 'E':
        out += absl::FormatTime(token.count < 4 ? "%a" : "%A", time, zone);
        break;
      case 'X':
        out += at.offset == 0 ? "Z" : absl::FormatTime(token.count < 3 ? "%z" : "%Ez", time, zone);
        if (token.count == 1 && at.offset != 0 && at.offset % 3600 == 0) out.resize(out.size() - 2);
        break;
      case 'a':
        out += at.cs.hour() < 12 ? "AM" : "PM";
        break;
      case 'Z':
        out +=
            absl::FormatTime(token.count == 1 || library_ == kJavaTime ? "%z" : "%Ez", time, zone);
        break;
      default:
        out += token.literal;
    }
  }
}

std::optional<absl::Time> DatePattern::Parse(std::string_view text, absl::TimeZone& zone) const {
  constexpr std::string_view kFields = "yMdHms";
  std::array<int, 6> fields = {1970, 1, 1, 0, 0, 0};
  int micros = 0;
  bool afternoon = false;
  for (const Token& token : tokens_) {
    int value = 0;
    if (token.letter == 0) {
      if (!absl::ConsumePrefix(&text, token.literal)) return std::nullopt;
    } else if (absl::StrContains("DEQ", token.letter)) {
      return std::nullopt;
    } else if (token.letter == 'Z' || token.letter == 'X') {
      const std::optional<absl::TimeZone> offset = TakeOffset(text);
      if (!offset) return std::nullopt;
      zone = *offset;
    } else if (token.letter == 'a') {
      afternoon = absl::StartsWithIgnoreCase(text, "PM");
      if (!afternoon && !absl::StartsWithIgnoreCase(text, "AM")) return std::nullopt;
      text.remove_prefix(2);
    } else if (token.letter == 'S') {
      const size_t before = text.size();
      micros = value = TakeNumber(text, std::min(token.count, 9));
      for (size_t digits = before - text.size(); digits < 6; ++digits) micros *= 10;
      for (size_t digits = before - text.size(); digits > 6; --digits) micros /= 10;
    } else if (token.letter == 'h') {
      value = TakeNumber(text, 2);
      if (value > 12) return std::nullopt;
      fields[3] = value % 12;
    } else {
      const bool long_year = token.letter == 'y' && token.count != 2;
      const bool named = token.letter == 'M' && token.count >= 3;
      value = named ? TakeMonthName(text) : TakeNumber(text, long_year ? 4 : 2);
      if (token.letter == 'y' && !long_year && value >= 0)
        value += value < 50 || library_ == kJavaTime ? 2000 : 1900;
      fields[kFields.find(token.letter)] = value;
    }
    if (value < 0) return std::nullopt;
  }
  if (afternoon && fields[3] < 12) fields[3] += 12;
  const absl::CivilSecond civil(fields[0], fields[1], fields[2], fields[3], fields[4], fields[5]);
  const std::array<int, 6> normal = {static_cast<int>(civil.year()),
                                     civil.month(),
                                     civil.day(),
                                     civil.hour(),
                                     civil.minute(),
                                     civil.second()};
  if (!text.empty() || normal != fields) return std::nullopt;
  return absl::FromCivil(civil, zone) +
         absl::Microseconds(library_ == kJoda ? micros / 1000 * 1000 : micros);
}

Result<absl::TimeZone> LoadZone(std::string_view name) {
  std::string_view rest = name;
  if (!absl::ConsumePrefix(&rest, "GMT")) absl::ConsumePrefix(&rest, "UTC");
  if (rest.empty()) return absl::UTCTimeZone();
  if (const auto offset = TakeOffset(rest); offset && rest.empty()) return *offset;
  absl::TimeZone zone;
  const bool is_name = absl::ascii_isalpha(name[0]) && !absl::StrContains(name, "..");
  if (is_name && absl::LoadTimeZone(name, &zone)) return zone;
  return Status::Invalid("the time zone \"", name, "\" is unknown; give one such as ",
                         "Asia/Shanghai or GMT+8:00");
}

}  // namespace cowl
