#pragma once

#include "cowl/table.h"
#include "table/snapshot.h"

// What other engines see of a table; docs/readers.md says which engine is of which kind.
namespace cowl {

struct Readers {
  static Result<Readers> Of(const Snapshot& snapshot);

  /// The kinds of reader that get its rows, for people.
  std::vector<std::string> kinds;
  /// Since when its base files, and its Iceberg view, have lacked changes; unset if they lack none.
  std::optional<absl::Time> base_stale_since;
  std::optional<absl::Time> view_stale_since;
  /// The view's latest metadata file, or empty.
  std::string view;
};

/// Gives one notice if readers of these tables' base files miss changes.
void SayHowStale(const std::vector<std::shared_ptr<Table>>& tables, Context& context);

}  // namespace cowl
