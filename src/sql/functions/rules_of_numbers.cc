// Arithmetic, rounding and sums, with the types that Flink and Spark give them.
#include <absl/strings/str_cat.h>
#include <absl/strings/substitute.h>

#include "sql/functions/rules.h"
#include "sql/functions/typing.h"

namespace cowl {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;

Family FamilyAt(const BoundCall& call, size_t argument) { return FamilyOf(call.type(argument)); }

bool HasFamily(const BoundCall& call, Family family) {
  return FamilyAt(call, 0) == family || FamilyAt(call, 1) == family;
}

// Spark gives a whole literal beside a decimal only the digits that it has.
DecimalSize SizeAt(const BoundCall& call, size_t argument) {
  if (!call.is_flink() && FamilyAt(call, argument) == Family::kInteger &&
      call.arguments[argument]->GetExpressionClass() == duckdb::ExpressionClass::BOUND_CONSTANT) {
    const std::string digits = call.Constant(argument)->ToString();
    if (digits != "NULL") return {static_cast<int>(digits.size()) - digits.starts_with('-'), 0};
  }
  return DecimalSize::Of(call.type(argument), call.dialect);
}

// Makes both arguments numbers, and of one type unless one is a decimal. Returns whether it is.
bool PrepareNumbers(BoundCall& call) {
  for (size_t i = 0; i < 2; ++i) {
    if (FamilyAt(call, i) == Family::kText) call.Convert(i, LogicalType::DOUBLE);
  }
  for (size_t i = 0; i < 2; ++i) {
    const LogicalType other = call.type(1 - i);
    if (FamilyAt(call, i) == Family::kNull)
      call.Convert(i, other.IsNumeric() ? other : LogicalType::DOUBLE);
    if (!call.type(i).IsNumeric()) call.Refuse();
  }
  if (HasFamily(call, Family::kDecimal) && !HasFamily(call, Family::kReal)) return true;
  call.Unify({0, 1});
  return false;
}

std::string Arithmetic(const BoundCall& call, std::string_view function,
                       const LogicalType& result) {
  return absl::StrCat("@", function, "($1, $2, ", call.is_flink() ? "true" : "false", ", ",
                      NullOf(result), ")");
}

std::string SumOrDifference(BoundCall& call, bool subtracts) {
  const std::string_view sign = subtracts ? " - " : " + ";
  const std::string_view function = subtracts ? "subtract" : "add";
  if (!PrepareNumbers(call)) {
    return FamilyAt(call, 0) == Family::kReal ? absl::StrCat("$1", sign, "$2")
                                              : Arithmetic(call, function, call.type(0));
  }
  const DecimalSize a = SizeAt(call, 0);
  const DecimalSize b = SizeAt(call, 1);
  const int scale = std::max(a.scale, b.scale);
  const DecimalSize exact{std::max(a.whole(), b.whole()) + scale + 1, scale};
  if (exact.precision > 38) return Arithmetic(call, function, exact.Adjusted().ToType());
  const std::string type = exact.ToType().ToString();
  return absl::StrCat("($1::", type, sign, "$2::", type, ")::", type);
}

// `interval` is SQL for what is added to the time that is the argument `time`.
std::string Shifted(BoundCall& call, size_t time, const std::string& interval) {
  const std::string value = absl::StrCat("$", time + 1);
  std::string shift =
      absl::StrCat("@shift(", value, ", ", interval, ", ", call.is_flink() ? "true" : "false", ")");
  switch (FamilyAt(call, time)) {
    case Family::kInterval:
    case Family::kTimeOfDay:
      return absl::StrCat(value, " + ", interval);
    case Family::kText:
      if (call.is_flink()) call.Refuse("cast the text to a TIMESTAMP");
      call.Convert(time, LogicalType::TIMESTAMP_TZ);
      return absl::StrCat("#_text(", shift, ")");
    case Family::kDate:
      if (!call.is_flink()) {
        const std::optional<duckdb::Value> span = call.Constant(1 - time);
        if (!span) call.Refuse("use date_add or add_months, or cast the date to a TIMESTAMP");
        if (!span->IsNull() && span->GetValue<duckdb::interval_t>().micros != 0)
          call.Convert(time, LogicalType::TIMESTAMP_TZ);
      }
      return shift;
    case Family::kNull:
    case Family::kWallTime:
    case Family::kInstant:
      return shift;
    default:
      call.Refuse();
  }
}

int ConstantInteger(const BoundCall& call, size_t argument) {
  const std::optional<duckdb::Value> value = call.Constant(argument);
  if (!value || value->IsNull()) call.Refuse("its last argument must be a constant");
  return std::clamp(value->GetValue<int>(), -400, 400);
}

}  // namespace

