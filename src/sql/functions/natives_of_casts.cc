// Flink's and Spark's casts between types that are not nested.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "sql/functions/casts.h"
#include "sql/functions/java_times.h"

namespace cowl {
namespace {

using duckdb::LogicalTypeId;

// `@cast(value, is_flink, tries, digits, null of the type)`.
class Caster {
 public:
  explicit Caster(NativeRow& row)
      : row_(row), is_flink_(row.Integer(1) != 0), tries_(row.Integer(2) != 0) {}

  void Run() {
    using enum Family;
    if (row_.result_family() == kText)
      return row_.GiveText(CastToText(row_, 0, is_flink_, row_.Integer(3)));
    switch (row_.family(0)) {
      case kText:
        return FromText(row_.Text(0));
      case kReal:
        return FromReal(row_.Real(0));
      case kDate:
        return FromWall(WallOf(absl::CivilDay(1970) + row_.Integer(0)));
      case kWallTime:
        return FromWall(row_.Integer(0));
      case kInstant:
        return FromInstant(row_.Integer(0));
      case kInterval: {
        const duckdb::interval_t span = row_.Interval(0);
        return row_.GiveInteger(span.months + span.days + span.micros / kMicrosPerSecond);
      }
      default:
        return FromExact({row_.Unscaled(0), row_.Scale(0)});
    }
  }

 private:
  int bits() const { return 8 * duckdb::GetTypeIdSize(row_.result_type().InternalType()); }
  bool Holds(const BigDecimal::Digits& whole) const {
    return whole >= -(__int128{1} << (bits() - 1)) && whole < (__int128{1} << (bits() - 1));
  }
  // Only Spark's TRY_CAST gives null where Java would wrap.
  bool checks_range() const { return tries_ && !is_flink_; }

  void Unreadable() {
    const std::string form = "of the type " + ShownType(row_.result_type());
    if (is_flink_ && !tries_) {
      NativeRow::Fail(absl::StrCat("the text '", row_.Text(0).substr(0, 100), "' is not ", form,
                                   "; TRY_CAST gives NULL for it"));
    }
    if (!tries_) row_.Unreadable(form);
  }

  void FromExact(const BigDecimal& value) {
    switch (row_.result_family()) {
      case Family::kBoolean:
        return row_.GiveInteger(value.digits != 0 ? 1 : 0);
      case Family::kInteger:
        if (checks_range() && !Holds(value.Rescaled(0, BigDecimal::kDown).digits)) return;
        return row_.GiveInteger(value.LowBits());
      case Family::kReal:
        return row_.GiveReal(value.ToDouble());
      case Family::kInstant:
        return row_.GiveInteger(BigDecimal{value.digits * kMicrosPerSecond, value.scale}.LowBits());
      default:
        return GiveDecimal(row_, value);
    }
  }

  void FromReal(double value) {
    switch (row_.result_family()) {
      case Family::kBoolean:
        return row_.GiveInteger(value != 0 ? 1 : 0);
      case Family::kReal:
        return row_.GiveReal(value);
      case Family::kInteger: {
        const int64_t whole = Saturated(value, std::max(bits(), 32));
        if (checks_range() && (!Holds(whole) || !(std::abs(value - whole) < 1))) return;
        return row_.GiveInteger(whole);
      }
      case Family::kInstant:
        if (std::isfinite(value)) row_.GiveInteger(Saturated(value * kMicrosPerSecond, 64));
        return;
      default:
        if (std::isfinite(value)) return GiveDecimal(row_, BigDecimal::OfDouble(value));
        if (is_flink_ && !tries_) NativeRow::Fail(JavaText(value) + " cannot be cast to a DECIMAL");
    }
  }

  static int64_t Saturated(double value, int bits) {
    const double limit = std::ldexp(1, bits - 1);
    const int64_t most = bits == 64 ? INT64_MAX : INT32_MAX;
    if (std::isnan(value)) return 0;
    return value >= limit ? most : value <= -limit ? -most - 1 : static_cast<int64_t>(value);
  }

  void FromWall(int64_t wall) {
    switch (row_.result_family()) {
      case Family::kDate:
        return row_.GiveInteger(FloorDivide(wall, kMicrosPerDay));
      case Family::kTimeOfDay:
        return row_.GiveInteger(FloorModulo(wall, kMicrosPerDay));
      case Family::kInstant:
        return row_.GiveInteger(ToInstant(wall, row_.zone()));
      default:
        return row_.GiveInteger(wall);
    }
  }

  void FromInstant(int64_t instant) {
    if (row_.result_family() >= Family::kDate) return FromWall(ToWall(instant, row_.zone()));
    if (row_.result_family() == Family::kBoolean) return row_.GiveInteger(instant != 0 ? 1 : 0);
    if (row_.result_family() != Family::kInteger)
      return FromReal(static_cast<double>(instant) / kMicrosPerSecond);
    FromExact({FloorDivide(instant, kMicrosPerSecond), 0});
  }

