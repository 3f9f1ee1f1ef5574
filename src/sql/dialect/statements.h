#pragma once

#include <variant>

#include "catalog/catalog.h"
#include "sql/dialect/translate.h"

// The frames that Flink, Spark and Hive add to SQL. Queries and expressions stay text, for DuckDB.
namespace cowl {

struct TableName {
  /// Empty for the current one.
  std::string database;
  std::string table;
  const char* place = nullptr;
  /// In lower case. Empty for the current one.
  std::string catalog;

  /// Takes `table`, `database.table` or `catalog.database.table`.
  static Result<TableName> FromParts(const std::vector<std::string>& parts);
  std::string ToString() const { return database.empty() ? table : database + "." + table; }
};

/// Column names, with values unless they are left to the rows.
using PartitionSpec = std::vector<std::pair<std::string, std::optional<std::string>>>;

struct OptionList {
  Properties values;
  /// By key.
  std::map<std::string, const char*> places;
  /// The values that are masked above.
  Properties secrets;
};

/// Anything for DuckDB alone.
struct Query {};

/// Views too.
struct CreateTable {
  TableName name;
  bool if_not_exists = false;
  bool or_replace = false;
  bool temporary = false;
  /// Without its name and its options.
  TableDefinition definition;
  OptionList options;
  /// For a view, or for AS SELECT.
  std::optional<Sql> query;
  std::optional<TableName> like;
  /// The parts of that table not to take, in capitals: `OPTIONS`, `PARTITIONS` and so on.
  std::vector<std::string> excluded;
};

struct Insert {
  TableName table;
  bool overwrite = false;
  OptionList options;
  PartitionSpec partition;
  std::vector<std::string> columns;
  Sql query;
  /// The whole statement, as it was written.
  std::string_view text;
};

/// UPDATE, DELETE and MERGE.
struct ChangeRows {
  struct Clause {
    enum When { kMatched, kNotMatched, kNotMatchedBySource };

    When when = kMatched;
    /// Empty for all rows.
    std::string condition;
    bool deletes = false;
    /// It takes every column from the source's of the same name.
    bool takes_all = false;
    /// Column names, which are empty for an INSERT by position, and their values.
    std::vector<std::pair<std::string, std::string>> values;
  };

  TableName table;
  std::string alias;
  /// For MERGE: a table expression with its alias, that alias, and the join's condition.
  std::string source;
  std::string source_alias;
  std::string condition;
  std::vector<Clause> clauses;
};

struct AlterTable {
  enum Action {
    kAddColumns,
    kEditColumns,
    kRename,
    kSetOptions,
    kUnsetOptions,
    kAddPartitions,
    kDropPartitions,
    kFindPartitions,
    kTruncate
  };

  /// What is empty or unset stays as it is.
  struct ColumnEdit {
    bool adds = false;
    bool drops = false;
    /// A column, and any members within it.
    std::vector<std::string> path;
    std::string new_name;
    std::string type;
    std::optional<bool> is_nullable;
    std::optional<std::string> comment;
    /// The sibling that it is to follow; empty for none.
    std::optional<std::string> after;
  };

  TableName table;
  Action action = kAddColumns;
  std::vector<ColumnEdit> edits;
  TableName new_name;
  /// IF EXISTS or IF NOT EXISTS.
  bool is_lenient = false;
  std::vector<ColumnDefinition> columns;
  OptionList options;
  /// Each with its location, or an empty one.
  std::vector<std::pair<PartitionSpec, std::string>> partitions;
};

struct DropTable {
  TableName name;
  bool is_view = false;
  bool if_exists = false;
  bool purge = false;
};

struct DatabaseCommand {
  enum Action { kCreate, kDrop, kUse };

  Action action;
  /// Without a table.
  TableName name;
  /// IF EXISTS or IF NOT EXISTS.
  bool is_lenient = false;
  bool cascade = false;
};

struct CatalogCommand {
  enum Action { kCreate, kDrop, kUse };

  Action action;
  /// In lower case.
  std::string name;
  /// IF EXISTS or IF NOT EXISTS.
  bool is_lenient = false;
  OptionList options;
};

struct Show {
  enum What {
    kCatalogs,
    kCurrentCatalog,
    kDatabases,
    kCurrentDatabase,
    kTables,
    kViews,
    kColumns,
    kDefinition,
    kPartitions,
    kOptions,
    kFunctions
  };

  What what;
  /// For a list of tables, only its database.
  TableName name;
  /// With `*` or `%` for any text. Empty for all.
  std::string pattern;
  /// For columns: `kDefinition`'s other facts follow them.
  bool is_extended = false;
};

/// With no value it shows the key, or all keys.
struct Set {
  std::string key;
  std::optional<std::string> value;
  bool resets = false;
};

struct Call {
  std::string procedure;
  /// Names are in lower case, and empty for those given by position.
  std::vector<std::pair<std::string, std::string>> arguments;
};

struct IndexCommand {
  enum Action { kCreate, kDrop, kShow };

  Action action;
  TableName table;
  /// In lower case, as is the `type` that USING gives.
  std::string name;
  std::string type;
  std::vector<std::string> columns;
  /// IF EXISTS or IF NOT EXISTS.
  bool is_lenient = false;
};

struct Statement {
  const char* place = nullptr;
  std::variant<Query, CreateTable, Insert, ChangeRows, AlterTable, DropTable, DatabaseCommand, Show,
               Set, Call, CatalogCommand, IndexCommand>
      frame;
  /// Its plan is wanted, and it is not to run.
  bool explains = false;
  /// Another INSERT of the same statement set follows it.
  bool continues_set = false;
  Dialect dialect = Dialect::kDefault;
  /// Those that it names, as NamedTables finds them.
  std::vector<TableName> tables;
  /// As it was written.
  std::string_view text;
  /// The table that it makes in DuckDB's memory, unless it says TEMPORARY.
  std::optional<TableName> scratch_table;
  /// The whole of it, for a query or for a frame whose table may be one of DuckDB's own.
  Sql whole;
  /// Queries made of its parts, whose syntax DuckDB is to check before the script runs.
  std::vector<Sql> parts;
};

}  // namespace cowl
