#pragma once

#include "publish/iceberg/manifests.h"
#include "publish/iceberg/view_folder.h"

namespace cowl::iceberg {

/// A data file of the view, which stands for a range of a slice's rows. Rows are numbered as
/// SliceBatch::positions has them.
struct ViewedRange {
  int64_t first_row = 0;
  int64_t end_row = 0;
  /// How many of the slice's logs come before the range.
  size_t first_log = 0;
  /// A bit for each row of the range, set if the file holds it. Empty if the file holds them all.
  Json::binary_t held;
  /// Its manifest entry, or null if it holds no row.
  Json data;
  /// The entry of the positions that are deleted from it, or null.
  Json deletes;
  uint64_t deletes_digest = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ViewedRange, first_row, end_row, first_log, held, data, deletes,
                                   deletes_digest)

/// The files by which the view shows exactly the rows of one file slice: its base file or a copy of
/// that, side files with the rows of its logs, and position deletes for the rows that have lost.
struct ViewedSlice {
  std::vector<Json> Entries() const;

  /// As DigestOfSlice gives it.
  uint64_t digest = 0;
  std::string base_path;
  bool has_retractions = false;
  ViewedRange base;
  std::vector<ViewedRange> sides;
  /// The side files stand for this many logs, whose rows have kept their numbers as long as the
  /// slice begins with logs of this digest.
  size_t logs = 0;
  uint64_t logs_digest = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ViewedSlice, digest, base_path, has_retractions, base, sides,
                                   logs, logs_digest)

/// It is the same in every process, and changes whenever the slice's rows may have.
uint64_t DigestOfSlice(const Snapshot& snapshot, const FileSlice& slice);

/// What the tasks of one update of a view share.
struct ViewUpdate {
  std::shared_ptr<const Snapshot> snapshot;
  const ViewSchema& schema;
  NewSnapshot made;
  NewFiles& files;
};

/// Writes what the view lacks of a slice. `before` is what it had under the same schema, or empty.
Result<ViewedSlice> ViewSlice(const ViewUpdate& update, const FileSlice& slice, ViewedSlice before);

}  // namespace cowl::iceberg
