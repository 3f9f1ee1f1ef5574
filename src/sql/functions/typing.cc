#include "sql/functions/typing.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/substitute.h>
#include <duckdb/planner/expression_binder.hpp>

#include "sql/dialect/translate.h"

namespace cowl {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;
using duckdb::MapType;
using duckdb::StructType;

LogicalType CommonNumber(const LogicalType& a, const LogicalType& b, Dialect dialect) {
  const auto either = [&](LogicalTypeId id) { return a.id() == id || b.id() == id; };
  if (either(LogicalTypeId::DOUBLE)) return LogicalType::DOUBLE;
  if (either(LogicalTypeId::FLOAT))
    return either(LogicalTypeId::DECIMAL) ? LogicalType::DOUBLE : LogicalType::FLOAT;
  if (!either(LogicalTypeId::DECIMAL))
    return duckdb::GetTypeIdSize(a.InternalType()) > duckdb::GetTypeIdSize(b.InternalType()) ? a
                                                                                             : b;
  const DecimalSize one = DecimalSize::Of(a, dialect);
  const DecimalSize other = DecimalSize::Of(b, dialect);
  const int whole = std::max(one.whole(), other.whole());
  int scale = std::max(one.scale, other.scale);
  if (dialect == Dialect::kFlink) scale = std::min(scale, 38 - whole);
  return DecimalSize{whole + scale, scale}.ToType();
}

std::optional<LogicalType> CommonNested(const LogicalType& a, const LogicalType& b,
                                        Dialect dialect) {
  if (a.id() != LogicalTypeId::STRUCT) {
    const auto item = CommonType(ItemOf(a), ItemOf(b), dialect);
    if (!item) return std::nullopt;
    return a.id() == LogicalTypeId::MAP ? LogicalType::MAP(*item) : LogicalType::LIST(*item);
  }
  auto members = StructType::GetChildTypes(a);
  if (members.size() != StructType::GetChildCount(b)) return std::nullopt;
  for (size_t i = 0; i < members.size(); ++i) {
    const auto member = CommonType(members[i].second, StructType::GetChildType(b, i), dialect);
    if (!member) return std::nullopt;
    members[i].second = *member;
  }
  return LogicalType::STRUCT(members);
}

// Whether DuckDB's own cast changes no value and cannot fail. Its optimizer sees through these.
bool IsWidening(const LogicalType& from, const LogicalType& to) {
  using enum Family;
  const Family source = FamilyOf(from);
  const Family target = FamilyOf(to);
  if (source == kInteger && target == kInteger)
    return duckdb::GetTypeIdSize(from.InternalType()) <= duckdb::GetTypeIdSize(to.InternalType());
  if ((source == kInteger || source == kDecimal) && target == kDecimal) {
    const DecimalSize one = DecimalSize::Of(from, Dialect::kFlink);
    const DecimalSize other = DecimalSize::Of(to, Dialect::kFlink);
    return one.scale <= other.scale && one.whole() <= other.whole();
  }
  return (source == kInteger && target == kReal) || (source == kDate && target == kWallTime) ||
         (from.id() == LogicalTypeId::FLOAT && to.id() == LogicalTypeId::DOUBLE);
}

// Whether the function `@cast` has this cast.
bool IsEnginesCast(Family from, Family to, bool is_flink) {
  using enum Family;
  const auto is_number = [](Family one) { return one >= kBoolean && one <= kReal; };
  const auto is_time = [](Family one) { return one >= kDate && one <= kInstant; };
  if (from == kText) return to <= kInstant;
  if (to == kText) return from <= kInstant;
  if (is_time(from) && is_time(to))
    return from == kTimeOfDay ? false : from != kDate || to != kTimeOfDay;
  if (is_number(from) && is_number(to)) return true;
  return !is_flink && ((is_number(from) && to == kInstant) || (from == kInstant && is_number(to)) ||
                       (from == kInterval && to == kInteger));
}

std::string MemberSql(const std::string& value, size_t index) {
  return absl::StrCat("struct_extract_at(", value, ", ", index + 1, ")");
}

std::string NestedAsText(const std::string& value, const LogicalType& from, const CastMode& mode,
                         int depth) {
  const bool is_flink = mode.dialect == Dialect::kFlink;
  const auto text = [&](const std::string& part, const LogicalType& type) {
    return absl::StrCat("coalesce(", CastSql(part, type, LogicalType::VARCHAR, mode, depth + 1),
                        is_flink ? ", 'NULL')" : ", 'null')");
  };
  const std::string item = absl::StrCat("item", depth);
  if (from.id() == LogicalTypeId::LIST) {
    return absl::Substitute("('[' || @join(list_transform($0, lambda $1: $2), ', ') || ']')", value,
                            item, text(item, ItemOf(from)));
  }
  if (from.id() == LogicalTypeId::MAP) {
    return absl::Substitute(
        "('{' || @join(list_transform(map_entries($0), lambda $1: $2 || '$3' || $4), ', ') || '}')",
        value, item, text(MemberSql(item, 0), MapType::KeyType(from)), is_flink ? "=" : " -> ",
        text(MemberSql(item, 1), MapType::ValueType(from)));
  }
  std::vector<std::string> members(StructType::GetChildCount(from));
  for (size_t i = 0; i < members.size(); ++i)
    members[i] = text(MemberSql(value, i), StructType::GetChildType(from, i));
  return absl::Substitute("CASE WHEN $0 IS NOT NULL THEN '$1' || $2 || '$3' END", value,
                          is_flink ? "(" : "{", absl::StrJoin(members, " || ', ' || "),
                          is_flink ? ")" : "}");
}

// Members go by position. They are left without names, which the cast around them gives.
std::string NestedAsNested(const std::string& value, const LogicalType& from, const LogicalType& to,
                           const CastMode& mode, int depth) {
  const std::string item = absl::StrCat("item", depth);
  if (from.id() == LogicalTypeId::STRUCT) {
    std::vector<std::string> members(StructType::GetChildCount(from));
    for (size_t i = 0; i < members.size(); ++i) {
      members[i] = CastSql(MemberSql(value, i), StructType::GetChildType(from, i),
                           StructType::GetChildType(to, i), mode, depth + 1);
    }
    return absl::Substitute("CASE WHEN $0 IS NOT NULL THEN row($1) END", value,
                            absl::StrJoin(members, ", "));
  }
  const bool is_map = from.id() == LogicalTypeId::MAP;
  return absl::Substitute(is_map
                              ? "map_from_entries(list_transform(map_entries($0), lambda $1: $2))"
                              : "list_transform($0, lambda $1: $2)",
                          value, item, CastSql(item, ItemOf(from), ItemOf(to), mode, depth + 1));
}

}  // namespace

