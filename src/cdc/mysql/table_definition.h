#pragma once

#include <set>

#include "cdc/database.h"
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
  /// For `text`, from 1 for the tiny kind to 4 for the long; 0 if it is not known.
  int length_bytes = 0;
  bool is_required = false;
  /// It has AUTO_INCREMENT.
  bool is_numbered = false;

  bool operator==(const ColumnDefinition&) const = default;
};

/// Whether a column that is altered so keeps each of its values, in any SQL mode.
bool KeepsValues(const ColumnDefinition& old, const ColumnDefinition& now);

struct TableDefinition {
  /// Of a CREATE TABLE that lists its columns. `charset` is the database's.
  static Result<TableDefinition> Create(const Statement& statement, const std::string& charset);
  /// After an error it is of no use.
  Status Alter(const Statement& statement);

  /// Of an ALTER TABLE, which may only add an index, say.
  static bool ChangesColumns(const Statement& statement);

  /// Adds what the ALTER TABLE that made this of `old` has done to the columns' values.
  void AddEffects(const Statement& statement, const TableDefinition& old,
                  UnloggedChange& effects) const;

  static TableDefinition FromJson(const Json& json);
  Json ToJson() const;

  std::vector<ColumnDefinition> columns;
  std::string charset;
  /// It was created with no primary key, so that another index may be its key.
  bool lacks_primary_key = false;
  /// These are only as it was created. The key is the primary one, or else a unique one that cannot
  /// be null. The cascades have no child and no collations.
  std::vector<std::string> key;
  ForeignKeys cascades;
};

}  // namespace cowl::mysql