  void FromText(std::string_view text) {
    std::optional<int64_t> whole;
    switch (row_.result_family()) {
      case Family::kBytes:
        return row_.GiveText(text);
      case Family::kReal:
        return RealFromText(text);
      case Family::kDecimal:
        if (const std::optional<BigDecimal> number = BigDecimal::Parse(JavaTrim(text))) {
          const DecimalSize size = DecimalSize::Of(row_.result_type(), Dialect::kSpark);
          if (number->Rescaled(size.scale).Unscaled(size.precision))
            return GiveDecimal(row_, *number);
        }
        break;
      case Family::kBoolean:
        whole = BooleanFromText(absl::AsciiStrToLower(is_flink_ ? text : JavaTrim(text)));
        break;
      case Family::kInteger:
        whole = IntegerFromText(text);
        break;
      case Family::kDate:
        whole = is_flink_ ? ParseFlinkDate(text) : ParseSparkDate(text);
        break;
      case Family::kTimeOfDay:
        whole = ParseTimeOfDay(text);
        break;
      default: {
        absl::TimeZone zone = row_.zone();
        whole = is_flink_ ? ParseFlinkWall(text) : ParseSparkWall(text, zone, row_.shared().Now());
        if (whole && row_.result_family() == Family::kInstant) whole = ToInstant(*whole, zone);
      }
    }
    whole ? row_.GiveInteger(*whole) : Unreadable();
  }

  static std::optional<int64_t> BooleanFromText(const std::string& word) {
    if (word == "t" || word == "true" || word == "y" || word == "yes" || word == "1") return 1;
    if (word == "f" || word == "false" || word == "n" || word == "no" || word == "0") return 0;
    return std::nullopt;
  }

  // Digits after a point are dropped, but for Spark's TRY_CAST.
  std::optional<int64_t> IntegerFromText(std::string_view text) const {
    if (is_flink_) {
      text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
      text = text.substr(0, text.find_last_not_of(' ') + 1);
    } else {
      text = JavaTrim(text);
    }
    const bool is_negative = absl::ConsumePrefix(&text, "-");
    if (!is_negative) absl::ConsumePrefix(&text, "+");
    const size_t point = checks_range() ? std::string_view::npos : text.find('.');
    __int128 value = 0;
    for (size_t i = 0; i < text.size(); ++i) {
      if (i != point && (!absl::ascii_isdigit(text[i]) || value > UINT64_MAX)) return std::nullopt;
      if (i < point) value = 10 * value + (text[i] - '0');
    }
    if (is_negative) value = -value;
    const __int128 limit = __int128{1} << (bits() - 1);
    if (text.empty() || value < -limit || value >= limit) return std::nullopt;
    return value;
  }

  void RealFromText(std::string_view text) {
    if (const auto value = ParseJavaDouble(text, row_.result_type().id() == LogicalTypeId::FLOAT))
      return row_.GiveReal(*value);
    const std::string lower = absl::AsciiStrToLower(JavaTrim(text));
    if (!is_flink_ && lower == "nan") return row_.GiveReal(std::nan(""));
    std::string_view word = lower;
    const double sign = absl::ConsumePrefix(&word, "-") ? -1 : 1;
    if (sign > 0) absl::ConsumePrefix(&word, "+");
    if (!is_flink_ && (word == "inf" || word == "infinity")) return row_.GiveReal(sign * HUGE_VAL);
    Unreadable();
  }

  NativeRow& row_;
  const bool is_flink_;
  const bool tries_;
};

// `@stored(value, the same as its column's type, null of that type)`.
void CheckStored(NativeRow& row) {
  if (row.IsNull(1)) {
    NativeRow::Fail(absl::StrCat("the value ", CastToText(row, 0, false, 0), " is too large for ",
                                 ShownType(row.result_type())));
  }
  row.result_family() == Family::kReal ? row.GiveReal(row.Real(1))
                                       : row.GiveInteger(row.Unscaled(1));
}

constexpr Native kCastNatives[] = {
    {"cast", Native::kAsLast, [](NativeRow& row) { Caster(row).Run(); }},
    {"stored", Native::kAsLast, CheckStored, 1},
};

}  // namespace

void GiveDecimal(NativeRow& row, const BigDecimal& value) {
  const DecimalSize size = DecimalSize::Of(row.result_type(), Dialect::kSpark);
  if (const auto unscaled = value.Rescaled(size.scale).Unscaled(size.precision))
    row.GiveInteger(*unscaled);
}

std::string CastToText(NativeRow& row, size_t i, bool is_flink, int digits) {
  switch (row.family(i)) {
    case Family::kBoolean:
      if (is_flink) return row.Integer(i) != 0 ? "TRUE" : "FALSE";
      return row.Integer(i) != 0 ? "true" : "false";
    case Family::kInteger:
      return absl::StrCat(row.Integer(i));
    case Family::kDecimal:
      if (is_flink) return BigDecimal{row.Unscaled(i), row.Scale(i)}.ToString();
      return BigDecimal{row.Unscaled(i), row.Scale(i)}.ToJavaString();
    case Family::kReal:
      return JavaText(row.Real(i), row.type(i).id() == LogicalTypeId::FLOAT);
    case Family::kDate:
      return DateText(row.Integer(i));
    case Family::kTimeOfDay:
      return WallText(row.Integer(i) - row.Integer(i) % kMicrosPerSecond, 0).substr(11);
    case Family::kWallTime:
      return WallText(row.Integer(i), is_flink ? digits : -1);
    case Family::kInstant:
      return WallText(ToWall(row.Integer(i), row.zone()), is_flink ? digits : -1);
    case Family::kBytes:
      if (!duckdb::Value::StringIsValid(row.Text(i).data(), row.Text(i).size()))
        NativeRow::Fail("bytes that are not UTF-8 cannot be text; use hex or base64");
      [[fallthrough]];
    case Family::kText:
      return std::string(row.Text(i));
    default:
      NativeRow::Fail(ShownType(row.type(i)) + " cannot be printed here; cast it to STRING");
  }
}

std::span<const Native> CastNatives() { return kCastNatives; }

}  // namespace cowl
