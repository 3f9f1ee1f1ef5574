#include "format/text_values.h"

#include <charconv>
#include <chrono>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_format.h>
#include <absl/strings/strip.h>
#include <absl/time/civil_time.h>
#include <arrow/api.h>

namespace cowl {
namespace {

constexpr int64_t kDayMicros = 86'400'000'000;

std::string_view TakeWhile(std::string_view& text, bool (*test)(unsigned char)) {
  const size_t length = std::find_if_not(text.begin(), text.end(), test) - text.begin();
  return std::exchange(text, text.substr(length)).substr(0, length);
}

std::string_view TakeDigits(std::string_view& text) { return TakeWhile(text, absl::ascii_isdigit); }

template <typename T>
std::optional<T> Exactly(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value)
                                                                  : std::nullopt;
}

// Returns whether it was a plain space, which phone numbers have too.
std::optional<bool> TakeGroupSeparator(std::string_view& text, DecimalMark mark) {
  for (const char* separator :
       {mark == DecimalMark::kPoint ? "," : ".", "'", "\xC2\xA0", "\xE2\x80\xAF"}) {
    if (absl::ConsumePrefix(&text, separator)) return false;
  }
  return absl::ConsumePrefix(&text, " ") ? std::optional(true) : std::nullopt;
}

// Also as accounts write it: (12.5) or 12.5-.
bool TakeMinus(std::string_view& text) {
  if (text.starts_with('(') && text.ends_with(')')) {
    text = text.substr(1, text.size() - 2);
    return true;
  }
  return absl::ConsumePrefix(&text, "-") || absl::ConsumePrefix(&text, "\xE2\x88\x92") ||
         absl::ConsumeSuffix(&text, "-");
}

int MonthOfName(std::string_view name) {
  constexpr std::array kMonths = {"january",   "february", "march",    "april",
                                  "may",       "june",     "july",     "august",
                                  "september", "october",  "november", "december"};
  for (int i = 0; i < kMonths.size() && name.size() >= 3; ++i) {
    if (absl::StartsWithIgnoreCase(kMonths[i], name)) return i + 1;
  }
  return 0;
}

std::optional<int64_t> TakeDays(std::string_view& text, DateOrder order, DateTime& result) {
  std::array<std::string_view, 3> parts;
  int named = -1;
  std::string_view separator;
  for (int i = 0; i < 3; ++i) {
    if (i > 0) {
      const size_t length = std::min(text.find_first_not_of("-/., "), text.size());
      if (length == 0 || length > 2) return std::nullopt;
      separator = std::exchange(text, text.substr(length)).substr(0, length);
    }
    parts[i] = TakeDigits(text);
    if (parts[i].empty() && i < 2 && std::exchange(named, i) < 0) {
      parts[i] = TakeWhile(text, absl::ascii_isalpha);
    }
    if (parts[i].empty()) return std::nullopt;
  }
  if (named < 0 && separator != "-" && separator != "/" && separator != ".") return std::nullopt;
  const bool year_first = named != 0 && parts[0].size() == 4;
  // Nobody puts the month first between dots.
  const bool month_first = named == 0 || (named < 0 && !year_first && separator != "." &&
                                          order == DateOrder::kMonthFirst);
  const std::string_view year_text = parts[year_first ? 0 : 2];
  const std::string_view month_text = parts[month_first ? 0 : 1];
  const std::string_view day_text = parts[year_first ? 2 : month_first ? 1 : 0];
  result.short_year = year_text.size() == 2 && (separator == "/" || named >= 0);
  if ((year_text.size() != 4 && !result.short_year) || day_text.size() > 2) return std::nullopt;
  const int month = named >= 0 ? MonthOfName(month_text) : Exactly<int>(month_text).value_or(0);
  const int day = Exactly<int>(day_text).value_or(0);
  const absl::CivilDay date(*Exactly<int>(year_text), month, day);
  if (date.month() != month || date.day() != day) return std::nullopt;
  return date - absl::CivilDay(1970, 1, 1);
}

// The quick way for the spelling that nearly all times have. Unset for any other.
std::optional<DateTime> ParseIsoTime(std::string_view text) {
  constexpr size_t kWholeSeconds = sizeof("2024-01-31 09:30:00") - 1;
  const bool has_offset = absl::ConsumeSuffix(&text, "Z");
  if (text.size() < kWholeSeconds || text.size() > kWholeSeconds + 7 || text[4] != '-' ||
      text[7] != '-' || (text[10] != ' ' && text[10] != 'T') || text[13] != ':' ||
      text[16] != ':' || (text.size() > kWholeSeconds && text[kWholeSeconds] != '.'))
    return std::nullopt;
  bool are_digits = true;
  std::array<char, kWholeSeconds + 7> padded;
  padded.fill('0');
  std::ranges::copy(text, padded.begin());
  const auto number = [&](size_t first, size_t count) __attribute__((always_inline)) {
    unsigned value = 0;
#pragma GCC unroll 6
    for (size_t i = first; i < first + count; ++i) {
      const unsigned digit = padded[i] - '0';
      are_digits &= digit <= 9;
      value = value * 10 + digit;
    }
    return value;
  };
  const std::chrono::year_month_day day(std::chrono::year(static_cast<int>(number(0, 4))),
                                        std::chrono::month(number(5, 2)),
                                        std::chrono::day(number(8, 2)));
  const std::array<int64_t, 4> clock = {number(11, 2), number(14, 2), number(17, 2), number(20, 6)};
  if (!are_digits || !day.ok() || clock[0] > 23 || clock[1] > 59 || clock[2] > 59)
    return std::nullopt;
  const int64_t days = std::chrono::sys_days(day).time_since_epoch().count();
  return DateTime{
      days * kDayMicros + ((clock[0] * 60 + clock[1]) * 60 + clock[2]) * 1'000'000 + clock[3],
      /*has_time=*/true, has_offset};
}

std::optional<int64_t> TakeClock(std::string_view& text, DateTime& result) {
  std::array<int, 3> parts = {};
  for (int i = 0; i < 3; ++i) {
    if (i > 0 && !absl::ConsumePrefix(&text, ":")) {
      if (i == 2) break;
      return std::nullopt;
    }
    parts[i] = Exactly<int>(TakeDigits(text)).value_or(99);
  }
  std::string fraction;
  if (absl::ConsumePrefix(&text, ".") || absl::ConsumePrefix(&text, ","))
    fraction = TakeDigits(text);
  result.too_precise = fraction.find_first_not_of('0', 6) != std::string::npos;
  fraction.resize(6, '0');
  text = absl::StripLeadingAsciiWhitespace(text);
  if (absl::StartsWithIgnoreCase(text, "AM") || absl::StartsWithIgnoreCase(text, "PM")) {
    if (parts[0] > 12) return std::nullopt;
    parts[0] = parts[0] % 12 + (absl::ascii_toupper(text[0]) == 'P' ? 12 : 0);
    text = absl::StripLeadingAsciiWhitespace(text.substr(2));
  }
  if (parts[0] > 23 || parts[1] > 59 || parts[2] > 59) return std::nullopt;
  return ((parts[0] * 60 + parts[1]) * 60 + parts[2]) * int64_t{1'000'000} +
         *Exactly<int>(fraction);
}

// The rest of the text as an offset, in microseconds.
std::optional<int64_t> ParseOffset(std::string_view text) {
  if (text == "Z" || text == "UTC" || text == "GMT") return 0;
  const bool negative = absl::ConsumePrefix(&text, "-");
  if (!negative && !absl::ConsumePrefix(&text, "+")) return std::nullopt;
  const int hours = Exactly<uint8_t>(text.substr(0, 2)).value_or(99);
  text = absl::StripPrefix(text.substr(std::min<size_t>(text.size(), 2)), ":");
  const int minutes = text.empty() ? 0 : Exactly<uint8_t>(text).value_or(99);
  if (hours > 23 || minutes > 59) return std::nullopt;
  return (negative ? -1 : 1) * (hours * 60 + minutes) * int64_t{60'000'000};
}

template <typename Builder, typename T>
Status Put(arrow::ArrayBuilder& builder, T value) {
  return static_cast<Builder&>(builder).Append(value);
}

template <typename Builder>
Status AppendInteger(std::string_view text, const Spelling& spelling,
                     arrow::ArrayBuilder& builder) {
  using T = typename Builder::value_type;
  if (const std::optional<T> value = Exactly<T>(text)) return Put<Builder>(builder, *value);
  const std::optional<PlainNumber> number = ParseNumber(text, spelling.mark);
  if (!number) return Status::Invalid("it is not a number");
  const std::string_view plain = number->text;
  const size_t point = std::min(plain.find('.'), plain.size());
  if (number->needs_double || plain.find_first_not_of('0', point + 1) != std::string_view::npos) {
    return Status::Invalid("it is not a whole number");
  }
  const std::optional<T> value = Exactly<T>(plain.substr(0, point));
  return value ? Put<Builder>(builder, *value) : Status::Invalid("it is out of range");
}

template <typename Builder>
Status AppendReal(std::string_view text, const Spelling& spelling, arrow::ArrayBuilder& builder) {
  using T = typename Builder::value_type;
  if (spelling.mark == DecimalMark::kPoint && text.find('.') != std::string_view::npos) {
    if (const std::optional<T> value = Exactly<T>(text)) return Put<Builder>(builder, *value);
  }
  const std::optional<PlainNumber> number = ParseNumber(text, spelling.mark);
  if (!number) return Status::Invalid("it is not a number");
  const std::optional<T> value = Exactly<T>(number->text);
  if (!value) return Status::Invalid("it is out of range");
  if (number->is_integer && number->significant_digits > std::numeric_limits<T>::digits10 &&
      !number->looks_like_code && absl::StrFormat("%.0f", *value) != number->text) {
    return Status::Invalid("it would be rounded");
  }
  return Put<Builder>(builder, *value);
}

Status AppendDecimal(std::string_view text, const Spelling& spelling,
                     const arrow::DecimalType& type, arrow::ArrayBuilder& builder) {
  const std::optional<PlainNumber> number = ParseNumber(text, spelling.mark);
  arrow::Decimal256 value;
  int32_t precision = 0;
  int32_t scale = 0;
  if (!number || !arrow::Decimal256::FromString(number->text, &value, &precision, &scale).ok()) {
    return Status::Invalid("it is not a number");
  }
  if (precision > 76 || std::abs(scale) > 38) return Status::Invalid("it has too many digits");
  const auto scaled = value.Rescale(scale, type.scale());
  if (!scaled.ok()) return Status::Invalid("it would be rounded");
  if (!scaled->FitsInPrecision(type.precision())) return Status::Invalid("it is out of range");
  const auto words = scaled->little_endian_array();
  return Put<arrow::Decimal128Builder>(builder,
                                       arrow::Decimal128(static_cast<int64_t>(words[1]), words[0]));
}

Status AppendTemporal(std::string_view text, const Spelling& spelling, const arrow::DataType& type,
                      arrow::ArrayBuilder& builder) {
  std::optional<DateTime> value;
  if (arrow::is_time(type.id())) {
    value.emplace();
    value->micros = TakeClock(text, *value).value_or(-1);
    if (value->micros < 0 || !text.empty()) return Status::Invalid("it is not a time of day");
  } else {
    value = ParseDateTime(text, spelling.order.value_or(DateOrder::kDayFirst));
    const auto other = spelling.order ? value : ParseDateTime(text, DateOrder::kMonthFirst);
    if (value && other && value->micros != other->micros) {
      return Status::Invalid(
          "its day and month could be either way round; put the year first, or for a file give "
          "--date-order");
    }
    if (!value) value = other;
  }
  if (!value)
    return Status::Invalid("it is not a date; write it as 2024-01-31 or 2024-01-31 09:30:00");
  if (value->short_year)
    return Status::Invalid("its year lacks the century; write all four digits");
  int64_t unit = type.id() == arrow::Type::DATE32   ? kDayMicros
                 : type.id() == arrow::Type::TIME32 ? 1000
                                                    : 1;
  if (type.id() == arrow::Type::TIMESTAMP &&
      static_cast<const arrow::TimestampType&>(type).unit() == arrow::TimeUnit::MILLI) {
    unit = 1000;
  }
  if (value->micros % unit != 0) return Status::Invalid("its time would be cut short");
  const int64_t count = value->micros / unit;
  switch (type.id()) {
    case arrow::Type::DATE32:
      return Put<arrow::Date32Builder>(builder, static_cast<int32_t>(count));
    case arrow::Type::TIME32:
      return Put<arrow::Time32Builder>(builder, static_cast<int32_t>(count));
    case arrow::Type::TIME64:
      return Put<arrow::Time64Builder>(builder, count);
    default:
      return Put<arrow::TimestampBuilder>(builder, count);
  }
}

}  // namespace

