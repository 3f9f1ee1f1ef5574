#pragma once

#include "base/shuffle.h"
#include "read/merge.h"
#include "table/snapshot.h"
#include "write/row_preparer.h"

namespace cowl {

/// Makes whole rows of a write to a table that merges column by column, so that the rest of the
/// write, and every reader, need only let the last row win. As in Java, the versions of a key in
/// one write are merged with each other first, and then with the stored row.
class PartialUpdates {
 public:
  /// `take_rows` is given the whole rows of the keys whose deletes `take_deletes` has had.
  struct Takers {
    std::function<Status(const PreparedRows&)> take_deletes;
    std::function<Status(const arrow::RecordBatch&)> take_rows;
  };

  PartialUpdates(std::shared_ptr<const Snapshot> snapshot, SchemaPtr columns);

  Status Add(const PreparedRows& rows);

  /// With `is_global`, a key is one row whatever its partition. With `replaces`, nothing is stored.
  Status Finish(const PartitionBuckets& places, bool is_global, bool replaces,
                const Takers& takers);

 private:
  const std::shared_ptr<const Snapshot> snapshot_;
  const SchemaPtr columns_;
  /// By a hash of their keys: the table's columns, and then a key, a partition bucket and flags.
  Shuffle held_;
};

}  // namespace cowl
