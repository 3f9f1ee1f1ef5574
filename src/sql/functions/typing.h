#pragma once

#include <optional>

#include <duckdb.hpp>

#include "sql/dialect/tokens.h"

// Flink's and Spark's rules for types.
namespace cowl {

/// The types that the engines treat alike. DuckDB's own are kOther.
enum class Family {
  kNull,
  kBoolean,
  kInteger,
  kDecimal,
  kReal,
  kText,
  kBytes,
  kDate,
  kTimeOfDay,
  kWallTime,
  kInstant,
  kInterval,
  kArray,
  kMap,
  kStruct,
  kOther,
};

Family FamilyOf(const duckdb::LogicalType& type);

inline const duckdb::LogicalType& ItemOf(const duckdb::LogicalType& list) {
  return duckdb::ListType::GetChildType(list);
}

/// The engines' type that holds the same values, for those such as HUGEINT and UUID.
duckdb::LogicalType KnownType(const duckdb::LogicalType& type);

/// As the engines spell it.
std::string ShownType(const duckdb::LogicalType& type);

struct DecimalSize {
  /// Of a decimal, or of the decimal that holds an integer type.
  static DecimalSize Of(const duckdb::LogicalType& type, Dialect dialect);

  int whole() const { return precision - scale; }
  /// Past 38 digits the engines give up those after the point, down to six.
  DecimalSize Adjusted() const;
  /// With no more than 38 digits.
  duckdb::LogicalType ToType() const;

  int precision;
  int scale;
};

/// What both become in a CASE or an array; unset if there is no such type.
std::optional<duckdb::LogicalType> CommonType(const duckdb::LogicalType& a,
                                              const duckdb::LogicalType& b, Dialect dialect);

struct CastMode {
  Dialect dialect;
  /// As TRY_CAST.
  bool tries = false;
  /// For Flink: the digits of a second that a time has as text.
  int digits = 3;
};

/// A body that casts `value`, which it may repeat. Throws if the engine has no such cast.
std::string CastSql(const std::string& value, const duckdb::LogicalType& from,
                    const duckdb::LogicalType& to, const CastMode& mode, int depth = 0);

/// A null of the type, for a body.
std::string NullOf(const duckdb::LogicalType& type);

}  // namespace cowl
