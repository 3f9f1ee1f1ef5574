#include "sql/dialect/script_reader.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "sql/dialect/inference.h"
#include "sql/dialect/parser.h"
#include "table/options.h"

namespace cowl {
namespace {

using TokenList = std::vector<Token>;

// Takes away what begins or ends a statement set.
void TakeSetMarks(TokenList& tokens, const char*& open_set) {
  TokenCursor in(tokens);
  const char* place = in.place();
  if (open_set == nullptr &&
      in.AcceptAny("BEGIN STATEMENT SET|EXECUTE STATEMENT SET BEGIN|STATEMENT SET BEGIN")) {
    open_set = place;
  } else if (open_set != nullptr && tokens.size() == 1 && in.Accept("END")) {
    open_set = nullptr;
  } else if (in.Sees("EXECUTE INSERT")) {
    in.Take(1);
  }
  tokens.erase(tokens.begin(), tokens.end() - std::ssize(in.rest()));
}

// Hive's `FROM source INSERT ... SELECT ... INSERT ... SELECT ...` is an INSERT for each. Any other
// statement is itself.
Result<std::vector<TokenList>> SplitInserts(const TokenList& tokens) {
  constexpr std::string_view kInsert = "INSERT INTO|INSERT OVERWRITE";
  TokenCursor in(tokens);
  const Tokens with = in.Sees("WITH") ? in.TakeUntil("FROM|SELECT|INSERT") : Tokens();
  const Tokens from = in.Sees("FROM") ? in.TakeUntil(kInsert) : Tokens();
  if (from.empty() || in.AtEnd()) return std::vector<TokenList>(1, tokens);
  const std::vector<TableName> sources =
      NamedTables::In(Tokens(tokens).first(with.size() + from.size())).all;
  std::vector<TokenList> inserts;
  while (!in.AtEnd()) {
    const TokenCursor at = in;
    const Tokens head = in.Take(1);
    const Tokens list =
        in.TakeUntil(absl::StrCat(kInsert, "|WHERE|GROUP BY|HAVING|ORDER BY|SORT BY|CLUSTER BY|",
                                  "DISTRIBUTE BY|LIMIT|LATERAL VIEW"));
    TokenList& insert = inserts.emplace_back();
    for (const Tokens part : {with, head, list, from, in.TakeUntil(kInsert)}) {
      insert.insert(insert.end(), part.begin(), part.end());
      if (!part.empty()) insert[insert.size() - part.size()].follows_space = true;
    }
    const std::vector<TableName> named = NamedTables::In(insert).all;
    const auto is_written = [&](const TableName& source) {
      return absl::EqualsIgnoreCase(source.table, named[0].table);
    };
    if (!in.AtEnd() && std::ranges::any_of(sources, is_written))
      return at.Unsupported("a multi-insert that writes its own source before its last INSERT");
  }
  return inserts;
}

void AddColumnsOf(const TableDefinition& table, TimeDigits& digits) {
  for (const ColumnDefinition& column : table.columns) {
    if (!column.type.empty()) {
      const bool is_nested = absl::StrContains(column.type, '<');
      AddTimeDigits(digits, column.name,
                    DeclaredTimeDigits(column.type).value_or(is_nested ? kUnknownDigits : -1));
    }
  }
  // What is computed is read again, for its digits alone.
  const auto read = [&](const std::string& text, Fragment fragment) {
    Translation translation{.dialect = Dialect::kFlink, .time_digits = digits};
    const auto tokens = Tokenizer(text).Next({Dialect::kFlink});
    if (!tokens.ok() || !Translate(*tokens, fragment, translation).ok()) return kUnknownDigits;
    digits = std::move(translation.time_digits);
    return translation.result_digits;
  };
  for (const ColumnDefinition& column : table.columns) {
    if (!column.expression.empty())
      AddTimeDigits(digits, column.name, read(column.expression, Fragment::kExpression));
  }
  if (!table.query.empty() && table.columns.empty()) read(table.query, Fragment::kStatement);
}

}  // namespace

Catalog::Entry ScriptReader::Find(const TableName& name) {
  const std::string key = absl::AsciiStrToLower(name.table);
  for (const std::string_view suffix : {"", "_ro", "_rt"}) {
    const std::string base(absl::StripSuffix(key, suffix));
    if (created_ && created_->contains(base)) return created_->at(base);
  }
  return lookup_ ? lookup_(name) : std::nullopt;
}

Result<ScriptReader::Read> ScriptReader::Infer(TokenList tokens) {
  NamedTables named = NamedTables::In(tokens);
  std::optional<Dialect> dialect = state_.is_chosen ? state_.dialect : named.form;
  std::vector<TableDefinition> read;
  for (size_t i = 0; i < named.all.size() && dialect.value_or(Dialect::kFlink) == Dialect::kFlink;
       ++i) {
    const Catalog::Entry table = Find(named.all[i]);
    if (table && !dialect) dialect = DialectOf(*table);
    const bool is_only_written = i == 0 && named.writes && TokenCursor(tokens).Sees("INSERT");
    if (table && !is_only_written) read.push_back(*table);
  }
  if (!state_.is_chosen && dialect.value_or(state_.dialect) == Dialect::kDefault &&
      HasTimeSyntax(tokens))
    dialect = Dialect::kFlink;
  Read result{
      std::move(tokens), {.dialect = dialect.value_or(state_.dialect)}, std::move(named.all)};
  Translation& translation = result.translation;
  translation.only_respells = state_.only_respells;
  translation.guards_quotes = named.writes && !state_.is_chosen && IsSparkLike(translation.dialect);
  // A view's tables come before it, and are looked for only so deep.
  for (size_t i = 0;
       translation.dialect == Dialect::kFlink && i < std::min<size_t>(read.size(), 50); ++i) {
    const TokenList query = Tokenizer(read[i].query).Next({Dialect::kFlink}).ValueOr(TokenList());
    for (const TableName& name : NamedTables::In(query).all) {
      if (const Catalog::Entry table = Find(name)) read.push_back(*table);
    }
  }
  for (auto table = read.rbegin(); translation.dialect == Dialect::kFlink && table != read.rend();
       ++table)
    AddColumnsOf(*table, translation.time_digits);
  return result;
}

// Where a statement ends, and what its strings hold, depends on the dialect that its words decide.
Result<ScriptReader::Read> ScriptReader::ReadTokens() {
  const Tokenizer start = tokenizer_;
  const auto read_as = [&](Dialect dialect) -> Result<Read> {
    ReadingState state = state_;
    state.dialect = dialect;
    tokenizer_ = start;
    ARROW_ASSIGN_OR_RAISE(TokenList tokens, tokenizer_.Next(state));
    return Infer(std::move(tokens));
  };
  const bool is_like_spark = IsSparkLike(state_.dialect);
  Result<Read> read = read_as(state_.dialect);
  if (state_.is_chosen || (read.ok() && IsSparkLike(read->translation.dialect) == is_like_spark))
    return read;
  Result<Read> other = read_as(is_like_spark ? Dialect::kFlink : Dialect::kSpark);
  const bool agrees = other.ok() && IsSparkLike(other->translation.dialect) != is_like_spark;
  if (read.ok() && other.ok() && !agrees) other->translation = read->translation;
  return read.ok() || agrees ? other : read;
}

// Spark and Hive take any SET for a variable. A slip in an option's name must not pass for one.
bool ScriptReader::IsVariable(const std::string& key) const {
  if (absl::StrContains(key, ':') || OptionNamed(key) != nullptr) return false;
  for (const char* prefix : {"${", "${hiveconf:", "${hivevar:"}) {
    if (absl::StrContains(script_, absl::StrCat(prefix, key, "}"))) return true;
  }
  return IsSparkLike(state_.dialect) && absl::StrContains(key, '.') && IsUsersOwnKey(key);
}

Result<Statement> ScriptReader::Parse(Tokens tokens, const Read& read) {
  Statement statement{.dialect = read.translation.dialect, .tables = read.tables};
  statement.text = {tokens.front().text.begin(), read.tokens.back().text.end()};
  TokenCursor setting(tokens);
  if (setting.Accept("SET") && setting.SeesKind(Token::kWord)) {
    const std::string key = setting.Value().ValueOr("");
    if (setting.Accept("=") && IsVariable(key)) {
      ARROW_ASSIGN_OR_RAISE(const std::string value, setting.Value());
      ARROW_RETURN_NOT_OK(setting.ExpectEnd());
      statement.place = tokens[0].text.begin();
      statement.frame = Set{"hivevar:" + key, value};
      return statement;
    }
  }
  ARROW_RETURN_NOT_OK(AtPlace(StatementParser(tokens, statement, read.translation, state_).Parse(),
                              tokens[0].text.begin()));
  if (open_set_ == nullptr) return statement;
  if (!std::holds_alternative<Insert>(statement.frame))
    return AtPlace(Status::Invalid("a statement set holds only INSERTs; close it with END"),
                   statement.place);
  const auto next = Tokenizer(tokenizer_).Next(state_).ValueOr(TokenList());
  statement.continues_set = next.size() != 1 || !TokenCursor(next).Sees("END");
  return statement;
}

Status ScriptReader::Note(const Statement& statement) {
  if (const auto* set = std::get_if<Set>(&statement.frame))
    return AtPlace(ApplyToReading(*set, state_), statement.place);
  if (const auto* catalog = std::get_if<CatalogCommand>(&statement.frame)) {
    if (catalog->action == CatalogCommand::kCreate) state_.NoteSign(Dialect::kFlink);
    ApplyToReading(*catalog, state_);
  }
  const auto* create = std::get_if<CreateTable>(&statement.frame);
  if (create == nullptr) return Status::OK();
  TableDefinition table = create->definition;
  if (const Catalog::Entry like = create->like ? Find(*create->like) : std::nullopt) {
    if (table.connector.empty()) table.form = like->form;
    table.columns.insert(table.columns.end(), like->columns.begin(), like->columns.end());
  }
  if (table.form != TableDefinition::kView) state_.NoteSign(*DialectOf(table));
  if (created_) (*created_)[absl::AsciiStrToLower(create->name.table)] = std::move(table);
  return Status::OK();
}

Result<std::vector<Statement>> ScriptReader::Next() {
  ARROW_ASSIGN_OR_RAISE(Read read, ReadTokens());
  TakeSetMarks(read.tokens, open_set_);
  std::vector<Statement> statements;
  if (read.tokens.empty()) return statements;
  ARROW_ASSIGN_OR_RAISE(const auto parts, SplitInserts(read.tokens));
  for (const TokenList& tokens : parts) {
    ARROW_ASSIGN_OR_RAISE(statements.emplace_back(), Parse(tokens, read));
    ARROW_RETURN_NOT_OK(Note(statements.back()));
  }
  return statements;
}

Result<std::vector<Statement>> ScriptReader::Rest() {
  if (const size_t nul = script_.find('\0'); nul != std::string_view::npos) {
    return AtPlace(Status::Invalid("it has NUL bytes, as UTF-16 does; save it as UTF-8"),
                   &script_[nul]);
  }
  created_.emplace();
  std::vector<Statement> all;
  while (!AtEnd()) {
    ARROW_ASSIGN_OR_RAISE(std::vector<Statement> some, Next());
    std::ranges::move(some, std::back_inserter(all));
  }
  if (open_set_ != nullptr)
    return AtPlace(Status::Invalid("the statement set has no END"), open_set_);
  return all;
}

Status ApplyToReading(const Set& set, ReadingState& state) {
  std::string_view key = set.key;
  if (set.value &&
      (absl::ConsumePrefix(&key, "hivevar:") || absl::ConsumePrefix(&key, "hiveconf:"))) {
    state.variables[std::string(key)] = *set.value;
    return Status::OK();
  }
  const std::string name = absl::AsciiStrToLower(key);
  if (const std::optional<Dialect> sign = DialectOfSetting(name); sign && set.value)
    state.NoteSign(*sign);
  if ((name.empty() || absl::EqualsIgnoreCase(name, option::kPlainBackslashes)) &&
      (set.value || set.resets))
    state.has_plain_backslashes = absl::EqualsIgnoreCase(set.value.value_or(""), "true");
  const bool is_flinks = name == "table.sql-dialect";
  if (!is_flinks && name != "cowl.dialect" && name != "dialect" && !name.empty())
    return Status::OK();
  if (set.resets) {
    state.is_chosen = false;
    state.dialect = state.sign;
  }
  if (!set.value) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(state.dialect, DialectNamed(*set.value));
  if (is_flinks && state.dialect == Dialect::kDefault) state.dialect = Dialect::kFlink;
  state.is_chosen = true;
  return Status::OK();
}

void ApplyToReading(const CatalogCommand& command, ReadingState& state) {
  const bool uses = command.action == CatalogCommand::kUse;
  const bool is_hudis = uses
                            ? state.hudi_catalogs.contains(command.name)
                            : absl::EqualsIgnoreCase(GetOr(command.options.values, "type"), "hudi");
  const std::string name = uses ? "" : command.name;
  state.hudi_catalogs.erase(name);
  if (is_hudis) state.hudi_catalogs.insert(name);
}

bool HasOpenStatementSet(std::string_view script, const ReadingState& state) {
  const char* open_set = nullptr;
  for (Tokenizer tokenizer(script); !tokenizer.AtEnd();) {
    Result<TokenList> tokens = tokenizer.Next(state);
    if (!tokens.ok()) return false;
    TakeSetMarks(*tokens, open_set);
  }
  return open_set != nullptr;
}

}  // namespace cowl
