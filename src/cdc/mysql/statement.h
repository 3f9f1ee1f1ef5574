#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/status.h"

// As much of a logged statement as tells what it does, and to which tables.
namespace cowl::mysql {

/// Its database, and its own name.
using TableName = std::pair<std::string, std::string>;

struct SqlMode {
  bool ansi_quotes = false;
  bool no_backslash_escapes = false;
  bool real_as_float = false;
  bool is_mariadb = false;
};

struct Word {
  enum Kind { kBare, kQuotedName, kString, kMark };
  Kind kind;
  std::string text;
};

class WordCursor {
 public:
  WordCursor(std::string_view sql, SqlMode mode);

  bool AtEnd() const { return at_ == words_.size(); }
  /// Empty at the end.
  const Word& Peek() const;
  const Word& Take();
  /// Any of some phrases that are parted by `|`, in any letter case.
  bool Sees(std::string_view phrases) const { return Match(phrases) > 0; }
  bool Accept(std::string_view phrases);
  /// One word, or all that a bracket holds.
  void Skip();
  TableName TakeTable(const std::string& database);

 private:
  size_t Match(std::string_view phrases) const;

  std::vector<Word> words_;
  size_t at_ = 0;
};

struct Statement {
  enum Kind {
    kOther,
    kBegin,
    kCommit,
    kSavepoint,
    kRollback,
    kRollbackToSavepoint,
    kXaStart,
    kXaEnd,
    kXaCommit,
    kXaRollback,
    kCreate,
    kAlter,
    /// Its tables are pairs of old and new names.
    kRename,
    /// It changes its tables' files or indexes, but not their columns.
    kMaintain,
    kDrop,
    /// Its one table has no name.
    kDropDatabase,
    kTruncate,
    /// Its tables are all that it may change.
    kChangesRows
  };

  static Statement Read(std::string_view sql, const std::string& database, SqlMode mode);

  Kind kind = kOther;
  /// For kAlter, a second is its new name, or the table that it exchanges a partition with.
  std::vector<TableName> tables;
  std::optional<TableName> like;
  bool is_conditional = false;
  bool renames = false;
  /// It adds or removes rows that the log does not list.
  bool hides_rows = false;
  /// It has a clause that is not known to leave the rows as they are.
  bool may_change_rows = false;
  /// It drops a key, after which two rows might have shared it for a time.
  bool drops_primary_key = false;
  bool drops_index = false;
  bool changes_foreign_keys = false;
  /// An XA transaction's or a savepoint's.
  std::string id;
  SqlMode mode;
  /// After the table's name.
  std::optional<WordCursor> rest;
};

}  // namespace cowl::mysql
