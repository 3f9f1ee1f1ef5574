#include "cdc/value_column.h"

#include <charconv>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <arrow/api.h>

#include "format/text_values.h"

namespace cowl {
namespace {

using arrow::Type;

constexpr int64_t kMillion = 1'000'000;
constexpr int64_t kDaySeconds = 86'400;

template <typename T>
bool ParseWhole(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end();
}

// Negative if there is none.
int64_t TakeNumber(std::string_view& text, size_t most_digits) {
  size_t digits = 0;
  int64_t number = 0;
  for (; digits < std::min(text.size(), most_digits) && absl::ascii_isdigit(text[digits]); ++digits)
    number = number * 10 + (text[digits] - '0');
  text.remove_prefix(digits);
  return digits == 0 ? -1 : number;
}

int64_t TakeAfter(std::string_view& text, const char* mark) {
  return absl::ConsumePrefix(&text, mark) ? TakeNumber(text, 2) : -1;
}

// Negative unless it is a time of day.
int64_t TakeMicrosOfDay(std::string_view& text) {
  const int64_t hour = TakeNumber(text, 3);
  const int64_t minute = TakeAfter(text, ":");
  const int64_t second = TakeAfter(text, ":");
  int64_t fraction = 0;
  if (absl::ConsumePrefix(&text, ".")) {
    const size_t before = text.size();
    fraction = TakeNumber(text, 6);
    for (size_t digits = before - text.size(); digits < 6; ++digits) fraction *= 10;
  }
  if (std::min({hour, minute, second, fraction}) < 0 || hour > 23 || minute > 59 || second > 59)
    return -1;
  return (hour * 3600 + minute * 60 + second) * kMillion + fraction;
}

// Without its point, its exponent and the zeros at its ends.
std::string SignificantDigits(std::string_view number) {
  std::string digits;
  std::ranges::copy_if(number.substr(0, number.find('e')), std::back_inserter(digits),
                       absl::ascii_isdigit);
  digits.erase(digits.find_last_not_of('0') + 1);
  return digits.erase(0, digits.find_first_not_of('0'));
}

// Whether the nearest number of that type is printed with the same digits.
template <typename Real>
bool StandsForItself(std::string_view decimal) {
  Real value = 0;
  std::array<char, 32> text;
  return ParseWhole(decimal, value) &&
         SignificantDigits(
             {text.begin(),
              std::to_chars(text.begin(), text.end(), value, std::chars_format::scientific).ptr}) ==
             SignificantDigits(decimal);
}

// Before the point, and after it.
std::optional<std::pair<int, int>> DigitsOf(const arrow::DataType& type) {
  if (type.id() == Type::BOOL) return std::pair(0, 0);
  if (type.id() == Type::INT32) return std::pair(10, 0);
  if (type.id() == Type::INT64) return std::pair(19, 0);
  if (!arrow::is_decimal(type.id())) return std::nullopt;
  const auto& decimal = static_cast<const arrow::DecimalType&>(type);
  return std::pair(decimal.precision() - decimal.scale(), decimal.scale());
}

}  // namespace

bool IsInstant(const arrow::DataType& type) {
  return type.id() == Type::TIMESTAMP &&
         !static_cast<const arrow::TimestampType&>(type).timezone().empty();
}

ValueColumn::ValueColumn(arrow::ArrayBuilder& builder, ValueRules& rules)
    : builder_(&builder), type_(builder.type()), id_(type_->id()), rules_(&rules) {
  if (id_ == Type::LIST)
    items_.emplace_back(*static_cast<arrow::ListBuilder&>(builder).value_builder(), rules);
}

Status ValueColumn::Unholdable(std::string_view why) {
  if (!rules_->nulls_unholdable) return Status::Invalid(why);
  ++rules_->nulled;
  return AppendNull();
}

Status ValueColumn::BeginList() {
  if (id_ != Type::LIST) return Status::Invalid("it has more dimensions than are declared");
  return static_cast<arrow::ListBuilder*>(builder_)->Append();
}

Status ValueColumn::AppendSpelling(std::string_view text) {
  const Status status = cowl::AppendText(text, {}, *type_, *builder_);
  return status.IsInvalid() ? Unholdable(status.message()) : status;
}

Status ValueColumn::AppendInteger(int64_t value) {
  if (id_ == Type::INT64) return Put<arrow::Int64Builder>(value);
  if (id_ == Type::INT32 && std::in_range<int32_t>(value))
    return Put<arrow::Int32Builder>(static_cast<int32_t>(value));
  return AppendSpelling(absl::AlphaNum(value).Piece());
}

Status ValueColumn::AppendUnsigned(uint64_t value) {
  return std::in_range<int64_t>(value) ? AppendInteger(static_cast<int64_t>(value))
                                       : AppendSpelling(absl::AlphaNum(value).Piece());
}

Status ValueColumn::AppendReal(double value, bool is_float) {
  if (id_ == Type::DOUBLE) return Put<arrow::DoubleBuilder>(value);
  if (id_ == Type::FLOAT) {
    const auto narrow = static_cast<float>(value);
    return narrow == value || std::isnan(value) ? Put<arrow::FloatBuilder>(narrow)
                                                : Unholdable("a float would round it");
  }
  if (std::isnan(value)) return AppendSpelling("NaN");
  if (std::isinf(value)) return AppendSpelling(value < 0 ? "-Infinity" : "Infinity");
  std::array<char, 32> text;
  const auto [end, error] = is_float
                                ? std::to_chars(text.begin(), text.end(), static_cast<float>(value))
                                : std::to_chars(text.begin(), text.end(), value);
  return AppendSpelling({text.begin(), end});
}

// Most have few digits, and no more than the declared ones after the point.
Status ValueColumn::AppendDecimal(std::string_view text) {
  const auto& type = static_cast<const arrow::DecimalType&>(*type_);
  std::string_view rest = text;
  const bool is_negative = absl::ConsumePrefix(&rest, "-");
  if (rest.size() > 18) return AppendSpelling(text);
  const size_t whole_digits = std::min(rest.find('.'), rest.size());
  int64_t value = TakeNumber(rest, 18);
  absl::ConsumePrefix(&rest, ".");

  if (value < 0 || rest.size() > type.scale() || whole_digits + type.scale() > 38 ||
      !std::ranges::all_of(rest, absl::ascii_isdigit))
    return AppendSpelling(text);
  for (const char digit : rest) value = value * 10 + (digit - '0');
  const arrow::Decimal128 exact =
      arrow::Decimal128(is_negative ? -value : value)
          .IncreaseScaleBy(type.scale() - static_cast<int>(rest.size()));
  return exact.FitsInPrecision(type.precision()) ? Put<arrow::Decimal128Builder>(exact)
                                                 : AppendSpelling(text);
}

Status ValueColumn::AppendClock(std::string_view text) {
  const int64_t micros = TakeMicrosOfDay(text);
  return micros < 0 || !text.empty() ? Unholdable("it is not a time of day")
                                     : Put<arrow::Time64Builder>(micros);
}

Status ValueColumn::AppendMoment(std::string_view text, bool is_instant) {
  const bool is_before_christ = absl::ConsumeSuffix(&text, " BC");
  absl::ConsumeSuffix(&text, "+00");
  const int64_t year = TakeNumber(text, 7);
  const int64_t month = TakeAfter(text, "-");
  const int64_t day = TakeAfter(text, "-");
  int64_t micros = absl::ConsumePrefix(&text, " ") ? TakeMicrosOfDay(text) : 0;
  if (std::min({year, month, day, micros}) < 0 || !text.empty())
    return Unholdable("it is not a point in time");
  absl::CivilDay date(is_before_christ ? 1 - year : year, month, day);
  if (date.month() != month || date.day() != day) {
    if (year + month + day + micros > 0) return Unholdable("it is no day of the calendar");
    if (!rules_->zero_date) {
      ++rules_->nulled;
      return AppendNull();
    }
    date = *rules_->zero_date;
    micros = 0;
    is_instant = IsInstant(*type_);
  }
  int64_t seconds = (date - absl::CivilDay(1970)) * kDaySeconds + micros / kMillion;
  if (is_instant && !IsInstant(*type_))
    seconds += rules_->zone.At(absl::FromUnixSeconds(seconds)).offset;
  if (!is_instant && IsInstant(*type_))
    seconds = absl::ToUnixSeconds(rules_->zone.At(absl::CivilSecond(1970) + seconds).pre);
  if (id_ == Type::DATE32) {
    if (seconds % kDaySeconds != 0 || micros % kMillion != 0)
      return Unholdable("it has a time of day");
    if (std::in_range<int32_t>(seconds / kDaySeconds))
      return Put<arrow::Date32Builder>(static_cast<int32_t>(seconds / kDaySeconds));
  }
  if (id_ == Type::DATE32 || std::abs(seconds) >= INT64_MAX / kMillion)
    return Unholdable("it is too far from now");
  return Put<arrow::TimestampBuilder>(seconds * kMillion + micros % kMillion);
}

Status ValueColumn::AppendText(const arrow::DataType& source, std::string_view text) {
  const Type::type from = source.id();
  if (from == Type::INT32 || from == Type::INT64 ||
      (arrow::is_decimal(from) && arrow::is_integer(id_))) {
    if (int64_t whole = 0; ParseWhole(text, whole)) return AppendInteger(whole);
  } else if (from == Type::BOOL) {
    if (id_ != Type::STRING) return AppendInteger(text == "t" ? 1 : 0);
    text = text == "t" ? "true" : "false";
  } else if (float narrow = 0; from == Type::FLOAT && ParseWhole(text, narrow)) {
    return AppendReal(narrow, /*is_float=*/true);
  } else if (double real = 0; from == Type::DOUBLE && ParseWhole(text, real)) {
    return AppendReal(real, /*is_float=*/false);
  }
  if (arrow::is_decimal(from) && arrow::is_floating(id_) &&
      !(id_ == Type::FLOAT ? StandsForItself<float>(text) : StandsForItself<double>(text)))
    return Unholdable("it would be rounded");
  switch (id_) {
    case Type::STRING:
    case Type::BINARY:
      return Put<arrow::BinaryBuilder>(text);
    case Type::DECIMAL128:
      return AppendDecimal(text);
    case Type::DATE32:
    case Type::TIMESTAMP:
      return arrow::is_temporal(from) ? AppendMoment(text, IsInstant(source))
                                      : AppendSpelling(text);
    case Type::TIME64:
      return AppendClock(text);
    default:
      return AppendSpelling(text);
  }
}

Fit FitOf(const arrow::DataType& source, const arrow::DataType& declared) {
  const Type::type from = source.id();
  const Type::type to = declared.id();
  if (to == Type::STRING) return from == Type::BINARY ? Fit::kSome : Fit::kAll;
  // An array's type does not say how many dimensions its values have.
  if (from == Type::LIST && to == Type::LIST) {
    const arrow::DataType& item = *declared.field(0)->type();
    return FitOf(item.id() == Type::LIST ? source : *source.field(0)->type(), item);
  }
  if (arrow::is_nested(from) || arrow::is_nested(to)) return Fit::kNone;
  if (from == Type::STRING) return to == Type::BINARY ? Fit::kAll : Fit::kSome;
  const auto have = DigitsOf(source);
  const auto room = DigitsOf(declared);
  if (have && room) {
    const int whole =
        arrow::is_integer(to) && !arrow::is_integer(from) ? room->first - 1 : room->first;
    return have->first <= whole && have->second <= room->second ? Fit::kAll : Fit::kSome;
  }
  if (from == to || (from == Type::DATE32 && to == Type::TIMESTAMP) ||
      (arrow::is_time(from) && arrow::is_time(to)) ||
      (to == Type::DOUBLE && (from == Type::FLOAT || from == Type::INT32)))
    return Fit::kAll;
  const bool are_numbers = (have || arrow::is_floating(from)) && (room || arrow::is_floating(to));
  return are_numbers || (from == Type::TIMESTAMP && to == Type::DATE32) ? Fit::kSome : Fit::kNone;
}

std::string SuggestType(const arrow::DataType& source) {
  static const std::map<Type::type, std::string> names = {
      {Type::BOOL, "BOOLEAN"}, {Type::INT32, "INT"},     {Type::INT64, "BIGINT"},
      {Type::FLOAT, "FLOAT"},  {Type::DOUBLE, "DOUBLE"}, {Type::BINARY, "BYTES"},
      {Type::DATE32, "DATE"},  {Type::TIME64, "TIME"},   {Type::TIMESTAMP, "TIMESTAMP"}};
  if (source.id() == Type::LIST) return "ARRAY<" + SuggestType(*source.field(0)->type()) + ">";
  if (source.id() == Type::DECIMAL128) {
    const auto& decimal = static_cast<const arrow::DecimalType&>(source);
    return absl::StrCat("DECIMAL(", decimal.precision(), ", ", decimal.scale(), ")");
  }
  if (IsInstant(source)) return "TIMESTAMP_LTZ";
  return names.contains(source.id()) ? names.at(source.id()) : "STRING";
}

TypePtr DecimalTypeOf(int digits, int scale) {
  const int precision = std::max(digits - std::min(scale, 0), scale);
  return digits <= 0 || precision > 38 ? arrow::decimal256(76, 38)
                                       : arrow::decimal128(precision, std::max(scale, 0));
}

}  // namespace cowl
