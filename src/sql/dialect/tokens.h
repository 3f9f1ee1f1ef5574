#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "cowl/sql.h"
#include "format/properties.h"

namespace cowl {

/// Settles what the engines disagree on; see docs/dialects.md.
enum class Dialect { kDefault, kFlink, kSpark, kHive, kDuckDb };

inline bool IsSparkLike(Dialect dialect) {
  return dialect == Dialect::kSpark || dialect == Dialect::kHive;
}

inline bool IsEngines(Dialect dialect) {
  return dialect == Dialect::kFlink || IsSparkLike(dialect);
}

/// What earlier statements have set that decides how later ones are read.
struct ReadingState {
  void NoteSign(Dialect of) {
    sign = of;
    if (!is_chosen) dialect = of;
  }

  /// For a statement whose tables say nothing, or for all if the user has chosen it.
  Dialect dialect = Dialect::kDefault;
  Properties variables;
  bool is_chosen = false;
  /// Of the latest CREATE TABLE, or engine's SET.
  Dialect sign = Dialect::kDefault;
  /// Spark's `escapedStringLiterals`.
  bool has_plain_backslashes = false;
  /// Statements have the meaning that Respell gives.
  bool only_respells = false;
  /// The catalogs of Flink's type `hudi`, where every table is Hudi's. An empty name is among them
  /// if the current one is.
  std::set<std::string> hudi_catalogs;
};

struct Token {
  /// A hint is the opening of `/*+ OPTIONS(...) */`, whose parentheses follow as tokens.
  enum Kind : uint8_t { kWord, kQuotedName, kString, kSymbol, kHint };

  /// Without quotes or escapes, and with variables replaced.
  std::string value;
  /// As written, within the script.
  std::string_view text;
  Kind kind = kSymbol;
  bool follows_space = false;
  /// It names a variable that is not set, and has kept that name.
  bool has_unset_variable = false;
  /// For an opening bracket, how many tokens later it closes.
  int32_t span = 0;

  bool is_name() const { return kind == kWord || kind == kQuotedName; }
};

using Tokens = std::span<const Token>;

/// Brackets within brackets.
constexpr int kMaxSqlNesting = 200;

/// Reads a script a statement at a time. Errors carry their place.
class Tokenizer {
 public:
  explicit Tokenizer(std::string_view script);

  bool AtEnd() const { return rest_.empty(); }
  /// Whether Next has failed at a quote or a comment that the script never closes.
  bool is_unclosed() const { return is_unclosed_; }
  /// Without comments and the semicolon. It may be empty.
  Result<std::vector<Token>> Next(const ReadingState& state);

 private:
  Status Scan(const ReadingState& state, bool takes_raw_value, std::optional<Token>& token);

  std::string_view rest_;
  bool at_line_start_ = true;
  bool in_hint_ = false;
  bool is_unclosed_ = false;
};

/// Whether the text ends outside quotes and comments, with a semicolon or with no statement begun.
bool EndsStatement(std::string_view text, const ReadingState& state);

/// Walks through tokens. Keywords match in any letter case. Errors carry their place.
class TokenCursor {
 public:
  /// `end` is the place to blame when the tokens run out.
  explicit TokenCursor(Tokens tokens, const char* end = nullptr)
      : tokens_(tokens), end_(tokens.empty() ? end : tokens.back().text.end()) {}

  bool AtEnd() const { return tokens_.empty(); }
  Tokens rest() const { return tokens_; }
  const char* place() const { return AtEnd() ? end_ : tokens_[0].text.data(); }

  /// `words` are keywords or symbols, parted by spaces.
  bool Sees(std::string_view words) const;
  /// `choices` are such sequences, parted by `|`.
  bool SeesAny(std::string_view choices) const;
  bool Accept(std::string_view words);
  bool AcceptAny(std::string_view choices);
  bool SeesKind(Token::Kind kind) const { return !AtEnd() && tokens_[0].kind == kind; }
  bool SeesName() const { return !AtEnd() && tokens_[0].is_name(); }
  Status Expect(std::string_view words);
  Status ExpectEnd() const;

  Tokens Take(size_t count);
  /// Up to the first of `choices` that is outside brackets and CASE, or to the end.
  Tokens TakeUntil(std::string_view choices);
  /// What is inside the parentheses that come next.
  Result<TokenCursor> Parenthesized();

  /// An identifier, quoted or not.
  Result<std::string> Name();
  /// Names joined by dots.
  Result<std::vector<std::string>> DottedName();
  /// A string, or names and numbers joined by dots and dashes.
  Result<std::string> Value();
  /// Names in parentheses.
  Result<std::vector<std::string>> NameList();

  Status Unexpected(std::string_view wanted) const;
  /// Refuses, by name, what stands here.
  Status Unsupported(std::string_view what) const;

 private:
  Tokens tokens_;
  const char* end_;
};

/// The text from the first token to the last, as written.
std::string SourceOf(Tokens tokens);

std::string SqlIdentifier(std::string_view name);

}  // namespace cowl
