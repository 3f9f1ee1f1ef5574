#include "table/date_pattern.h"

#include <array>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/strip.h>

#include "table/time_zone.h"

namespace cowl {
namespace {

constexpr std::array<std::string_view, 12> kMonths = {
    "January", "February", "March",     "April",   "May",      "June",
    "July",    "August",   "September", "October", "November", "December"};
constexpr std::array<std::string_view, 7> kWeekdays = {
    "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"};
constexpr std::array<std::string_view, 4> kQuarters = {"1st", "2nd", "3rd", "4th"};

std::string_view LettersOf(DatePattern::Library library) {
  switch (library) {
    case DatePattern::kJoda:
      return "yYMdHhmsSaZX";
    case DatePattern::kJavaTime:
    case DatePattern::kSpark:
      return "GyuMLdDEFQqHhKkmsSaVzOZXx";
    case DatePattern::kFlink:
      return "GyuYwWMLdDEecFQqHhKkmsSAnNaVzOZXx";
    default:
      return "GyYwWMLdDEuFHhKkmsSazZX";
  }
}

// Returns the name's number from 1, or -1.
int TakeName(std::string_view& text, std::span<const std::string_view> names) {
  for (int i = 0; i < names.size(); ++i) {
    for (const std::string_view name : {names[i], names[i].substr(0, 3)}) {
      if (!absl::StartsWithIgnoreCase(text, name)) continue;
      text.remove_prefix(name.size());
      return i + 1;
    }
  }
  return -1;
}

// `style` is the count of the letter X: +08, +0800 or +08:00.
std::string OffsetText(int seconds, int style) {
  const int minutes = std::abs(seconds) / 60;
  std::string text = absl::StrFormat("%c%02d", seconds < 0 ? '-' : '+', minutes / 60);
  if (style > 1 || minutes % 60 != 0)
    absl::StrAppendFormat(&text, "%s%02d", style == 3 || style == 5 ? ":" : "", minutes % 60);
  return text;
}

std::string GmtText(int seconds, bool is_full) {
  if (seconds == 0) return "GMT";
  std::string offset = OffsetText(seconds, is_full || seconds % 3600 != 0 ? 3 : 1);
  if (!is_full && offset[1] == '0') offset.erase(1, 1);
  return "GMT" + offset;
}

int DaysSinceSunday(absl::CivilDay day) {
  return (static_cast<int>(absl::GetWeekday(day)) + 1) % 7;
}

}  // namespace

struct DatePattern::Fields {
  int year = 1970;
  int month = 1;
  int day = 1;
  int day_of_year = 0;
  int hour = 0;
  /// Of a clock with twelve hours.
  std::optional<int> clock_hour;
  std::optional<bool> is_afternoon;
  int minute = 0;
  int second = 0;
  int64_t micros = 0;
  absl::TimeZone zone;
};

Result<DatePattern> DatePattern::Make(std::string_view pattern, Library library) {
  DatePattern self;
  self.library_ = library;
  const bool has_options = library == kSpark || library == kFlink;
  bool quoted = false;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const char c = pattern[i];
    if (pattern.substr(i, 2) == "''") {
      self.tokens_.push_back({0, 0, std::string(1, pattern[++i])});
    } else if (c == '\'') {
      quoted = !quoted;
    } else if (!quoted && has_options && (c == '[' || c == ']')) {
      self.tokens_.push_back({c, 1, ""});
    } else if (quoted || !absl::ascii_isalpha(c)) {
      self.tokens_.push_back({0, 0, std::string(1, c)});
    } else if (!absl::StrContains(LettersOf(library), c) || pattern.substr(i, 4) == "zzzz") {
      return Status::NotImplemented("the letter ", c, " in the date pattern ", pattern,
                                    " is not supported", c == 'Y' ? "; write y for the year" : "");
    } else if (i > 0 && pattern[i - 1] == c) {
      ++self.tokens_.back().count;
    } else {
      const bool is_year = (c == 'Y' && library == kJoda) || (c == 'u' && !self.is_simple());
      self.tokens_.push_back({is_year                        ? 'y'
                              : c == 'X' && library == kJoda ? 'Z'
                              : c == 'L'                     ? 'M'
                              : c == 'q'                     ? 'Q'
                                                             : c,
                              1, ""});
    }
  }
  if (self.tokens_.size() > 1000) return Status::Invalid("a date pattern has over 1000 parts");
  return self;
}

