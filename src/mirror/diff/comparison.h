#pragma once

#include "cdc/chunked_snapshot.h"
#include "mirror/diff/row_digests.h"
#include "mirror/lake_table.h"
#include "mirror/schema_change.h"

namespace cowl::mirror {

/// One table against its sources at a snapshot point. An error that IsSourceChanged says why they
/// cannot be compared just now.
class Comparison {
 public:
  static Result<std::unique_ptr<Comparison>> Make(const MirrorConfig& mirror, Database& database,
                                                  const std::string& name,
                                                  const std::vector<SourceName>& sources);

  const std::string& name() const { return lake_.name; }
  const SourceSchemas& schemas() const { return schemas_; }
  const TableCheckpoint& checkpoint() const { return lake_.stored.checkpoint; }

  Status ReadSources(SnapshotReader& reader);
  /// The lake must have all changes before the point.
  Status ReadLake();
  /// For a repair: holds the sources' rows of the keys that differ.
  Status ReadAgain(SnapshotReader& reader);

  /// A change since the point, whose keys then prove nothing.
  Status Excuse(const RowChange& change);
  /// Takes the keys of those changes out of `differences`.
  Status Settle();

  /// `catch_up` excuses all changes so far. Returns whether it wrote anything.
  Result<bool> Repair(const std::function<Status()>& catch_up);
  static bool CanRepair(Difference difference) { return difference <= Difference::kAltered; }

  Differences differences;
  /// The errors of the sources' rows that cannot be stored.
  std::vector<std::string> unstorable;
  int64_t rows = 0;

 private:
  using Take = std::function<Status(const ArrayPtr& keys, const BatchPtr& rows)>;

  explicit Comparison(const MirrorConfig& mirror) : mirror_(mirror) {}

  Status Read(SnapshotReader& reader, const Take& take);
  /// Hands over the pipeline's writes of that kind.
  Status Drain(Operation kind, const Take& take);
  /// Those of the rows whose keys are to be repaired.
  Result<BatchPtr> Differing(const ArrayPtr& keys, const BatchPtr& batch) const;
  Status StageRepair(Transaction& transaction, const Table& table);

  const MirrorConfig& mirror_;
  SourceSchemas schemas_;
  LakeTable lake_;
  const Rule* rule_ = nullptr;
  LakePipeline pipeline_;
  std::unique_ptr<RowDigests> digests_;
  std::vector<std::string> compared_;
  std::string rejects_;
  Pieces replacements_;
};

}  // namespace cowl::mirror
