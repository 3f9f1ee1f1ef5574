#pragma once

#include "cdc/database.h"

namespace cowl::mysql {

/// Finds, among what the binlog has for the tables that are read and for their parents, the changes
/// that may have cascaded.
class ParentWatch {
 public:
  /// For a table that is read from here on.
  void Add(const SourceName& table, const ForeignKeys& cascades);

  bool empty() const { return children_.empty(); }
  bool Has(const SourceName& parent) const { return children_.contains(parent); }

  /// Adds a kCascade after each change that may fire a key, and tells the children of what has
  /// happened to their parents. It leaves only the other changes of the tables that are `read`.
  void Translate(const std::set<SourceName>& read, RowChanges& changes,
                 UnloggedChanges& unlogged_changes) const;

 private:
  /// What fires a key of a parent's.
  struct Triggers {
    bool has_deletes = false;
    std::vector<std::string> columns;
  };

  std::map<SourceName, Triggers> triggers_;
  /// By parent, the tables that it may cascade to.
  std::map<SourceName, std::set<SourceName>> children_;
};

}  // namespace cowl::mysql
