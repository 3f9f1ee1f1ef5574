// The functions whose arguments have a syntax of their own, in Flink's or Spark's dialect.
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <arrow/type.h>

#include "sql/dialect/diagnostics.h"
#include "sql/dialect/engine_translator.h"
#include "sql/dialect/types.h"

namespace cowl {
namespace {

constexpr std::string_view kTimeUnits =
    "YEAR|QUARTER|MONTH|WEEK|DAY|DAYOFYEAR|HOUR|MINUTE|SECOND|MILLISECOND|MICROSECOND";

bool HasWord(TokenCursor in, std::string_view words) {
  in.TakeUntil(words);
  return !in.AtEnd();
}

}  // namespace

std::optional<EngineTranslator::Term> EngineTranslator::Special(const std::string& name,
                                                                TokenCursor inside) {
  if (name == "cast" || name == "try_cast") {
    if (inside.Sees("INTERVAL") && !TokenCursor(inside.rest().subspan(1)).Sees("AS"))
      return Term{Fail(inside.Unsupported("a cast of an interval"))};
    const Term value = Expression(inside);
    Expect(inside, "AS");
    return CastTo(value, inside, name == "try_cast");
  }
  if (name == "struct" || name == "named_struct") return Struct(name, inside);
  if (name == "from_json" && (!is_flink() || !inside.AtEnd())) return FromJson(inside);
  if (is_flink() && name == "json_value") return JsonValue(inside);
  if (is_flink() && (name == "json_object" || name == "json_array"))
    return JsonConstructor(name == "json_object", inside);
  // What a constructor makes is JSON already.
  if (is_flink() && name == "json_string" && inside.SeesAny("JSON_OBJECT (|JSON_ARRAY (")) {
    Term made = Expression(inside);
    ExpectEnd(inside);
    return made;
  }
  if (std::optional<Term> time = TimeSyntax(name, inside)) return time;
  return TextSyntax(name, inside);
}

std::optional<EngineTranslator::Term> EngineTranslator::TimeSyntax(const std::string& name,
                                                                   TokenCursor inside) {
  if (inside.rest().size() < 3) return std::nullopt;
  const TokenCursor at = inside;
  const std::string unit = absl::AsciiStrToLower(inside.rest()[0].value);
  if (name == "extract" || (!is_flink() && (name == "date_part" || name == "datepart"))) {
    inside.Take(1);
    Expect(inside, name == "extract" ? "FROM" : ",");
    if (FormsOf(translation_.dialect, "_extract_" + unit).empty() ||
        (name != "extract" && !at.SeesKind(Token::kString)))
      return Term{Fail(at.Unsupported(absl::StrCat(name, " of ", unit)))};
    return Term{Apply("_extract_" + unit, {Whole(inside.rest())}).text};
  }
  const bool adds = name == "timestampadd" || name == "dateadd" || name == "date_add";
  const bool subtracts = name == "timestampdiff" || name == "datediff" || name == "date_diff";
  if ((adds || subtracts) && inside.SeesAny(kTimeUnits) && inside.rest()[1].text == ",") {
    Terms arguments = Expressions(TokenCursor(inside.rest().subspan(2)));
    if (arguments.size() == 2) {
      arguments.insert(arguments.begin(), {SqlLiteral(unit)});
      // What Flink makes of a date here has microseconds.
      const int digits = arguments[2].digits == kNotATime ? 6 : arguments[2].digits;
      return Term{Apply(adds ? "_timestampadd" : "_timestampdiff", arguments).text,
                  adds ? digits : kNotATime};
    }
  }
  if (name == "timestampadd" || name == "timestampdiff")
    return Term{Fail(at.Unexpected("a unit such as DAY, and two more arguments"))};
  if ((name != "floor" && name != "ceil" && name != "ceiling") || !HasWord(inside, "TO"))
    return std::nullopt;
  const Term time = Expression(inside);
  Expect(inside, "TO");
  const Term to{SqlLiteral(absl::AsciiStrToLower(Name(inside)))};
  ExpectEnd(inside);
  if (!is_flink())
    return Term{Fail(at.Unsupported("Flink's FLOOR(... TO ...) in Spark's dialect"))};
  return Apply(name == "floor" ? "_floor_to" : "_ceil_to", {time, to});
}

std::optional<EngineTranslator::Term> EngineTranslator::TextSyntax(const std::string& name,
                                                                   TokenCursor inside) {
  Terms arguments;
  std::string function = name;
  if (name == "trim" && HasWord(inside, "FROM")) {
    const bool has_side = inside.SeesAny("BOTH|LEADING|TRAILING");
    function = "_trim_" + (has_side ? absl::AsciiStrToLower(inside.Take(1)[0].value) : "both");
    arguments.push_back(inside.Sees("FROM") ? Term{"' '"} : Expression(inside));
  } else if (name == "position" && HasWord(inside, "IN") && !HasWord(inside, ",")) {
    arguments.push_back(Whole(inside.TakeUntil("IN")));
  } else if ((name == "overlay" && HasWord(inside, "PLACING")) ||
             ((name == "substr" || name == "substring") && HasWord(inside, "FROM"))) {
    arguments.push_back(Expression(inside));
  } else {
    return std::nullopt;
  }
  while (status_.ok() && inside.AcceptAny("IN|PLACING|FROM|FOR"))
    arguments.push_back(Expression(inside));
  ExpectEnd(inside);
  return Term{Apply(function, arguments).text};
}

EngineTranslator::Term EngineTranslator::Struct(const std::string& name, TokenCursor inside) {
  int count = 0;
  const std::string members = List(inside, [&] {
    std::string member;
    if (name == "named_struct") {
      if (!inside.SeesKind(Token::kString)) return Fail(inside.Unexpected("a name, as a string"));
      member = inside.Take(1)[0].value;
      Expect(inside, ",");
    }
    const Term value = Expression(inside);
    ++count;
    if (member.empty() && (inside.Accept("AS") || inside.SeesName())) member = Name(inside);
    if (member.empty()) member = value.column.empty() ? absl::StrCat("col", count) : value.column;
    return absl::StrCat(SqlIdentifier(member), " := ", value.text);
  });
  ExpectEnd(inside);
  return {absl::StrCat("struct_pack(", members, ")")};
}

EngineTranslator::Term EngineTranslator::FromJson(TokenCursor inside) {
  const Term json = Expression(inside);
  Expect(inside, ",");
  if (!inside.SeesKind(Token::kString) || inside.rest().size() > 1)
    return {
        Fail(inside.Unsupported("from_json with options, or with a schema that is no string,"))};
  const std::string& schema = inside.rest()[0].value;
  const auto tokens = Tokenizer(schema).Next({}).ValueOr(std::vector<Token>());
  TokenCursor in(tokens);
  const Result<TypePtr> type = in.SeesAny("STRUCT <|ARRAY <|MAP <")
                                   ? ParseType(in, PlainTimestamp::kInstant)
                                   : ParseMembers(in, PlainTimestamp::kInstant);
  if (!type.ok() || !in.AtEnd())
    return {Fail(inside.Unexpected("a schema such as 'id INT, tags ARRAY<STRING>'"))};
  return {absl::StrCat(DispatcherOf(Dialect::kSpark), "('_from_json', ", json.text,
                       ", NULL::", DuckDbTypeName(**type), ")")};
}

EngineTranslator::Term EngineTranslator::JsonValue(TokenCursor inside) {
  Terms arguments = {Expression(inside)};
  Expect(inside, ",");
  arguments.push_back(Expression(inside));
  Tokens type;
  if (inside.Accept("RETURNING")) type = inside.TakeUntil("NULL|DEFAULT|ERROR");
  while (More(inside)) {
    if (inside.Sees("ERROR")) return {Fail(inside.Unsupported("ERROR ON EMPTY or ON ERROR"))};
    inside.Accept("DEFAULT");
    const Term otherwise = Expression(inside);
    arguments.resize(4, {"NULL"});
    const bool is_for_empty = inside.Accept("ON EMPTY");
    if (!is_for_empty) Expect(inside, "ON ERROR");
    arguments[is_for_empty ? 2 : 3] = otherwise;
  }
  const Term text{Apply("_json_value", arguments).text};
  return type.empty() ? text : CastTo(text, TokenCursor(type), /*tries=*/false);
}

EngineTranslator::Term EngineTranslator::JsonConstructor(bool is_object, TokenCursor inside) {
  std::string members;
  while (More(inside) && !inside.SeesAny("NULL ON NULL|ABSENT ON NULL")) {
    if (is_object) {
      if (!inside.Sees("KEY VALUE")) inside.Accept("KEY");
      absl::StrAppend(&members, ", ", Apply("_text", {Expression(inside)}).text);
      if (!inside.AcceptAny("VALUE|:")) Fail(inside.Unexpected("VALUE"));
    }
    // What another constructor makes is put in as JSON, and not as text.
    const bool is_json = inside.SeesAny("JSON_OBJECT (|JSON_ARRAY (");
    absl::StrAppend(&members, ", ", Expression(inside).text, is_json ? "::JSON" : "");
    if (!inside.Accept(",")) break;
  }
  const bool keeps_nulls =
      inside.Accept("NULL ON NULL") || (!inside.Accept("ABSENT ON NULL") && is_object);
  ExpectEnd(inside);
  return {absl::StrCat(kNativePrefix, is_object ? "json_object(" : "json_array(",
                       keeps_nulls ? "true" : "false", members, ")")};
}

}  // namespace cowl
