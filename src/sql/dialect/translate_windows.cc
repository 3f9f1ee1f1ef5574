// Flink's time windows, as table functions and in GROUP BY. They become plain SQL, which a batch
// runs as it is, and in which marks show a query that keeps state where the windows are.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "sql/dialect/diagnostics.h"
#include "sql/dialect/engine_translator.h"

namespace cowl {
namespace {

constexpr std::string_view kGroupWindows = "TUMBLE (|HOP (|SESSION (";

// In these, `$rows` and `$t` are the rows and their time, and `$w` begins the new columns' names.
constexpr std::string_view kWindowColumns =
    "(SELECT COLUMNS(lambda c: c NOT IN ('$wstart', '$wend', '$wtime') AND NOT starts_with(c, "
    "'__cowl_of_')), $mark('window_start', $start, $t) AS $wstart, $mark('window_end', $end, $t) "
    "AS "
    "$wend, $mark('window_time', $call('_as_type_of', $end - INTERVAL 1 MILLISECOND, $t), $t) AS "
    "$wtime FROM ($windows))";
constexpr std::string_view kTumbling =
    "SELECT *, $start_of($wall, $size, $offset) AS __cowl_of_start FROM $rows WHERE $t IS NOT NULL";
constexpr std::string_view kOverlapping =
    "SELECT *, unnest($ends_of($wall, $size, $step, $offset, $cumulates)) AS __cowl_of_end FROM "
    "$rows";
constexpr std::string_view kSessions =
    "SELECT *, min($mark('session', $t, $size)) OVER (PARTITION BY $keys__cowl_of_number) AS "
    "__cowl_of_first, max($mark('session', $t, $size)) OVER (PARTITION BY $keys__cowl_of_number) "
    "AS "
    "__cowl_of_last FROM (SELECT *, sum(__cowl_of_gap) OVER (PARTITION BY $keystrue ORDER BY $t) "
    "AS "
    "__cowl_of_number FROM (SELECT *, CASE WHEN epoch_us($t) - epoch_us(lag($t) OVER (PARTITION BY "
    "$keystrue ORDER BY $t)) <= epoch_us($size) THEN 0 ELSE 1 END AS __cowl_of_gap FROM $rows "
    "WHERE "
    "$t IS NOT NULL))";

std::vector<TokenCursor> SplitAtCommas(TokenCursor in) {
  std::vector<TokenCursor> parts;
  for (; !in.AtEnd(); in.Accept(",")) parts.emplace_back(in.TakeUntil(","), in.place());
  return parts;
}

}  // namespace

bool HasTimeSyntax(Tokens tokens) {
  for (size_t i = 0; i < tokens.size(); ++i) {
    TokenCursor in(tokens.subspan(i));
    if (in.SeesAny("TUMBLE (|HOP (|CUMULATE (|SESSION (") ||
        (in.Accept("FOR SYSTEM_TIME AS OF") && SeesTimeColumn(in)))
      return true;
  }
  return false;
}

std::string EngineTranslator::WindowRows(const std::string& rows, const TimeWindow& window,
                                         std::string_view prefix) {
  const std::string call = DispatcherOf(translation_.dialect);
  const auto wall = [&](std::string_view time) {
    return absl::StrCat(call, "('_wall', ", time, ")");
  };
  std::string_view windows = kOverlapping;
  std::string start =
      window.kind == "hop" ? "__cowl_of_end - $size" : "$start_of($wall, $size, $offset)";
  std::string end = "__cowl_of_end";
  if (window.kind == "tumble") {
    windows = kTumbling;
    start = "__cowl_of_start";
    end = "(__cowl_of_start + $size)";
  } else if (window.kind == "session") {
    windows = kSessions;
    start = wall("__cowl_of_first");
    end = absl::StrCat("(", wall("__cowl_of_last"), " + $size)");
  }
  std::string keys;
  for (const std::string& key : window.keys) absl::StrAppend(&keys, key, ", ");
  for (const char* name : {"start", "end", "time"}) NoteColumn(absl::StrCat(prefix, name), 3);
  // The user's text goes in last, so that nothing in it is taken for a name of these.
  const std::string form = absl::StrReplaceAll(
      kWindowColumns, {{"$windows", windows}, {"$start", start}, {"$end", end}});
  return absl::StrReplaceAll(form, {{"$rows", rows},
                                    {"$t", window.time},
                                    {"$wall", wall(window.time)},
                                    {"$w", prefix},
                                    {"$size", absl::StrCat("(", window.size, ")")},
                                    {"$step", window.step},
                                    {"$offset", window.offset},
                                    {"$cumulates", window.kind == "cumulate" ? "true" : "false"},
                                    {"$keys", keys},
                                    {"$mark", kMarkFunction},
                                    {"$call", call},
                                    {"$start_of", kWindowStartFunction},
                                    {"$ends_of", kWindowEndsFunction}});
}

std::string EngineTranslator::WindowedData(TokenCursor in, TimeWindow& window) {
  in.Accept("TABLE");
  TokenCursor table(in.TakeUntil("PARTITION BY"), in.place());
  const std::string rows = Table(table);
  ExpectEnd(table);
  if (window.kind == "session" && in.Accept("PARTITION BY")) {
    for (const std::string& name : in.Sees("(") ? ColumnNames(in) : std::vector{Name(in)})
      window.keys.push_back(SqlIdentifier(name));
  }
  ExpectEnd(in);
  return rows;
}

std::optional<std::string> EngineTranslator::WindowTable(TokenCursor& in) {
  TokenCursor ahead = in;
  const bool is_wrapped = ahead.Sees("TABLE (") && ahead.Accept("TABLE");
  TokenCursor call = is_wrapped ? Inside(ahead) : ahead;
  if (!call.SeesAny("TUMBLE (|HOP (|CUMULATE (|SESSION (")) return std::nullopt;
  const TokenCursor at = call;
  TimeWindow window{absl::AsciiStrToLower(call.Take(1)[0].value)};
  const std::vector<TokenCursor> arguments = SplitAtCommas(Inside(call));
  if (is_wrapped) ExpectEnd(call);
  in = is_wrapped ? ahead : call;

  std::vector<std::string> order = {"data", "timecol", window.kind == "session" ? "gap" : "size",
                                    "offset"};
  if (window.kind == "hop" || window.kind == "cumulate")
    order.insert(order.begin() + 2, window.kind == "hop" ? "slide" : "step");
  if (window.kind == "session") order.pop_back();
  std::string rows;
  size_t place = 0;
  for (TokenCursor argument : arguments) {
    const bool is_named =
        argument.SeesName() && TokenCursor(argument.rest().subspan(1)).Sees("= >");
    // The keys after PARTITION BY may have no parentheses.
    if (!is_named && place == 1 && !window.keys.empty() && !argument.Sees("DESCRIPTOR (")) {
      window.keys.push_back(SqlIdentifier(Name(argument)));
      continue;
    }
    const std::string name = is_named ? absl::AsciiStrToLower(argument.Take(3)[0].value)
                             : place < order.size() ? order[place]
                                                    : "";
    ++place;
    if (std::ranges::count(order, name) == 0) {
      Fail(argument.Unexpected(absl::StrCat("only the arguments ", absl::StrJoin(order, ", "))));
    } else if (name == "data") {
      rows = WindowedData(argument, window);
    } else if (name == "timecol") {
      Expect(argument, "DESCRIPTOR");
      if (status_.ok()) window.time = SqlIdentifier(ColumnNames(argument).front());
    } else {
      (name == "offset"                    ? window.offset
       : name == "slide" || name == "step" ? window.step
                                           : window.size) = Whole(argument.rest()).text;
    }
  }
  if (rows.empty() || window.time.empty() || window.size.empty() ||
      (order.size() == 5 && window.step.empty()))
    return Fail(at.Unexpected(absl::StrCat("the arguments ", absl::StrJoin(order, ", "))));
  return WindowRows(rows, window, "window_");
}

std::string EngineTranslator::BeginGroupWindow(TokenCursor& in, const std::string& from,
                                               Block& block) {
  TokenCursor ahead = in;
  if (ahead.Sees("WHERE")) ahead.TakeUntil("GROUP BY|UNION|INTERSECT|EXCEPT");
  if (!ahead.Accept("GROUP BY")) return from;
  TokenCursor groups(ahead.TakeUntil("HAVING|ORDER BY|LIMIT|UNION|INTERSECT|EXCEPT"));
  groups.TakeUntil(kGroupWindows);
  if (groups.AtEnd()) return from;
  const TokenCursor at = groups;
  GroupWindow& made = block.window.emplace();
  TimeWindow& window = made.window;
  window.kind = absl::AsciiStrToLower(groups.Take(1)[0].value);
  const Terms arguments = Expressions(Inside(groups));
  if (arguments.size() != (window.kind == "hop" ? 3 : 2))
    return Fail(at.Unexpected(window.kind == "hop" ? "a time, a slide and a size"
                                                   : "a time and an interval"));
  window.time = "__cowl_of_time";
  window.step = arguments[1].text;
  window.size = arguments.back().text;
  made.rows = absl::StrCat(arguments[0].text, " AS __cowl_of_time, *", from);
  if (in.Accept("WHERE")) absl::StrAppend(&made.rows, " WHERE ", Expression(in).text);
  windowed_ = &made;
  return absl::StrCat(" FROM ", kWindowRows);
}

std::string EngineTranslator::EndGroupWindow(Block& block) {
  windowed_ = nullptr;
  GroupWindow& made = block.window.value();
  std::string rows = "(SELECT ";
  for (const auto& [name, dotted] : made.columns)
    absl::StrAppend(&rows, dotted, " AS ", name, ", ");
  made.window.keys = block.groups;
  return WindowRows(absl::StrCat(rows, made.rows, ")"), made.window, kWindowPrefix);
}

std::optional<EngineTranslator::Term> EngineTranslator::BoundOfGroupWindow(const CallParts& call) {
  const size_t bar = call.name.find('_');
  const std::string kind = call.name.substr(0, bar);
  const std::string part = bar == std::string::npos ? "" : call.name.substr(bar + 1);
  if ((kind != "tumble" && kind != "hop" && kind != "session") ||
      !absl::StrContains("||start|end|rowtime|proctime|", "|" + part + "|"))
    return std::nullopt;
  if (windowed_ == nullptr || windowed_->window.kind != kind || part.empty())
    return Term{Fail(AtPlace(
        Status::Invalid(call.name, " needs a GROUP BY with one ", absl::AsciiStrToUpper(kind)),
        call.at.place()))};
  return Term{absl::StrCat(kWindowPrefix, part.ends_with("time") ? "time" : part), 3};
}

// A table's column keeps its own name if it can, since the query may also use it alone.
std::string EngineTranslator::WindowedColumn(const std::vector<std::string>& parts,
                                             const std::string& sql) {
  const bool is_tables =
      parts.size() == 2 && table_names_.contains(absl::AsciiStrToLower(parts[0]));
  std::string own = SqlIdentifier(absl::AsciiStrToLower(parts.back()));
  if (is_tables &&
      absl::EqualsIgnoreCase(windowed_->columns.try_emplace(own, sql).first->second, sql))
    return own;
  const std::string dotted = SqlIdentifier(absl::AsciiStrToLower(absl::StrJoin(parts, ".")));
  return windowed_->columns.try_emplace(dotted, sql).first->first;
}

}  // namespace cowl
