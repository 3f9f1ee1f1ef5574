#pragma once

#include "cdc/mysql/charsets.h"
#include "cdc/mysql/table_definition.h"
#include "cdc/rows.h"

// How each type of column is read, from a SELECT and from the binlog.
namespace cowl::mysql {

/// A column as a table-map event gives it.
struct MappedColumn {
  enum Type : uint8_t {
    kTiny = 1,
    kShort,
    kLong,
    kFloat,
    kDouble,
    kOldTimestamp = 7,
    kLongLong,
    kInt24,
    kDate,
    kOldTime,
    kOldDateTime,
    kYear,
    kVarchar = 15,
    kBit,
    kTimestamp,
    kDateTime,
    kTime,
    /// These two are MariaDB's.
    kCompressedBlob = 140,
    kCompressedVarchar,
    kVector = 242,
    kJson = 245,
    kDecimal,
    kEnum,
    kSet,
    kBlob = 252,
    kChar = 254,
    kGeometry
  };

  Type type;
  /// Of a cell; or, if negative, of the number before it that gives its size.
  int bytes = 0;
  /// A decimal's digits, or the most bytes of a string.
  int size = 0;
  /// Digits after the point.
  int scale = 0;
  /// These are known from MySQL 8.
  std::optional<bool> is_unsigned;
  uint64_t collation = 0;
};

/// What to select so that the text loses nothing.
std::string SelectedAs(const ColumnDefinition& column, const std::string& quoted_name);
SourceColumn SelectedColumn(const ColumnDefinition& column);

/// Fails if the two cannot be the same column.
Result<SourceColumn> LoggedColumn(ColumnDefinition column, const MappedColumn& mapped,
                                  Charsets& charsets, bool is_mysql_5);

}  // namespace cowl::mysql
