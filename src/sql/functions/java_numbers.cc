#include "sql/functions/java_numbers.h"

#include <charconv>
#include <cmath>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

namespace cowl {
namespace {

using Digits = BigDecimal::Digits;

// No decimal or double needs more, and a text of a million digits must not take long.
constexpr int kMaxDigits = 1100;

Digits PowerOfTen(int exponent) {
  static const std::vector<Digits> small = [] {
    std::vector<Digits> powers = {1};
    while (powers.size() < 120) powers.push_back(powers.back() * 10);
    return powers;
  }();
  return exponent < small.size() ? small[exponent]
                                 : boost::multiprecision::pow(Digits(10), exponent);
}

Digits RoundedQuotient(const Digits& a, const Digits& b, BigDecimal::Rounding rounding) {
  Digits quotient;
  Digits remainder;
  boost::multiprecision::divide_qr(a, b, quotient, remainder);
  if (remainder == 0) return quotient;
  const int sign = a.sign() * b.sign();
  const int half = Digits(abs(remainder) * 2).compare(abs(b));
  const bool goes_out =
      rounding == BigDecimal::kHalfUp     ? half >= 0
      : rounding == BigDecimal::kHalfEven ? half > 0 || (half == 0 && quotient % 2 != 0)
      : rounding == BigDecimal::kFloor    ? sign < 0
                                          : rounding == BigDecimal::kCeiling && sign > 0;
  return goes_out ? quotient + sign : quotient;
}

// Java before 19 prints a large whole number with all but the digits that its type surely lacks.
std::string DigitsOfWhole(double value, int lost_bits) {
  const auto lost = static_cast<int>(std::max(lost_bits - 2, 0) * std::log10(2));
  const auto unit = static_cast<uint64_t>(std::pow(10, lost));
  std::string digits = absl::StrCat((static_cast<uint64_t>(std::abs(value)) + unit / 2) / unit);
  const size_t exponent = digits.size() - 1 + lost;
  digits.resize(digits.find_last_not_of('0') + 1);
  if (digits.size() > 1) digits.insert(1, ".");
  return absl::StrCat(value < 0 ? "-" : "", digits, "e+", exponent);
}

// Such as 1.25e+02.
std::string ShortestDigits(double value, bool is_float) {
  const int lost_bits = value == 0 ? 0 : std::ilogb(value) + 1 - (is_float ? 24 : 53);
  if (lost_bits > 0 && std::abs(value) < 0x1p63) return DigitsOfWhole(value, lost_bits);
  std::array<char, 40> text{};
  const auto end =
      is_float ? std::to_chars(text.begin(), text.end(), static_cast<float>(value),
                               std::chars_format::scientific)
               : std::to_chars(text.begin(), text.end(), value, std::chars_format::scientific);
  return {text.begin(), end.ptr};
}

}  // namespace

std::optional<BigDecimal> BigDecimal::Parse(std::string_view text) {
  const bool is_negative = absl::ConsumePrefix(&text, "-");
  if (!is_negative) absl::ConsumePrefix(&text, "+");
  int64_t exponent = 0;
  if (const size_t mark = text.find_first_of("eE"); mark != std::string_view::npos) {
    int given = 0;
    if (text.substr(mark).find_first_of(" \t\r\n") != std::string_view::npos ||
        !absl::SimpleAtoi(text.substr(mark + 1), &given))
      return std::nullopt;
    exponent = given;
    text = text.substr(0, mark);
  }
  BigDecimal number;
  bool has_point = false;
  bool has_digit = false;
  int significant = 0;
  for (const char c : text) {
    if (c == '.' && !std::exchange(has_point, true)) continue;
    if (!absl::ascii_isdigit(c)) return std::nullopt;
    has_digit = true;
    if (significant > 0 || c != '0') ++significant;
    if (significant <= kMaxDigits) number.digits = number.digits * 10 + (c - '0');
    exponent += (significant > kMaxDigits ? 1 : 0) - (has_point ? 1 : 0);
  }
  if (!has_digit) return std::nullopt;
  exponent = std::clamp<int64_t>(exponent, -3 * kMaxDigits, kMaxDigits);
  if (exponent > 0) number.digits *= PowerOfTen(exponent);
  number.scale = std::max<int64_t>(-exponent, 0);
  if (is_negative) number.digits = -number.digits;
  return number;
}

BigDecimal BigDecimal::OfDouble(double value) { return *Parse(ShortestDigits(value, false)); }

BigDecimal BigDecimal::Divide(const BigDecimal& a, const BigDecimal& b, int scale,
                              Rounding rounding) {
  const int shift = scale + b.scale - a.scale;
  return {RoundedQuotient(a.digits * PowerOfTen(std::max(shift, 0)),
                          b.digits * PowerOfTen(std::max(-shift, 0)), rounding),
          scale};
}

BigDecimal BigDecimal::Rescaled(int to, Rounding rounding) const {
  if (to >= scale) return {digits * PowerOfTen(to - scale), to};
  const Digits rounded = RoundedQuotient(digits, PowerOfTen(scale - to), rounding);
  return to >= 0 ? BigDecimal{rounded, to} : BigDecimal{rounded * PowerOfTen(-to), 0};
}

std::optional<__int128> BigDecimal::Unscaled(int precision) const {
  if (abs(digits) >= PowerOfTen(precision)) return std::nullopt;
  return static_cast<__int128>(digits);
}

int64_t BigDecimal::LowBits() const {
  const Digits whole = Rescaled(0, kDown).digits;
  const auto low = static_cast<uint64_t>(abs(whole) & UINT64_MAX);
  return static_cast<int64_t>(whole < 0 ? 0 - low : low);
}

double BigDecimal::ToDouble() const {
  // Both are exact as doubles, so their quotient is rounded once.
  if (scale <= 22 && abs(digits) < (int64_t{1} << 53))
    return static_cast<double>(static_cast<int64_t>(digits)) / std::pow(10.0, scale);
  return *ParseJavaDouble(ToString());
}

std::string BigDecimal::ToString() const {
  std::string text = abs(digits).str();
  if (scale > 0) {
    text.insert(0, std::max<int64_t>(scale + 1 - std::ssize(text), 0), '0');
    text.insert(text.size() - scale, ".");
  }
  return digits < 0 ? "-" + text : text;
}

std::string BigDecimal::ToJavaString() const {
  std::string text = abs(digits).str();
  const int64_t exponent = std::ssize(text) - 1 - scale;
  if (exponent >= -6) return ToString();
  if (text.size() > 1) text.insert(1, ".");
  return absl::StrCat(digits < 0 ? "-" : "", text, "E", exponent);
}

std::string JavaText(double value, bool is_float) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value < 0 ? "-Infinity" : "Infinity";
  if (value == 0) return std::signbit(value) ? "-0.0" : "0.0";
  const std::string shortest = ShortestDigits(value, is_float);
  const size_t mark = shortest.find('e');
  const int exponent = std::stoi(shortest.substr(mark + 1));
  const bool is_plain = exponent >= -3 && exponent < 7;
  std::string text = is_plain ? BigDecimal::Parse(shortest)->ToString() : shortest.substr(0, mark);
  if (text.find('.') == std::string::npos) text += ".0";
  return is_plain ? text : absl::StrCat(text, "E", exponent);
}

std::optional<double> ParseJavaDouble(std::string_view text, bool is_float) {
  text = JavaTrim(text);
  std::string_view rest = text;
  const double sign = absl::ConsumePrefix(&rest, "-") ? -1 : 1;
  if (sign > 0) absl::ConsumePrefix(&rest, "+");
  if (rest == "NaN") return std::nan("");
  if (rest == "Infinity") return sign * HUGE_VAL;
  if (rest.find_last_of("dDfF") + 1 == rest.size() && !rest.empty()) rest.remove_suffix(1);
  if (rest.empty() || rest[0] == '+' || rest[0] == '-' ||
      rest.find_first_not_of("0123456789.eE+-") != std::string_view::npos)
    return std::nullopt;
  if (float narrow = 0; is_float)
    return absl::SimpleAtof(rest, &narrow) ? std::optional(sign * narrow) : std::nullopt;
  double wide = 0;
  return absl::SimpleAtod(rest, &wide) ? std::optional(sign * wide) : std::nullopt;
}

std::string_view JavaTrim(std::string_view text) {
  const auto is_blank = [](char c) { return static_cast<uint8_t>(c) <= ' '; };
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

}  // namespace cowl
