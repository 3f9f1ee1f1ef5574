#include "sql/tokens.h"

#include <optional>

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

namespace cowl {
namespace {

constexpr size_t kUnclosed = std::string_view::npos;

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_' || (c & 0x80) != 0; }

size_t Through(std::string_view text, std::string_view closer, size_t from) {
  const size_t at = text.find(closer, from);
  return at == kUnclosed ? at : at + closer.size();
}

// A quote is escaped by doubling it and, in an E'...' string, by a backslash.
size_t QuotedLength(std::string_view text, bool backslashes) {
  for (size_t i = 1; i < text.size(); ++i) {
    const bool is_quote = text[i] == text[0];
    if (is_quote && !text.substr(i + 1).starts_with(text[0])) return i + 1;
    if (is_quote || (backslashes && text[i] == '\\')) ++i;
  }
  return kUnclosed;
}

// The length of the token or comment at the start of `text`; sets `token` unless it is a comment.
size_t ScanToken(std::string_view text, std::optional<Token>& token) {
  if (absl::ascii_isspace(text[0])) return 1;
  if (text.starts_with("--")) return std::min(text.find('\n'), text.size());
  if (text.starts_with("/*")) return Through(text, "*/", 2);
  if (absl::StartsWithIgnoreCase(text, "e'")) {
    const size_t length = QuotedLength(text.substr(1), true);
    token = {Token::kSymbol, "e'"};
    return length == kUnclosed ? length : length + 1;
  }
  if (absl::StrContains("'\"`", text[0])) {
    const size_t length = QuotedLength(text, false);
    const std::string quote(1, text[0]);
    token = {text[0] == '\'' ? Token::kString : Token::kQuotedName,
             absl::StrReplaceAll(text.substr(1, length - 2), {{quote + quote, quote}})};
    return length;
  }
  const size_t word =
      std::find_if_not(text.begin() + 1, text.end(), IsWordCharacter) - text.begin();
  if (text[0] == '$' && text.substr(word).starts_with('$')) {
    const size_t length = Through(text, text.substr(0, word + 1), word + 1);
    token = {Token::kString, std::string(text.substr(word + 1, length - 2 * (word + 1)))};
    return length;
  }
  const size_t length = IsWordCharacter(text[0]) ? word : 1;
  token = {IsWordCharacter(text[0]) ? Token::kWord : Token::kSymbol,
           std::string(text.substr(0, length))};
  return length;
}

}  // namespace

Result<std::vector<std::vector<Token>>> SplitStatements(std::string_view script) {
  absl::ConsumePrefix(&script, "\xEF\xBB\xBF");
  std::vector<std::vector<Token>> statements(1);
  for (int line = 1; !script.empty();) {
    std::optional<Token> token;
    const size_t length = ScanToken(script, token);
    if (length == kUnclosed)
      return Status::Invalid("line ", line, ": a quote or comment is never closed");
    const std::string_view text = script.substr(0, length);
    if (text == ";") {
      statements.emplace_back();
    } else if (token) {
      statements.back().push_back({token->kind, std::move(token->value), text, line});
    }
    line += std::ranges::count(text, '\n');
    script.remove_prefix(length);
  }
  std::erase_if(statements, [](const auto& tokens) { return tokens.empty(); });
  return statements;
}

std::string ToDuckDbText(std::span<const Token> tokens) {
  std::string sql;
  const char* done = tokens.empty() ? nullptr : tokens[0].text.begin();
  for (const Token& token : tokens) {
    sql.append(done, token.text.begin());
    done = token.text.end();
    if (token.text[0] == '`') {
      absl::StrAppend(&sql, "\"", absl::StrReplaceAll(token.value, {{"\"", "\"\""}}), "\"");
    } else {
      sql.append(token.text);
    }
  }
  return sql;
}

bool TokenCursor::Sees(std::string_view words) const { return TokenCursor(*this).Accept(words); }

bool TokenCursor::Accept(std::string_view words) {
  size_t count = 0;
  for (const std::string_view word : absl::StrSplit(words, ' ')) {
    if (count == tokens_.size() || !absl::EqualsIgnoreCase(tokens_[count].text, word)) return false;
    ++count;
  }
  tokens_ = tokens_.subspan(count);
  return true;
}

Status TokenCursor::Expect(std::string_view words) {
  return Accept(words) ? Status::OK() : Unexpected(words);
}

Result<std::string> TokenCursor::Name() {
  if (AtEnd() || (tokens_[0].kind != Token::kWord && tokens_[0].kind != Token::kQuotedName)) {
    return Unexpected("a name");
  }
  return std::exchange(tokens_, tokens_.subspan(1))[0].value;
}

Result<std::string> TokenCursor::Value() {
  if (!AtEnd() && tokens_[0].kind == Token::kString) {
    return std::exchange(tokens_, tokens_.subspan(1))[0].value;
  }
  ARROW_ASSIGN_OR_RAISE(std::string value, Name());
  while (Accept(".")) {
    ARROW_ASSIGN_OR_RAISE(const std::string part, Name());
    absl::StrAppend(&value, ".", part);
  }
  return value;
}

Result<std::vector<std::string>> TokenCursor::NameList() {
  ARROW_RETURN_NOT_OK(Expect("("));
  std::vector<std::string> names;
  do {
    ARROW_ASSIGN_OR_RAISE(names.emplace_back(), Name());
  } while (Accept(","));
  ARROW_RETURN_NOT_OK(Expect(")"));
  return names;
}

Status TokenCursor::Unexpected(std::string_view wanted) const {
  if (AtEnd()) return Status::Invalid("expected ", wanted, " at the end of the statement");
  return Status::Invalid("expected ", wanted, " at line ", tokens_[0].line, ", not ",
                         tokens_[0].text.substr(0, 60));
}

}  // namespace cowl
