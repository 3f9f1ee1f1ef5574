// Literals and the types of casts, in Flink's or Spark's dialect.
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <arrow/type.h>

#include "base/utf16.h"
#include "sql/dialect/diagnostics.h"
#include "sql/dialect/engine_translator.h"
#include "sql/dialect/types.h"

namespace cowl {
namespace {

std::string_view TakeDigits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

// SQL for a number as the engine types it; empty if the text is none, as `30days` is not.
std::string NumberSql(std::string_view text, bool is_negative, bool is_flink) {
  std::string_view rest = text;
  const std::string_view whole = TakeDigits(rest);
  const bool has_point = absl::ConsumePrefix(&rest, ".");
  const std::string_view fraction = TakeDigits(rest);
  const bool has_exponent = absl::ConsumePrefix(&rest, "e") || absl::ConsumePrefix(&rest, "E");
  if (has_exponent && !absl::ConsumePrefix(&rest, "-")) absl::ConsumePrefix(&rest, "+");
  if ((whole.empty() && fraction.empty()) || (has_exponent && TakeDigits(rest).empty())) return "";
  const std::string suffix = absl::AsciiStrToUpper(rest);
  const std::string number =
      absl::StrCat(is_negative ? "-" : "", text.substr(0, text.size() - rest.size()));
  const auto typed = [&](std::string_view type) {
    return absl::StrCat("CAST('", number, "' AS ", type, ")");
  };
  if (suffix == "D" || (suffix.empty() && has_exponent)) return typed("DOUBLE");
  if (suffix == "F") return typed("FLOAT");
  if (has_exponent) return "";
  if (int64_t value = 0; !has_point && suffix != "BD" && absl::SimpleAtoi(number, &value)) {
    if (suffix == "L" || suffix == "S" || suffix == "Y")
      return typed(suffix == "L" ? "BIGINT" : suffix == "S" ? "SMALLINT" : "TINYINT");
    if (!suffix.empty()) return "";
    if (value == INT32_MIN) return typed("INT");
    return is_negative ? absl::StrCat("(", value, ")") : absl::StrCat(value);
  }
  if (!suffix.empty() && suffix != "BD") return "";
  // Flink counts the zero of 0.5.
  const size_t zeros = std::min(whole.find_first_not_of('0'), whole.size());
  const size_t precision =
      std::max<size_t>(fraction.size() + std::max<size_t>(whole.size() - zeros, is_flink), 1);
  return typed(absl::StrCat("DECIMAL(", precision, ", ", fraction.size(), ")"));
}

// Flink's U&'\6E56'.
std::string UnescapeUnicode(std::string_view text) {
  std::string plain;
  std::u16string units;
  for (uint32_t unit = 0; !text.empty();) {
    if (text[0] == '\\' && text.size() >= 5 && absl::SimpleHexAtoi(text.substr(1, 4), &unit)) {
      units.push_back(unit);
      text.remove_prefix(5);
      continue;
    }
    absl::StrAppend(&plain, FromUtf16(std::exchange(units, {})), text.substr(0, 1));
    text.remove_prefix(text.starts_with("\\\\") ? 2 : 1);
  }
  return plain + FromUtf16(units);
}

struct IntervalUnit {
  std::string_view name;
  int64_t months;
  int64_t micros;
};

constexpr int64_t kDayMicros = 86'400'000'000;
constexpr IntervalUnit kIntervalUnits[] = {{"year", 12, 0},           {"quarter", 3, 0},
                                           {"month", 1, 0},           {"week", 0, 7 * kDayMicros},
                                           {"day", 0, kDayMicros},    {"hour", 0, 3'600'000'000},
                                           {"minute", 0, 60'000'000}, {"second", 0, 1'000'000},
                                           {"millisecond", 0, 1000},  {"microsecond", 0, 1}};

const IntervalUnit* UnitNamed(std::string_view word) {
  const std::string name = absl::AsciiStrToLower(word);
  const auto* unit =
      std::ranges::find(kIntervalUnits, absl::StripSuffix(name, "s"), &IntervalUnit::name);
  return unit == std::end(kIntervalUnits) ? nullptr : unit;
}

const IntervalUnit* TakeUnit(TokenCursor& in) {
  const IntervalUnit* unit = in.SeesKind(Token::kWord) ? UnitNamed(in.rest()[0].value) : nullptr;
  if (unit != nullptr) in.Take(1);
  if (unit != nullptr && in.Sees("(")) in.Take(1 + in.rest()[0].span);
  return unit;
}

struct IntervalSum {
  // Adds a value such as `-1 02:03:04.5`, whose first field has the given unit.
  bool Add(std::string_view text, const IntervalUnit* unit, const IntervalUnit* last, int sign) {
    text = absl::StripAsciiWhitespace(text);
    if (absl::ConsumePrefix(&text, "-")) sign = -sign;
    absl::ConsumePrefix(&text, "+");
    for (const std::string_view field : absl::StrSplit(text, absl::ByAnyChar("- :"))) {
      double value = 0;
      if (unit > last || !absl::SimpleAtod(field, &value) || !(value < 1e12) ||
          (value != std::floor(value) && unit->name != "second"))
        return false;
      months += sign * value * unit->months;
      micros += sign * std::roundl(static_cast<long double>(value) * unit->micros);
      has_time |= unit->micros % kDayMicros != 0;
      unit += unit->name == "year" ? 2 : 1;
    }
    return unit > last && std::abs(months) < 2e9 && std::abs(micros) < 9e18;
  }

  // Whole days are kept apart, since a date stays a date only when they are added.
  std::string ToSql() const {
    const auto total = static_cast<int64_t>(micros);
    return absl::StrCat("CAST('", static_cast<int64_t>(months), " months ",
                        has_time ? 0 : total / kDayMicros, " days ", has_time ? total : 0,
                        " microseconds' AS INTERVAL)");
  }

  long double months = 0;
  long double micros = 0;
  bool has_time = false;
};

// The number in the parentheses after a type's name, or -1.
int SizeOf(Tokens type) {
  int size = 0;
  return type.size() > 3 && type[1].text == "(" && absl::SimpleAtoi(type[2].value, &size) ? size
                                                                                          : -1;
}

}  // namespace

std::optional<EngineTranslator::Term> EngineTranslator::Number(TokenCursor& in, bool is_negative) {
  // The tokenizer cuts `1.5e-3` at its punctuation, so the longest run that is a number is one.
  const Tokens rest = in.rest();
  std::string text;
  std::string sql;
  size_t count = 0;
  for (size_t i = 0; i < std::min<size_t>(rest.size(), 5); ++i) {
    if (rest[i].kind == Token::kString || rest[i].kind == Token::kQuotedName ||
        (i > 0 && rest[i].follows_space))
      break;
    text += rest[i].value;
    if (!absl::ascii_isdigit(text[0]) && text[0] != '.') break;
    if (std::string longer = NumberSql(text, is_negative, is_flink()); !longer.empty()) {
      sql = std::move(longer);
      count = i + 1;
    }
  }
  if (count == 0) return std::nullopt;
  in.Take(count);
  return Term{sql};
}

EngineTranslator::Term EngineTranslator::Text(TokenCursor& in) {
  const TokenCursor at = in;
  std::string value = in.Take(1)[0].value;
  // Spark joins strings that follow each other, and so reads 'it''s' as its.
  while (!is_flink() && in.SeesKind(Token::kString)) {
    if (translation_.guards_quotes && !in.rest()[0].follows_space) {
      return {Fail(AtPlace(Status::Invalid("Spark drops a doubled quote in a string; write \\' for "
                                           "a quote, or choose with --dialect"),
                           in.place()))};
    }
    value += in.Take(1)[0].value;
  }
  const std::string sql = SpellToken({.value = value, .kind = Token::kString});
  if (!translation_.guards_quotes || at.rest()[0].text[0] != '"') return {sql};
  return {absl::StrCat(kUnlessColumn, "(", sql, ")")};
}

std::optional<EngineTranslator::Term> EngineTranslator::Literal(TokenCursor& in) {
  if (in.SeesKind(Token::kString)) return Text(in);
  if (std::optional<Term> number = Number(in, /*is_negative=*/false)) return number;
  if (in.SeesAny("NULL|TRUE|FALSE")) return Term{Copy(in)};
  const TokenCursor next(in.rest().subspan(in.AtEnd() ? 0 : 1));
  if (in.Sees("INTERVAL") && !next.AtEnd() &&
      (next.SeesKind(Token::kString) || next.SeesAny("(|-|+") ||
       absl::ascii_isdigit(next.rest()[0].value[0])))
    return Interval(in);
  if (in.Sees("U &") && TokenCursor(in.rest().subspan(2)).SeesKind(Token::kString))
    return Term{
        SpellToken({.value = UnescapeUnicode(in.Take(3)[2].value), .kind = Token::kString})};
  if (!in.SeesKind(Token::kWord) || !next.SeesKind(Token::kString)) return std::nullopt;
  const std::string& value = next.rest()[0].value;
  if (in.Sees("X")) {
    in.Take(2);
    return Term{absl::StrCat("unhex(", SpellToken(next.rest()[0]), ")")};
  }
  const std::string_view type = in.Sees("DATE")                           ? "DATE"
                                : in.Sees("TIME")                         ? "TIME"
                                : in.Sees("TIMESTAMP_NTZ")                ? "TIMESTAMP"
                                : in.SeesAny("TIMESTAMP_LTZ|TIMESTAMPTZ") ? "TIMESTAMPTZ"
                                : !in.Sees("TIMESTAMP")                   ? ""
                                : is_flink()                              ? "TIMESTAMP"
                                                                          : "TIMESTAMPTZ";
  if (type.empty()) return std::nullopt;
  in.Take(2);
  const size_t point = value.rfind('.');
  return Term{
      Apply("_literal", {{SpellToken(next.rest()[0])}, {absl::StrCat("NULL::", type)}}).text,
      point == std::string::npos ? 0 : static_cast<int>(value.size() - point - 1)};
}

EngineTranslator::Term EngineTranslator::Interval(TokenCursor& in) {
  const TokenCursor at = in;
  in.Take(1);
  if (in.Sees("(")) {
    const Term count = Parentheses(in);
    return {absl::StrCat("(INTERVAL ", count.text, Copy(in), ")")};
  }
  IntervalSum sum;
  for (bool is_first = true; More(in); is_first = false) {
    TokenCursor ahead = in;
    const int sign = ahead.Accept("-") ? -1 : 1;
    ahead.Accept("+");
    const bool is_text = ahead.SeesKind(Token::kString);
    if (ahead.AtEnd() || (!is_text && !absl::ascii_isdigit(ahead.rest()[0].value[0]))) break;
    std::string value = ahead.Take(1)[0].value;
    if (!is_text && ahead.Sees(".") && ahead.rest().size() > 1)
      absl::StrAppend(&value, ".", ahead.Take(2)[1].value);
    const IntervalUnit* unit = TakeUnit(ahead);
    if (unit == nullptr && !is_first) break;
    bool is_read = true;
    if (unit != nullptr) {
      const IntervalUnit* last = ahead.Accept("TO") ? TakeUnit(ahead) : unit;
      is_read = last != nullptr && sum.Add(value, unit, last, sign);
    } else {
      std::vector<std::string_view> words = absl::StrSplit(value, ' ', absl::SkipEmpty());
      if (!words.empty() && absl::EqualsIgnoreCase(words[0], "interval"))
        words.erase(words.begin());
      is_read = !words.empty() && words.size() % 2 == 0;
      for (size_t i = 0; is_read && i < words.size(); i += 2) {
        unit = UnitNamed(words[i + 1]);
        is_read = unit != nullptr && sum.Add(words[i], unit, unit, sign);
      }
    }
    if (!is_read) return {Fail(at.Unexpected("an interval such as INTERVAL '90' MINUTE"))};
    in = ahead;
    if (is_flink()) break;
  }
  return {sum.ToSql()};
}

EngineTranslator::Term EngineTranslator::CastTo(const Term& value, TokenCursor type, bool tries) {
  TokenCursor after = type;
  const Result<TypePtr> parsed =
      ParseType(after, is_flink() ? PlainTimestamp::kWallTime : PlainTimestamp::kInstant);
  after.AcceptAny("NOT NULL|NULL");
  if (type.Sees("INTERVAL")) return {Fail(type.Unsupported("a cast to an interval"))};
  if (!parsed.ok() || !after.AtEnd()) {
    return {absl::StrCat(tries ? "TRY_CAST(" : "CAST(", value.text, " AS",
                         Copy(type, type.rest().size()), ")"),
            kUnknownDigits};
  }
  const std::string target = type.SeesAny("TINYINT|BYTE") && type.rest().size() == 1 ? "TINYINT"
                             : type.SeesAny("SMALLINT|SHORT") && type.rest().size() == 1
                                 ? "SMALLINT"
                                 : DuckDbTypeName(**parsed);
  Term cast{Apply(tries ? "_try_cast" : "_cast", {value, {"NULL::" + target}}).text};
  if (!is_flink()) return {cast.text, kNotATime, value.column};
  const int size = SizeOf(type.rest());
  if (target == "VARCHAR") {
    cast = {Apply("_cast_text", {value, {absl::StrCat(value.digits)}}).text};
    if (type.Sees("CHAR")) return Apply("_pad", {cast, {absl::StrCat(size < 0 ? 1 : size)}});
    return size < 0 ? cast : Apply("_fit", {cast, {absl::StrCat(size)}});
  }
  if (target == "BLOB" && (size >= 0 || type.Sees("BINARY")))
    return {Fail(type.Unsupported("a cast to bytes of a given length"))};
  if (!target.starts_with("TIME")) return cast;
  const int digits = target == "TIME" ? 0 : size < 0 ? 6 : size;
  return {Apply("_keep_digits", {cast, {absl::StrCat(digits)}}).text, digits};
}

}  // namespace cowl
