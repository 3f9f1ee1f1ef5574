#pragma once

#include <variant>

#include "cowl/table.h"
#include "sql/tokens.h"

// The frames that Flink and Spark add to SQL. Queries inside them stay text, for DuckDB.

namespace cowl {

struct CreateTable {
  std::string name;
  bool if_not_exists = false;
  /// Empty to take an existing table's.
  arrow::FieldVector columns;
  std::string path;
  TableOptions options;
};

/// Its target may yet turn out to be one of DuckDB's own tables.
struct Insert {
  std::string table;
  bool overwrite = false;
  std::vector<std::string> columns;
  std::string query;
};

struct Statement {
  int line = 0;
  /// The whole of it, for DuckDB.
  std::string text;
  std::variant<std::monostate, CreateTable, Insert> frame;
};

Result<std::vector<Statement>> ParseScript(std::string_view script);

}  // namespace cowl