std::string AddRule(BoundCall& call) {
  if (HasFamily(call, Family::kOther)) return "$1 + $2";
  if (FamilyAt(call, 1) == Family::kInterval) return Shifted(call, 0, "$2");
  if (FamilyAt(call, 0) == Family::kInterval) return Shifted(call, 1, "$1");
  if (!HasFamily(call, Family::kDate)) return SumOrDifference(call, /*subtracts=*/false);
  const size_t days = FamilyAt(call, 0) == Family::kDate ? 1 : 0;
  if (FamilyAt(call, days) > Family::kText) call.Refuse();
  call.Convert(days, LogicalType::INTEGER);
  return "$1 + $2";
}

std::string SubtractRule(BoundCall& call) {
  using enum Family;
  if (HasFamily(call, kOther)) return "$1 - $2";
  if (FamilyAt(call, 1) == kInterval) return Shifted(call, 0, "(-$2)");
  if (HasFamily(call, kInstant) || HasFamily(call, kWallTime)) {
    for (size_t i = 0; i < 2; ++i) {
      if (FamilyAt(call, i) == kText) call.Convert(i, LogicalType::TIMESTAMP_TZ);
      call.Convert(i, LogicalType::TIMESTAMP);
    }
    return "to_microseconds(epoch_us($1) - epoch_us($2))";
  }
  if (!HasFamily(call, kDate)) return SumOrDifference(call, /*subtracts=*/true);
  if (FamilyAt(call, 0) == kDate && FamilyAt(call, 1) <= kInteger) {
    call.Convert(1, LogicalType::INTEGER);
    return "$1 - $2";
  }
  for (size_t i = 0; i < 2; ++i) call.Convert(i, LogicalType::DATE);
  return "to_days(($1 - $2)::INT)";
}

std::string MultiplyRule(BoundCall& call) {
  if (HasFamily(call, Family::kOther)) return "$1 * $2";
  if (HasFamily(call, Family::kInterval)) {
    const size_t factor = FamilyAt(call, 0) == Family::kInterval ? 1 : 0;
    if (FamilyAt(call, factor) != Family::kInteger) call.Refuse("multiply by a whole number");
    return factor == 1 ? "@scale_interval($1, $2)" : "@scale_interval($2, $1)";
  }
  if (!PrepareNumbers(call))
    return FamilyAt(call, 0) == Family::kReal ? "$1 * $2"
                                              : Arithmetic(call, "multiply", call.type(0));
  const DecimalSize a = SizeAt(call, 0);
  const DecimalSize b = SizeAt(call, 1);
  const DecimalSize exact{a.precision + b.precision + 1, a.scale + b.scale};
  if (exact.precision > 38) return Arithmetic(call, "multiply", exact.Adjusted().ToType());
  return absl::StrCat("($1::", DecimalSize{exact.precision, a.scale}.ToType().ToString(),
                      " * $2::", b.ToType().ToString(), ")::", exact.ToType().ToString());
}

std::string DivideRule(BoundCall& call) {
  if (!call.is_flink() && !HasFamily(call, Family::kDecimal)) {
    for (size_t i = 0; i < 2; ++i) {
      if (FamilyAt(call, i) == Family::kInteger || FamilyAt(call, i) == Family::kReal)
        call.Convert(i, LogicalType::DOUBLE);
    }
  }
  if (!PrepareNumbers(call)) return Arithmetic(call, "divide", call.type(0));
  const DecimalSize a = SizeAt(call, 0);
  const DecimalSize b = SizeAt(call, 1);
  const int scale = std::max(6, a.scale + b.precision + 1);
  return Arithmetic(call, "divide",
                    DecimalSize{a.whole() + b.scale + scale, scale}.Adjusted().ToType());
}

std::string RemainderRule(BoundCall& call) {
  const std::string_view function = call.name == "pmod" ? "pmod" : "remainder";
  const LogicalType divisor = call.type(1);
  if (!PrepareNumbers(call)) {
    const bool is_divisors = call.is_flink() && FamilyAt(call, 0) == Family::kInteger;
    return Arithmetic(call, function, is_divisors ? divisor : call.type(0));
  }
  const DecimalSize a = SizeAt(call, 0);
  const DecimalSize b = SizeAt(call, 1);
  const int scale = std::max(a.scale, b.scale);
  if (call.is_flink() && scale == 0) return Arithmetic(call, function, divisor);
  return Arithmetic(call, function,
                    DecimalSize{std::min(a.whole(), b.whole()) + scale, scale}.Adjusted().ToType());
}

std::string QuotientRule(BoundCall& call) {
  PrepareNumbers(call);
  if (HasFamily(call, Family::kReal)) call.Refuse();
  return Arithmetic(call, "quotient", LogicalType::BIGINT);
}

std::string CheckedRule(BoundCall& call) {
  const char* sign = call.name == "try_add" ? "+" : call.name == "try_subtract" ? "-" : "*";
  return absl::StrCat("TRY_CAST($1::HUGEINT ", sign, " $2::HUGEINT AS ",
                      call.Unify({0, 1}).ToString(), ")");
}