void DatePattern::Format(absl::Time time, absl::TimeZone zone, std::string& out) const {
  for (const Token& token : tokens_) {
    if (token.letter == 0) {
      out += token.literal;
    } else {
      FormatField(token, time, zone, out);
    }
  }
}

void DatePattern::FormatField(const Token& token, absl::Time time, absl::TimeZone zone,
                              std::string& out) const {
  const absl::TimeZone::CivilInfo at = zone.At(time);
  const absl::CivilDay day(at.cs);
  const int count = token.count;
  const int64_t micros = absl::ToInt64Microseconds(at.subsecond);
  const auto number = [&](int64_t value) { absl::StrAppendFormat(&out, "%0*d", count, value); };
  const auto name = [&](std::string_view whole) {
    out += whole.substr(0, count < 4 ? 3 : count == 5 && !is_simple() ? 1 : 9);
  };
  // A week belongs to the year of its Saturday.
  const absl::CivilDay saturday = day + (6 - DaysSinceSunday(day));
  const int64_t micros_of_day = (at.cs - absl::CivilSecond(day)) * 1'000'000 + micros;
  switch (token.letter) {
    case 'G':
      out += count == 4 && !is_simple() ? "Anno Domini" : "AD";
      return;
    case 'y':
    case 'Y': {
      const int64_t year = token.letter == 'y' ? at.cs.year() : saturday.year();
      if (year > 9999 && count == 4 && (library_ == kSpark || library_ == kFlink)) out += '+';
      return number(count == 2 ? year % 100 : year);
    }
    case 'w':
      return number((absl::GetYearDay(saturday) + 6) / 7);
    case 'W':
      return number((day.day() + 12 - DaysSinceSunday(day)) / 7);
    case 'M':
      return count < 3 ? number(day.month()) : name(kMonths[day.month() - 1]);
    case 'd':
      return number(day.day());
    case 'D':
      return number(absl::GetYearDay(day));
    case 'F':
      return number(is_simple() ? (day.day() + 6) / 7 : (day.day() - 1) % 7 + 1);
    case 'u':
      return number(static_cast<int>(absl::GetWeekday(day)) + 1);
    case 'e':
    case 'c':
      if (count < 3) return number(DaysSinceSunday(day) + 1);
      [[fallthrough]];
    case 'E':
      return name(kWeekdays[static_cast<int>(absl::GetWeekday(day))]);
    case 'Q':
      if (count == 3) absl::StrAppend(&out, "Q", (day.month() + 2) / 3);
      if (count == 4) absl::StrAppend(&out, kQuarters[(day.month() - 1) / 3], " quarter");
      if (count < 3) number((day.month() + 2) / 3);
      return;
    case 'H':
      return number(at.cs.hour());
    case 'k':
      return number((at.cs.hour() + 23) % 24 + 1);
    case 'K':
      return number(at.cs.hour() % 12);
    case 'h':
      return number((at.cs.hour() + 11) % 12 + 1);
    case 'm':
      return number(at.cs.minute());
    case 's':
      return number(at.cs.second());
    case 'S':
      if (is_simple()) return number(micros / 1000);
      absl::StrAppendFormat(&out, "%06d", library_ == kJoda ? micros / 1000 * 1000 : micros);
      return out.resize(out.size() - 6 + count, '0');
    case 'n':
      return number(micros * 1000);
    case 'N':
      return number(micros_of_day * 1000);
    case 'A':
      return number(micros_of_day / 1000);
    case 'a':
      out += at.cs.hour() < 12 ? "AM" : "PM";
      return;
    case 'V':
      out += zone.name().starts_with("Fixed/") ? GmtText(at.offset, true) : zone.name();
      return;
    case 'z':
      out += absl::ascii_isalpha(at.zone_abbr[0]) ? at.zone_abbr : GmtText(at.offset, true);
      return;
    case 'O':
      out += GmtText(at.offset, count == 4);
      return;
    case 'X':
    case 'x':
      out += at.offset == 0 && token.letter == 'X' ? "Z" : OffsetText(at.offset, count);
      return;
    case 'Z':
      if (library_ == kJoda || is_simple() || count < 4) {
        out += OffsetText(at.offset, library_ == kJoda && count > 1 ? 3 : 2);
      } else {
        out += count == 4       ? GmtText(at.offset, true)
               : at.offset == 0 ? "Z"
                                : OffsetText(at.offset, 3);
      }
      return;
    default:
      return;
  }
}

