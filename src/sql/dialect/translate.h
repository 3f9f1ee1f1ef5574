#pragma once

#include "sql/dialect/tokens.h"

namespace cowl {

/// A query or an expression as DuckDB reads it. Its places last as long as the script.
struct Sql {
  std::string text;
  /// Offsets in the text, ascending, with the places in the script that they came from.
  std::vector<std::pair<size_t, const char*>> origins;

  /// Null if it is not known.
  const char* PlaceOf(size_t offset) const;
};

/// Respells what Flink, Spark and Hive write differently. It evaluates nothing, and leaves what it
/// does not know for DuckDB to take or refuse.
Result<Sql> Translate(Tokens tokens, Dialect dialect);
/// The same for a query or an expression that another engine has stored.
Result<std::string> TranslateText(std::string_view text, Dialect dialect);

/// `key = value, ...` up to the cursor's end. A key that is given twice must have one value, and a
/// secret's value is masked.
Status ParseOptionList(TokenCursor in, Properties& options,
                       std::map<std::string, const char*>* places = nullptr,
                       Properties* secrets = nullptr);

/// A table with options for one read: `cowl_table(name parts, keys and values in turn)`.
constexpr const char* kTableWithOptions = "cowl_table";

}  // namespace cowl
