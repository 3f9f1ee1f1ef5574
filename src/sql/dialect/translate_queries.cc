// A query's clauses, in Flink's or Spark's dialect.
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "sql/dialect/diagnostics.h"
#include "sql/dialect/engine_translator.h"

namespace cowl {
namespace {

constexpr std::string_view kSetOperators = "UNION|INTERSECT|EXCEPT|MINUS";

// Whether a clause that can follow a SELECT's list begins here. Spark takes most of their keywords
// as names too.
bool EndsSelectList(const TokenCursor& in, const Token* previous) {
  if (previous == nullptr) return false;
  const TokenCursor before({previous, 1});
  if (before.SeesAny(".|AS")) return false;
  if (in.Sees("FROM")) return !before.Sees("DISTINCT");
  if (in.Sees("EXCEPT") && before.Sees("*")) return false;
  if (in.SeesAny("WHERE|GROUP BY|HAVING|ORDER BY|LATERAL VIEW|DISTRIBUTE BY|CLUSTER BY|SORT BY") ||
      in.SeesAny(kSetOperators))
    return true;
  const Tokens rest = in.rest();
  if (rest.size() < 2 || (previous->kind == Token::kSymbol && !before.SeesAny(")|]|*")))
    return false;
  return (in.SeesAny("LIMIT|OFFSET") && absl::ascii_isdigit(rest[1].text[0])) ||
         (in.Sees("WINDOW") && TokenCursor(rest.subspan(2)).Sees("AS (")) ||
         in.SeesAny("FETCH FIRST|FETCH NEXT");
}

Tokens TakeSelectList(TokenCursor& in) {
  TokenCursor ahead = in;
  const Token* previous = nullptr;
  while (!ahead.AtEnd() && !EndsSelectList(ahead, previous))
    previous = &ahead.Take(std::min<size_t>(1 + ahead.rest()[0].span, ahead.rest().size())).back();
  return in.Take(in.rest().size() - ahead.rest().size());
}

// How many tokens make `*` or `t.*`; 0 for anything else.
size_t StarLength(TokenCursor in) {
  size_t length = 1;
  for (; in.SeesName() && TokenCursor(in.rest().subspan(1)).Sees("."); length += 2) in.Take(2);
  return in.Sees("*") ? length : 0;
}

}  // namespace

bool EngineTranslator::IsQuery(Tokens tokens) {
  TokenCursor in(tokens);
  if (!in.Sees("(")) return in.SeesAny("SELECT|WITH|VALUES|FROM|DESCRIBE|SUMMARIZE|PIVOT|UNPIVOT");
  const Tokens first = in.Take(std::min<size_t>(tokens[0].span + 1, tokens.size()));
  return (in.AtEnd() || in.SeesAny(kSetOperators) || in.SeesAny("ORDER BY|LIMIT")) &&
         IsQuery(first.subspan(1, first.size() - 2));
}

void EngineTranslator::NoteColumn(const std::string& name, int digits) {
  AddTimeDigits(translation_.time_digits, name, digits);
}

std::string EngineTranslator::Statement(TokenCursor in) {
  std::string sql;
  Block block;
  bool is_compound = false;
  const bool changes_rows = in.SeesAny("UPDATE|MERGE|DELETE|INSERT");
  const Block* const outer_sorted = std::exchange(sorted_, nullptr);
  GroupWindow* const outer_windowed = std::exchange(windowed_, nullptr);
  const auto end_block = [&] {
    if (block.window) absl::StrReplaceAll({{kWindowRows, EndGroupWindow(block)}}, &sql);
    if (!block.groups.empty())
      absl::StrReplaceAll({{kAllGroups, absl::StrJoin(block.groups, ", ")}}, &sql);
    for (const auto& [name, term] : block.aliases) NoteColumn(name, term.digits);
    block = {};
  };
  while (More(in)) {
    const TokenCursor at = in;
    if (in.Sees("SELECT")) {
      sql += Select(in, block);
    } else if (in.Sees("VALUES")) {
      sql += Values(in);
    } else if (in.Sees("FROM") || (changes_rows && in.Sees("USING"))) {
      sql += Copy(in);
      sql += From(in);
    } else if (in.Sees("LATERAL VIEW")) {
      absl::StrAppend(&sql, " FROM (SELECT 1) ", LateralView(in));
    } else if (in.SeesAny("WHERE|HAVING|QUALIFY") ||
               (changes_rows && in.SeesAny("ON|AND") && !in.Sees("ON CONFLICT"))) {
      sql += Copy(in);
      absl::StrAppend(&sql, " ", Expression(in).text);
    } else if (changes_rows && in.Sees("SET") && !in.Sees("SET *")) {
      sql += Copy(in);
      sql += List(in, [&] {
        const std::string column = SqlIdentifier(Name(in));
        Expect(in, "=");
        return absl::StrCat(" ", column, " = ", Expression(in).text);
      });
    } else if (in.Accept("GROUP BY")) {
      absl::StrAppend(&sql, " GROUP BY ", GroupBy(in, block));
    } else if (in.AcceptAny("ORDER BY|SORT BY|CLUSTER BY")) {
      // One sorted whole is sorted within each of its parts too.
      absl::StrAppend(&sql, " ORDER BY ", SortKeys(in, is_compound ? nullptr : &block));
    } else if (in.Accept("DISTRIBUTE BY")) {
      List(in, [&] { return Expression(in).text; });
    } else if (in.Sees("WINDOW") && in.rest().size() > 2 &&
               TokenCursor(in.rest().subspan(2)).Sees("AS (")) {
      sql += Copy(in);
      sql += List(in, [&] {
        const std::string name = SqlIdentifier(Name(in));
        Expect(in, "AS");
        return absl::StrCat(" ", name, " AS ", Window(in));
      });
    } else if (in.SeesAny(kSetOperators)) {
      end_block();
      is_compound = true;
      sql += in.Accept("MINUS") ? " EXCEPT" : Copy(in);
    } else if (in.Sees("(") && IsQuery(in.rest().subspan(1, in.rest()[0].span - 1))) {
      absl::StrAppend(&sql, " (", Statement(Inside(in)), ")");
    } else if (in.SeesKind(Token::kHint)) {
      Fail(in.Unsupported("an OPTIONS hint that does not follow a table's name"));
    } else {
      // Tokens that touch, such as `1.5` or `:=`, are copied together.
      size_t count = 1 + in.rest()[0].span;
      while (count < in.rest().size() && !in.rest()[count].follows_space &&
             in.rest()[count].span == 0 && !TokenCursor(in.rest().subspan(count - 1)).Sees(")"))
        ++count;
      const bool is_name = in.SeesKind(Token::kString) && in.rest()[0].text[0] == '"' &&
                           TokenCursor(in.rest().subspan(1)).Sees("AS (");
      sql += is_name ? " " + SqlIdentifier(Name(in)) : Copy(in, count);
    }
    if (sql.size() > 1000 * (all_.size() + 1000))
      Fail(at.Unsupported("so deep a nest of aggregates and subqueries"));
  }
  end_block();
  sorted_ = outer_sorted;
  windowed_ = outer_windowed;
  return sql;
}

// FROM is read first, since it says what the list's names are.
std::string EngineTranslator::Select(TokenCursor& in, Block& block) {
  std::string sql = Copy(in);
  if (in.Sees("DISTINCT ON (")) {
    sql += Copy(in, 2);
    sql += Parentheses(in).text;
  } else if (in.SeesAny("DISTINCT|ALL")) {
    sql += Copy(in);
  }
  TokenCursor list(TakeSelectList(in), in.place());
  const std::string from =
      in.Accept("FROM") ? BeginGroupWindow(in, " FROM " + From(in), block) : "";
  std::vector<int> digits;
  do {
    absl::StrAppend(&sql, digits.empty() ? " " : ", ", SelectItem(list, digits.size(), block));
    digits.push_back(result_digits_.empty() ? kUnknownDigits : result_digits_[0]);
  } while (status_.ok() && list.Accept(",") && !list.AtEnd());
  if (!list.AtEnd()) Fail(list.Unexpected("a comma or FROM"));
  result_digits_ = digits;
  return sql + from;
}

// Leaves the item's digits in result_digits_.
std::string EngineTranslator::SelectItem(TokenCursor& in, size_t index, Block& block) {
  result_digits_.clear();
  if (const size_t length = StarLength(in)) {
    std::string sql = Copy(in, length);
    while (More(in) && in.SeesAny("EXCEPT|EXCLUDE|REPLACE|RENAME")) {
      sql += in.Accept("EXCEPT") ? " EXCLUDE" : Copy(in);
      if (!in.AtEnd()) sql += Copy(in, 1 + in.rest()[0].span);
    }
    return sql;
  }
  if (SeesGenerator(in)) {
    std::string rows = Generator(in);
    in.Accept("AS");
    if (in.SeesName())
      return absl::StrCat("unnest(", Apply("_only_column", {{rows}}).text, ") AS ",
                          SqlIdentifier(Name(in)));
    if (in.Sees("(")) {
      Terms arguments = {{rows}};
      for (const std::string& name : ColumnNames(in)) arguments.push_back({SqlLiteral(name)});
      rows = Apply("_renamed", arguments).text;
    }
    return absl::StrCat("unnest(", rows, ", max_depth := 2)");
  }
  const Tokens start = in.rest();
  const Term term = Expression(in);
  const Tokens written = start.first(start.size() - in.rest().size());
  result_digits_ = {term.digits};
  if (in.Accept("AS") || in.SeesName() || in.SeesKind(Token::kString)) {
    const TokenCursor at = in;
    const std::string alias = in.SeesKind(Token::kString) ? in.Take(1)[0].value : Name(in);
    const auto [earlier, is_new] = block.aliases.try_emplace(absl::AsciiStrToLower(alias), term);
    if (is_flink() && !is_new && earlier->second.column != alias)
      Fail(at.Unsupported("a name that differs from another only by letter case"));
    earlier->second.column = alias;
    return absl::StrCat(term.text, " AS ", SqlIdentifier(alias));
  }
  const TokenCursor first(written);
  const bool is_column = !term.column.empty() && !first.SeesAny("CAST (|TRY_CAST (");
  if (is_column && windowed_ != nullptr)
    return absl::StrCat(term.text, " AS ", SqlIdentifier(term.column));
  if (is_column || first.SeesAny("COLUMNS (|UNNEST (")) return term.text;
  const std::string name = is_flink()            ? absl::StrCat("EXPR$", index)
                           : term.column.empty() ? SourceOf(written).substr(0, 1000)
                                                 : term.column;
  return absl::StrCat(term.text, " AS ", SqlIdentifier(name));
}

std::string EngineTranslator::Values(TokenCursor& in) {
  std::string sql = Copy(in) + " ";
  std::vector<int> digits;
  sql += List(in, [&] {
    if (in.Sees("ROW (")) in.Take(1);
    // `(1) + 2` is a value, and not a row.
    const bool is_row =
        in.Sees("(") && !IsQuery(in.rest().subspan(1, in.rest()[0].span - 1)) &&
        !TokenCursor(in.rest().subspan(in.rest()[0].span + 1)).SeesAny("+|-|*|/|%|=|<|>");
    const Terms row = is_row ? Expressions(Inside(in)) : Terms{Expression(in)};
    digits.resize(std::max(digits.size(), row.size()), kNotATime);
    std::string text;
    for (size_t i = 0; i < row.size(); ++i) {
      digits[i] = std::max(digits[i], row[i].digits);
      absl::StrAppend(&text, i > 0 ? ", " : "", row[i].text);
    }
    return absl::StrCat("(", text, ")");
  });
  // MERGE's INSERT on a scratch table takes only the bare form.
  if (TokenCursor(all_).Sees("MERGE") && (in.AtEnd() || in.Sees("WHEN"))) return sql;
  std::vector<std::string> names;
  names.reserve(digits.size());
  for (size_t i = 0; i < digits.size(); ++i)
    names.push_back(is_flink() ? absl::StrCat("\"EXPR$", i, "\"") : absl::StrCat("col", i + 1));
  result_digits_ = digits;
  return absl::StrCat(" SELECT * FROM (", sql, ") AS \"values\"(", absl::StrJoin(names, ", "), ")");
}

std::string EngineTranslator::GroupBy(TokenCursor& in, Block& block) {
  if (in.Sees("ALL")) return Copy(in);
  const std::string groups = List(in, [&] { return Group(in, block); });
  if (in.Accept("WITH ROLLUP")) return absl::StrCat("ROLLUP (", groups, ")");
  if (in.Accept("WITH CUBE")) return absl::StrCat("CUBE (", groups, ")");
  // In Hive's form the list only declares the columns that the sets use.
  return in.Sees("GROUPING SETS") ? Group(in, block) : groups;
}

std::string EngineTranslator::Group(TokenCursor& in, Block& block) {
  if (block.window && in.Sees(block.window->window.kind + " (")) {
    in.Take(1);
    Inside(in);
    return absl::StrCat(kWindowPrefix, "start, ", kWindowPrefix, "end, ", kWindowPrefix, "time");
  }
  std::string sql;
  if (in.SeesAny("ROLLUP (|CUBE (|GROUPING SETS (")) sql = Copy(in, in.Sees("GROUPING") ? 2 : 1);
  if (in.Sees("(")) {
    TokenCursor after = in;
    TokenCursor inside = Inside(after);
    TokenCursor first = inside;
    first.TakeUntil(",");
    if (!sql.empty() || inside.AtEnd() || (!first.AtEnd() && !IsQuery(inside.rest()))) {
      in = after;
      if (inside.AtEnd()) return sql + "()";
      absl::StrAppend(&sql, "(", List(inside, [&] { return Group(inside, block); }), ")");
      ExpectEnd(inside);
      return sql;
    }
  }
  const Term term = Expression(in);
  const auto is_it = [&](const std::string& group) {
    const auto unmarked = [](const std::string& text) { return text.substr(text.rfind(';') + 1); };
    return !term.column.empty() && unmarked(group) == unmarked(term.text);
  };
  if (std::ranges::none_of(block.groups, is_it)) block.groups.push_back(term.text);
  return term.text;
}

std::string EngineTranslator::SortKeys(TokenCursor& in, const Block* block) {
  return List(in, [&] {
    const TokenCursor next(in.rest().subspan(in.AtEnd() ? 0 : 1));
    const bool is_alone = next.AtEnd() || next.SeesAny(",|ASC|DESC|NULLS|LIMIT|OFFSET|FETCH");
    // Within an expression DuckDB would prefer a table's column to an alias of the same name.
    const Block* const outer = std::exchange(sorted_, is_alone ? nullptr : block);
    std::string key = is_alone && in.Sees("ALL") ? Copy(in) : Expression(in).text;
    sorted_ = outer;
    const bool descends = in.Accept("DESC");
    if (!descends) in.Accept("ASC");
    const bool nulls_first = in.Accept("NULLS FIRST") || (!in.Accept("NULLS LAST") && !descends);
    return absl::StrCat(key, descends ? " DESC" : " ASC",
                        nulls_first ? " NULLS FIRST" : " NULLS LAST");
  });
}

std::string EngineTranslator::Window(TokenCursor& in) {
  if (!in.Sees("(")) return SqlIdentifier(Name(in));
  TokenCursor inside = Inside(in);
  std::string sql;
  while (More(inside)) {
    if (inside.AcceptAny("PARTITION BY|DISTRIBUTE BY|CLUSTER BY")) {
      absl::StrAppend(&sql, " PARTITION BY ",
                      List(inside, [&] { return Expression(inside).text; }));
    } else if (inside.AcceptAny("ORDER BY|SORT BY")) {
      absl::StrAppend(&sql, " ORDER BY ", SortKeys(inside));
    } else if (inside.Sees("INTERVAL")) {
      absl::StrAppend(&sql, " ", Interval(inside).text);
    } else if (const std::optional<Term> number = Number(inside, /*is_negative=*/false)) {
      absl::StrAppend(&sql, " ", number->text);
    } else {
      sql += Copy(inside);
    }
  }
  return absl::StrCat("(", sql, ")");
}

}  // namespace cowl