Status DatePattern::CheckParses() const {
  for (const Token& token : tokens_) {
    if (token.letter != 0 && absl::StrContains("YwWFuecQnNAO", token.letter))
      return Status::NotImplemented("reading by the pattern letter ", token.letter,
                                    " is not supported");
  }
  return Status::OK();
}

// Returns the number that the token at `index` stands for, or -1.
int DatePattern::TakeField(size_t index, std::string_view& text) const {
  const Token& token = tokens_[index];
  const size_t before = text.size();
  if (is_simple()) {
    const Token* next = index + 1 < tokens_.size() ? &tokens_[index + 1] : nullptr;
    const bool abuts = next != nullptr && next->letter != 0 &&
                       absl::StrContains("yMdDHhKkmsS", next->letter) &&
                       (next->letter != 'M' || next->count < 3);
    return TakeNumber(text, abuts ? std::min(token.count, 9) : 9);
  }
  const int most = token.letter == 'S'                       ? std::min(token.count, 9)
                   : token.letter == 'D'                     ? 3
                   : token.letter == 'y' && token.count != 2 ? 4
                                                             : 2;
  const int value = TakeNumber(text, most);
  const bool needs_all = library_ == kFlink || (library_ == kSpark && token.letter != 'S');
  return needs_all && before - text.size() < std::min(token.count, most) ? -1 : value;
}

bool DatePattern::ParseField(size_t index, std::string_view& text, Fields& fields) const {
  const Token& token = tokens_[index];
  if (token.letter == 0) return absl::ConsumePrefix(&text, token.literal);
  if (is_simple()) text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  if (absl::StrContains("ZXx", token.letter)) {
    const std::optional<absl::TimeZone> offset = TakeOffset(text);
    if (offset) fields.zone = *offset;
    return offset.has_value();
  }
  if (token.letter == 'z' || token.letter == 'V') {
    const std::string_view name = text.substr(0, text.find_first_of(" ]"));
    text.remove_prefix(name.size());
    return !name.empty() && LoadZone(name).Value(&fields.zone).ok();
  }
  if (token.letter == 'G') return absl::ConsumePrefix(&text, "AD");
  if (token.letter == 'E') return TakeName(text, kWeekdays) > 0;
  if (token.letter == 'a') {
    const int half = TakeName(text, std::array<std::string_view, 2>{"AM", "PM"});
    fields.is_afternoon = half == 2;
    return half > 0;
  }
  const size_t before = text.size();
  const int value =
      token.letter == 'M' && token.count >= 3 ? TakeName(text, kMonths) : TakeField(index, text);
  const size_t digits = before - text.size();
  switch (token.letter) {
    case 'y':
      fields.year = value;
      // SimpleDateFormat's century ends twenty years from the day that it runs.
      if (is_simple() ? token.count <= 2 && digits == 2 : token.count == 2)
        fields.year += value < 50 || (library_ != kJoda && !is_simple()) ? 2000 : 1900;
      break;
    case 'M':
      fields.month = value;
      break;
    case 'd':
      fields.day = value;
      break;
    case 'D':
      fields.day_of_year = value;
      break;
    case 'H':
    case 'k':
      fields.hour = token.letter == 'k' && value == 24 ? 0 : value;
      break;
    case 'h':
    case 'K':
      fields.clock_hour = token.letter == 'h' && value == 12 ? 0 : value;
      if (library_ != kSimple && value > (token.letter == 'h' ? 12 : 11)) return false;
      if (library_ == kSpark && token.letter == 'h' && value == 0) return false;
      break;
    case 'm':
      fields.minute = value;
      break;
    case 's':
      fields.second = value;
      break;
    case 'S':
      fields.micros = is_simple() ? int64_t{value} * 1000 : value;
      for (size_t i = digits; !is_simple() && i < 6; ++i) fields.micros *= 10;
      for (size_t i = digits; !is_simple() && i > 6; --i) fields.micros /= 10;
      break;
    default:
      return false;
  }
  return value >= 0;
}

