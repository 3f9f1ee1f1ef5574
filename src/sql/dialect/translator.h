#pragma once

#include "sql/dialect/translate.h"

namespace cowl {

/// The inside of Translate. Each step takes its tokens off the cursor, and says if it applied.
class Translator {
 public:
  explicit Translator(Dialect dialect) : dialect_(dialect) {}

  Status Run(Tokens tokens);

  Sql sql;

 private:
  using Arguments = std::vector<Tokens>;

  void Copy(const Token& token);
  /// Text that stands for the token at `in`.
  void Put(const TokenCursor& in, std::string_view text);
  /// Replaces `$1` to `$9` by the arguments, and `@` by the prefix of Cowl's functions.
  Status Fill(std::string_view form, const Arguments& arguments);
  Status Join(const Arguments& arguments, std::string_view separator, size_t first = 0,
              size_t step = 1);

  Result<bool> Step(TokenCursor& in, const Token* previous, size_t operand);
  Result<bool> Brackets(TokenCursor& in, const Token* previous, size_t operand);
  Result<bool> Operator(TokenCursor& in, const Token* previous, size_t operand);
  Result<bool> TableWithOptions(TokenCursor& in);
  Result<bool> LateralView(TokenCursor& in);

  Result<bool> Call(TokenCursor& in);
  Result<bool> Cast(const std::string& name, TokenCursor inside);
  Result<bool> CastTo(const std::string& name, Tokens value, TokenCursor inside);
  Result<bool> Constructor(const std::string& name, const Arguments& arguments);
  Result<bool> FromJson(const Arguments& arguments);
  static Arguments Split(Tokens list);

  Dialect dialect_;
};

}  // namespace cowl