std::string ShiftRule(BoundCall& call) {
  if (call.type(0).id() != LogicalTypeId::BIGINT) call.Convert(0, LogicalType::INTEGER);
  return "@$0($1, $2)";
}

std::string RoundRule(BoundCall& call) {
  const bool goes_one_way =
      call.name != "round" && call.name != "bround" && call.name != "truncate";
  if (goes_one_way && FamilyAt(call, 0) != Family::kDecimal) {
    const bool is_float = call.type(0).id() == LogicalTypeId::FLOAT;
    call.Convert(0, FamilyAt(call, 0) == Family::kInteger
                        ? DecimalSize::Of(call.type(0), call.dialect).ToType()
                        : LogicalType::DECIMAL(is_float ? 14 : 30, is_float ? 7 : 15));
  }
  LogicalType result = call.type(0);
  if (FamilyAt(call, 0) == Family::kDecimal) {
    const DecimalSize given = DecimalSize::Of(result, call.dialect);
    const int digits = ConstantInteger(call, 1);
    const int scale = std::clamp(digits, 0, given.scale);
    if (!call.is_flink()) {
      result = DecimalSize{std::max(given.whole() + 1 + scale, 1 - digits), scale}.ToType();
    } else if (digits < given.scale) {
      result = DecimalSize{given.whole() + 1 + scale, scale}.ToType();
    }
  }
  return absl::StrCat("@round($1, $2, '$0', ", NullOf(result), ")");
}

std::string WholeRule(BoundCall& call) {
  const std::string function = call.name == "floor" ? "floor" : "ceil";
  if (FamilyAt(call, 0) == Family::kInteger) return call.is_flink() ? "$1" : "$1::BIGINT";
  if (FamilyAt(call, 0) == Family::kReal) {
    return call.is_flink() ? function + "($1)"
                           : absl::StrCat("#_cast(", function, "($1), NULL::BIGINT)");
  }
  const DecimalSize given = DecimalSize::Of(call.type(0), call.dialect);
  const int precision = call.is_flink() || given.scale == 0 ? given.precision : given.whole() + 1;
  return absl::StrCat("@round($1, 0, '$0', ", NullOf(DecimalSize{precision, 0}.ToType()), ")");
}

// Takes DuckDB's sum, and a value of the type that was summed.
std::string SumRule(BoundCall& call) {
  LogicalType result = call.type(1);
  if (FamilyAt(call, 1) == Family::kDecimal) {
    const DecimalSize given = DecimalSize::Of(result, call.dialect);
    result = DecimalSize{call.is_flink() ? 38 : given.precision + 10, given.scale}.ToType();
  } else if (!call.is_flink()) {
    result = FamilyAt(call, 1) == Family::kInteger ? LogicalType::BIGINT : LogicalType::DOUBLE;
  }
  return CastSql("$1", call.type(0), result, {call.dialect});
}

// Takes a sum, a count, and a value of the type that was summed.
std::string AverageRule(BoundCall& call) {
  if (FamilyAt(call, 2) == Family::kReal)
    return absl::StrCat("($1 / nullif($2, 0))::", call.type(2).ToString());
  if (FamilyAt(call, 2) == Family::kInteger)
    return "#_as_type_of(#_cast($1, NULL::BIGINT) // nullif($2, 0), $3)";
  const DecimalSize given = DecimalSize::Of(call.type(2), call.dialect);
  const DecimalSize result = call.is_flink() ? DecimalSize{38, std::max(6, given.scale)}
                                             : DecimalSize{given.precision + 4, given.scale + 4};
  return absl::StrCat("@divide($1, $2, false, ", NullOf(result.ToType()), ")");
}

// Takes DuckDB's variance, the sum of squares, the sum, the count, the count's correction, and a
// value of the type. Flink works in that type.
std::string VarianceRule(BoundCall& call) {
  if (FamilyAt(call, 5) == Family::kReal) return "#_as_type_of($1, $6)";
  if (FamilyAt(call, 5) == Family::kDecimal) call.Refuse("cast the values to DOUBLE");
  return "#_as_type_of((#_as_type_of($2, $6) - #_multiply(#_as_type_of($3, $6), "
         "#_as_type_of($3, $6)) // nullif($4, 0)) // nullif($4 - $5, 0), $6)";
}

std::string TimestampAddRule(BoundCall& call) {
  const std::string unit = call.Constant(0)->ToString();
  const bool is_of_days = unit.ends_with("day") || unit == "week" || unit == "month" ||
                          unit == "quarter" || unit == "year";
  if (FamilyAt(call, 2) == Family::kDate && !is_of_days) call.Convert(2, LogicalType::TIMESTAMP);
  if (FamilyAt(call, 2) < Family::kDate || FamilyAt(call, 2) > Family::kInstant) call.Refuse();
  return absl::StrCat("#_add($3, @scale_interval(INTERVAL '1 ", unit, "', $2))");
}

}  // namespace cowl
