// Java's arithmetic: integers wrap, and decimals round half up.
#include <cmath>
#include <numbers>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/strip.h>

#include "sql/functions/casts.h"
#include "sql/functions/java_times.h"

namespace cowl {
namespace {

BigDecimal Exact(const NativeRow& row, size_t i) { return {row.Unscaled(i), row.Scale(i)}; }

bool AreIntegers(const NativeRow& row) {
  return row.family(0) == Family::kInteger && row.family(1) == Family::kInteger &&
         row.result_family() == Family::kInteger;
}

// The arithmetic is called as `@add(a, b, is_flink, null of the result's type)`.
template <int kSign>
void AddNumbers(NativeRow& row) {
  if (AreIntegers(row)) return row.GiveInteger(row.Unscaled(0) + kSign * row.Unscaled(1));
  const int scale = std::max(row.Scale(0), row.Scale(1));
  GiveDecimal(
      row,
      {Exact(row, 0).Rescaled(scale).digits + kSign * Exact(row, 1).Rescaled(scale).digits, scale});
}

void MultiplyNumbers(NativeRow& row) {
  if (AreIntegers(row)) return row.GiveInteger(row.Unscaled(0) * row.Unscaled(1));
  GiveDecimal(row, {Exact(row, 0).digits * Exact(row, 1).digits, row.Scale(0) + row.Scale(1)});
}

// Spark gives null for a zero. Flink fails, or for a double gives what Java does.
bool CanDivide(const NativeRow& row) {
  const bool is_real = row.family(1) == Family::kReal;
  if (is_real ? row.Real(1) != 0 : row.Unscaled(1) != 0) return true;
  if (row.Integer(2) != 0 && !is_real) NativeRow::Fail("division by zero");
  return row.Integer(2) != 0;
}

void DivideNumbers(NativeRow& row) {
  if (!CanDivide(row)) return;
  if (row.result_family() == Family::kReal) return row.GiveReal(row.Real(0) / row.Real(1));
  if (AreIntegers(row)) return row.GiveInteger(row.Unscaled(0) / row.Unscaled(1));
  GiveDecimal(row, BigDecimal::Divide(Exact(row, 0), Exact(row, 1),
                                      duckdb::DecimalType::GetScale(row.result_type()),
                                      BigDecimal::kHalfUp));
}

void QuotientOfNumbers(NativeRow& row) {
  if (!CanDivide(row)) return;
  const BigDecimal whole = BigDecimal::Divide(Exact(row, 0), Exact(row, 1), 0, BigDecimal::kDown);
  if (whole.Unscaled(38)) row.GiveInteger(whole.LowBits());
}

template <bool kIsPositive>
void RemainderOfNumbers(NativeRow& row) {
  if (!CanDivide(row)) return;
  if (row.result_family() == Family::kReal) {
    const double rest = std::fmod(row.Real(0), row.Real(1));
    if (!kIsPositive || !(rest < 0)) return row.GiveReal(rest);
    const bool is_float = row.result_type().id() == duckdb::LogicalTypeId::FLOAT;
    const double sum = is_float ? static_cast<float>(rest + row.Real(1)) : rest + row.Real(1);
    return row.GiveReal(std::fmod(sum, row.Real(1)));
  }
  if (AreIntegers(row)) {
    const __int128 rest = row.Unscaled(0) % row.Unscaled(1);
    if (!kIsPositive || rest >= 0) return row.GiveInteger(rest);
    const bool is_long = row.result_type().id() == duckdb::LogicalTypeId::BIGINT;
    const __int128 sum = rest + row.Unscaled(1);
    return row.GiveInteger((is_long ? static_cast<int64_t>(sum) : static_cast<int32_t>(sum)) %
                           row.Unscaled(1));
  }
  const int scale = std::max(row.Scale(0), row.Scale(1));
  const BigDecimal::Digits divisor = Exact(row, 1).Rescaled(scale).digits;
  BigDecimal rest{Exact(row, 0).Rescaled(scale).digits % divisor, scale};
  if (kIsPositive && rest.digits < 0) rest.digits = (rest.digits + divisor) % divisor;
  row.result_family() == Family::kInteger ? row.GiveInteger(rest.LowBits())
                                          : GiveDecimal(row, rest);
}

void CompareExact(NativeRow& row) {
  const int scale = std::max(row.Scale(0), row.Scale(1));
  const int order =
      Exact(row, 0).Rescaled(scale).digits.compare(Exact(row, 1).Rescaled(scale).digits);
  row.GiveInteger(std::clamp(order, -1, 1));
}

// `@round(value, digits, the function's name, null of the result's type)`.
void RoundNumber(NativeRow& row) {
  const std::string_view name = row.Text(2);
  const BigDecimal::Rounding rounding = name == "round"      ? BigDecimal::kHalfUp
                                        : name == "bround"   ? BigDecimal::kHalfEven
                                        : name == "truncate" ? BigDecimal::kDown
                                        : name == "floor"    ? BigDecimal::kFloor
                                                             : BigDecimal::kCeiling;
  const bool is_real = row.family(0) == Family::kReal;
  if (is_real && !std::isfinite(row.Real(0))) return row.GiveReal(row.Real(0));
  const BigDecimal value = is_real ? BigDecimal::OfDouble(row.Real(0)) : Exact(row, 0);
  const int digits = std::clamp<int64_t>(row.Integer(1), -400, value.scale);
  const BigDecimal rounded = value.Rescaled(digits, rounding);
  if (is_real) return row.GiveReal(rounded.ToDouble());
  row.result_family() == Family::kInteger ? row.GiveInteger(rounded.LowBits())
                                          : GiveDecimal(row, rounded);
}

void NegateNumber(NativeRow& row) {
  row.family(0) == Family::kReal ? row.GiveReal(-row.Real(0)) : row.GiveInteger(-row.Unscaled(0));
}

void AbsOfNumber(NativeRow& row) {
  if (row.family(0) == Family::kReal) return row.GiveReal(std::abs(row.Real(0)));
  row.GiveInteger(row.Unscaled(0) < 0 ? -row.Unscaled(0) : row.Unscaled(0));
}

void SignOfNumber(NativeRow& row) {
  if (row.family(0) == Family::kReal)
    return row.GiveReal(row.Real(0) > 0 ? 1 : row.Real(0) < 0 ? -1 : row.Real(0));
  const BigDecimal sign{Exact(row, 0).digits.sign(), 0};
  row.family(0) == Family::kInteger ? row.GiveInteger(sign.LowBits()) : GiveDecimal(row, sign);
}

int BitsOfFirst(const NativeRow& row) {
  return 8 * duckdb::GetTypeIdSize(row.type(0).InternalType());
}

int ShiftOf(const NativeRow& row) { return row.Integer(1) & (BitsOfFirst(row) - 1); }

std::string InBase(uint64_t value, int base) {
  std::array<char, 64> text{};
  return absl::AsciiStrToUpper(
      std::string_view(text.begin(), std::to_chars(text.begin(), text.end(), value, base).ptr));
}

// Reads up to the first character that is no digit. Too many digits give all ones.
void ConvertBase(NativeRow& row) {
  const int64_t from = row.Integer(1);
  const int64_t to = row.Integer(2);
  std::string_view text = absl::StripAsciiWhitespace(row.Text(0));
  if (from < 2 || from > 36 || std::abs(to) < 2 || std::abs(to) > 36 || text.empty()) return;
  bool is_negative = absl::ConsumePrefix(&text, "-");
  uint64_t value = 0;
  if (std::from_chars(text.begin(), text.end(), value, from).ec == std::errc::result_out_of_range)
    value = UINT64_MAX;
  const bool is_high = static_cast<int64_t>(value) < 0;
  if (is_negative && to > 0) value = is_high ? UINT64_MAX : 0 - value;
  if (to < 0 && is_high) {
    value = 0 - value;
    is_negative = true;
  }
  row.GiveText((is_negative && to < 0 ? "-" : "") + InBase(value, std::abs(to)));
}

void WidthBucket(NativeRow& row) {
  const double value = row.Real(0);
  const double start = row.Real(1);
  const double end = row.Real(2);
  const int64_t count = row.Integer(3);
  if (count <= 0 || count == INT64_MAX || std::isnan(value) || start == end ||
      !std::isfinite(start) || !std::isfinite(end))
    return;
  const double sign = start < end ? 1 : -1;
  if (sign * value < sign * start) return row.GiveInteger(0);
  if (sign * value >= sign * end) return row.GiveInteger(count + 1);
  row.GiveInteger(static_cast<int64_t>(count * (value - start) / (end - start)) + 1);
}

std::string WithThousands(std::string number) {
  const int first = number.starts_with('-') ? 1 : 0;
  for (int end = std::min(number.find('.'), number.size()); end - 3 > first; end -= 3)
    number.insert(end - 3, ",");
  return number;
}

void FormatNumber(NativeRow& row) {
  const int64_t digits = row.Integer(1);
  if (digits < 0) return;
  if (digits > 340 || (row.family(0) == Family::kReal && !(std::abs(row.Real(0)) < 1e15)))
    NativeRow::Fail("format_number takes up to 340 digits, and doubles below 1e15");
  std::string text;
  if (row.family(0) == Family::kReal) {
    // Java rounds the exact value, but prints none of its digits past the shortest.
    const BigDecimal shortest = BigDecimal::OfDouble(row.Real(0));
    text = digits >= shortest.scale ? shortest.Rescaled(digits).ToString()
                                    : absl::StrFormat("%.*f", digits, row.Real(0));
  } else {
    text = Exact(row, 0).Rescaled(digits, BigDecimal::kHalfEven).ToString();
  }
  const bool is_negative =
      row.family(0) == Family::kReal ? std::signbit(row.Real(0)) : row.Unscaled(0) < 0;
  row.GiveText(WithThousands(is_negative && text[0] != '-' ? "-" + text : text));
}

// One `%` of Java's Formatter, without its argument's number.
std::string FormatArgument(NativeRow& row, size_t i, std::string_view flags, int precision,
                           char kind) {
  if (row.IsNull(i)) return std::string("null").substr(0, precision < 0 ? 4 : precision);
  const Family family = row.family(i);
  if (kind == 's' && family <= Family::kText && precision < 0) return CastToText(row, i, false, 0);
  if (kind == 'x' && family == Family::kInteger && row.Integer(i) >= 0)
    return absl::AsciiStrToLower(InBase(row.Integer(i), 16));
  std::string text;
  if (kind == 'd' && family == Family::kInteger) {
    text = absl::StrCat(row.Integer(i));
  } else if (kind == 'f' && family == Family::kReal && std::isfinite(row.Real(i))) {
    text = BigDecimal::OfDouble(row.Real(i)).Rescaled(precision < 0 ? 6 : precision).ToString();
    if (std::signbit(row.Real(i)) && text[0] != '-') text.insert(0, "-");
  } else {
    NativeRow::Fail(
        absl::StrFormat("the format %%%c of %s is not supported", kind, ShownType(row.type(i))));
  }
  if (absl::StrContains(flags, ',')) text = WithThousands(text);
  return absl::StrContains(flags, '+') && text[0] != '-' ? "+" + text : text;
}

void FormatArguments(NativeRow& row) {
  std::string_view format = row.Text(0);
  const auto take = [&](std::string_view characters) {
    const std::string_view taken = format.substr(0, format.find_first_not_of(characters));
    format.remove_prefix(taken.size());
    return taken;
  };
  const auto take_number = [&] {
    int number = -1;
    return absl::SimpleAtoi(take("0123456789"), &number) ? std::min(number, 1000) : -1;
  };
  std::string out;
  for (size_t next = 1; !format.empty();) {
    if (!absl::ConsumePrefix(&format, "%")) {
      out += format[0];
      format.remove_prefix(1);
      continue;
    }
    size_t index = 0;
    if (format.substr(std::min(format.find_first_not_of("0123456789"), format.size()))
            .starts_with('$')) {
      index = take_number();
      format.remove_prefix(1);
    }
    const std::string_view flags = take("-+0,");
    const int width = take_number();
    const int precision = absl::ConsumePrefix(&format, ".") ? take_number() : -1;
    const char kind = format.empty() ? '?' : format[0];
    format.remove_prefix(format.empty() ? 0 : 1);
    if (kind == '%' || kind == 'n') {
      out += kind == '%' ? '%' : '\n';
      continue;
    }
    if (index == 0) index = next++;
    if (index >= row.size()) NativeRow::Fail("a format has more places than it has arguments");
    std::string text = FormatArgument(row, index, flags, precision, kind);
    const int64_t missing = std::max<int64_t>(
        width - std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; }), 0);
    if (absl::StrContains(flags, '0') && !row.IsNull(index)) {
      text.insert(text[0] == '-' || text[0] == '+' ? 1 : 0, missing, '0');
    } else {
      text.insert(absl::StrContains(flags, '-') ? text.size() : 0, missing, ' ');
    }
    out += text;
  }
  row.GiveText(out);
}