bool DatePattern::ParsePart(size_t& index, std::string_view& text, Fields& fields) const {
  bool is_read = true;
  for (; index < tokens_.size() && tokens_[index].letter != ']'; ++index) {
    if (tokens_[index].letter != '[') {
      is_read = is_read && ParseField(index, text, fields);
      continue;
    }
    std::string_view rest = text;
    Fields more = fields;
    if (ParsePart(++index, rest, more) && is_read) {
      text = rest;
      fields = more;
    }
  }
  return is_read;
}

std::optional<absl::Time> DatePattern::Parse(std::string_view text, absl::TimeZone& zone) const {
  Fields fields{.zone = zone};
  size_t index = 0;
  if (!ParsePart(index, text, fields) || (!text.empty() && !is_simple())) return std::nullopt;
  // Flink has no hour unless it knows the half of the day.
  if (fields.clock_hour && (library_ != kFlink || fields.is_afternoon))
    fields.hour = *fields.clock_hour;
  if (fields.is_afternoon == true && fields.hour < 12) fields.hour += 12;
  if (fields.day_of_year > 0) {
    const absl::CivilDay day(fields.year, 1, fields.day_of_year);
    if (day.year() != fields.year && library_ != kSimple) return std::nullopt;
    fields.year = day.year();
    fields.month = day.month();
    fields.day = day.day();
  }
  const bool ends_day = library_ == kFlink && fields.hour == 24 && fields.minute == 0 &&
                        fields.second == 0 && fields.micros == 0;
  if (ends_day) fields.hour = 0;
  if (library_ == kFlink && fields.day <= 31)
    fields.day = std::min(fields.day, absl::CivilDay(fields.year, fields.month + 1, 0).day());
  absl::CivilSecond civil(fields.year, fields.month, fields.day, fields.hour, fields.minute,
                          fields.second);
  const bool is_normal = civil.year() == fields.year && civil.month() == fields.month &&
                         civil.day() == fields.day && civil.hour() == fields.hour &&
                         civil.minute() == fields.minute && civil.second() == fields.second &&
                         fields.micros < 1'000'000;
  if (!is_normal && library_ != kSimple) return std::nullopt;
  if (ends_day) civil += 24 * 3600;
  // Flink reads an offset and then drops it.
  if (library_ != kFlink) zone = fields.zone;
  const absl::TimeZone::TimeInfo times = zone.At(civil);
  const absl::Time time = library_ == kJoda || library_ == kJavaTime ? absl::FromCivil(civil, zone)
                          : is_simple() && times.kind == times.REPEATED ? times.post
                                                                        : times.pre;
  return time + absl::Microseconds(library_ == kJoda ? fields.micros / 1000 * 1000 : fields.micros);
}

}  // namespace cowl
