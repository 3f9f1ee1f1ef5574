// What follows FROM, in Flink's or Spark's dialect.
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "sql/dialect/engine_translator.h"

namespace cowl {
namespace {

constexpr std::string_view kJoinWords =
    "NATURAL|INNER|LEFT|RIGHT|FULL|OUTER|CROSS|SEMI|ANTI|ASOF|POSITIONAL";
constexpr std::string_view kNeverAliases =
    "WHERE|GROUP BY|ORDER BY|LIMIT|HAVING|JOIN|ON|USING|UNION|EXCEPT|INTERSECT|MINUS|WINDOW|"
    "QUALIFY|LATERAL|SELECT|OFFSET|FETCH|DISTRIBUTE BY|CLUSTER BY|SORT BY|PIVOT|UNPIVOT|"
    "TABLESAMPLE|WHEN|SET|RETURNING|WITH|FOR|MATCH_RECOGNIZE|TO|INSERT";

std::string QuotedNames(const std::vector<std::string>& names, std::string_view separator) {
  return absl::StrJoin(names, separator,
                       [](std::string* out, const auto& name) { *out += SqlIdentifier(name); });
}

std::string RowsOf(const std::string& list) {
  return absl::StrCat("(SELECT unnest(", list, ", max_depth := 2))");
}

}  // namespace

std::string EngineTranslator::From(TokenCursor& in) {
  std::string sql = " " + Table(in);
  while (More(in)) {
    Fail(RefuseByName(in));
    if (in.Sees("LATERAL VIEW")) {
      sql += LateralView(in);
    } else if (in.Accept(",")) {
      absl::StrAppend(&sql, ", ", Table(in));
    } else if (in.Sees("JOIN") || in.SeesAny(kJoinWords)) {
      if (in.SeesAny("LEFT SEMI|LEFT ANTI")) in.Take(1);
      const bool needs_condition = !in.SeesAny("CROSS|POSITIONAL|NATURAL");
      while (in.SeesAny(kJoinWords)) sql += Copy(in);
      Expect(in, "JOIN");
      absl::StrAppend(&sql, " JOIN ", Table(in));
      // Spark's JOIN needs no condition.
      if (needs_condition && !is_flink() && !in.SeesAny("ON|USING")) sql += " ON true";
    } else if (in.Sees("ON") && !in.Sees("ON CONFLICT")) {
      const std::string as_of = std::exchange(as_of_, "");
      sql += Copy(in);
      absl::StrAppend(&sql, " (", Expression(in).text, ")");
      if (!as_of.empty())
        absl::StrAppend(&sql, " AND ", kMarkFunction, "('as_of', true, ", as_of, ")");
    } else if (in.Sees("USING (") && !IsQuery(in.rest().subspan(2, in.rest()[1].span - 1))) {
      sql += Copy(in);
      absl::StrAppend(&sql, " (", QuotedNames(ColumnNames(in), ", "), ")");
    } else if (in.Sees("PIVOT (")) {
      sql += Pivot(in);
      sql += Alias(in, "");
    } else if (in.SeesAny("UNPIVOT|TABLESAMPLE (")) {
      if (in.Sees("TABLESAMPLE")) return Fail(in.Unsupported("TABLESAMPLE"));
      while (More(in) && !in.Sees("(")) sql += Copy(in);
      if (More(in)) sql += Copy(in, 1 + in.rest()[0].span);
      sql += Alias(in, "");
    } else {
      break;
    }
  }
  return sql;
}

std::string EngineTranslator::Table(TokenCursor& in) {
  Fail(RefuseByName(in));
  std::string sql = Mark(in);
  if (in.Sees("LATERAL (") || in.Sees("LATERAL UNNEST")) in.Take(1);
  if (in.Sees("LATERAL") && SeesGenerator(TokenCursor(in.rest().subspan(1)))) in.Take(1);
  std::string usual_alias;
  result_digits_.clear();
  as_of_.clear();
  if (const std::optional<std::string> windows = WindowTable(in)) {
    sql += *windows;
  } else if (in.Sees("(")) {
    TokenCursor inside = Inside(in);
    // Spark's `(VALUES (1) t(a))` has its alias within.
    TokenCursor rows = inside;
    const bool is_aliased = rows.Accept("VALUES") && (rows.TakeUntil("AS"), !rows.AtEnd());
    if (is_aliased) {
      absl::StrAppend(&sql, "(FROM ", From(inside), ")");
    } else if (IsQuery(inside.rest())) {
      absl::StrAppend(&sql, "(", Statement(inside), ")");
    } else {
      TokenCursor joins = inside;
      joins.TakeUntil("JOIN");
      const std::string tables = From(inside);
      ExpectEnd(inside);
      sql += joins.AtEnd() ? tables : absl::StrCat("(", tables, ")");
    }
  } else if (in.Sees("VALUES")) {
    absl::StrAppend(&sql, "(", Values(in), ")");
  } else if (in.SeesKind(Token::kString) && in.rest()[0].text[0] != '"') {
    sql += Copy(in);
  } else if (in.SeesKind(Token::kWord) && TokenCursor(in.rest().subspan(1)).Sees("(") &&
             !(in.rest()[1].follows_space && TokenCursor(all_).Sees("COPY"))) {
    sql += TableFunction(in);
  } else {
    const Result<std::optional<OptionedTable>> optioned =
        TakeTableWithOptions(in, translation_.dialect);
    if (!optioned.ok()) return Fail(optioned.status());
    if (*optioned) {
      sql += (*optioned)->call;
      usual_alias = (*optioned)->name;
      table_names_.insert(absl::AsciiStrToLower(usual_alias));
      if (!(*optioned)->row_time.empty()) as_of_ = Whole((*optioned)->row_time).text;
    } else {
      do {
        const std::string name = Name(in);
        table_names_.insert(absl::AsciiStrToLower(name));
        absl::StrAppend(&sql, sql.ends_with('"') ? "." : "", SqlIdentifier(name));
      } while (status_.ok() && in.Accept("."));
    }
  }
  return sql + Alias(in, usual_alias);
}

std::string EngineTranslator::TableFunction(TokenCursor& in) {
  if (SeesGenerator(in)) return RowsOf(Generator(in));
  if (is_flink() && in.Accept("UNNEST")) {
    const std::string rows = Apply("_unnest", Expressions(Inside(in))).text;
    if (in.Sees("WITH ORDINALITY")) return Fail(in.Unsupported("WITH ORDINALITY"));
    return RowsOf(rows);
  }
  // DuckDB names the column of `range` after the function.
  const auto names_range = [](const Token& token) {
    return absl::EqualsIgnoreCase(token.text, "range") &&
           !TokenCursor({&token + 1, 1}).SeesAny("(|BETWEEN|UNBOUNDED|CURRENT");
  };
  const bool is_sparks_range = !is_flink() && in.Sees("range") &&
                               std::ranges::none_of(all_.first(all_.size() - 1), names_range);
  std::string sql = Copy(in) + "(";
  TokenCursor inside = Inside(in);
  while (More(inside)) {
    sql += DuckDbArgument(inside.TakeUntil(","), /*of_table=*/true);
    if (inside.Accept(",")) sql += ", ";
  }
  sql += ")";
  if (in.Sees("WITH ORDINALITY")) return sql + Copy(in, 2);
  return is_sparks_range ? absl::StrCat("(FROM ", sql, " AS r(id))") : sql;
}

std::vector<std::string> EngineTranslator::ColumnNames(TokenCursor& in) {
  TokenCursor list = Inside(in);
  std::vector<std::string> names;
  std::set<std::string> seen;
  do {
    const TokenCursor at = list;
    names.push_back(Name(list));
    if (!seen.insert(absl::AsciiStrToLower(names.back())).second)
      Fail(at.Unsupported("a name that is repeated, or differs from another only by letter case,"));
  } while (status_.ok() && list.Accept(","));
  ExpectEnd(list);
  return names;
}

std::string EngineTranslator::Alias(TokenCursor& in, const std::string& otherwise) {
  const bool is_bare = in.SeesName() && !in.SeesAny(kNeverAliases) && !in.SeesAny(kJoinWords);
  if (!in.Accept("AS") && !is_bare)
    return otherwise.empty() ? "" : " AS " + SqlIdentifier(otherwise);
  const std::string alias = Name(in);
  table_names_.insert(absl::AsciiStrToLower(alias));
  std::string sql = " AS " + SqlIdentifier(alias);
  if (!in.Sees("(")) return sql;
  const std::vector<std::string> names = ColumnNames(in);
  for (size_t i = 0; i < names.size(); ++i)
    NoteColumn(names[i], i < result_digits_.size() ? result_digits_[i] : kUnknownDigits);
  return absl::StrCat(sql, "(", QuotedNames(names, ", "), ")");
}

bool EngineTranslator::SeesGenerator(const TokenCursor& in) const {
  if (!in.SeesKind(Token::kWord) || !TokenCursor(in.rest().subspan(1)).Sees("(")) return false;
  // Flink has none of these names, so they may as well mean what they do in Spark.
  const auto forms = FormsOf(Dialect::kSpark, absl::AsciiStrToLower(in.rest()[0].value));
  return !forms.empty() && forms[0]->kind == EngineFunction::kGenerator;
}

std::string EngineTranslator::Generator(TokenCursor& in) {
  const std::string mark = Mark(in);
  const std::string name = absl::AsciiStrToLower(in.Take(1)[0].value);
  TokenCursor inside = Inside(in);
  inside.AcceptAny("collection = >|input = >");
  std::string sql = absl::StrCat(mark, DispatcherOf(Dialect::kSpark), "(", SqlLiteral(name));
  for (const Term& argument : Expressions(inside)) absl::StrAppend(&sql, ", ", argument.text);
  return sql + ")";
}

std::string EngineTranslator::LateralView(TokenCursor& in) {
  in.Take(2);
  const bool is_outer = in.Accept("OUTER");
  if (!SeesGenerator(in)) {
    return Fail(
        in.Unsupported("LATERAL VIEW of anything but explode, posexplode, inline, json_tuple or "
                       "stack"));
  }
  std::string rows = Generator(in);
  if (is_outer) rows = Apply("_or_null_row", {{rows}}).text;
  const bool is_named = in.SeesName() && !in.Sees("AS") && !in.SeesAny(kNeverAliases);
  const std::string table = is_named ? Name(in) : absl::StrCat("view_", places_.size());
  std::vector<std::string> columns;
  if (in.Accept("AS") || (in.SeesName() && !in.SeesAny(kNeverAliases) && !in.SeesAny(kJoinWords))) {
    do {
      columns.push_back(Name(in));
    } while (status_.ok() && in.Accept(","));
  }
  return absl::StrCat(" CROSS JOIN ", RowsOf(rows), " AS ", SqlIdentifier(table),
                      columns.empty() ? "" : "(" + QuotedNames(columns, ", ") + ")");
}

// DuckDB's PIVOT takes only bare aggregates, and these have the engines' values as they are.
std::string EngineTranslator::Pivot(TokenCursor& in) {
  std::string sql = Copy(in) + " (";
  TokenCursor inside = Inside(in);
  sql += List(inside, [&] {
    if (!inside.SeesAny("sum (|min (|max (|first (|last (|count ("))
      return Fail(
          inside.Unsupported("a PIVOT of anything but sum, min, max, first, last or count"));
    const bool is_count = inside.Sees("count");
    const bool is_sum = inside.Sees("sum");
    std::string call = Copy(inside) + "(";
    TokenCursor argument = Inside(inside);
    Term value = argument.Sees("*") ? Term{"*"} : Whole(argument.rest());
    if (is_sum) value = Apply("_number", {value});
    absl::StrAppend(&call, value.text, ")");
    // Spark has null where no row was counted.
    if (is_count && !is_flink())
      call = absl::StrCat("list_max([", call, "].list_filter(lambda n: n > 0))");
    if (inside.Accept("AS") || (inside.SeesName() && !inside.Sees("FOR")))
      absl::StrAppend(&call, " AS ", SqlIdentifier(Name(inside)));
    return call;
  });
  return absl::StrCat(sql, Copy(inside, inside.rest().size()), ")");
}

}  // namespace cowl
