#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace cowl {

struct Token {
  enum Kind { kWord, kQuotedName, kString, kSymbol };

  Kind kind;
  /// Without quotes or escapes.
  std::string value;
  /// As written, within the script.
  std::string_view text;
  int line;
};

/// The tokens of each statement of a script, without comments and semicolons.
Result<std::vector<std::vector<Token>>> SplitStatements(std::string_view script);

/// The tokens as DuckDB reads them: as written, but with back-quotes as double quotes.
std::string ToDuckDbText(std::span<const Token> tokens);

/// Walks through one statement. Keywords match in any letter case.
class TokenCursor {
 public:
  explicit TokenCursor(std::span<const Token> tokens) : tokens_(tokens) {}

  bool AtEnd() const { return tokens_.empty(); }
  std::span<const Token> rest() const { return tokens_; }

  /// `words` are keywords or symbols, parted by spaces.
  bool Sees(std::string_view words) const;
  bool Accept(std::string_view words);
  Status Expect(std::string_view words);

  /// An identifier, quoted or not.
  Result<std::string> Name();
  /// A string, or names and numbers joined by dots.
  Result<std::string> Value();
  /// Names in parentheses.
  Result<std::vector<std::string>> NameList();

  Status Unexpected(std::string_view wanted) const;

 private:
  std::span<const Token> tokens_;
};

}  // namespace cowl
