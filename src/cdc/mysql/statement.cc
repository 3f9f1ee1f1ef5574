#include "cdc/mysql/statement.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

namespace cowl::mysql {
namespace {

bool IsWordByte(char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '$' || !absl::ascii_isascii(c);
}

void SkipPast(std::string_view& sql, std::string_view end) {
  const size_t found = sql.find(end);
  sql.remove_prefix(found == std::string_view::npos ? sql.size() : found + end.size());
}

std::string TakeQuoted(std::string_view& sql, bool has_escapes) {
  constexpr std::string_view kLetters = "0bnrtZ";
  const char quote = sql[0];
  std::string text;
  size_t at = 1;
  for (; at < sql.size(); ++at) {
    const bool has_next = at + 1 < sql.size();
    if (sql[at] == quote && (!has_next || sql[at + 1] != quote)) break;
    if (sql[at] == '\\' && has_escapes && has_next) {
      const size_t letter = kLetters.find(sql[++at]);
      if (sql[at] == '%' || sql[at] == '_') text += '\\';
      text += letter == std::string_view::npos ? sql[at] : "\0\b\n\r\t\x1A"[letter];
    } else {
      text += sql[at];
      at += sql[at] == quote ? 1 : 0;
    }
  }
  sql.remove_prefix(std::min(at + 1, sql.size()));
  return text;
}

// MariaDB may say how long to wait for its lock.
TableName TakeLockedTable(WordCursor& in, const std::string& database) {
  TableName name = in.TakeTable(database);
  if (!in.Accept("NOWAIT") && in.Accept("WAIT")) in.Take();
  return name;
}

void TakeTables(WordCursor& in, const std::string& database, std::string_view separators,
                Statement& statement) {
  do {
    statement.tables.push_back(TakeLockedTable(in, database));
  } while (in.Accept(separators));
}

// Columns are judged one by one later. A change of engine to one that is not listed may lose rows.
constexpr const char* kHarmlessClauses =
    "ADD|DROP|MODIFY|CHANGE|RENAME|ALTER|CONVERT TO|ALGORITHM|LOCK|FORCE|COMMENT|AUTO_INCREMENT|"
    "DEFAULT|CHARACTER SET|CHARSET|COLLATE|ROW_FORMAT|KEY_BLOCK_SIZE|STATS_PERSISTENT|"
    "STATS_AUTO_RECALC|STATS_SAMPLE_PAGES|ENABLE KEYS|DISABLE KEYS|ORDER BY|PARTITION BY|"
    "REMOVE PARTITIONING|COALESCE PARTITION|REBUILD PARTITION|ANALYZE PARTITION|CHECK PARTITION|"
    "OPTIMIZE PARTITION|WITH VALIDATION|WITHOUT VALIDATION|TABLESPACE|ENCRYPTION|COMPRESSION|"
    "ENGINE = INNODB|ENGINE INNODB";

void SurveyAlter(WordCursor in, const std::string& database, Statement& statement) {
  for (bool begins_clause = true; !in.AtEnd(); begins_clause = in.Accept(",")) {
    statement.may_change_rows |=
        (begins_clause || in.Sees("ENGINE =")) && !in.Sees(kHarmlessClauses);
    statement.may_change_rows |= in.Sees("SYSTEM VERSIONING");
    statement.drops_primary_key |= in.Sees("DROP PRIMARY");
    statement.drops_index |= in.Sees("DROP INDEX|DROP KEY|DROP CONSTRAINT");
    statement.changes_foreign_keys |= in.Sees("FOREIGN KEY|REFERENCES|DROP CONSTRAINT");
    if (in.Accept("DROP PARTITION|TRUNCATE PARTITION|EXCHANGE PARTITION|DISCARD TABLESPACE|IMPORT "
                  "TABLESPACE|DISCARD PARTITION|IMPORT PARTITION|CONVERT PARTITION")) {
      statement.hides_rows = true;
    } else if (in.Accept("WITH TABLE")) {
      statement.tables.push_back(in.TakeTable(database));
    } else if (!in.Sees("RENAME COLUMN|RENAME INDEX|RENAME KEY") &&
               in.Accept("RENAME TO|RENAME AS|RENAME")) {
      statement.renames = true;
      statement.tables.push_back(in.TakeTable(database));
    } else {
      in.Skip();
    }
  }
}

void SurveyRowChange(WordCursor& in, const std::string& database, Statement& statement) {
  const bool loads = in.Sees("LOAD");
  const bool has_one_target = in.Accept("INSERT|REPLACE|LOAD");
  while (loads && !in.AtEnd() && !in.Accept("INTO TABLE")) in.Take();
  while (in.Accept("LOW_PRIORITY|DELAYED|HIGH_PRIORITY|IGNORE|INTO")) continue;
  do {
    if (in.Peek().kind == Word::kString) {
      in.Take();
    } else if (in.Sees("( SELECT")) {
      in.Skip();
    } else {
      statement.tables.push_back(in.TakeTable(database));
    }
  } while (!has_one_target && !in.AtEnd() && !in.Sees("SET|WHERE"));
}

}  // namespace

WordCursor::WordCursor(std::string_view sql, SqlMode mode) {
  while (!sql.empty()) {
    const char first = sql[0];
    // The server runs what a versioned comment holds, or else logs it as a plain one.
    if (absl::ConsumePrefix(&sql, "/*!") ||
        (mode.is_mariadb && absl::ConsumePrefix(&sql, "/*M!"))) {
      while (!sql.empty() && absl::ascii_isdigit(sql[0])) sql.remove_prefix(1);
    } else if (absl::ConsumePrefix(&sql, "/*")) {
      SkipPast(sql, "*/");
    } else if (first == '#' ||
               (sql.starts_with("--") && (sql.size() == 2 || absl::ascii_isspace(sql[2])))) {
      SkipPast(sql, "\n");
    } else if (absl::ascii_isspace(first) || sql.starts_with("*/")) {
      sql.remove_prefix(first == '*' ? 2 : 1);
    } else if (first == '`' || (first == '"' && mode.ansi_quotes)) {
      words_.push_back({Word::kQuotedName, TakeQuoted(sql, /*has_escapes=*/false)});
    } else if (first == '\'' || first == '"') {
      words_.push_back({Word::kString, TakeQuoted(sql, !mode.no_backslash_escapes)});
    } else {
      const size_t size = std::ranges::find_if_not(sql, IsWordByte) - sql.begin();
      words_.push_back({size > 0 ? Word::kBare : Word::kMark,
                        std::string(sql.substr(0, std::max<size_t>(size, 1)))});
      sql.remove_prefix(words_.back().text.size());
    }
  }
}

const Word& WordCursor::Peek() const {
  static const Word none{Word::kMark};
  return AtEnd() ? none : words_[at_];
}

const Word& WordCursor::Take() { return AtEnd() ? Peek() : words_[at_++]; }

size_t WordCursor::Match(std::string_view phrases) const {
  for (const std::string_view phrase : absl::StrSplit(phrases, '|')) {
    size_t at = at_;
    const auto is_next = [&](std::string_view text) {
      if (at == words_.size()) return false;
      const Word& word = words_[at++];
      return (word.kind == Word::kBare || word.kind == Word::kMark) &&
             absl::EqualsIgnoreCase(word.text, text);
    };
    const auto texts = absl::StrSplit(phrase, ' ');
    if (std::all_of(texts.begin(), texts.end(), is_next)) return at - at_;
  }
  return 0;
}

bool WordCursor::Accept(std::string_view phrases) {
  const size_t count = Match(phrases);
  at_ += count;
  return count > 0;
}

void WordCursor::Skip() {
  int64_t depth = 0;
  do {
    const Word& word = Take();
    if (word.kind == Word::kMark) depth += word.text == "(" ? 1 : word.text == ")" ? -1 : 0;
  } while (depth > 0 && !AtEnd());
}

TableName WordCursor::TakeTable(const std::string& database) {
  const std::string first = Take().text;
  return Accept(".") ? TableName(first, Take().text) : TableName(database, first);
}

Statement Statement::Read(std::string_view sql, const std::string& database, SqlMode mode) {
  if (sql == "BEGIN") return {kBegin};
  Statement self{.mode = mode};
  WordCursor in(sql, mode);
  if (in.Accept("SET STATEMENT")) {
    while (!in.AtEnd() && !in.Accept("FOR")) in.Skip();
  }
  for (const auto& [phrase, kind] : {std::pair("BEGIN", kBegin),
                                     {"COMMIT", kCommit},
                                     {"SAVEPOINT", kSavepoint},
                                     {"ROLLBACK TO SAVEPOINT|ROLLBACK TO", kRollbackToSavepoint},
                                     {"ROLLBACK", kRollback},
                                     {"XA START", kXaStart},
                                     {"XA END", kXaEnd},
                                     {"XA COMMIT", kXaCommit},
                                     {"XA ROLLBACK", kXaRollback}}) {
    if (!in.Accept(phrase)) continue;
    self.kind = kind;
    while (!in.AtEnd()) self.id += absl::AsciiStrToLower(in.Take().text);
    return self;
  }
  self.hides_rows = in.Sees("CREATE OR REPLACE TABLE");
  self.may_change_rows = in.Sees("ALTER IGNORE|ALTER ONLINE IGNORE|REPAIR");
  if (in.Accept("CREATE TABLE|CREATE OR REPLACE TABLE")) {
    self.kind = kCreate;
    self.is_conditional = in.Accept("IF NOT EXISTS");
    self.tables = {in.TakeTable(database)};
    if (in.Accept("LIKE|( LIKE")) self.like = in.TakeTable(database);
  } else if (in.Accept(
                 "ALTER TABLE|ALTER ONLINE TABLE|ALTER IGNORE TABLE|ALTER ONLINE IGNORE TABLE")) {
    self.kind = kAlter;
    in.Accept("IF EXISTS");
    self.tables = {TakeLockedTable(in, database)};
    SurveyAlter(in, database, self);
  } else if (in.Accept("OPTIMIZE TABLE|OPTIMIZE TABLES|REPAIR TABLE|REPAIR TABLES")) {
    self.kind = kMaintain;
    TakeTables(in, database, ",", self);
  } else if (in.Sees("CREATE INDEX|CREATE UNIQUE|CREATE FULLTEXT|CREATE SPATIAL|DROP INDEX|CREATE "
                     "OR REPLACE INDEX|CREATE OR REPLACE UNIQUE")) {
    self.kind = kMaintain;
    self.drops_index = in.Sees("DROP");
    while (!in.AtEnd() && !in.Accept("ON")) in.Take();
    self.tables = {in.TakeTable(database)};
  } else if (in.Accept("RENAME TABLE|RENAME TABLES")) {
    self.kind = kRename;
    in.Accept("IF EXISTS");
    TakeTables(in, database, "TO|,", self);
  } else if (in.Accept("DROP TABLE|DROP TABLES")) {
    self.kind = kDrop;
    in.Accept("IF EXISTS");
    TakeTables(in, database, ",", self);
  } else if (in.Accept("DROP DATABASE|DROP SCHEMA")) {
    self.kind = kDropDatabase;
    in.Accept("IF EXISTS");
    self.tables = {{in.Take().text, ""}};
  } else if (in.Accept("TRUNCATE TABLE|TRUNCATE")) {
    self.kind = kTruncate;
    self.tables = {in.TakeTable(database)};
  } else if (in.Sees("INSERT|REPLACE|UPDATE|DELETE|LOAD|WITH|SELECT|DO|CALL")) {
    self.kind = kChangesRows;
    SurveyRowChange(in, database, self);
  }
  self.rest = std::move(in);
  return self;
}

}  // namespace cowl::mysql
