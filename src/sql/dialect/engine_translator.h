#pragma once

#include <functional>
#include <set>

#include "sql/dialect/engine_functions.h"
#include "sql/dialect/translate.h"

namespace cowl {

/// Parses Flink's or Spark's queries by that engine's grammar, and writes each operator and
/// function as a call that gets the engine's meaning when DuckDB binds it. What only DuckDB has is
/// copied. Each method takes its tokens off the cursor. The first error ends the work, so the
/// methods need not return it.
class EngineTranslator {
 public:
  explicit EngineTranslator(Translation& translation) : translation_(translation) {}

  Result<Sql> Run(Tokens tokens, Fragment fragment);

 private:
  struct Term {
    /// It holds the marks that Mark makes.
    std::string text;
    /// Its digits of a second, if it is a time.
    int digits = kNotATime;
    /// The column that gives a result its name, or empty.
    std::string column;
  };
  using Terms = std::vector<Term>;

  /// What a function is called with, apart from the arguments themselves.
  struct CallParts {
    std::string name;
    TokenCursor at;
    std::vector<Tokens> arguments;
    bool is_distinct = false;
    bool ignores_nulls = false;
    /// Translated, and without their keywords.
    std::string order;
    std::string filter;
    std::optional<std::string> window;
  };

  /// A call of TUMBLE, HOP, CUMULATE or SESSION, with its parts translated.
  struct TimeWindow {
    std::string kind;
    std::string time;
    /// A session's gap is its size.
    std::string size;
    std::string step;
    std::string offset = "INTERVAL 0 SECOND";
    std::vector<std::string> keys;
  };

  /// A window in GROUP BY. FROM and WHERE become a subquery, which the window's rows are made of.
  struct GroupWindow {
    TimeWindow window;
    std::string rows;
    /// The dotted names that the query uses, by the names that the subquery gives them.
    std::map<std::string, std::string> columns;
  };

  /// The SELECT whose clauses are being read.
  struct Block {
    /// By alias in lower case.
    std::map<std::string, Term> aliases;
    std::vector<std::string> groups;
    std::optional<GroupWindow> window;
  };

  bool is_flink() const { return translation_.dialect == Dialect::kFlink; }
  bool More(const TokenCursor& in) const { return status_.ok() && !in.AtEnd(); }
  std::string Fail(const Status& status);
  void Expect(TokenCursor& in, std::string_view words);
  void ExpectEnd(const TokenCursor& in);
  /// The inside of the brackets that come next, of any kind.
  TokenCursor Inside(TokenCursor& in);
  std::string Name(TokenCursor& in);
  /// Text that ties what follows it to the token's place in the script.
  std::string Mark(const TokenCursor& in);
  std::string Copy(TokenCursor& in, size_t count = 1);
  /// Calls `item` for each member of a list with commas.
  std::string List(TokenCursor& in, const std::function<std::string()>& item);

  // translate_queries.cc
  static bool IsQuery(Tokens tokens);
  std::string Statement(TokenCursor in);
  std::string Select(TokenCursor& in, Block& block);
  std::string SelectItem(TokenCursor& in, size_t index, Block& block);
  std::string Values(TokenCursor& in);
  std::string GroupBy(TokenCursor& in, Block& block);
  std::string Group(TokenCursor& in, Block& block);
  std::string SortKeys(TokenCursor& in, const Block* block = nullptr);
  std::string Window(TokenCursor& in);
  void NoteColumn(const std::string& name, int digits);

  // translate_tables.cc
  std::string From(TokenCursor& in);
  std::string Table(TokenCursor& in);
  std::string TableFunction(TokenCursor& in);
  std::string Alias(TokenCursor& in, const std::string& otherwise);
  std::vector<std::string> ColumnNames(TokenCursor& in);
  std::string LateralView(TokenCursor& in);
  std::string Pivot(TokenCursor& in);
  bool SeesGenerator(const TokenCursor& in) const;
  /// The list of rows that a generator makes.
  std::string Generator(TokenCursor& in);

