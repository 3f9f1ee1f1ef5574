// Operators and operands, by Flink's or Spark's precedence.
#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "sql/dialect/engine_translator.h"

namespace cowl {
namespace {

enum Level {
  kOrLevel = 1,
  kAndLevel,
  kNotLevel,
  kPredicateLevel,
  kComparisonLevel,
  kBitOrLevel,
  kBitXorLevel,
  kBitAndLevel,
  kSumLevel,
  kProductLevel,
  kSignLevel,
};

struct BinaryOperator {
  std::string_view tokens;
  Level level;
  /// The dialect's function. If it has none of that name, DuckDB's operator is meant.
  std::string_view function;
};

// A spelling comes before any that begins it.
constexpr BinaryOperator kBinaryOperators[] = {
    {"< = >", kComparisonLevel, "<=>"},
    {"< <", kBitAndLevel, "<<"},
    {"> >", kBitAndLevel, ">>"},
    {"< =", kComparisonLevel, "<="},
    {"> =", kComparisonLevel, ">="},
    {"< >", kComparisonLevel, "<>"},
    {"! =", kComparisonLevel, "<>"},
    {"! >", kComparisonLevel, "<="},
    {"! <", kComparisonLevel, ">="},
    {"= =", kComparisonLevel, "="},
    {"=", kComparisonLevel, "="},
    {"<", kComparisonLevel, "<"},
    {">", kComparisonLevel, ">"},
    {"| |", kSumLevel, "concat"},
    {"|", kBitOrLevel, "_bit_or"},
    {"^", kBitXorLevel, "^"},
    {"& &", kBitAndLevel, "&&"},
    {"&", kBitAndLevel, "&"},
    {"- > >", kSignLevel, "->>"},
    {"- >", kSignLevel, "->"},
    {"+", kSumLevel, "+"},
    {"-", kSumLevel, "-"},
    {"* *", kSignLevel, "**"},
    {"*", kProductLevel, "*"},
    {"/ /", kProductLevel, "//"},
    {"/", kProductLevel, "/"},
    {"%", kProductLevel, "%"},
    {"DIV", kProductLevel, "div"},
};

// DuckDB's own limit is on the depth of the finished tree.
constexpr int kMaxOperators = 900;

}  // namespace

EngineTranslator::Term EngineTranslator::Apply(std::string_view name,
                                               const Terms& arguments) const {
  Term call{absl::StrCat(DispatcherOf(translation_.dialect), "(", SqlLiteral(name))};
  for (const Term& argument : arguments) {
    absl::StrAppend(&call.text, ", ", argument.text);
    call.digits = std::max(call.digits, argument.digits);
  }
  call.text += ")";
  return call;
}

EngineTranslator::Term EngineTranslator::Whole(Tokens tokens) {
  TokenCursor in(tokens, places_.empty() ? nullptr : places_.back());
  Term term = Expression(in);
  ExpectEnd(in);
  return term;
}

EngineTranslator::Terms EngineTranslator::Expressions(TokenCursor in) {
  Terms terms;
  if (in.AtEnd()) return terms;
  do {
    terms.push_back(Expression(in));
  } while (status_.ok() && in.Accept(","));
  if (!in.AtEnd()) Fail(in.Unexpected("a comma or )"));
  return terms;
}

EngineTranslator::Term EngineTranslator::Expression(TokenCursor& in, int level) {
  const int outer_depth = depth_++;
  const absl::Cleanup leave = [&] { depth_ = outer_depth; };
  const auto is_too_deep = [&] {
    if (depth_ > kMaxOperators)
      Fail(in.Unsupported(absl::StrCat("an expression over ", kMaxOperators, " operators deep")));
    return !status_.ok();
  };
  if (is_too_deep()) return {};
  Term left = Prefixed(in);
  while (More(in) && !is_too_deep()) {
    // A chain of either of these is one node, however long.
    if (const Level joins = in.Sees("OR") ? kOrLevel : kAndLevel; in.SeesAny("AND|OR")) {
      if (level > joins) break;
      const std::string_view word = joins == kOrLevel ? "OR" : "AND";
      left = {"(" + left.text};
      while (status_.ok() && in.Accept(word))
        absl::StrAppend(&left.text, " ", word, " ", Expression(in, joins + 1).text);
      left.text += ")";
    } else if (!(level <= kPredicateLevel && Predicate(in, left)) && !Infix(in, level, left)) {
      break;
    }
    ++depth_;
  }
  return left;
}

EngineTranslator::Term EngineTranslator::Prefixed(TokenCursor& in) {
  const std::string mark = Mark(in);
  Term term;
  if (in.AcceptAny("NOT|!")) {
    term = {absl::StrCat("(NOT ", Expression(in, kNotLevel).text, ")")};
  } else if (in.Accept("-")) {
    const std::optional<Term> number = Number(in, /*is_negative=*/true);
    term = number ? *number : Apply("_negate", {Expression(in, kSignLevel)});
    while (number && More(in) && Postfix(in, term)) continue;
  } else if (in.Accept("+")) {
    term = Expression(in, kSignLevel);
    if (!is_flink()) term = Apply("positive", {term});
  } else if (in.Accept("~")) {
    term = {absl::StrCat("(~", Expression(in, kSignLevel).text, ")")};
  } else {
    term = Primary(in);
    for (; More(in) && Postfix(in, term); ++depth_) {
      if (depth_ > kMaxOperators) break;
    }
  }
  term.text.insert(0, mark);
  return term;
}

bool EngineTranslator::Infix(TokenCursor& in, int level, Term& left) {
  for (const BinaryOperator& op : kBinaryOperators) {
    if (!in.Sees(op.tokens)) continue;
    const int own = is_flink() && op.function == "concat" ? kProductLevel : op.level;
    // `a div` names the column.
    const bool is_alias = op.tokens == "DIV" && (in.rest().size() == 1 || in.Sees("DIV ,"));
    if (own < level || is_alias) return false;
    const std::string mark = Mark(in);
    in.Accept(op.tokens);
    if (own == kComparisonLevel && in.SeesAny("ANY (|SOME (|ALL (")) {
      const std::string quantifier = Copy(in);
      left = {
          absl::StrCat("(", left.text, " ", op.function, quantifier, Parentheses(in).text, ")")};
      return true;
    }
    const Term right = Expression(in, own + 1);
    if (FormsOf(translation_.dialect, op.function).empty()) {
      const std::string_view spelling = op.function == "_bit_or" ? "|"
                                        : op.function == "div"   ? "//"
                                                                 : op.function;
      left = {absl::StrCat("(", left.text, " ", spelling, " ", right.text, ")")};
    } else {
      left = Apply(op.function, {left, right});
      if (op.function != "+" && op.function != "-") left.digits = kNotATime;
    }
    left.text.insert(0, mark);
    return true;
  }
  return false;
}

bool EngineTranslator::Predicate(TokenCursor& in, Term& left) {
  if (in.Sees("IS")) {
    IsTest(in, left);
    return true;
  }
  if (in.Sees("OVERLAPS")) Fail(in.Unsupported("OVERLAPS"));
  TokenCursor ahead = in;
  const bool is_negated = ahead.Accept("NOT");
  if (!ahead.SeesAny("BETWEEN|IN|LIKE|ILIKE|RLIKE|REGEXP|SIMILAR TO|GLOB") ||
      ahead.rest().size() == 1 || TokenCursor(ahead.rest().subspan(1)).Sees(","))
    return false;
  in = ahead;
  const std::string mark = Mark(in);
  if (in.Accept("BETWEEN")) {
    const bool is_symmetric = in.Accept("SYMMETRIC");
    in.Accept("ASYMMETRIC");
    const Term low = Expression(in, kComparisonLevel);
    Expect(in, "AND");
    left = Apply(is_symmetric ? "_between_symmetric" : "_between",
                 {left, low, Expression(in, kComparisonLevel)});
  } else if (in.Accept("IN")) {
    if (in.Sees("(") && !IsQuery(in.rest().subspan(1, in.rest()[0].span - 1))) {
      Terms values = Expressions(Inside(in));
      values.insert(values.begin(), left);
      left = Apply("_in", values);
    } else {
      left = {absl::StrCat("(", left.text, " IN ", Primary(in).text, ")")};
    }
  } else {
    left = Pattern(in, left);
  }
  left = {absl::StrCat(mark, is_negated ? "(NOT " : "", left.text, is_negated ? ")" : "")};
  return true;
}

void EngineTranslator::IsTest(TokenCursor& in, Term& left) {
  in.Take(1);
  bool is_negated = in.Accept("NOT");
  std::string test;
  if (in.Accept("DISTINCT FROM")) {
    test = Apply("<=>", {left, Expression(in, kComparisonLevel)}).text;
    is_negated = !is_negated;
  } else if (in.AcceptAny("NULL|UNKNOWN")) {
    left = {absl::StrCat("(", left.text, is_negated ? " IS NOT NULL)" : " IS NULL)")};
    return;
  } else if (in.SeesAny("TRUE|FALSE")) {
    test = absl::StrCat("(", left.text, " IS", Copy(in), ")");
  } else if (is_flink() && in.Accept("JSON")) {
    const std::string kind = in.SeesAny("SCALAR|ARRAY|OBJECT") ? in.Take(1)[0].value : "";
    in.Accept("VALUE");
    test = absl::StrCat("coalesce(", Apply("_json_kind", {left}).text, " LIKE '",
                        absl::AsciiStrToLower(kind), "%', false)");
  } else {
    Fail(in.Unexpected("NULL, TRUE, FALSE or DISTINCT FROM"));
  }
  left = {is_negated ? absl::StrCat("(NOT ", test, ")") : test};
}

EngineTranslator::Term EngineTranslator::Pattern(TokenCursor& in, const Term& subject) {
  const TokenCursor at = in;
  in.Take(in.Sees("SIMILAR") ? 2 : 1);
  const std::string_view function = at.Sees("LIKE")              ? "_like"
                                    : at.Sees("ILIKE")           ? "ilike"
                                    : at.SeesAny("RLIKE|REGEXP") ? "rlike"
                                    : at.Sees("SIMILAR")         ? "_similar"
                                                                 : "";
  if (FormsOf(translation_.dialect, function).empty()) {
    TokenCursor word = at;
    const std::string spelling = Copy(word, at.Sees("SIMILAR") ? 2 : 1);
    return {
        absl::StrCat("(", subject.text, spelling, " ", Expression(in, kComparisonLevel).text, ")")};
  }
  if (in.SeesAny("ANY (|SOME (|ALL (")) {
    // The caller negates the whole, and NOT LIKE ANY is the negation of LIKE ALL.
    const bool is_negated = TokenCursor({at.rest().data() - 1, 1}).Sees("NOT");
    const bool needs_all = in.Sees("ALL") != is_negated;
    in.Take(1);
    std::string tests;
    for (const Term& pattern : Expressions(Inside(in))) {
      absl::StrAppend(&tests,
                      tests.empty() ? ""
                      : needs_all   ? " AND "
                                    : " OR ",
                      Apply(function, {{"subject"}, pattern}).text);
    }
    return {absl::StrCat("list_transform([", subject.text, "], lambda subject: ", tests, ")[1]")};
  }
  Terms arguments = {subject, Expression(in, kComparisonLevel)};
  if (in.Accept("ESCAPE")) arguments.push_back(Primary(in));
  return Apply(function, arguments);
}

bool EngineTranslator::Postfix(TokenCursor& in, Term& left) {
  if (in.Sees("[")) {
    TokenCursor inside = Inside(in);
    TokenCursor slice = inside;
    slice.TakeUntil(":");
    if (slice.AtEnd() || slice.Sees(": :")) {
      left = {Apply("[]", {left, Whole(inside.rest())}).text, kUnknownDigits};
    } else {
      left = {absl::StrCat("(", left.text, ")[", Copy(inside, inside.rest().size()), "]")};
    }
  } else if (!in.Sees(". *") && in.Accept(".")) {
    const std::string member = Name(in);
    if (in.Sees("(")) {
      std::string arguments = left.text;
      for (TokenCursor inside = Inside(in); More(inside); inside.Accept(","))
        absl::StrAppend(&arguments, ", ", DuckDbArgument(inside.TakeUntil(","), false));
      left = {absl::StrCat(SqlIdentifier(member), "(", arguments, ")"), kUnknownDigits};
    } else {
      left = {absl::StrCat("(", left.text, ").", SqlIdentifier(member)), kUnknownDigits, member};
    }
  } else if (in.Accept(": :")) {
    // Neither engine has this cast, so it is DuckDB's.
    std::string type = Copy(in, in.SeesAny("DOUBLE PRECISION") ? 2 : 1);
    while (in.SeesAny("(|[ ]")) type += Copy(in, 1 + in.rest()[0].span);
    left = {absl::StrCat("CAST(", left.text, " AS", type, ")"), kUnknownDigits};
  } else if (in.Sees("AT TIME ZONE") || (in.Sees("COLLATE") && in.rest().size() > 1)) {
    const std::string words = Copy(in, in.Sees("AT") ? 3 : 1);
    left = {absl::StrCat("(", left.text, words, " ", Primary(in).text, ")"), kUnknownDigits};
  } else {
    return false;
  }
  return true;
}

EngineTranslator::Term EngineTranslator::Primary(TokenCursor& in) {
  if (std::optional<Term> literal = Literal(in)) return *std::move(literal);
  if (in.Sees("(")) return Parentheses(in);
  if (in.Sees("CASE") && in.rest().size() > 3) return Case(in);
  if (in.SeesAny("[|ARRAY [|MAP [")) {
    const bool is_map = in.Sees("MAP");
    if (!in.Sees("[")) in.Take(1);
    return {Apply(is_map ? "map" : "array", Expressions(Inside(in))).text};
  }
  if (in.SeesAny("{|MAP {")) {
    std::string sql = in.Accept("MAP") ? "MAP {" : "{";
    TokenCursor inside = Inside(in);
    if (inside.AtEnd()) return {sql + "}"};
    sql += List(inside, [&] {
      const std::string key = Copy(inside);
      Expect(inside, ":");
      return absl::StrCat(key, ": ", Expression(inside).text);
    });
    ExpectEnd(inside);
    return {sql + "}"};
  }
  if (in.Sees("#") && in.rest().size() > 1) return {Copy(in, 2), kUnknownDigits};
  if (!in.SeesName() || in.SeesAny("FROM|WHERE|SELECT|THEN|WHEN|ELSE|AND|OR|AS|ON"))
    return {Fail(in.Unexpected("an expression"))};
  if (in.SeesAny("EXISTS (|ARRAY (") && IsQuery(in.rest().subspan(2, in.rest()[1].span - 1))) {
    const std::string word = Copy(in);
    return {word + Parentheses(in).text};
  }
  if (in.SeesKind(Token::kWord) && TokenCursor(in.rest().subspan(1)).Sees("(")) return Call(in);
  if (in.SeesAny("CURRENT_DATE|CURRENT_TIMESTAMP") ||
      (is_flink() && in.SeesAny("CURRENT_TIME|LOCALTIME|LOCALTIMESTAMP"))) {
    const std::string name = absl::AsciiStrToLower(in.Take(1)[0].value);
    return {Apply(name, {}).text, name.ends_with("stamp") ? 3 : 0};
  }
  if (!is_flink() && in.Accept("grouping__id")) return {absl::StrCat("grouping(", kAllGroups, ")")};
  return Column(in);
}

EngineTranslator::Term EngineTranslator::Parentheses(TokenCursor& in) {
  const TokenCursor inside = Inside(in);
  if (IsQuery(inside.rest())) {
    const std::string query = Statement(inside);
    return {absl::StrCat("(", query, ")"),
            result_digits_.size() == 1 ? result_digits_[0] : kUnknownDigits};
  }
  const Terms terms = Expressions(inside);
  if (terms.empty()) return {Fail(inside.Unexpected("an expression"))};
  Term all = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) all = {absl::StrCat(all.text, ", ", terms[i].text)};
  all.text = absl::StrCat("(", all.text, ")");
  return all;
}

