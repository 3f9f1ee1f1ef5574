// Casts, constructors and functions.
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "format/json.h"
#include "sql/dialect/diagnostics.h"
#include "sql/dialect/function_table.h"
#include "sql/dialect/translator.h"
#include "sql/dialect/types.h"

namespace cowl {
namespace {

bool IsOneString(Tokens tokens) { return tokens.size() == 1 && tokens[0].kind == Token::kString; }

bool BeginsWith(Tokens tokens, std::string_view choices) {
  return TokenCursor(tokens).SeesAny(choices);
}

// What DuckDB's json_transform takes, with members in their order.
nlohmann::ordered_json JsonStructure(const arrow::DataType& type) {
  if (type.id() == arrow::Type::LIST) {
    return nlohmann::ordered_json::array({JsonStructure(*type.field(0)->type())});
  }
  if (type.id() != arrow::Type::STRUCT) return DuckDbTypeName(type);
  nlohmann::ordered_json members;
  for (const FieldPtr& field : type.fields())
    members[field->name()] = JsonStructure(*field->type());
  return members;
}

}  // namespace

Result<bool> Translator::Cast(const std::string& name, TokenCursor inside) {
  const Tokens value = inside.TakeUntil("AS");
  return inside.Accept("AS") ? CastTo(name, value, inside) : false;
}

Result<bool> Translator::CastTo(const std::string& name, Tokens value, TokenCursor inside) {
  const TokenCursor at = inside;
  const Result<TypePtr> type = ParseType(inside, PlainTimestamp::kWallTime);
  if (!type.ok() || !inside.AtEnd()) return false;
  const arrow::Type::type id = (*type)->id();
  // DuckDB would round to an integer, and takes no number for a time.
  const char* form = "$1";
  if (arrow::is_integer(id)) form = "@whole($1)";
  if (id == arrow::Type::TIMESTAMP) form = "@number_as_instant($1)";
  if (at.Sees("STRING")) form = "@without_zone($1)";
  absl::StrAppend(&sql.text, name, "(");
  ARROW_RETURN_NOT_OK(Fill(form, {value}));
  const bool is_narrow = at.rest().size() == 1 && at.SeesAny("SMALLINT|TINYINT");
  absl::StrAppend(&sql.text, " AS ", is_narrow ? at.rest()[0].value : DuckDbTypeName(**type), ")");
  return true;
}

Result<bool> Translator::Constructor(const std::string& name, const Arguments& arguments) {
  const bool paired = arguments.size() % 2 == 0;
  if (name == "array" && (arguments.empty() || !BeginsWith(arguments[0], "SELECT|FROM|WITH"))) {
    sql.text += "list_value(";
    ARROW_RETURN_NOT_OK(Join(arguments, ", "));
  } else if (name == "map" && paired &&
             (arguments.empty() || !BeginsWith(arguments[0], "[|ARRAY|list|list_value"))) {
    sql.text += "map([";
    ARROW_RETURN_NOT_OK(Join(arguments, ", ", 0, 2));
    sql.text += "], [";
    ARROW_RETURN_NOT_OK(Join(arguments, ", ", 1, 2));
    sql.text += "]";
  } else if (name == "named_struct" && paired) {
    sql.text += "struct_pack(";
    for (size_t i = 0; i < arguments.size(); i += 2) {
      if (!IsOneString(arguments[i]))
        return TokenCursor(arguments[i]).Unexpected("a name, as a string");
      absl::StrAppend(&sql.text, i > 0 ? ", " : "", SqlIdentifier(arguments[i][0].value), " := ");
      ARROW_RETURN_NOT_OK(Run(arguments[i + 1]));
    }
  } else if (name == "struct" && !arguments.empty() && arguments[0].size() != 2) {
    sql.text += "struct_pack(";
    for (size_t i = 0; i < arguments.size(); ++i) {
      TokenCursor member(arguments[i]);
      const Tokens value = member.TakeUntil("AS");
      TokenCursor column(value);
      const bool is_named = !member.AtEnd() || (column.DottedName().ok() && column.AtEnd() &&
                                                !absl::ascii_isdigit(value[0].text[0]));
      absl::StrAppend(
          &sql.text, i > 0 ? ", " : "",
          is_named ? SqlIdentifier(arguments[i].back().value) : absl::StrCat("col", i + 1), " := ");
      ARROW_RETURN_NOT_OK(Run(value));
    }
  } else {
    return false;
  }
  sql.text += ")";
  return true;
}

Result<bool> Translator::FromJson(const Arguments& arguments) {
  if (arguments.size() != 2 || !IsOneString(arguments[1])) return false;
  const std::string& schema = arguments[1][0].value;
  const auto tokens = Tokenizer(schema).Next({});
  if (!tokens.ok()) return false;
  TokenCursor in(*tokens);
  const Result<TypePtr> type = in.SeesAny("STRUCT <|ARRAY <|MAP <")
                                   ? ParseType(in, PlainTimestamp::kInstant)
                                   : ParseMembers(in, PlainTimestamp::kInstant);
  if (!type.ok() || !in.AtEnd()) return false;
  ARROW_RETURN_NOT_OK(Fill("json_transform(@json($1), ", arguments));
  const std::string structure =
      JsonStructure(**type).dump(-1, ' ', false, Json::error_handler_t::replace);

  absl::StrAppend(&sql.text, SqlLiteral(structure), ")");
  return true;
}

Result<bool> Translator::Call(TokenCursor& in) {
  const Tokens rest = in.rest();
  const bool is_call = rest.size() > 1 && (rest[1].text == "(" || in.Sees("MAP ["));
  if (rest[0].kind != Token::kWord || !is_call || rest[1].span + 2 > rest.size()) return false;
  std::string name = absl::AsciiStrToLower(rest[0].value);
  const TokenCursor inside(rest.subspan(2, rest[1].span - 1));

  const Arguments arguments = Split(inside.rest());
  const size_t count = arguments.size();
  if (std::ranges::any_of(arguments, &Tokens::empty)) return false;
  const size_t size_before = sql.text.size();
  const size_t origins_before = sql.origins.size();
  Put(in, "");

  if (name == "trunc" && count == 2 && IsOneString(arguments[1])) name = "trunc_date";
  if (name == "to_timestamp_ltz" && count == 2 && absl::ascii_isdigit(arguments[1][0].text[0])) {
    name = "epoch_to_timestamp_ltz";
  }
  if ((name == "datediff" || name == "dateadd") && count == 3 && arguments[0].size() == 1 &&
      arguments[0][0].kind == Token::kWord) {
    name = name == "datediff" ? "timestampdiff" : "timestampadd";
  }
  TokenCursor unit = inside;
  const Tokens before_unit = name == "floor" ? unit.TakeUntil("TO") : Tokens();
  const bool is_windowed = TokenCursor(rest.subspan(rest[1].span + 2)).Sees("OVER");
  Result<bool> done = true;
  if (name == "cast" || name == "try_cast") {
    done = Cast(name, inside);
  } else if (count == 1 && in.SeesAny("STRING|INT|BIGINT|DOUBLE|BOOLEAN")) {
    done = CastTo("cast", arguments[0], TokenCursor(rest.first(1)));
  } else if (name == "floor" && unit.Accept("TO") && unit.SeesName()) {
    absl::StrAppend(&sql.text, "date_trunc(", SqlLiteral(unit.rest()[0].value));
    ARROW_RETURN_NOT_OK(Fill(", $1)", {before_unit}));
  } else if ((name == "collect_list" || name == "collect_set") && count == 1 && is_windowed) {
    // Its argument is repeated, so windows within it would multiply.
    if (std::ranges::any_of(
            arguments[0], [](const Token& token) { return TokenCursor({&token, 1}).Sees("OVER"); }))
      return inside.Unsupported("a window within a window");
    ARROW_RETURN_NOT_OK(Fill(name == "collect_set" ? "list(DISTINCT $1)" : "list($1)", arguments));
    ARROW_RETURN_NOT_OK(Fill(" FILTER (($1) IS NOT NULL)", arguments));
  } else if (name == "collect_list" && unit.Accept("DISTINCT")) {
    ARROW_RETURN_NOT_OK(Fill("@collect_set($1)", {unit.rest()}));
  } else if (name == "from_json") {
    done = FromJson(arguments);
  } else if (name == "concat" && count > 0) {
    sql.text += "((";
    ARROW_RETURN_NOT_OK(Join(arguments, ") || ("));
    sql.text += count == 1 ? ") || '')" : "))";
  } else if ((name == "timestampadd" || name == "timestampdiff") && count == 3 &&
             arguments[0].size() == 1) {
    absl::StrAppend(&sql.text, kFunctionPrefix, name, "(", SqlLiteral(arguments[0][0].value));
    ARROW_RETURN_NOT_OK(Fill(", $2, $3)", arguments));
  } else if ((name == "date_add" || name == "date_sub") && count == 2 &&
             BeginsWith(arguments[1], "INTERVAL")) {
    ARROW_RETURN_NOT_OK(Fill(name == "date_add" ? "(($1) + ($2))" : "(($1) - ($2))", arguments));
  } else if (name == "regexp_extract" && count == 2 && dialect_ == Dialect::kFlink) {
    done = false;
  } else if (IsDialectFunction(name, count)) {
    absl::StrAppend(&sql.text, kFunctionPrefix, name, "(");
    ARROW_RETURN_NOT_OK(Join(arguments, ","));
    sql.text += ")";
  } else {
    done = Constructor(name, arguments);
  }
  if (done == true) {
    in.Take(rest[1].span + 2);
  } else {
    sql.text.resize(size_before);
    sql.origins.resize(origins_before);
  }
  return done;
}

}  // namespace cowl
