#pragma once

#include <set>
#include <string>

#include "table/snapshot.h"

namespace cowl {

/// What a write relies on, beyond the file groups that it writes.
struct Footprint {
  /// It adds keys that it found to be absent.
  bool relies_on_absence = false;
  bool replaces_table = false;
  std::set<std::string> replaced_partitions;
  /// Readers take these from the commit with the greatest requested time.
  bool changes_schema_or_positions = false;
  /// A commit that renames, drops or retypes a column outdates the column statistics.
  bool redefines_columns = false;
};

/// Fails with a conflict if the table has been upgraded, or given a metadata table.
Status CheckSameFormat(const Snapshot& start, const Snapshot& now);

/// Fails with a conflict if what others did between `start` and `now` makes our commit wrong.
Status CheckConflicts(const Snapshot& start, const Snapshot& now, const std::string& time,
                      const CommitMetadata& ours, const Footprint& footprint);

}  // namespace cowl
