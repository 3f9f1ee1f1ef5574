#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sql/dialect/tokens.h"

namespace cowl {

/// One form of a function or an operator of Flink's or Spark's, with that engine's meaning.
/// Stored views call these by name, so no name may be removed.
struct EngineFunction {
  enum Kind : uint8_t {
    /// The first form whose signature fits the arguments' types is expanded when it is bound.
    kScalar,
    /// A scalar whose value is a list of rows, as for `explode`.
    kGenerator,
    /// These three are expanded as text, by the number of their arguments alone. A call with OVER
    /// prefers kWindow to kAggregate.
    kAggregate,
    kWindow,
    kSyntax,
  };

  /// Separated by `|`. A name that begins with `_` is a helper, which no script can call.
  std::string_view names;

  /// A letter for each argument. `*` lets the letter before it repeat, or be absent.
  ///
  ///     Converted:  s text, B bytes, z boolean, i INT, l BIGINT, d DOUBLE, n any number,
  ///                 D date, T instant, W wall time
  ///     As it is:   S text, b bytes, I integer, N decimal, E date, U instant, V wall time,
  ///                 H time of day, v interval, a array, m map, r struct, x anything, f lambda
  ///     Widened:    c to the type common to every c; A arrays and e items, to a common item
  std::string_view signature;

  /// DuckDB's SQL, or `=name` for a rule of sql/functions/rules.h.
  ///
  ///     $1, $*, $2*   an argument; all of them; those from the second on
  ///     $0            the name that was called
  ///     #name(        another function of this dialect
  ///     @name(        a function of sql/functions/natives.h
  ///     {f($1)?test}  an aggregate, which takes the call's DISTINCT, FILTER and OVER, and `test`
  ///     $2[a|b]       a lambda's body, with these for its parameters; `~` makes a name unique
  std::string_view body;

  Kind kind = kScalar;

  bool Takes(size_t count) const;
  char LetterOf(size_t argument) const;
};

/// The dialect's forms of a name in lower case, in order. Hive's are Spark's.
std::span<const EngineFunction* const> FormsOf(Dialect dialect, std::string_view name);

/// Whether the engine has a function of this name that Cowl does not.
bool IsRefusedFunction(Dialect dialect, std::string_view name);

/// By name: how many arguments a function takes, as in `1 or 2`, or `refused`.
std::map<std::string, std::string> ListFunctions(Dialect dialect);
std::string ArgumentCounts(std::span<const EngineFunction* const> forms);

/// A body with all but its arguments spelled for DuckDB.
std::string SpellBody(std::string_view body, Dialect dialect, std::string_view name);

/// The DuckDB function whose first argument names one of the dialect's scalars.
std::string DispatcherOf(Dialect dialect);

/// Stands for a string that was written in double quotes, and fails if a column has that name.
constexpr const char* kUnlessColumn = "__cowl_unless_column";
/// `mark(kind, value, ...)` is its value, and tells a query that keeps state what that is. The
/// kinds, with what follows the value:
///
///     rowtime       the watermark's expression
///     proctime
///     window_start, window_end, window_time    the time that the window is of
///     session       the gap; it is the argument of the min and the max that bound a session
///     as_of         the time of a temporal join, in whose condition it is
///     versions      the key of the table that such a join reads, in whose filter it is
///     watermark     CURRENT_WATERMARK
constexpr const char* kMarkFunction = "__cowl_mark";
/// `(wall time, size, offset)` gives the start of the tumbling window that has the time.
constexpr const char* kWindowStartFunction = "__cowl_window_start";
/// `(wall time, size, step, offset, cumulates)` lists the ends of the windows that have it.
constexpr const char* kWindowEndsFunction = "__cowl_window_ends";
constexpr std::string_view kNativePrefix = "__cowl_java_";

/// The tables behind FormsOf. An engine's own forms come before those that the two share.
std::span<const EngineFunction> SparkFunctions();
std::span<const EngineFunction> FlinkFunctions();
std::span<const EngineFunction> SharedFunctions();
/// Separated by spaces.
std::string_view RefusedSparkFunctions();
std::string_view RefusedFlinkFunctions();

}  // namespace cowl
