#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <boost/multiprecision/cpp_int.hpp>

namespace cowl {

/// Java's BigDecimal, with a scale that is never negative.
struct BigDecimal {
  using Digits = boost::multiprecision::number<boost::multiprecision::cpp_int_backend<>,
                                               boost::multiprecision::et_off>;
  enum Rounding { kHalfUp, kHalfEven, kDown, kFloor, kCeiling };

  /// Takes digits with a sign, a point and an exponent, and no spaces.
  static std::optional<BigDecimal> Parse(std::string_view text);
  /// By its shortest digits. It must be finite.
  static BigDecimal OfDouble(double value);
  /// `a / b` with the given scale. `b` must not be zero.
  static BigDecimal Divide(const BigDecimal& a, const BigDecimal& b, int scale, Rounding rounding);

  /// A scale below zero rounds whole digits, and gives the scale zero.
  BigDecimal Rescaled(int to, Rounding rounding = kHalfUp) const;
  /// Unset if it has more digits than that.
  std::optional<__int128> Unscaled(int precision) const;
  /// The low 64 bits of its whole part.
  int64_t LowBits() const;
  double ToDouble() const;
  /// With no exponent.
  std::string ToString() const;
  /// As Java's toString, in which a number below a millionth has an exponent.
  std::string ToJavaString() const;

  Digits digits;
  int scale = 0;
};

/// As Double.toString and Float.toString have it in Java 17, but for the needless last digit that
/// they give a few numbers.
std::string JavaText(double value, bool is_float = false);

/// As Double.parseDouble, but for hexadecimal digits.
std::optional<double> ParseJavaDouble(std::string_view text, bool is_float = false);

/// Without the spaces and control characters at its ends.
std::string_view JavaTrim(std::string_view text);

}  // namespace cowl