std::optional<PlainNumber> ParseNumber(std::string_view text, DecimalMark mark) {
  PlainNumber number;
  if (TakeMinus(text)) {
    number.text = "-";
  } else {
    number.looks_like_code = absl::ConsumePrefix(&text, "+");
  }
  if (text == "NaN" || text == "nan" || text == "inf" || text == "Infinity") {
    return PlainNumber{.text = number.text.append(text), .is_integer = false, .needs_double = true};
  }
  const size_t sign = number.text.size();
  const std::string_view lead = TakeDigits(text);
  number.text.append(lead);
  number.looks_like_code |= lead.size() > 1 && lead[0] == '0';
  while (const std::optional<bool> spaced = TakeGroupSeparator(text, mark)) {
    const std::string_view group = TakeDigits(text);
    if (lead.empty() || lead.size() > 3 || lead[0] == '0' || group.size() != 3) return std::nullopt;
    number.text.append(group);
    number.grouped = true;
    number.looks_like_code |= *spaced;
  }
  number.whole_digits = static_cast<int>(number.text.size() - sign);
  if (absl::ConsumePrefix(&text, mark == DecimalMark::kPoint ? "." : ",")) {
    const std::string_view fraction = TakeDigits(text);
    number.text.append(".").append(fraction);
    number.fraction_digits = static_cast<int>(fraction.size());
    number.is_integer = false;
  }
  if (number.whole_digits + number.fraction_digits == 0) return std::nullopt;
  if (const size_t first = number.text.find_first_not_of("-0."); first != std::string::npos) {
    const size_t last = number.text.find_last_not_of("0.");
    const size_t point = number.text.find('.');
    number.significant_digits =
        static_cast<int>(last - first + 1 - (first < point && point < last));
  }
  if (text.empty()) return number;
  number.text.append(text);
  if (!absl::ConsumePrefix(&text, "e") && !absl::ConsumePrefix(&text, "E")) return std::nullopt;
  if (!absl::ConsumePrefix(&text, "-")) absl::ConsumePrefix(&text, "+");
  if (TakeDigits(text).empty() || !text.empty()) return std::nullopt;
  number.is_integer = false;
  number.needs_double = true;
  return number;
}

