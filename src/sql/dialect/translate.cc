#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include "sql/dialect/diagnostics.h"
#include "sql/dialect/engine_translator.h"
#include "sql/dialect/function_table.h"
#include "sql/dialect/translator.h"

namespace cowl {
namespace {

// DuckDB reserves these, where Spark takes them as names.
constexpr std::string_view kReservedNames =
    "offset|end|desc|asc|order|group|to|column|check|limit|window|table|unique|primary|references|"
    "show|describe|at|by|left|right|full|only|both|analyze|pivot|lambda|glob|binary|verbose|"
    "returning|variadic|placing|do|similar|overlaps|freeze|collation|authorization|constraint|"
    "foreign|symmetric|summarize|qualify|asof|positional|semi|anti";
constexpr std::string_view kBeforeOperand =
    "SELECT|DISTINCT|WHERE|AND|OR|NOT|BY|ON|WHEN|THEN|ELSE|HAVING|,|=|<|>|+|-|*|/|%";
constexpr std::string_view kAfterOperand =
    ",|=|<|>|!|+|-|*|/|%|.|:|FROM|AS|IS|IN|LIKE|BETWEEN|AND|OR|WHEN|THEN|ELSE|END|ASC|DESC";
constexpr std::string_view kAfterTable =
    "WHERE|GROUP|ORDER|LIMIT|HAVING|JOIN|INNER|LEFT|RIGHT|FULL|CROSS|NATURAL|ON|USING|UNION|EXCEPT|"
    "INTERSECT|WINDOW|QUALIFY|LATERAL|SEMI|ANTI|SELECT|OFFSET|FETCH";
// An array literal follows these, where a subscript follows a name.
constexpr std::string_view kBeforeList = "ARRAY|IN|FROM|VALUES|LIKE|BETWEEN|CASE";

bool IsAny(const Token* token, std::string_view choices) {
  return token != nullptr && TokenCursor({token, 1}).SeesAny(choices);
}

bool EndsOperand(const Token* token) {
  return token != nullptr && (token->kind != Token::kSymbol || IsAny(token, ")|]")) &&
         !IsAny(token, kBeforeOperand) && !IsAny(token, kBeforeList);
}

// Spark's `1L` and the like; empty for any other word.
std::string TypedNumber(std::string_view word) {
  const size_t digits = word.find_first_not_of("0123456789");
  if (digits == 0 || digits == std::string_view::npos) return "";
  for (const auto& [suffix, type] : {std::pair("L", "::BIGINT"),
                                     {"S", "::SMALLINT"},
                                     {"Y", "::TINYINT"},
                                     {"D", "::DOUBLE"},
                                     {"F", "::FLOAT"},
                                     {"BD", " "}}) {
    if (absl::EqualsIgnoreCase(word.substr(digits), suffix))
      return absl::StrCat(word.substr(0, digits), type);
  }
  return "";
}

}  // namespace

Status RefuseByName(const TokenCursor& in) {
  if (in.Sees("MATCH_RECOGNIZE")) return in.Unsupported("MATCH_RECOGNIZE");
  return in.Sees("LATERAL TABLE") ? in.Unsupported("LATERAL TABLE") : Status::OK();
}

std::string SpellToken(const Token& token) {
  if (token.kind == Token::kString) {
    // DuckDB's parser would end at a NUL.
    std::string text = SqlLiteral(token.value);
    if (!absl::StrContains(text, '\0')) return text;
    return absl::StrCat(
        "(", absl::StrReplaceAll(text, {{std::string_view("\0", 1), "' || chr(0) || '"}}), ")");
  }
  // A variable's value is never a keyword.
  const bool quoted = token.kind == Token::kQuotedName ||
                      (token.value != token.text && !absl::ascii_isdigit(token.value[0]));
  return quoted ? SqlIdentifier(token.value) : token.value;
}

std::string DefaultNameOf(const std::string& name, size_t arguments) {
  return IsDialectFunction(name, arguments) ? absl::StrCat(kFunctionPrefix, name) : name;
}

void Translator::Put(const TokenCursor& in, std::string_view text) {
  if (in.rest()[0].follows_space && !sql.text.empty()) sql.text.push_back(' ');
  sql.origins.emplace_back(sql.text.size(), in.place());
  sql.text.append(text);
}

void Translator::Copy(const Token& token) { Put(TokenCursor({&token, 1}), SpellToken(token)); }

Status Translator::Fill(std::string_view form, const Arguments& arguments) {
  for (size_t i = 0; i < form.size(); ++i) {
    if (form[i] == '$') {
      ARROW_RETURN_NOT_OK(Run(arguments[form[++i] - '1']));
    } else {
      sql.text.append(form[i] == '@' ? kFunctionPrefix : form.substr(i, 1));
    }
  }
  return Status::OK();
}

Status Translator::Join(const Arguments& arguments, std::string_view separator, size_t first,
                        size_t step) {
  for (size_t i = first; i < arguments.size(); i += step) {
    if (i > first) sql.text.append(separator);
    ARROW_RETURN_NOT_OK(Run(arguments[i]));
  }
  return Status::OK();
}

Translator::Arguments Translator::Split(Tokens list) {
  Arguments arguments;
  for (TokenCursor in(list); !in.AtEnd(); in.Accept(",")) arguments.push_back(in.TakeUntil(","));
  return arguments;
}

Status Translator::Run(Tokens tokens) {
  size_t operand = sql.text.size();  // Where the name, call or subscript that is being read began.
  for (TokenCursor in(tokens); !in.AtEnd();) {
    const Token& token = in.rest()[0];
    const Token* previous = &token == tokens.data() ? nullptr : &token - 1;
    const bool continues = in.SeesAny(".|[|RLIKE|REGEXP|NOT RLIKE|NOT REGEXP") ||
                           IsAny(previous, ".") || (in.Sees("(") && !token.follows_space);
    if (!continues || (!EndsOperand(previous) && !IsAny(previous, ".|ARRAY")))
      operand = sql.text.size();
    ARROW_ASSIGN_OR_RAISE(const bool done,
                          dialect_ == Dialect::kDuckDb ? false : Step(in, previous, operand));
    if (!done) Copy(in.Take(1)[0]);
  }
  return Status::OK();
}

Result<bool> Translator::Step(TokenCursor& in, const Token* previous, size_t operand) {
  const Token& token = in.rest()[0];
  if (token.kind == Token::kString) return false;
  if (token.kind == Token::kHint)
    return in.Unsupported("an OPTIONS hint that does not follow a table's name");
  if (token.span > 0) return Brackets(in, previous, operand);
  if (token.kind == Token::kSymbol) return Operator(in, previous, operand);
  if (token.kind == Token::kWord && absl::ascii_isdigit(token.value[0])) {
    const std::string number = TypedNumber(token.value);
    if (number.empty()) return false;
    Put(in, number);
    in.Take(1);
    return true;
  }
  if (IsAny(previous, ".")) return false;
  ARROW_RETURN_NOT_OK(RefuseByName(in));
  if (in.SeesAny("TUMBLE (|HOP (|CUMULATE (|SESSION ("))
    return in.Unsupported("a time window outside Flink's dialect");
  for (const char* words : {"DISTRIBUTE BY", "CLUSTER BY", "SORT BY"}) {
    if (in.Sees(words))
      return in.Unsupported(absl::StrCat(words, " outside Spark's and Hive's dialects"));
  }
  // After a column's name, AS or ::, these are DuckDB's types rather than Spark's constructors.
  const bool follows_cast = IsAny(previous, ":") && sql.text.ends_with("::");
  if (in.SeesAny("MAP (|STRUCT (") && (follows_cast || EndsOperand(previous))) {
    for (const Token& part : in.Take(in.rest()[1].span + 2)) Copy(part);
    return true;
  }
  for (const auto step :
       {&Translator::TableWithOptions, &Translator::LateralView, &Translator::Call}) {
    ARROW_ASSIGN_OR_RAISE(const bool done, (this->*step)(in));
    if (done) return true;
  }
  const TokenCursor next(in.rest().subspan(1));
  if (in.Sees("default .") ||
      (in.SeesAny(kReservedNames) && (previous == nullptr || IsAny(previous, kBeforeOperand)) &&
       (next.AtEnd() || next.SeesAny(kAfterOperand)) &&
       !in.SeesAny("DESCRIBE FROM|SUMMARIZE FROM|BOTH FROM"))) {
    Put(in, SqlIdentifier(token.value));
    in.Take(1);
    return true;
  }
  return Operator(in, previous, operand);
}

Result<bool> Translator::Brackets(TokenCursor& in, const Token* previous, size_t operand) {
  const bool subscript =
      in.Sees("[") && IsSparkLike(dialect_) && EndsOperand(previous) && in.rest()[0].span > 1;
  const std::string subject = subscript ? sql.text.substr(operand) : "";
  // Each subscript repeats what it follows.
  if (subject.size() > 100'000) return in.Unsupported("so long a chain of subscripts");
  const Tokens all = in.Take(std::min<size_t>(in.rest()[0].span + 1, in.rest().size()));
  Copy(all[0]);
  if (subscript) absl::StrAppend(&sql.text, kFunctionPrefix, "from_zero(", subject, ", ");
  ARROW_RETURN_NOT_OK(Run(all.subspan(1, all.size() - 2)));
  if (subscript) sql.text.push_back(')');
  Copy(all.back());
  return true;
}

Result<bool> Translator::Operator(TokenCursor& in, const Token* previous, size_t operand) {
  if (!EndsOperand(previous)) return false;
  const TokenCursor at = in;
  const auto respell = [&](const char* text) {
    Put(at, text);
    return true;
  };
  if (in.Accept("< = >")) return respell(" IS NOT DISTINCT FROM ");
  if (in.rest().size() > 1 && !in.SeesAny("DIV ,|DIV FROM") && in.Accept("DIV"))
    return respell(" // ");
  if (dialect_ == Dialect::kFlink && !in.Sees("/ /") && in.Accept("/")) return respell("//");
  if (in.AcceptAny("LEFT SEMI JOIN")) return respell(" SEMI JOIN");
  if (in.AcceptAny("LEFT ANTI JOIN")) return respell(" ANTI JOIN");
  const bool negated = in.Sees("NOT");
  if (!in.AcceptAny("RLIKE|REGEXP|NOT RLIKE|NOT REGEXP")) return false;
  if (!in.SeesKind(Token::kString) && !in.Sees("("))
    return in.Unexpected("a pattern, as a string or in parentheses");
  sql.text.insert(operand, negated ? " NOT regexp_matches(" : " regexp_matches(");
  while (!sql.origins.empty() && sql.origins.back().first > operand) sql.origins.pop_back();
  ARROW_RETURN_NOT_OK(Fill(", $1)", {in.Take(in.rest()[0].span + 1)}));
  return true;
}

bool SeesTimeColumn(const TokenCursor& in) {
  if (!in.SeesName() || in.SeesAny("TIMESTAMP|DATE") || absl::ascii_isdigit(in.rest()[0].text[0]))
    return false;
  return in.Sees("PROCTIME ( )") || !TokenCursor(in.rest().subspan(1)).Sees("(");
}

Result<std::optional<OptionedTable>> TakeTableWithOptions(TokenCursor& in, Dialect dialect) {
  constexpr std::string_view kAsOf =
      "TIMESTAMP AS OF|VERSION AS OF|FOR SYSTEM_TIME AS OF|"
      "FOR TIMESTAMP AS OF|FOR VERSION AS OF|FOR SYSTEM_VERSION AS OF";
  TokenCursor ahead = in;
  if (ahead.AtEnd()) return std::nullopt;
  ahead.Take(1);
  while (ahead.Sees(".") && ahead.rest().size() > 1) ahead.Take(2);
  if (!ahead.SeesKind(Token::kHint) && !ahead.SeesAny(kAsOf)) return std::nullopt;
  ARROW_ASSIGN_OR_RAISE(const auto name, in.DottedName());
  const auto quote = [](std::string* out, const std::string& text) { *out += SqlLiteral(text); };
  std::string call =
      absl::StrCat(kTableWithOptions, "([", absl::StrJoin(name, ", ", quote), "], [");
  if (in.SeesKind(Token::kHint)) {
    in.Take(1);
    Properties options;
    ARROW_ASSIGN_OR_RAISE(const TokenCursor list, in.Parenthesized());
    ARROW_RETURN_NOT_OK(ParseOptionList(list, options));
    for (const auto& [key, value] : options) {
      absl::StrAppend(&call, SqlLiteral(key), ", ", SqlLiteral(value), ", ");
    }
  }
  Tokens row_time;
  const bool is_as_of = in.AcceptAny(kAsOf);
  if (is_as_of && in.AtEnd()) return in.Unexpected("a time");
  if (is_as_of && SeesTimeColumn(in)) {
    size_t count = in.Sees("PROCTIME ( )") ? 3 : 1;
    while (count + 1 < in.rest().size() && in.rest()[count].text == ".") count += 2;
    row_time = in.Take(count);
    absl::StrAppend(&call, SqlLiteral(kTemporalOption), ", ''");
  } else if (is_as_of) {
    const Tokens rest = in.rest();
    const bool calls = rest.size() > 1 && rest[0].is_name() && rest[1].text == "(";
    const size_t count = calls                          ? 2 + rest[1].span
                         : in.SeesAny("TIMESTAMP|DATE") ? 2
                                                        : 1 + rest[0].span;
    ARROW_ASSIGN_OR_RAISE(const Sql time, Respell(in.Take(std::min(count, rest.size())), dialect));
    absl::StrAppend(&call, "'as.of.instant', CAST(", time.text, " AS VARCHAR)");
  }
  return OptionedTable{call + "]::VARCHAR[])", name.back(), row_time};
}

Result<bool> Translator::TableWithOptions(TokenCursor& in) {
  const TokenCursor at = in;
  ARROW_ASSIGN_OR_RAISE(const auto table, TakeTableWithOptions(in, dialect_));
  if (!table) return false;
  if (!table->row_time.empty()) return at.Unsupported("a temporal join outside Flink's dialect");
  Put(at, table->call + " ");
  if (!in.SeesName() || in.SeesAny(kAfterTable))
    absl::StrAppend(&sql.text, SqlIdentifier(table->name), " ");
  return true;
}

Result<bool> Translator::LateralView(TokenCursor& in) {
  const TokenCursor at = in;
  if (!in.Accept("LATERAL VIEW")) return false;
  const bool outer = in.Accept("OUTER") || in.Sees("explode_outer");
  if (!in.AcceptAny("explode|explode_outer"))
    return in.Unsupported("LATERAL VIEW of anything but explode");
  ARROW_ASSIGN_OR_RAISE(const TokenCursor list, in.Parenthesized());
  ARROW_ASSIGN_OR_RAISE(const std::string table,
                        in.Sees("AS") ? "exploded" + std::to_string(sql.text.size()) : in.Name());
  in.Accept("AS");
  ARROW_ASSIGN_OR_RAISE(const std::string column, in.Name());
  if (in.Sees(",")) return in.Unsupported("LATERAL VIEW of a map");
  Put(at, outer ? "LEFT JOIN" : "CROSS JOIN");
  ARROW_RETURN_NOT_OK(Fill(" unnest($1) ", {list.rest()}));
  absl::StrAppend(&sql.text, SqlIdentifier(table), "(", SqlIdentifier(column),
                  outer ? ") ON true " : ") ");
  return true;
}

const char* Sql::PlaceOf(size_t offset) const {
  const auto after =
      std::ranges::upper_bound(origins, offset, {}, &std::pair<size_t, const char*>::first);
  return after == origins.begin() ? nullptr : std::prev(after)->second;
}

Sql Sql::Within(std::string_view before, std::string_view after) const {
  Sql longer{absl::StrCat(before, text, after), origins};
  for (auto& origin : longer.origins) origin.first += before.size();
  return longer;
}

void AddTimeDigits(TimeDigits& all, const std::string& column, int digits) {
  int& known = all.try_emplace(absl::AsciiStrToLower(column), digits).first->second;
  // A text that is cast to a time often keeps its name.
  if (known != digits)
    known = std::min(known, digits) < 0 ? std::max(known, digits) : kUnknownDigits;
}

Result<Sql> Respell(Tokens tokens, Dialect dialect) {
  Translator translator(dialect);
  ARROW_RETURN_NOT_OK(translator.Run(tokens));
  return std::move(translator.sql);
}

Result<Sql> Translate(Tokens tokens, Fragment fragment, Translation& translation) {
  if (!IsEngines(translation.dialect) || translation.only_respells)
    return Respell(tokens, translation.dialect);
  return EngineTranslator(translation).Run(tokens, fragment);
}

Result<std::string> TranslateText(std::string_view text, Fragment fragment,
                                  const ReadingState& state) {
  Translation translation{.dialect = state.dialect, .only_respells = state.only_respells};
  const Result<std::vector<Token>> tokens = Tokenizer(text).Next(state);
  const Result<Sql> sql = tokens.ok() ? Translate(*tokens, fragment, translation) : tokens.status();
  // Its place is not in the script.
  if (!sql.ok()) return sql.status().WithDetail(nullptr);
  return sql->text;
}

Status ParseOptionList(TokenCursor in, Properties& options,
                       std::map<std::string, const char*>* places, Properties* secrets) {
  std::map<std::string, std::string> seen;
  for (const auto& [key, value] : options) seen[absl::AsciiStrToLower(key)] = value;
  while (!in.AtEnd()) {
    const char* place = in.place();
    ARROW_ASSIGN_OR_RAISE(const std::string key, in.Value());
    in.Accept("=");
    ARROW_ASSIGN_OR_RAISE(std::string value, in.Value());
    if (MentionsSecret(key) || (key.ends_with("url") && MentionsSecret(key + value))) {
      if (secrets != nullptr) (*secrets)[key] = value;
      value = kMaskedSecret;
    }
    const auto [earlier, is_new] = seen.emplace(absl::AsciiStrToLower(key), value);
    if (earlier->second != value) {
      return AtPlace(Status::Invalid("the option ", key, " is given twice, as \"", earlier->second,
                                     "\" and as \"", value, "\""),
                     place);
    }
    if (is_new) options[key] = value;
    if (is_new && places != nullptr) (*places)[key] = place;
    if (!in.AtEnd()) ARROW_RETURN_NOT_OK(in.Expect(","));
  }
  return Status::OK();
}

}  // namespace cowl
