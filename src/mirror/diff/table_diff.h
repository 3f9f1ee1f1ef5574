#pragma once

#include "cdc/chunked_snapshot.h"
#include "cdc/comparison.h"
#include "mirror/lake_table.h"

namespace cowl::mirror {

/// One of the lake's tables against its sources at a snapshot point. An error that IsSourceChanged
/// says why they cannot be compared just now.
class TableDiff {
 public:
  static Result<std::unique_ptr<TableDiff>> Make(const MirrorConfig& mirror, Database& database,
                                                 const std::string& name,
                                                 const std::vector<SourceName>& sources);

  const std::string& name() const { return lake_.name; }
  const SourceSchemas& schemas() const { return schemas_; }
  const TableCheckpoint& checkpoint() const { return lake_.stored.checkpoint; }
  Comparison& comparison() const { return *comparison_; }

  Status ReadSources(SnapshotReader& reader);
  /// The lake must have all changes before the point. The sources are read again if anything
  /// differs.
  Status ReadLake(SnapshotReader& reader);

  /// A change since the point, whose keys then prove nothing.
  Status Excuse(const RowChange& change);
  /// Whether one of those may have cascaded to the table since the last ExcuseCascades.
  bool awaits_cascades() const { return awaits_cascades_; }
  /// Excuses the keys that the lake has changed since the comparison was made. It must have all
  /// changes so far.
  Status ExcuseCascades();

  /// `catch_up` excuses all changes so far. Returns the keys that it has mended, as read back.
  Result<std::set<std::string>> Repair(const std::function<Status()>& catch_up);

 private:
  explicit TableDiff(const MirrorConfig& mirror) : mirror_(mirror) {}

  Result<bool> WriteRepair(const std::function<Status()>& catch_up);

  const MirrorConfig& mirror_;
  SourceSchemas schemas_;
  LakeTable lake_;
  const Rule* rule_ = nullptr;
  LakePipeline pipeline_;
  std::unique_ptr<Comparison> comparison_;
  /// The table's last instant when it was opened.
  std::string began_after_;
  bool awaits_cascades_ = false;
};

}  // namespace cowl::mirror