std::optional<DateTime> ParseDateTime(std::string_view text, DateOrder order) {
  if (const std::optional<DateTime> usual = ParseIsoTime(text)) return usual;
  DateTime result;
  const std::optional<int64_t> days = TakeDays(text, order, result);
  if (!days) return std::nullopt;
  result.micros = *days * kDayMicros;
  if (text.empty()) return result;
  absl::ConsumePrefix(&text, ",");
  if (!absl::ConsumePrefix(&text, "T") && !absl::ConsumePrefix(&text, " ")) return std::nullopt;
  const std::optional<int64_t> clock = TakeClock(text, result);
  const std::optional<int64_t> offset = text.empty() ? 0 : ParseOffset(text);
  if (!clock || !offset) return std::nullopt;
  result.has_time = true;
  result.has_offset = !text.empty();
  result.micros += *clock - *offset;
  return result;
}

std::optional<bool> ParseBoolean(std::string_view text) {
  if (absl::EqualsIgnoreCase(text, "true")) return true;
  if (absl::EqualsIgnoreCase(text, "false")) return false;
  return std::nullopt;
}

bool IsNullWord(std::string_view text) {
  return text.empty() || text == "\\N" || absl::EqualsIgnoreCase(text, "null") || text == "NA" ||
         absl::EqualsIgnoreCase(text, "N/A") || text == "#N/A" || text == "None";
}