Family FamilyOf(const LogicalType& type) {
  using enum LogicalTypeId;
  constexpr std::pair<LogicalTypeId, Family> kFamilies[] = {
      {SQLNULL, Family::kNull},         {BOOLEAN, Family::kBoolean},
      {TINYINT, Family::kInteger},      {SMALLINT, Family::kInteger},
      {INTEGER, Family::kInteger},      {BIGINT, Family::kInteger},
      {DECIMAL, Family::kDecimal},      {FLOAT, Family::kReal},
      {DOUBLE, Family::kReal},          {VARCHAR, Family::kText},
      {BLOB, Family::kBytes},           {DATE, Family::kDate},
      {TIME, Family::kTimeOfDay},       {TIMESTAMP, Family::kWallTime},
      {TIMESTAMP_TZ, Family::kInstant}, {INTERVAL, Family::kInterval},
      {LIST, Family::kArray},           {MAP, Family::kMap},
      {STRUCT, Family::kStruct}};
  const auto* found =
      std::ranges::find(kFamilies, type.id(), &std::pair<LogicalTypeId, Family>::first);
  return found == std::end(kFamilies) ? Family::kOther : found->second;
}

LogicalType KnownType(const LogicalType& type) {
  using enum LogicalTypeId;
  switch (type.id()) {
    case HUGEINT:
    case UHUGEINT:
      return LogicalType::DECIMAL(38, 0);
    case UBIGINT:
      return LogicalType::DECIMAL(20, 0);
    case UTINYINT:
    case USMALLINT:
      return LogicalType::INTEGER;
    case UINTEGER:
      return LogicalType::BIGINT;
    case TIMESTAMP_SEC:
    case TIMESTAMP_MS:
    case TIMESTAMP_NS:
      return LogicalType::TIMESTAMP;
    case UUID:
    case ENUM:
      return LogicalType::VARCHAR;
    case VARCHAR:
      return type.HasAlias() ? LogicalType::VARCHAR : type;
    case ARRAY:
      return LogicalType::LIST(duckdb::ArrayType::GetChildType(type));
    default:
      return type;
  }
}

