#pragma once

#include "sql/dialect/tokens.h"

namespace cowl {

/// Flink's plain TIMESTAMP is a wall time and Spark's an instant. Both store it as an instant.
enum class PlainTimestamp { kWallTime, kInstant };

/// A type in Flink's, Spark's or Hive's spelling.
Result<TypePtr> ParseType(TokenCursor& in, PlainTimestamp plain);
Result<TypePtr> ParseType(std::string_view text, PlainTimestamp plain);

/// `name type, ...`, as in a struct.
Result<TypePtr> ParseMembers(TokenCursor& in, PlainTimestamp plain, int depth = 0);

/// As Spark spells it, in a form that ParseType takes.
std::string TypeName(const arrow::DataType& type);
std::string DuckDbTypeName(const arrow::DataType& type);

/// In back-quotes, as Flink, Spark and Hive quote names.
std::string BackQuoted(std::string_view name);

}  // namespace cowl
