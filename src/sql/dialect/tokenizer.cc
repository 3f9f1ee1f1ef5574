#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include "base/utf16.h"
#include "sql/dialect/diagnostics.h"
#include "sql/dialect/tokens.h"
#include "table/variables.h"

namespace cowl {
namespace {

constexpr size_t kUnclosed = std::string_view::npos;

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_' || (c & 0x80) != 0; }

size_t Through(std::string_view text, std::string_view closer, size_t from) {
  const size_t at = text.find(closer, from);
  return at == kUnclosed ? at : at + closer.size();
}

// Takes the text after a backslash, and returns how much of it the escape is.
size_t Unescape(std::string_view text, std::string& out) {
  constexpr std::string_view kLetters = "0bnrt";
  constexpr std::string_view kMeanings("\0\b\n\r\t", 5);
  std::u16string units;
  size_t length = 0;
  for (uint32_t unit = 0; text.size() >= length + 5 && text[length] == 'u' &&
                          absl::SimpleHexAtoi(text.substr(length + 1, 4), &unit);) {
    units.push_back(unit);
    length += text.substr(length + 5).starts_with("\\u") && unit >> 10 == 0x36 ? 6 : 5;
    if (length % 6 != 0) break;
  }
  if (!units.empty()) {
    out += FromUtf16(units);
    return length;
  }
  // LIKE needs its own escapes kept.
  if (text[0] == '%' || text[0] == '_') out.push_back('\\');
  const size_t letter = kLetters.find(text[0]);
  out.push_back(letter == kUnclosed ? text[0] : kMeanings[letter]);
  return 1;
}

// The escapes that only Spark has: `\001`, `\Z` and `\U0001F600`. Returns 0 for any other.
size_t UnescapeAsSpark(std::string_view text, std::string& out) {
  if (uint32_t point = 0; text[0] == 'U' && text.size() > 8 &&
                          absl::SimpleHexAtoi(text.substr(1, 8), &point) && point < 0x110000) {
    const std::u16string pair = {static_cast<char16_t>(0xD7C0 + (point >> 10)),
                                 static_cast<char16_t>(0xDC00 + (point & 0x3FF))};
    out += FromUtf16(point < 0x10000 ? std::u16string(1, point) : pair);
    return 9;
  }
  if (text.size() > 2 && text[0] <= '1' &&
      text.substr(0, 3).find_first_not_of("01234567") == kUnclosed) {
    out.push_back(64 * (text[0] - '0') + 8 * (text[1] - '0') + (text[2] - '0'));
    return 3;
  }
  if (text[0] == 'Z') out.push_back('\x1A');
  return text[0] == 'Z' ? 1 : 0;
}

// A quote is escaped by doubling it and, with `backslashes`, by one of those. In Spark a second
// quote begins another string.
size_t Unquote(std::string_view text, bool backslashes, std::string& value,
               bool is_sparks = false) {
  for (size_t i = 1; i < text.size(); ++i) {
    if (text[i] == text[0]) {
      ++i;
      if (is_sparks || !text.substr(i).starts_with(text[0])) return i;
    }
    if (backslashes && text[i] == '\\' && i + 1 < text.size()) {
      const size_t length = is_sparks ? UnescapeAsSpark(text.substr(i + 1), value) : 0;
      i += length > 0 ? length : Unescape(text.substr(i + 1), value);
    } else {
      value.push_back(text[i]);
    }
  }
  return kUnclosed;
}

// Pasted text brings a no-break or an ideographic space, or a byte-order mark.
size_t SpaceLength(std::string_view text) {
  for (const std::string_view space : {"\xC2\xA0", "\xE3\x80\x80", "\xEF\xBB\xBF"}) {
    if (text.starts_with(space)) return space.size();
  }
  return absl::ascii_isspace(text[0]) ? 1 : 0;
}

size_t WordLength(std::string_view text) {
  size_t length = 1;
  while (length < text.size() && IsWordCharacter(text[length]) &&
         SpaceLength(text.substr(length)) == 0) {
    ++length;
  }
  return length;
}

size_t ScanToken(std::string_view text, const ReadingState& state, Token& token) {
  const Dialect dialect = state.dialect;
  const char first = absl::ascii_tolower(text[0]);
  if ((first == 'e' || first == 'r') && text.substr(1).starts_with('\'')) {
    token.kind = Token::kString;
    const size_t length = Unquote(text.substr(1), first == 'e', token.value);
    return length == kUnclosed ? length : length + 1;
  }
  if (absl::StrContains("'\"`", first)) {
    const bool is_string = first == '\'' || (first == '"' && IsSparkLike(dialect));
    token.kind = is_string ? Token::kString : Token::kQuotedName;
    const bool is_sparks = is_string && IsSparkLike(dialect);
    const size_t length = Unquote(text, is_sparks, token.value, is_sparks && !state.only_respells);
    if (is_sparks && state.has_plain_backslashes && length != kUnclosed)
      token.value = text.substr(1, length - 2);
    return length;
  }
  const size_t word = WordLength(text);
  size_t length = IsWordCharacter(first) ? word : 1;
  token.kind = IsWordCharacter(first) ? Token::kWord : Token::kSymbol;
  if (first == '$' && text.substr(word).starts_with('$')) {
    length = Through(text, text.substr(0, word + 1), word + 1);
    token.kind = Token::kString;
    token.value = text.substr(word + 1, length - 2 * (word + 1));
    return length;
  }
  // A variable may be all or a part of a word.
  if (text.starts_with("${")) length = 0;
  while ((length == 0 || token.kind == Token::kWord) && text.substr(length).starts_with("${")) {
    length = Through(text, "}", length);
    if (length == kUnclosed) return length;
    token.kind = Token::kWord;
    if (length < text.size() && IsWordCharacter(text[length]))
      length += WordLength(text.substr(length));
  }
  token.value = text.substr(0, length);
  return length;
}

// Whatever a variable holds, it makes one word, one number or one string.
Status ReplaceVariables(const ReadingState& state, Token& token) {
  if (!absl::StrContains(token.value, "${") || state.dialect == Dialect::kDuckDb)
    return Status::OK();
  ARROW_ASSIGN_OR_RAISE(token.value,
                        ExpandVariables(token.value, state.variables, token.has_unset_variable));
  if (token.kind != Token::kWord) return Status::OK();
  if (token.has_unset_variable) {
    return Status::Invalid("the variable in ", token.text,
                           " is not set; give it with --var NAME=VALUE");
  }
  double number = 0;
  const bool plain = std::ranges::all_of(token.value, IsWordCharacter) ||
                     (token.value.find_first_not_of("0123456789.") == kUnclosed &&
                      absl::SimpleAtod(token.value, &number));
  if (!plain || token.value.empty()) token.kind = Token::kString;
  return Status::OK();
}

// `SET a.b = ` is followed by text in any form, up to the end of the statement or the line.
bool TakesRawValue(const std::vector<Token>& tokens) {
  if (tokens.size() < 5 || tokens.size() > 64 || tokens.back().text != "=" ||
      !absl::EqualsIgnoreCase(tokens[0].text, "SET")) {
    return false;
  }
  return std::all_of(tokens.begin() + 2, tokens.end() - 1,
                     [](const Token& token) { return !token.follows_space && token.text != "="; });
}

Status PairBrackets(std::vector<Token>& tokens) {
  constexpr std::string_view kOpeners = "([{";
  constexpr std::string_view kClosers = ")]}";
  std::vector<Token*> open;
  for (Token& token : tokens) {
    if (token.kind != Token::kSymbol) continue;
    if (absl::StrContains(kOpeners, token.text[0])) open.push_back(&token);
    if (open.size() > kMaxSqlNesting) {
      return AtPlace(Status::Invalid("brackets are nested over ", kMaxSqlNesting, " deep"),
                     token.text.begin());
    }
    const size_t kind = kClosers.find(token.text[0]);
    if (kind == kUnclosed) continue;
    if (open.empty() || open.back()->text[0] != kOpeners[kind]) {
      return AtPlace(Status::Invalid("this ", token.text, " closes nothing"), token.text.begin());
    }
    open.back()->span = static_cast<int32_t>(&token - open.back());
    open.pop_back();
  }
  if (open.empty()) return Status::OK();
  return AtPlace(Status::Invalid("this ", open.back()->text, " is never closed"),
                 open.back()->text.begin());
}

}  // namespace

Tokenizer::Tokenizer(std::string_view script) : rest_(script) {}

// Takes one token, comment or space off the script.
Status Tokenizer::Scan(const ReadingState& state, bool takes_raw_value,
                       std::optional<Token>& token) {
  const std::string_view text = rest_;
  const size_t space = SpaceLength(text);
  // DuckDB's `#1` is a column's position.
  const bool hash_comment =
      text[0] == '#' && (at_line_start_ || text.size() == 1 || !absl::ascii_isdigit(text[1]));
  size_t length = 0;
  if (space > 0) {
    length = space;
  } else if (text.starts_with("--") || (hash_comment && !takes_raw_value)) {
    length = std::min(text.find_first_of("\r\n"), text.size());
  } else if (takes_raw_value && !absl::StrContains("'\";", text[0])) {
    std::string_view value = text.substr(0, text.find_first_of(";\r\n"));
    value = absl::StripTrailingAsciiWhitespace(value.substr(0, value.find(" --")));
    length = value.size();
    token = {.value = std::string(value), .kind = Token::kString};
  } else if (text.starts_with("/*+") &&
             absl::StartsWithIgnoreCase(absl::StripLeadingAsciiWhitespace(text.substr(3)),
                                        "OPTIONS")) {
    length = text.size() - absl::StripLeadingAsciiWhitespace(text.substr(3)).size() + 7;
    token = {.kind = Token::kHint};
    in_hint_ = true;
  } else if (in_hint_ && text.starts_with("*/")) {
    length = 2;
    in_hint_ = false;
  } else if (text.starts_with("/*")) {
    length = Through(text, "*/", 2);
  } else {
    length = ScanToken(text, state, token.emplace());
  }
  is_unclosed_ = length == kUnclosed;
  if (is_unclosed_)
    return AtPlace(Status::Invalid("this quote or comment is never closed"), text.begin());
  at_line_start_ = text[0] == '\n' || text[0] == '\r' || (at_line_start_ && space > 0);
  rest_.remove_prefix(length);
  if (token) token->text = text.substr(0, length);
  return Status::OK();
}

Result<std::vector<Token>> Tokenizer::Next(const ReadingState& state) {
  std::vector<Token> tokens;
  Status status;
  in_hint_ = false;
  for (bool spaced = false; !AtEnd();) {
    std::optional<Token> token;
    ARROW_RETURN_NOT_OK(Scan(state, TakesRawValue(tokens), token));
    if (token && token->text == ";") break;
    const bool follows_space = std::exchange(spaced, !token);
    if (!token) continue;
    token->follows_space = follows_space;
    status &= AtPlace(ReplaceVariables(state, *token), token->text.begin());
    tokens.push_back(*std::move(token));
  }
  ARROW_RETURN_NOT_OK(status);
  ARROW_RETURN_NOT_OK(PairBrackets(tokens));
  return tokens;
}

bool EndsStatement(std::string_view text, const ReadingState& state) {
  // If it does, what follows is a statement of its own.
  const std::string followed = std::string(text) + "\nx";
  Tokenizer tokenizer(followed);
  Result<std::vector<Token>> last;
  while (!tokenizer.AtEnd()) {
    last = tokenizer.Next(state);
    if (tokenizer.is_unclosed()) return false;
  }
  return last.ok() && last->size() == 1;
}

}  // namespace cowl
