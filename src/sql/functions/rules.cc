// Comparisons, choices, casts and constructors, with the types that Flink and Spark give them.
#include "sql/functions/rules.h"

#include <numeric>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/substitute.h>
#include <duckdb/planner/expression/bound_cast_expression.hpp>
#include <duckdb/planner/expression/bound_constant_expression.hpp>

#include "sql/engine/engine.h"
#include "sql/functions/typing.h"

namespace cowl {
namespace {

using duckdb::LogicalType;
using duckdb::StructType;

std::string Argument(size_t index) { return absl::StrCat("$", index + 1); }

std::vector<size_t> EveryOther(size_t first, size_t end, size_t step = 2) {
  std::vector<size_t> indexes;
  for (size_t i = first; i < end; i += step) indexes.push_back(i);
  return indexes;
}

std::string Listed(const std::vector<size_t>& indexes, std::string_view separator = ", ") {
  return absl::StrJoin(indexes, separator, [](std::string* out, size_t i) { *out += Argument(i); });
}

// Adds a null of the type as an argument, since a type with members' names is users' text.
std::string TypeArgument(BoundCall& call, const LogicalType& type) {
  call.arguments.push_back(duckdb::make_uniq<duckdb::BoundConstantExpression>(duckdb::Value(type)));
  return Argument(call.size() - 1);
}

void PrepareComparison(BoundCall& call) {
  using enum Family;
  for (size_t i = 0; i < 2; ++i) {
    const Family own = FamilyOf(call.type(i));
    const Family other = FamilyOf(call.type(1 - i));
    if (own == kText && other != kText && other != kNull) {
      if (other == kDecimal && !call.is_flink()) call.Convert(1 - i, LogicalType::DOUBLE);
      call.Convert(i, LogicalType(call.type(1 - i)));
    } else if (own == kBoolean && call.type(1 - i).IsNumeric()) {
      call.Convert(i, LogicalType::TINYINT);
    }
  }
  // Flink compares exact numbers by value, though no type may hold both.
  if (call.is_flink() && FamilyOf(call.type(0)) <= kDecimal && FamilyOf(call.type(1)) <= kDecimal &&
      call.type(0).IsNumeric() && call.type(1).IsNumeric()) {
    const DecimalSize a = DecimalSize::Of(call.type(0), call.dialect);
    const DecimalSize b = DecimalSize::Of(call.type(1), call.dialect);
    if (std::max(a.whole(), b.whole()) + std::max(a.scale, b.scale) > 38) return;
  }
  call.Unify({0, 1});
}

// Flink orders a decimal and a real by `Double.compare`: NaN is above all, and -0.0 is below 0.
std::string BelowZeroClause(const BoundCall& call, size_t decimal, std::string_view sign) {
  const bool asks_if_real_is_less = (sign[0] == '<') == (decimal == 1);
  const bool is_strict = sign.size() == 1;
  const std::optional<duckdb::Value> constant = call.Constant(decimal);
  // A constant other than zero needs no clause, which would keep a filter from skipping files.
  if (asks_if_real_is_less != is_strict ||
      (constant && (constant->IsNull() || constant->GetValue<double>() != 0)))
    return "";
  return absl::StrCat(is_strict ? " OR" : " AND NOT", " ($1 = $2 AND $1 = 0 AND signbit(",
                      Argument(1 - decimal), "))");
}

std::string CompareRule(BoundCall& call) {
  const std::string_view sign = call.name == "_equal"      ? "="
                                : call.name == "_at_most"  ? "<="
                                : call.name == "_at_least" ? ">="
                                : call.name == "_same" || call.name == "<=>"
                                    ? "IS NOT DISTINCT FROM"
                                    : std::string_view(call.name);
  std::string comparison = absl::StrCat("$1 ", sign, " $2");
  if (FamilyOf(call.type(0)) == Family::kOther || FamilyOf(call.type(1)) == Family::kOther)
    return comparison;
  const bool starts_with_decimal = FamilyOf(call.type(0)) == Family::kDecimal;
  const bool has_decimal = starts_with_decimal || FamilyOf(call.type(1)) == Family::kDecimal;
  PrepareComparison(call);
  if (call.type(0) != call.type(1)) {
    if (sign.starts_with("IS")) call.Refuse("cast them to one type");
    return absl::StrCat("@compare_exact($1, $2) ", sign, " 0");
  }
  if (!call.is_flink() || FamilyOf(call.type(0)) != Family::kReal || sign == "<>" ||
      (sign[0] != '<' && sign[0] != '>'))
    return comparison;
  if (has_decimal) return comparison + BelowZeroClause(call, starts_with_decimal ? 0 : 1, sign);
  // In Java nothing is above or below NaN, where DuckDB has it above all.
  return comparison + (sign[0] == '>' ? " AND (NOT isnan($1) OR $2 IS NULL)"
                                      : " AND (NOT isnan($2) OR $1 IS NULL)");
}

// `_case` has conditions and values in turn; `_case_of` and `decode` first have a subject.
std::string CaseRule(BoundCall& call) {
  const size_t first = call.name == "_case" ? 0 : 1;
  const bool has_else = (call.size() - first) % 2 == 1;
  std::vector<size_t> values = EveryOther(first + 1, call.size());
  if (has_else) values.push_back(call.size() - 1);
  call.Unify(values);
  std::string sql = "CASE";
  for (size_t i = first; i + 1 < call.size(); i += 2) {
    if (first == 0) call.Convert(i, LogicalType::BOOLEAN);
    const std::string test = first == 0 ? Argument(i)
                                        : absl::StrCat(call.name == "decode" ? "#_same" : "#_equal",
                                                       "($1, ", Argument(i), ")");
    absl::StrAppend(&sql, " WHEN ", test, " THEN ", Argument(i + 1));
  }
  return absl::StrCat(sql, has_else ? " ELSE " + Argument(call.size() - 1) : "", " END");
}

// What an INSERT does to a value. A number is rounded, and one too large is an error.
std::string StoreSql(const BoundCall& call) {
  const LogicalType& from = call.type(0);
  const LogicalType& to = call.type(1);
  std::string cast = CastSql("$1", from, to, {call.dialect, /*tries=*/from.IsNumeric()});
  if (!from.IsNumeric() || !to.IsNumeric()) return cast;
  return absl::StrCat("@stored($1, ", CastSql("$1", from, to, {Dialect::kSpark, /*tries=*/true}),
                      ", ", NullOf(to), ")");
}

std::string CastRule(BoundCall& call) {
  if (call.name == "_store") return StoreSql(call);
  CastMode mode{call.dialect, call.name == "_try_cast"};
  LogicalType to = call.type(1);
  if (call.name == "_cast_text") {
    const int digits = call.Constant(1)->GetValue<int>();
    // The times within an array or a row have no count of their own.
    mode.digits = digits < 0 ? kUnknownDigits : digits;
    to = LogicalType::VARCHAR;
  }
  if (to.id() == duckdb::LogicalTypeId::SQLNULL) return "$1";
  if (!call.is_flink() && to.IsTemporal() && FamilyOf(call.type(0)) == Family::kText) {
    const std::string text = absl::AsciiStrToLower(call.Constant(0).value_or("").ToString());
    for (const char* word : {"epoch", "now", "today", "tomorrow", "yesterday"}) {
      if (text == word) call.Refuse("write current_date or current_timestamp for a time's name");
    }
  }
  const std::string cast = CastSql("$1", call.type(0), to, mode);
  return to.IsNested() ? absl::StrCat("cast_to_type(", cast, ", $2)") : cast;
}

std::string LiteralRule(BoundCall& call) {
  const std::string text = call.Constant(0)->ToString();
  call.Convert(0, LogicalType(call.type(1)));
  if (call.Constant(0)->IsNull())
    ThrowIfError(Status::Invalid("'", text, "' is not a ", ShownType(call.type(1))));
  return "$1";
}

std::string MapRule(BoundCall& call) {
  // DuckDB's own takes an array of keys and one of values.
  if (call.size() % 2 != 0) call.Refuse("give keys and values in turn");
  const auto keys = EveryOther(0, call.size());
  const auto values = EveryOther(1, call.size());
  call.Unify(keys);
  call.Unify(values);
  return absl::StrCat("map([", Listed(keys), "], [", Listed(values), "])");
}

std::string ConcatRule(BoundCall& call) {
  return call.size() == 0 ? "''" : Listed(EveryOther(0, call.size(), 1), " || ");
}

std::string ConcatWithSeparatorRule(BoundCall& call) {
  std::vector<std::string> lists = {"[]::VARCHAR[]"};
  bool has_array = false;
  for (size_t i = 1; i < call.size(); ++i) {
    const bool is_array = FamilyOf(call.type(i)) == Family::kArray;
    if (!is_array && call.type(i).IsNested()) call.Refuse();
    call.Convert(i, is_array ? LogicalType::LIST(LogicalType::VARCHAR) : LogicalType::VARCHAR);
    lists.push_back(is_array ? Argument(i) : absl::StrCat("[", Argument(i), "]"));
    has_array |= is_array;
  }
  if (!has_array && call.size() > 1) return "concat_ws($*)";
  return absl::StrCat("@join(list_concat(", absl::StrJoin(lists, ", "), ", []), $1)");
}

// DuckDB turns a plain LIKE into a range that prunes files.
std::string LikeRule(BoundCall& call) {
  const std::optional<duckdb::Value> pattern = call.Constant(1);
  return pattern && !absl::StrContains(pattern->ToString(), '\\') ? "$1 LIKE $2"
                                                                  : R"(like_escape($1, $2, '\'))";
}

std::string UnlessAnyNullRule(BoundCall& call) {
  return absl::StrCat("CASE WHEN ", Listed(EveryOther(0, call.size(), 1), " IS NOT NULL AND "),
                      " IS NOT NULL THEN row($*) END");
}

std::string ZipRule(BoundCall& call) {
  std::vector<std::string> members;
  std::string longest;
  for (size_t i = 0; i < call.size(); ++i) {
    members.push_back(absl::StrCat("\"", i, "\" := ", Argument(i), "[i + 1]"));
    absl::StrAppend(&longest, i > 0 ? ", " : "", "len(", Argument(i), ")");
  }
  return absl::StrCat(
      "CASE WHEN #_unless_any_null($*) IS NOT NULL THEN list_transform(range(greatest(", longest,
      ")), lambda i: struct_pack(", absl::StrJoin(members, ", "), ")) END");
}

const LogicalType& RowTypeOf(const BoundCall& call) {
  const LogicalType& row = ItemOf(call.type(0));
  if (FamilyOf(row) != Family::kStruct) call.Refuse("it takes an array of structs");
  return row;
}

std::string RenamedRule(BoundCall& call) {
  auto members = StructType::GetChildTypes(RowTypeOf(call));
  if (members.size() != call.size() - 1) {
    ThrowIfError(Status::Invalid("the function gives ", members.size(), " columns, and ",
                                 call.size() - 1, " names follow it"));
  }
  std::vector<std::string> values;
  for (size_t i = 0; i < members.size(); ++i) {
    members[i].first = call.Constant(i + 1)->ToString();
    values.push_back(absl::StrCat("struct_extract_at(x, ", i + 1, ")"));
  }
  return absl::StrCat("list_transform($1, lambda x: cast_to_type(row(", absl::StrJoin(values, ", "),
                      "), ", TypeArgument(call, LogicalType::STRUCT(members)), "))");
}

std::string OnlyColumnRule(BoundCall& call) {
  const size_t count = StructType::GetChildCount(RowTypeOf(call));
  if (count != 1)
    ThrowIfError(Status::Invalid("the function gives ", count, " columns; name them as AS (a, b)"));
  return "list_transform($1, lambda x: struct_extract_at(x, 1))";
}

std::string UnnestRule(BoundCall& call) {
  const LogicalType& item = ItemOf(call.type(0));
  if (FamilyOf(item) != Family::kStruct)
    return "list_transform($1, lambda x: struct_pack(f0 := x))";
  if (!StructType::IsUnnamed(item)) return "$1";
  std::vector<std::string> members(StructType::GetChildCount(item));
  for (size_t i = 0; i < members.size(); ++i)
    members[i] = absl::StrCat("f", i, " := struct_extract_at(x, ", i + 1, ")");
  return absl::StrCat("list_transform($1, lambda x: struct_pack(", absl::StrJoin(members, ", "),
                      "))");
}

std::string JsonTupleRule(BoundCall& call) {
  std::vector<std::string> members;
  for (size_t i = 1; i < call.size(); ++i)
    members.push_back(absl::StrCat("c", i - 1, " := @json_field($1, ", Argument(i), ")"));
  return absl::StrCat("[struct_pack(", absl::StrJoin(members, ", "), ")]");
}

std::string StackRule(BoundCall& call) {
  const std::optional<duckdb::Value> count = call.Constant(0);
  const int64_t rows = count && !count->IsNull() ? count->GetValue<int64_t>() : 0;
  if (rows < 1 || rows > 10'000) call.Refuse("its first argument is a constant from 1 to 10000");
  const size_t width = (call.size() - 2) / rows + 1;
  for (size_t column = 0; column < width; ++column)
    call.Unify(EveryOther(1 + column, call.size(), width));
  std::vector<std::string> structs;
  for (size_t row = 0; row < rows; ++row) {
    std::vector<std::string> members;
    for (size_t column = 0; column < width; ++column) {
      const size_t index = 1 + row * width + column;
      members.push_back(
          absl::StrCat("col", column, " := ", index < call.size() ? Argument(index) : "NULL"));
    }
    structs.push_back(absl::StrCat("struct_pack(", absl::StrJoin(members, ", "), ")"));
  }
  return absl::StrCat("[", absl::StrJoin(structs, ", "), "]");
}

}  // namespace

std::string ApplyRule(std::string_view rule, BoundCall& call) {
  static const std::map<std::string_view, std::string (*)(BoundCall&)> rules = {
      {"add", AddRule},
      {"subtract", SubtractRule},
      {"multiply", MultiplyRule},
      {"divide", DivideRule},
      {"remainder", RemainderRule},
      {"quotient", QuotientRule},
      {"checked", CheckedRule},
      {"shift", ShiftRule},
      {"round", RoundRule},
      {"whole", WholeRule},
      {"sum", SumRule},
      {"average", AverageRule},
      {"variance", VarianceRule},
      {"timestampadd", TimestampAddRule},
      {"compare", CompareRule},
      {"case", CaseRule},
      {"cast", CastRule},
      {"literal", LiteralRule},
      {"map", MapRule},
      {"concat", ConcatRule},
      {"concat_ws", ConcatWithSeparatorRule},
      {"like", LikeRule},
      {"unless_any_null", UnlessAnyNullRule},
      {"zip", ZipRule},
      {"renamed", RenamedRule},
      {"only_column", OnlyColumnRule},
      {"unnest", UnnestRule},
      {"json_tuple", JsonTupleRule},
      {"stack", StackRule}};
  return rules.at(rule)(call);
}

}  // namespace cowl
