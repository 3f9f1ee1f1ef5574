#pragma once

#include "publish/iceberg/manifests.h"
#include "publish/iceberg/view_folder.h"

namespace cowl::iceberg {

/// Which of its earlier snapshots a view keeps.
struct Retention {
  /// Those that were current at this Hudi instant or later.
  std::string since;
  /// Also those that were current this long ago, which a query may still be reading.
  absl::Duration grace = absl::ZeroDuration();
  /// None, and a new version is made even if no row has changed.
  bool erases = false;
};

/// Iceberg's table metadata, on its way from one version to the next.
class TableMetadata {
 public:
  /// If the latest version cannot be built on, its snapshots are left behind.
  TableMetadata(const Snapshot& snapshot, const ViewSchema& schema, const ViewVersion& latest,
                bool can_build_on);

  const NewSnapshot& made() const { return made_; }
  /// Whether the files of the latest version have the view's present columns.
  bool keeps_files() const { return keeps_files_; }

  /// Drops the earlier snapshots that are not to be kept. `is_replacing`: a new one is to follow
  /// the latest. Returns whether it dropped any.
  bool Expire(const Retention& retention, bool is_replacing);
  /// The sequence number of the earliest snapshot that is kept.
  int64_t EarliestSequence() const;

  Json Finish(const std::string& manifest_list, Json summary, const std::string& state_name) const;

 private:
  const Snapshot& snapshot_;
  const ViewSchema& schema_;
  const Json& before_;
  NewSnapshot made_;
  bool keeps_files_ = false;
  int64_t now_millis_;
  /// Oldest first.
  std::vector<Json> snapshots_;
};

}  // namespace cowl::iceberg
