#pragma once

#include <set>

#include "cdc/mysql/statement.h"
#include "format/json.h"

namespace cowl::mysql {

/// What the binlog does not say of a column, or says only in later releases.
struct ColumnDefinition {
  std::string name;
  /// In lower case, and by one name for each: `int`, `varchar`, `text`, `geometry` and so on.
  std::string type;
  bool is_unsigned = false;
  /// Digits or bits; 0 if it is not given.
  int size = 0;
  int scale = 0;
  /// `binary` for bytes; empty if it is not text.
  std::string charset;
  std::vector<std::string> labels;

  bool operator==(const ColumnDefinition&) const = default;
};

struct TableDefinition {
  /// Of a CREATE TABLE that lists its columns. `charset` is the database's.
  static Result<TableDefinition> Create(const Statement& statement, const std::string& charset);
  /// After an error it is of no use.
  Status Alter(const Statement& statement);

  /// Of an ALTER TABLE, which may only add an index, say.
  static bool ChangesColumns(const Statement& statement);

  /// The columns to which the ALTER TABLE that made this of `old` may have given other values than
  /// they had or, if they are new, than null.
  std::set<std::string> RewrittenBy(const Statement& statement, const TableDefinition& old) const;

  static TableDefinition FromJson(const Json& json);
  Json ToJson() const;

  std::vector<ColumnDefinition> columns;
  std::string charset;
  /// These are only as it was created.
  std::vector<std::string> key;
  bool has_cascades = false;
};

}  // namespace cowl::mysql