EngineTranslator::Term EngineTranslator::Case(TokenCursor& in) {
  in.Take(1);
  Terms parts;
  const bool has_subject = !in.Sees("WHEN");
  if (has_subject) parts.push_back({Expression(in).text});
  do {
    Expect(in, "WHEN");
    parts.push_back({Expression(in).text});
    Expect(in, "THEN");
    parts.push_back(Expression(in));
  } while (status_.ok() && in.Sees("WHEN"));
  if (in.Accept("ELSE")) parts.push_back(Expression(in));
  Expect(in, "END");
  return Apply(has_subject ? "_case_of" : "_case", parts);
}

EngineTranslator::Term EngineTranslator::Column(TokenCursor& in) {
  std::string name = Name(in);
  const std::string key = absl::AsciiStrToLower(name);
  if (const auto parameter = parameters_.find(key); parameter != parameters_.end())
    return parameter->second;
  if (sorted_ != nullptr && !in.Sees(".") && sorted_->aliases.contains(key)) {
    const Term& aliased = sorted_->aliases.at(key);
    return {absl::StrCat("(", aliased.text, ")"), aliased.digits};
  }
  std::string sql = SqlIdentifier(name);
  std::vector<std::string> parts = {name};
  // DuckDB tells a table's name from a struct's.
  while (More(in) && in.Sees(".") && in.rest().size() > 1 && in.rest()[1].text != "*" &&
         !TokenCursor(in.rest().subspan(2)).Sees("(")) {
    in.Take(1);
    name = parts.emplace_back(Name(in));
    absl::StrAppend(&sql, ".", SqlIdentifier(name));
  }
  if (windowed_ != nullptr && parts.size() > 1) sql = WindowedColumn(parts, sql);
  const auto digits = translation_.time_digits.find(absl::AsciiStrToLower(name));
  return {sql, digits == translation_.time_digits.end() ? kUnknownDigits : digits->second, name};
}

}  // namespace cowl
