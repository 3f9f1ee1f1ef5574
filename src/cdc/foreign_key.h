#pragma once

#include <set>
#include <string>
#include <vector>

#include "cdc/rows.h"

namespace cowl {

/// A foreign key whose actions change its table's rows without the log listing them.
struct ForeignKey {
  enum Action { kNone, kCascade, kSetNull };

  bool operator==(const ForeignKey&) const = default;

  SourceName child;
  SourceName parent;
  std::vector<std::string> columns;
  std::vector<std::string> referenced;
  /// One for each column. It is empty if the column is not text.
  std::vector<std::string> collations;
  Action on_delete = kNone;
  Action on_update = kNone;
};
using ForeignKeys = std::vector<ForeignKey>;

/// A kind of change to a table's row, as far as foreign keys can tell them apart.
struct ChangeShape {
  /// For an update or a delete in the log.
  static ChangeShape Of(const RowChange& change);

  bool operator==(const ChangeShape&) const = default;

  bool Fires(const ForeignKey& key) const;

  /// The changes that the keys' actions may make of it, at any depth.
  std::vector<ChangeShape> Consequences(const ForeignKeys& keys) const;

  SourceName table;
  bool deletes = false;
  /// The columns that an update changes.
  std::vector<std::string> columns;
};

/// Those of the keys through which some change can reach the table.
ForeignKeys KeysThatReach(const SourceName& table, const ForeignKeys& keys);

/// Whether a logged change may change the table's rows through the keys.
bool MayReach(const RowChange& change, const SourceName& table, const ForeignKeys& keys);

}  // namespace cowl