  // translate_windows.cc
  std::optional<std::string> WindowTable(TokenCursor& in);
  std::string WindowedData(TokenCursor in, TimeWindow& window);
  /// The rows with three more columns, whose names are the prefix and `start`, `end` and `time`.
  std::string WindowRows(const std::string& rows, const TimeWindow& window,
                         std::string_view prefix);
  /// Takes WHERE too, if GROUP BY has a window. Returns what then stands for FROM.
  std::string BeginGroupWindow(TokenCursor& in, const std::string& from, Block& block);
  std::string EndGroupWindow(Block& block);
  std::optional<Term> BoundOfGroupWindow(const CallParts& call);
  /// The name that the window's subquery gives a dotted one.
  std::string WindowedColumn(const std::vector<std::string>& parts, const std::string& sql);

  // translate_expressions.cc
  /// Stops at an operator that binds less tightly than `level`.
  Term Expression(TokenCursor& in, int level = 0);
  Term Whole(Tokens tokens);
  Terms Expressions(TokenCursor in);
  Term Prefixed(TokenCursor& in);
  bool Infix(TokenCursor& in, int level, Term& left);
  bool Predicate(TokenCursor& in, Term& left);
  void IsTest(TokenCursor& in, Term& left);
  Term Pattern(TokenCursor& in, const Term& subject);
  bool Postfix(TokenCursor& in, Term& left);
  Term Primary(TokenCursor& in);
  Term Parentheses(TokenCursor& in);
  Term Case(TokenCursor& in);
  Term Column(TokenCursor& in);
  /// Calls one of the dialect's scalars.
  Term Apply(std::string_view name, const Terms& arguments) const;

  // translate_literals.cc
  std::optional<Term> Literal(TokenCursor& in);
  std::optional<Term> Number(TokenCursor& in, bool is_negative);
  Term Text(TokenCursor& in);
  Term Interval(TokenCursor& in);
  Term CastTo(const Term& value, TokenCursor type, bool tries);

  // translate_functions.cc
  Term Call(TokenCursor& in);
  void TakeModifiers(TokenCursor& in, TokenCursor& inside, CallParts& call);
  Term Expand(const EngineFunction& form, const CallParts& call);
  std::string Aggregate(std::string body, const CallParts& call) const;
  std::string LambdaBody(Tokens lambda, const std::vector<std::string>& parameters);
  std::string DuckDbArgument(Tokens tokens, bool of_table);
  Term DuckDbCall(const CallParts& call);

  // translate_syntax.cc: functions whose arguments are not a list of expressions.
  std::optional<Term> Special(const std::string& name, TokenCursor inside);
  std::optional<Term> TimeSyntax(const std::string& name, TokenCursor inside);
  std::optional<Term> TextSyntax(const std::string& name, TokenCursor inside);
  Term Struct(const std::string& name, TokenCursor inside);
  Term FromJson(TokenCursor inside);
  Term JsonValue(TokenCursor inside);
  Term JsonConstructor(bool is_object, TokenCursor inside);

  static constexpr int kNotATime = -1;
  /// Stands for the columns of GROUP BY until they have been read.
  static constexpr std::string_view kAllGroups{"\0G", 2};

  /// The same for the rows of a window in GROUP BY.
  static constexpr std::string_view kWindowRows{"\0W", 2};
  static constexpr std::string_view kWindowPrefix = "__cowl_window_";

  Translation& translation_;
  Status status_;
  std::vector<const char*> places_;
  int depth_ = 0;
  Tokens all_;
  /// What names stand for: a lambda's parameters and, in ORDER BY, Spark's aliases.
  std::map<std::string, Term> parameters_;
  const Block* sorted_ = nullptr;
  GroupWindow* windowed_ = nullptr;
  /// The names and aliases of the tables that have been read, in lower case.
  std::set<std::string> table_names_;
  /// The time of the temporal join whose table was read last.
  std::string as_of_;
  int lambdas_ = 0;
  /// The digits of the columns of the query that was read last.
  std::vector<int> result_digits_;
};

}  // namespace cowl
