#pragma once

#include "cdc/database.h"

namespace cowl::mirror {

/// What `--tables` takes: names, regular expressions or globs, each with or without its schema.
class TableList {
 public:
  static Result<TableList> Parse(const std::string& text);

  bool empty() const { return items_.empty(); }
  /// An empty list has every table.
  bool Has(const SourceName& table) const;
  /// Whether some item matches `table` and none of the `others`.
  bool TellsApart(const SourceName& table, const std::vector<SourceName>& others) const;
  /// Refuses an item that matches none of them.
  Status CheckEachMatches(const std::vector<SourceName>& tables) const;

 private:
  struct Item {
    bool Matches(const SourceName& table) const;

    std::string text;
    std::optional<NamePattern> expression;
  };

  std::vector<Item> items_;
};

/// Flink CDC's form: expressions parted by dots, in which `\.` stands for any character.
class TableIds {
 public:
  static Result<TableIds> Parse(const std::string& text);

  const std::string& text() const { return text_; }
  bool empty() const { return ids_.empty(); }
  /// `database` is PostgreSQL's.
  bool Has(const std::string& database, const SourceName& table) const;
  /// Whether some id matches `table` and none of the `others`.
  bool TellsApart(const std::string& database, const SourceName& table,
                  const std::vector<SourceName>& others) const;
  /// The first of each id's `parts` parts, if that is one and the same name; or else empty.
  std::string CommonDatabase(size_t parts) const;
  Status CheckEachMatches(const std::string& database, const std::vector<SourceName>& tables) const;

 private:
  struct Id {
    bool Matches(const std::string& database, const SourceName& table) const;

    std::string text;
    std::vector<NamePattern> parts;
  };

  std::string text_;
  std::vector<Id> ids_;
};

}  // namespace cowl::mirror