std::string ShownType(const LogicalType& type) {
  if (type.id() == LogicalTypeId::LIST) return absl::StrCat("ARRAY<", ShownType(ItemOf(type)), ">");
  return absl::StrReplaceAll(type.ToString(), {{"VARCHAR", "STRING"},
                                               {"INTEGER", "INT"},
                                               {"BLOB", "BINARY"},
                                               {"\"NULL\"", "NULL"},
                                               {"TIMESTAMP WITH TIME ZONE", "TIMESTAMP_LTZ"}});
}

DecimalSize DecimalSize::Of(const LogicalType& type, Dialect dialect) {
  switch (type.id()) {
    case LogicalTypeId::DECIMAL:
      return {duckdb::DecimalType::GetWidth(type), duckdb::DecimalType::GetScale(type)};
    case LogicalTypeId::TINYINT:
      return {3, 0};
    case LogicalTypeId::SMALLINT:
      return {5, 0};
    case LogicalTypeId::BIGINT:
      return {dialect == Dialect::kFlink ? 19 : 20, 0};
    default:
      return {10, 0};
  }
}

DecimalSize DecimalSize::Adjusted() const {
  return precision <= 38 ? *this : DecimalSize{38, std::max(38 - whole(), std::min(scale, 6))};
}

LogicalType DecimalSize::ToType() const {
  return LogicalType::DECIMAL(std::clamp(precision, 1, 38), std::min(scale, 38));
}

std::optional<LogicalType> CommonType(const LogicalType& a, const LogicalType& b, Dialect dialect) {
  using enum Family;
  if (a == b || b.id() == LogicalTypeId::SQLNULL) return a;
  if (a.id() == LogicalTypeId::SQLNULL) return b;
  if (a.IsNumeric() && b.IsNumeric()) return CommonNumber(KnownType(a), KnownType(b), dialect);
  if (a.IsNested() || b.IsNested())
    return a.id() == b.id() ? CommonNested(a, b, dialect) : std::nullopt;
  const Family low = std::min(FamilyOf(KnownType(a)), FamilyOf(KnownType(b)));
  const Family high = std::max(FamilyOf(KnownType(a)), FamilyOf(KnownType(b)));
  if (high == kText && low != kBoolean) return LogicalType::VARCHAR;
  if (low == kText && high >= kDate && high <= kInstant && dialect != Dialect::kFlink)
    return LogicalType::VARCHAR;
  if ((low == kDate || low == kWallTime) && (high == kWallTime || high == kInstant))
    return high == kInstant ? LogicalType::TIMESTAMP_TZ : LogicalType::TIMESTAMP;
  return std::nullopt;
}

std::string NullOf(const LogicalType& type) {
  // A struct's members lose their names, which are users' text.
  if (type.id() == LogicalTypeId::SQLNULL || type.IsNested()) return "NULL";
  return "NULL::" + type.ToString();
}

std::string CastSql(const std::string& value, const LogicalType& from, const LogicalType& to,
                    const CastMode& mode, int depth) {
  using enum Family;
  if (from == to) return value;
  if (from.id() == LogicalTypeId::SQLNULL) return NullOf(to);
  if (const LogicalType known = KnownType(from); known != from && !known.IsNested())
    return CastSql(absl::StrCat("(", value, ")::", known.ToString()), known, to, mode, depth);
  const Family source = FamilyOf(from);
  const Family target = FamilyOf(to);
  const bool is_flink = mode.dialect == Dialect::kFlink;
  if (from.IsNested() && target == kText) return NestedAsText(value, from, mode, depth);
  if (from.IsNested() && source == target &&
      (source != kStruct || StructType::GetChildCount(from) == StructType::GetChildCount(to)))
    return NestedAsNested(value, from, to, mode, depth);
  if (IsWidening(from, to) || (source == kOther && !to.IsNested()) ||
      (source == target && source == kText))
    return absl::StrCat("CAST(", value, " AS ", to.ToString(), ")");
  if (!IsEnginesCast(source, target, is_flink)) {
    throw duckdb::BinderException(
        "%s", absl::StrCat(ShownType(from), " cannot be cast to ", ShownType(to), " in ",
                           is_flink ? "Flink" : "Spark", "'s dialect"));
  }
  if (is_flink && target == kText && source >= kWallTime && mode.digits > 9) {
    throw duckdb::BinderException(
        "in Flink's dialect a time's text depends on its declared digits, which are not known "
        "here; cast it to TIMESTAMP(3) first, or use DATE_FORMAT");
  }
  return absl::Substitute("@cast($0, $1, $2, $3, $4)", value, is_flink, mode.tries,
                          std::max(mode.digits, 0), NullOf(to));
}

}  // namespace cowl