// Spark's running moments, so that the last digits agree too.
template <bool kIsKurtosis>
void ShapeOfValues(NativeRow& row) {
  double n = 0;
  double mean = 0;
  double m2 = 0;
  double m3 = 0;
  double m4 = 0;
  const duckdb::Value values = row.ValueOf(0);
  for (const duckdb::Value& value : duckdb::ListValue::GetChildren(values)) {
    if (value.IsNull()) continue;
    const double delta = value.GetValue<double>() - mean;
    const double step = delta / ++n;
    mean += step;
    m2 += delta * (delta - step);
    m3 = m3 - 3 * step * m2 + delta * (delta * delta - step * step);
    m4 = m4 - 4 * step * m3 - 6 * (step * step) * m2 +
         delta * (delta * (delta * delta) - step * (step * step));
  }
  if (n == 0 || m2 == 0) return;
  row.GiveReal(kIsKurtosis ? n * m4 / (m2 * m2) - 3 : std::sqrt(n) * m3 / std::sqrt(m2 * m2 * m2));
}

template <double (*kFunction)(double)>
void OfOneReal(NativeRow& row) {
  row.GiveReal(kFunction(row.Real(0)));
}

// clang-format off
constexpr Native kNumberNatives[] = {
    {"add", Native::kAsLast, AddNumbers<1>},
    {"subtract", Native::kAsLast, AddNumbers<-1>},
    {"multiply", Native::kAsLast, MultiplyNumbers},
    {"divide", Native::kAsLast, DivideNumbers},
    {"quotient", Native::kAsLast, QuotientOfNumbers},
    {"remainder", Native::kAsLast, RemainderOfNumbers<false>},
    {"pmod", Native::kAsLast, RemainderOfNumbers<true>},
    {"compare_exact", Native::kInt, CompareExact},
    {"round", Native::kAsLast, RoundNumber},
    {"negate", Native::kAsFirst, NegateNumber},
    {"abs", Native::kAsFirst, AbsOfNumber},
    {"signum", Native::kAsFirst, SignOfNumber},
    {"floor_divide", Native::kBigInt, [](NativeRow& row) { row.GiveInteger(FloorDivide(row.Integer(0), row.Integer(1))); }},
    {"shiftleft", Native::kAsFirst, [](NativeRow& row) { row.GiveInteger(static_cast<uint64_t>(row.Integer(0)) << ShiftOf(row)); }},
    {"shiftright", Native::kAsFirst, [](NativeRow& row) { row.GiveInteger(row.Integer(0) >> ShiftOf(row)); }},
    {"shiftrightunsigned", Native::kAsFirst, [](NativeRow& row) {
       row.GiveInteger((row.Integer(0) & (UINT64_MAX >> (64 - BitsOfFirst(row)))) >> ShiftOf(row));
     }},
    {"bit", Native::kInt, [](NativeRow& row) {
       if (row.Integer(1) != ShiftOf(row)) NativeRow::Fail("bit_get is given a position that its type lacks");
       row.GiveInteger((row.Integer(0) >> ShiftOf(row)) & 1);
     }},
    {"bin", Native::kText, [](NativeRow& row) { row.GiveText(InBase(row.Integer(0), 2)); }},
    {"hex", Native::kText, [](NativeRow& row) { row.GiveText(InBase(row.Integer(0), 16)); }},
    {"conv", Native::kText, ConvertBase},
    {"width_bucket", Native::kBigInt, WidthBucket},
    {"format_number", Native::kText, FormatNumber},
    {"format", Native::kText, FormatArguments, 1},
    {"is_java_number", Native::kBoolean, [](NativeRow& row) { row.GiveInteger(!row.IsNull(0) && ParseJavaDouble(row.Text(0)) ? 1 : 0); }, 0},
    {"skewness", Native::kDouble, ShapeOfValues<false>},
    {"kurtosis", Native::kDouble, ShapeOfValues<true>},
    // DuckDB's own fail outside their domains, where Java gives NaN or an infinity.
    {"sin", Native::kDouble, OfOneReal<std::sin>},
    {"cos", Native::kDouble, OfOneReal<std::cos>},
    {"tan", Native::kDouble, OfOneReal<std::tan>},
    {"asin", Native::kDouble, OfOneReal<std::asin>},
    {"acos", Native::kDouble, OfOneReal<std::acos>},
    {"atan", Native::kDouble, OfOneReal<std::atan>},
    {"sinh", Native::kDouble, OfOneReal<std::sinh>},
    {"cosh", Native::kDouble, OfOneReal<std::cosh>},
    {"tanh", Native::kDouble, OfOneReal<std::tanh>},
    {"exp", Native::kDouble, OfOneReal<std::exp>},
    {"expm1", Native::kDouble, OfOneReal<std::expm1>},
    {"sqrt", Native::kDouble, OfOneReal<std::sqrt>},
    {"cbrt", Native::kDouble, OfOneReal<std::cbrt>},
    {"rint", Native::kDouble, OfOneReal<std::rint>},
    {"ln", Native::kDouble, OfOneReal<std::log>},
    {"log10", Native::kDouble, OfOneReal<std::log10>},
    {"log1p", Native::kDouble, OfOneReal<std::log1p>},
    {"log2", Native::kDouble, [](NativeRow& row) { row.GiveReal(std::log(row.Real(0)) / std::numbers::ln2); }},
    {"asinh", Native::kDouble, [](NativeRow& row) {
       const double x = row.Real(0);
       row.GiveReal(x == -HUGE_VAL ? x : std::log(x + std::sqrt(x * x + 1)));
     }},
    {"acosh", Native::kDouble, [](NativeRow& row) { row.GiveReal(std::log(row.Real(0) + std::sqrt(row.Real(0) * row.Real(0) - 1))); }},
    {"atanh", Native::kDouble, [](NativeRow& row) { row.GiveReal(0.5 * (std::log1p(row.Real(0)) - std::log1p(-row.Real(0)))); }},
    {"degrees", Native::kDouble, [](NativeRow& row) { row.GiveReal(row.Real(0) * (180 / std::numbers::pi)); }},
    {"radians", Native::kDouble, [](NativeRow& row) { row.GiveReal(row.Real(0) * (std::numbers::pi / 180)); }},
    {"atan2", Native::kDouble, [](NativeRow& row) { row.GiveReal(std::atan2(row.Real(0), row.Real(1))); }},
    {"hypot", Native::kDouble, [](NativeRow& row) { row.GiveReal(std::hypot(row.Real(0), row.Real(1))); }},
    {"pow", Native::kDouble, [](NativeRow& row) {
       const bool is_nan = std::abs(row.Real(0)) == 1 && !std::isfinite(row.Real(1));
       row.GiveReal(is_nan ? std::nan("") : std::pow(row.Real(0), row.Real(1)));
     }},
};
// clang-format on

}  // namespace

std::span<const Native> NumberNatives() { return kNumberNatives; }

}  // namespace cowl
