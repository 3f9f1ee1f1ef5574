#include "sql/dialect/tokens.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "sql/dialect/diagnostics.h"

namespace cowl {

bool TokenCursor::Sees(std::string_view words) const { return TokenCursor(*this).Accept(words); }

bool TokenCursor::SeesAny(std::string_view choices) const {
  return TokenCursor(*this).AcceptAny(choices);
}

bool TokenCursor::Accept(std::string_view words) {
  if (AtEnd() || !absl::StartsWithIgnoreCase(words, tokens_[0].text)) return false;
  size_t count = 0;
  for (const std::string_view word : absl::StrSplit(words, ' ')) {
    if (count == tokens_.size() || !absl::EqualsIgnoreCase(tokens_[count].text, word)) return false;
    ++count;
  }
  Take(count);
  return true;
}

bool TokenCursor::AcceptAny(std::string_view choices) {
  if (AtEnd() || tokens_[0].kind == Token::kString) return false;
  for (const std::string_view words : absl::StrSplit(choices, '|')) {
    if (Accept(words)) return true;
  }
  return false;
}

Status TokenCursor::Expect(std::string_view words) {
  return Accept(words) ? Status::OK() : Unexpected(words);
}

Status TokenCursor::ExpectEnd() const {
  return AtEnd() ? Status::OK() : Unexpected("nothing more");
}

Tokens TokenCursor::Take(size_t count) {
  return std::exchange(tokens_, tokens_.subspan(count)).first(count);
}

Tokens TokenCursor::TakeUntil(std::string_view choices) {
  TokenCursor ahead = *this;
  for (int cases = 0; !ahead.AtEnd() && (cases > 0 || !ahead.SeesAny(choices));) {
    if (ahead.Sees("CASE")) ++cases;
    if (ahead.Sees("END") && cases > 0) --cases;
    ahead.Take(std::min<size_t>(1 + ahead.tokens_[0].span, ahead.tokens_.size()));
  }
  return Take(tokens_.size() - ahead.tokens_.size());
}

Result<TokenCursor> TokenCursor::Parenthesized() {
  if (!Sees("(") || tokens_[0].span >= tokens_.size()) return Unexpected("(");
  const Tokens all = Take(tokens_[0].span + 1);
  TokenCursor inside(all.subspan(1, all.size() - 2));
  inside.end_ = all.back().text.data();
  return inside;
}

Result<std::string> TokenCursor::Name() {
  if (!SeesName() || tokens_[0].value.empty()) return Unexpected("a name");
  return Take(1)[0].value;
}

Result<std::vector<std::string>> TokenCursor::DottedName() {
  std::vector<std::string> parts;
  do {
    ARROW_ASSIGN_OR_RAISE(parts.emplace_back(), Name());
  } while (Accept("."));
  return parts;
}

Result<std::string> TokenCursor::Value() {
  if (!AtEnd() && tokens_[0].has_unset_variable) {
    return AtPlace(Status::Invalid("a variable here is not set; give it with --var NAME=VALUE"),
                   place());
  }
  if (SeesKind(Token::kString) || SeesKind(Token::kQuotedName)) {
    std::string text = Take(1)[0].value;
    // Outside a query a doubled quote is one quote, in every dialect.
    while (SeesKind(Token::kString) && !tokens_[0].follows_space) {
      const Token& more = Take(1)[0];
      absl::StrAppend(&text, more.text.substr(0, 1), more.value);
    }
    return text;
  }
  if (!SeesName() && !Sees("-")) return Unexpected("a value");
  std::string value = Take(1)[0].value;
  while ((SeesName() || SeesAny(".|-|:")) && !tokens_[0].follows_space) value += Take(1)[0].value;
  return value;
}

Result<std::vector<std::string>> TokenCursor::NameList() {
  ARROW_ASSIGN_OR_RAISE(TokenCursor list, Parenthesized());
  std::vector<std::string> names;
  do {
    ARROW_ASSIGN_OR_RAISE(names.emplace_back(), list.Name());
  } while (list.Accept(","));
  ARROW_RETURN_NOT_OK(list.ExpectEnd());
  return names;
}

// A string is not quoted back, as it may be a secret.
Status TokenCursor::Unexpected(std::string_view wanted) const {
  const std::string_view found = AtEnd()                    ? "nothing"
                                 : SeesKind(Token::kString) ? "a string"
                                                            : tokens_[0].text.substr(0, 60);
  return AtPlace(Status::Invalid("expected ", wanted, ", but found ", found), place());
}

Status TokenCursor::Unsupported(std::string_view what) const {
  return AtPlace(Status::NotImplemented(what, " is not supported"), place());
}

std::string SourceOf(Tokens tokens) {
  return tokens.empty() ? "" : std::string(tokens[0].text.begin(), tokens.back().text.end());
}

std::string SqlIdentifier(std::string_view name) {
  return absl::StrCat("\"", absl::StrReplaceAll(name, {{"\"", "\"\""}}), "\"");
}

std::string SqlLiteral(std::string_view text) {
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"'", "''"}}), "'");
}

}  // namespace cowl
