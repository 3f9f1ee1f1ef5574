#include "sql/dialect/engine_translator.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "sql/dialect/diagnostics.h"

namespace cowl {

std::string EngineTranslator::Fail(const Status& status) {
  status_ &= status;
  return "";
}

void EngineTranslator::Expect(TokenCursor& in, std::string_view words) { Fail(in.Expect(words)); }

void EngineTranslator::ExpectEnd(const TokenCursor& in) { Fail(in.ExpectEnd()); }

TokenCursor EngineTranslator::Inside(TokenCursor& in) {
  if (in.AtEnd() || in.rest()[0].span == 0 || in.rest()[0].span >= in.rest().size()) {
    Fail(in.Unexpected("("));
    return TokenCursor({}, in.place());
  }
  const Tokens all = in.Take(in.rest()[0].span + 1);
  return TokenCursor(all.subspan(1, all.size() - 2), &all.back().text.front());
}

std::string EngineTranslator::Name(TokenCursor& in) {
  // Spark takes no name in double quotes, so where only a name can stand, one is meant.
  if (in.SeesKind(Token::kString) && in.rest()[0].text[0] == '"') return in.Take(1)[0].value;
  Result<std::string> name = in.Name();
  if (!name.ok()) return Fail(name.status());
  // Flink names a column that has no alias as EXPR$0.
  while (in.Sees("$") && !in.rest()[0].follows_space && in.rest().size() > 1) {
    const Tokens more = in.Take(2);
    absl::StrAppend(&*name, "$", more[1].value);
  }
  return *name;
}

std::string EngineTranslator::Mark(const TokenCursor& in) {
  places_.push_back(in.place());
  return absl::StrCat(std::string_view("\0", 1), places_.size() - 1, ";");
}

std::string EngineTranslator::Copy(TokenCursor& in, size_t count) {
  std::string text;
  for (; count > 0 && !in.AtEnd(); --count) {
    const Token& token = in.rest()[0];
    const bool is_joined = !token.follows_space && !text.empty();
    absl::StrAppend(&text, is_joined ? "" : " ", Mark(in), SpellToken(token));
    in.Take(1);
  }
  return text;
}

std::string EngineTranslator::List(TokenCursor& in, const std::function<std::string()>& item) {
  std::string text = item();
  while (status_.ok() && in.Accept(",")) absl::StrAppend(&text, ", ", item());
  return text;
}

Result<Sql> EngineTranslator::Run(Tokens tokens, Fragment fragment) {
  all_ = tokens;
  TokenCursor in(tokens);
  std::string marked;
  if (fragment == Fragment::kStatement) {
    marked = Statement(in);
  } else if (fragment == Fragment::kTables) {
    marked = From(in);
    ExpectEnd(in);
  } else {
    const Term term = Whole(tokens);
    marked = term.text;
    translation_.result_digits = term.digits;
  }
  ARROW_RETURN_NOT_OK(status_);
  Sql sql{.is_engines = true, .time_digits = result_digits_};
  for (size_t i = 0; i < marked.size(); ++i) {
    if (marked[i] != '\0') {
      if (marked[i] != ' ' || !sql.text.empty()) sql.text.push_back(marked[i]);
      continue;
    }
    const size_t end = marked.find(';', i);
    size_t place = 0;
    if (!absl::SimpleAtoi(std::string_view(marked).substr(i + 1, end - i - 1), &place))
      return TokenCursor(tokens).Unsupported("grouping_id() without GROUP BY");
    sql.origins.emplace_back(sql.text.size(), places_[place]);
    i = end;
  }
  return sql;
}

}  // namespace cowl