Status AppendText(std::string_view text, const Spelling& spelling, const arrow::DataType& type,
                  arrow::ArrayBuilder& builder) {
  if (arrow::is_binary_like(type.id())) return Put<arrow::BinaryBuilder>(builder, text);
  text = absl::StripAsciiWhitespace(text);
  switch (type.id()) {
    case arrow::Type::BOOL:
      for (const auto& [value, words] :
           {std::pair(true, std::array{"true", "t", "yes", "y", "1"}),
            std::pair(false, std::array{"false", "f", "no", "n", "0"})}) {
        const auto is_it = [&](const char* word) { return absl::EqualsIgnoreCase(text, word); };
        if (std::ranges::any_of(words, is_it)) return Put<arrow::BooleanBuilder>(builder, value);
      }
      return Status::Invalid("it is neither true nor false");
    case arrow::Type::INT32:
      return AppendInteger<arrow::Int32Builder>(text, spelling, builder);
    case arrow::Type::INT64:
      return AppendInteger<arrow::Int64Builder>(text, spelling, builder);
    case arrow::Type::FLOAT:
      return AppendReal<arrow::FloatBuilder>(text, spelling, builder);
    case arrow::Type::DOUBLE:
      return AppendReal<arrow::DoubleBuilder>(text, spelling, builder);
    case arrow::Type::DECIMAL128:
      return AppendDecimal(text, spelling, static_cast<const arrow::DecimalType&>(type), builder);
    default:
      if (!arrow::is_temporal(type.id())) return Status::Invalid("it is not a list or an object");
      return AppendTemporal(text, spelling, type, builder);
  }
}

}  // namespace cowl
