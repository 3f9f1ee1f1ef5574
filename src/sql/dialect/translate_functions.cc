// Calls of functions, in Flink's or Spark's dialect.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "sql/dialect/diagnostics.h"
#include "sql/dialect/engine_translator.h"

namespace cowl {
namespace {

bool IsAmong(std::string_view name, std::string_view names) {
  return absl::StrContains(names, absl::StrCat(" ", name, " "));
}

// Flink's functions whose result has the type of an argument, and those that give milliseconds.
constexpr std::string_view kKeepingDigits =
    " coalesce ifnull nvl nullif if greatest least min max lag lead first_value last_value ";
constexpr std::string_view kGivingMilliseconds =
    " now current_timestamp current_watermark current_row_timestamp proctime localtimestamp "
    "to_timestamp "
    "to_timestamp_ltz ";
constexpr std::string_view kTakingIgnoreNulls = " first first_value last last_value any_value ";

// The names before the arrow, if the tokens are a lambda. They are then left at its body.
std::optional<std::vector<std::string>> TakeParameters(Tokens& tokens) {
  TokenCursor in(tokens);
  const bool has_keyword = in.Sees("lambda") && tokens.size() > 3 && tokens[1].is_name();
  if (has_keyword) in.Take(1);
  const bool is_listed = in.Accept("(");
  std::vector<std::string> names;
  do {
    if (!in.SeesName()) return std::nullopt;
    names.push_back(absl::AsciiStrToLower(in.Take(1)[0].value));
  } while (in.Accept(","));
  if ((is_listed && !in.Accept(")")) || !in.Accept(has_keyword ? ":" : "- >") || in.Sees(">"))
    return std::nullopt;
  tokens = in.rest();
  return names;
}

std::vector<Tokens> SplitArguments(TokenCursor in) {
  std::vector<Tokens> arguments;
  while (!in.AtEnd()) {
    const Tokens start = in.rest();
    if (in.Sees("lambda") && start.size() > 3 && start[1].is_name()) in.TakeUntil(":");
    // A column may be named `end`, so CASE is not counted here; it has no commas of its own.
    while (!in.AtEnd() && !in.Sees(",")) in.Take(1 + in.rest()[0].span);
    arguments.push_back(start.first(start.size() - in.rest().size()));
    if (in.Accept(",") && in.AtEnd()) arguments.emplace_back();
  }
  return arguments;
}

Status WrongCount(std::span<const EngineFunction* const> forms, const std::string& name,
                  size_t given) {
  const std::string counts = ArgumentCounts(forms);
  return Status::Invalid(name, " takes ", counts, counts == "1" ? " argument" : " arguments",
                         ", and is given ", given);
}

}  // namespace

void EngineTranslator::TakeModifiers(TokenCursor& in, TokenCursor& inside, CallParts& call) {
  call.is_distinct = inside.Accept("DISTINCT");
  if (inside.rest().size() > 1 && !inside.Sees("ALL ,")) inside.Accept("ALL");
  const Tokens arguments = inside.TakeUntil("ORDER BY|IGNORE NULLS|RESPECT NULLS");
  if (arguments.size() != 1 || arguments[0].text != "*" || call.name != "count")
    call.arguments = SplitArguments(TokenCursor(arguments));
  for (TokenCursor* place : {&inside, &in}) {
    if (place == &inside && inside.Accept("ORDER BY")) call.order = SortKeys(inside);
    if (place == &in && in.Sees("FILTER (")) {
      in.Take(1);
      TokenCursor filter = Inside(in);
      filter.Accept("WHERE");
      call.filter = Whole(filter.rest()).text;
    }
    call.ignores_nulls |= place->Accept("IGNORE NULLS");
    place->Accept("RESPECT NULLS");
  }
  ExpectEnd(inside);
  if (in.Sees("WITHIN GROUP")) Fail(in.Unsupported("WITHIN GROUP"));
  if (in.Sees("OVER") && in.rest().size() > 1 && !in.Sees("OVER ,")) {
    in.Take(1);
    call.window = Window(in);
  }
  if (!is_flink() && call.arguments.size() == 2 && IsAmong(call.name, kTakingIgnoreNulls) &&
      call.arguments[1].size() == 1 && TokenCursor(call.arguments[1]).SeesAny("TRUE|FALSE")) {
    call.ignores_nulls = TokenCursor(call.arguments[1]).Sees("TRUE");
    call.arguments.pop_back();
  }
}

EngineTranslator::Term EngineTranslator::Call(TokenCursor& in) {
  CallParts call{absl::AsciiStrToLower(in.rest()[0].value), in};
  in.Take(1);
  TokenCursor inside = Inside(in);
  if (std::optional<Term> bound = BoundOfGroupWindow(call)) return *std::move(bound);
  if (std::optional<Term> special = Special(call.name, inside)) return *std::move(special);
  if (IsRefusedFunction(translation_.dialect, call.name)) {
    Fail(RefuseByName(call.at));
    return {Fail(call.at.Unsupported(
        absl::StrCat(is_flink() ? "Flink" : "Spark", "'s function ", call.name)))};
  }
  TakeModifiers(in, inside, call);
  if (call.name == "grouping_id" && call.arguments.empty())
    return {absl::StrCat("grouping(", kAllGroups, ")")};
  auto forms = FormsOf(translation_.dialect, call.name);
  if (forms.empty() || call.name.starts_with('_')) return DuckDbCall(call);

  const EngineFunction* chosen = nullptr;
  for (const EngineFunction* form : forms) {
    const bool suits = form->kind != EngineFunction::kWindow || call.window;
    if (chosen == nullptr && suits && form->Takes(call.arguments.size())) chosen = form;
  }
  if (chosen == nullptr) {
    const bool needs_window = std::ranges::any_of(
        forms, [&](const EngineFunction* form) { return form->Takes(call.arguments.size()); });
    return {Fail(AtPlace(needs_window ? Status::Invalid(call.name, " needs an OVER clause")
                                      : WrongCount(forms, call.name, call.arguments.size()),
                         call.at.place()))};
  }
  if (chosen->kind == EngineFunction::kGenerator)
    return {Fail(call.at.Unsupported(call.name + " within an expression"))};
  const bool aggregates =
      chosen->kind == EngineFunction::kAggregate || chosen->kind == EngineFunction::kWindow;
  if (!aggregates && (call.is_distinct || call.window || !call.filter.empty()))
    return {Fail(AtPlace(Status::Invalid(call.name, " is not an aggregate"), call.at.place()))};
  const Block* const sorted = aggregates ? std::exchange(sorted_, nullptr) : sorted_;
  Term result = Expand(*chosen, call);
  sorted_ = sorted;
  if (!IsAmong(call.name, kKeepingDigits))
    result.digits = IsAmong(call.name, kGivingMilliseconds) ? 3 : kNotATime;
  if (IsAmong(call.name, " element array_min array_max ")) result.digits = kUnknownDigits;
  return result;
}

EngineTranslator::Term EngineTranslator::Expand(const EngineFunction& form, const CallParts& call) {
  Terms arguments;
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    Tokens tokens = call.arguments[i];
    if (form.LetterOf(i) != 'f' && TakeParameters(tokens) &&
        !TokenCursor(tokens).SeesKind(Token::kString))
      Fail(call.at.Unsupported(call.name + " with a lambda"));
    if (call.name == "hash" || call.name == "xxhash64" || call.name == "count") {
      if (tokens.size() == 1 && tokens[0].text == "*") Fail(call.at.Unsupported(call.name + "(*)"));
    }
    arguments.push_back(form.LetterOf(i) == 'f' ? Term() : Whole(call.arguments[i]));
  }
  if (form.kind == EngineFunction::kScalar) return Apply(call.name, arguments);

