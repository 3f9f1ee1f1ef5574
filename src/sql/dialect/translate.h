#pragma once

#include "sql/dialect/tokens.h"

namespace cowl {

/// A query or an expression as DuckDB reads it. Its places last as long as the script.
struct Sql {
  std::string text;
  /// Offsets in the text, ascending, with the places in the script that they came from.
  std::vector<std::pair<size_t, const char*>> origins;
  /// It was written in Flink's, Spark's or Hive's dialect.
  bool is_engines = false;
  /// For Flink's query: the digits of a second of each item in its list, as in TimeDigits.
  std::vector<int> time_digits;

  /// Null if it is not known.
  const char* PlaceOf(size_t offset) const;
  /// The same with text around it.
  Sql Within(std::string_view before, std::string_view after = "") const;
};

enum class Fragment { kStatement, kExpression, kTables };

/// How many digits of a second Flink prints for a column, by its name in lower case. A column that
/// is no time has -1. DuckDB's types do not carry this.
using TimeDigits = std::map<std::string, int>;
constexpr int kUnknownDigits = 99;
/// A name that is given two counts has neither.
void AddTimeDigits(TimeDigits& all, const std::string& column, int digits);

/// What the translation of one statement's parts goes by.
struct Translation {
  Dialect dialect = Dialect::kDefault;
  bool only_respells = false;
  /// The statement writes, and its dialect was inferred. What Spark would read otherwise than
  /// standard SQL does is then refused: a column's name in double quotes, and a doubled quote.
  bool guards_quotes = false;
  /// Those of the tables that it names. Its aliases are added.
  TimeDigits time_digits;
  /// Set to those of an expression.
  int result_digits = kUnknownDigits;
};

/// In an engine's dialect the result has that engine's meaning, or is refused. In the others it is
/// only respelled.
Result<Sql> Translate(Tokens tokens, Fragment fragment, Translation& translation);
/// The same for a query or an expression that another engine has stored.
Result<std::string> TranslateText(std::string_view text, Fragment fragment,
                                  const ReadingState& state);

/// Respells what Flink, Spark and Hive write differently, and leaves the meaning to DuckDB. This is
/// the `default` dialect. With an engine's it gives the meaning of the streams that have a stored
/// position from before dialects were inferred, and of a mirror's transforms.
Result<Sql> Respell(Tokens tokens, Dialect dialect);

/// One token as DuckDB reads it.
std::string SpellToken(const Token& token);
/// The function that a call has in the `default` dialect.
std::string DefaultNameOf(const std::string& name, size_t arguments);
/// Refuses the parts of a query that no dialect has.
Status RefuseByName(const TokenCursor& in);

/// `key = value, ...` up to the cursor's end. A key that is given twice must have one value, and a
/// secret's value is masked.
Status ParseOptionList(TokenCursor in, Properties& options,
                       std::map<std::string, const char*>* places = nullptr,
                       Properties* secrets = nullptr);

/// A table with options for one read: `cowl_table(name parts, keys and values in turn)`.
constexpr const char* kTableWithOptions = "cowl_table";

/// Among those options, it says that the table is read as of each row of a stream.
constexpr const char* kTemporalOption = "cowl.temporal";

struct OptionedTable {
  std::string call;
  std::string name;
  /// The time of a temporal join; empty for any other.
  Tokens row_time;
};

/// Whether what follows AS OF is a column or PROCTIME(), and not a fixed time.
bool SeesTimeColumn(const TokenCursor& in);
/// Whether a statement has a time window or a temporal join, which only Flink writes.
bool HasTimeSyntax(Tokens tokens);

/// Takes `t /*+ OPTIONS(...) */` or `t TIMESTAMP AS OF ...`, and nothing else.
Result<std::optional<OptionedTable>> TakeTableWithOptions(TokenCursor& in, Dialect dialect);

}  // namespace cowl