  std::string body = SpellBody(form.body, translation_.dialect, call.name);
  absl::StrReplaceAll({{"~", absl::StrCat("_", lambdas_)}}, &body);
  // An aggregate's clauses are put in as arguments are, so that nothing in them is read as a mark.
  for (size_t open = body.find('{'); open != std::string::npos; open = body.find('{')) {
    const size_t length = body.find('}') - open;
    body.replace(open, length + 1, Aggregate(body.substr(open + 1, length - 1), call));
  }
  Term result;
  for (size_t i = 0; i < body.size(); ++i) {
    if (body[i] != '$') {
      result.text.push_back(body[i]);
    } else if (const char key = body[++i]; key == 'O' || key == 'F' || key == 'W') {
      result.text += key == 'O' ? call.order : key == 'F' ? call.filter : *call.window;
    } else if (key == '*') {
      result.text += absl::StrJoin(arguments, ", ",
                                   [](std::string* out, const Term& term) { *out += term.text; });
    } else if (form.LetterOf(key - '1') == 'f') {
      const size_t end = body.find(']', i);
      result.text += LambdaBody(call.arguments[key - '1'],
                                absl::StrSplit(body.substr(i + 2, end - i - 2), '|'));
      i = end;
    } else {
      result.text += arguments[key - '1'].text;
    }
  }
  for (const Term& argument : arguments) result.digits = std::max(result.digits, argument.digits);
  return result;
}

// Takes `f(arguments)` or `f(arguments)?test`.
std::string EngineTranslator::Aggregate(std::string body, const CallParts& call) const {
  std::vector<std::string> tests;
  if (const size_t mark = body.find('?'); mark != std::string::npos) {
    tests.push_back(body.substr(mark + 1));
    body.resize(mark);
  }
  if (!call.filter.empty()) tests.emplace_back("$F");
  // In a window DuckDB takes `first` as first_value, which has neither DISTINCT nor FILTER.
  if (body.starts_with("first(") && !IsAmong(call.name, kTakingIgnoreNulls))
    body.replace(0, 5, "any_value");
  if (call.is_distinct && !absl::StrContains(body, "(DISTINCT"))
    body.insert(body.find('(') + 1, "DISTINCT ");
  body.pop_back();
  if (!call.order.empty()) body += " ORDER BY $O";
  if (call.ignores_nulls && !body.ends_with("IGNORE NULLS")) {
    if (call.window && !body.starts_with("list(")) {
      body += " IGNORE NULLS";
    } else {
      tests.emplace_back("$1 IS NOT NULL");
    }
  }
  return absl::StrCat(body, ")", tests.empty() ? "" : " FILTER (", absl::StrJoin(tests, " AND "),
                      tests.empty() ? "" : ")", call.window ? " OVER $W" : "");
}

std::string EngineTranslator::LambdaBody(Tokens lambda,
                                         const std::vector<std::string>& parameters) {
  const TokenCursor at(lambda);
  const auto names = TakeParameters(lambda);
  if (!names || names->size() > parameters.size())
    return Fail(
        at.Unexpected(absl::StrCat("a lambda of up to ", parameters.size(), " parameters")));
  const std::map<std::string, Term> outer = parameters_;
  for (size_t i = 0; i < names->size(); ++i)
    parameters_[(*names)[i]] = {absl::StrCat("(", parameters[i], ")"), kUnknownDigits};
  ++lambdas_;
  const Term body = Whole(lambda);
  --lambdas_;
  parameters_ = outer;
  return body.text;
}

std::string EngineTranslator::DuckDbArgument(Tokens tokens, bool of_table) {
  TokenCursor in(tokens);
  if (in.Sees("*")) return Copy(in, tokens.size());
  if (in.SeesName()) {
    TokenCursor value(tokens.subspan(1));
    if (value.AcceptAny(": =|= >") || (of_table && value.Accept("=")))
      return absl::StrCat(SqlIdentifier(tokens[0].value), " := ", Whole(value.rest()).text);
  }
  Tokens body = tokens;
  const auto names = TakeParameters(body);
  // An arrow to a string is DuckDB's way into JSON.
  if (!names || (body.size() == 1 && body[0].kind == Token::kString)) return Whole(tokens).text;
  std::vector<std::string> quoted(names->size());
  std::ranges::transform(*names, quoted.begin(), SqlIdentifier);
  return absl::StrCat("lambda ", absl::StrJoin(quoted, ", "), ": ", LambdaBody(tokens, quoted));
}

EngineTranslator::Term EngineTranslator::DuckDbCall(const CallParts& call) {
  // A function that only the other engine has keeps the meaning that it has in no dialect.
  std::string sql = absl::StrCat(DefaultNameOf(call.name, call.arguments.size()), "(",
                                 call.is_distinct ? "DISTINCT " : "");
  for (size_t i = 0; i < call.arguments.size(); ++i)
    absl::StrAppend(&sql, i > 0 ? ", " : "", DuckDbArgument(call.arguments[i], false));
  if (!call.order.empty()) absl::StrAppend(&sql, " ORDER BY ", call.order);
  sql += call.ignores_nulls ? " IGNORE NULLS)" : ")";
  if (!call.filter.empty()) absl::StrAppend(&sql, " FILTER (", call.filter, ")");
  if (call.window) absl::StrAppend(&sql, " OVER ", *call.window);
  return {sql, kUnknownDigits};
}

}  // namespace cowl
