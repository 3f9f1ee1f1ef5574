#pragma once

#include "mirror/lake_table.h"
#include "mirror/outgrowing.h"

namespace cowl::mirror {

/// The policy of a mirror's table: its columns follow its sources', by its rule and by the mirror's
/// way with schema changes.
class MirroredTable : public TablePolicy {
 public:
  /// `entry` is the table's in the mirror's checkpoint.
  MirroredTable(const MirrorConfig& mirror, std::string name, Json entry)
      : mirror_(mirror), entry_(std::move(entry)), lake_{std::move(name)} {}

  Result<StoredCheckpoint> Open(const std::vector<SourceName>& sources, const Listing&) override;
  std::vector<LogPosition> NotedPositions() const override { return PositionsOfEntry(entry_); }
  std::shared_ptr<Table> table() const override { return lake_.table; }
  bool IsUpToDate(const TableCheckpoint& checkpoint) const override;
  bool HasSource(const SourceName& source) const override {
    return mirror_.Feeds(source, lake_.name);
  }
  Result<SchemaChangePlan> PlanSchemaChange(const Database& database,
                                            const TableCheckpoint& checkpoint,
                                            const SourceSchemas& schemas) override;
  Result<LayoutFit> FitOf(const TableCheckpoint& checkpoint,
                          const RowLayout& layout) const override;
  bool AppliesTruncate(const TableCheckpoint& checkpoint) const override {
    return mirror_.schema_change == SchemaChange::kEvolve && checkpoint.sources.size() == 1;
  }
  Result<bool> NeedsPlan(const SourceName&, const UnloggedChange&) const override { return true; }
  Result<std::unique_ptr<RowPipeline>> MakePipeline(const StoredCheckpoint& stored,
                                                    TableCheckpoint& next) override;
  Status CarryRows(const TableCheckpoint& before, const TableCheckpoint& next,
                   const std::function<Status(const BatchPtr&)>& take) const override;
  Result<Tolerance> ToleranceOf(const TableCheckpoint& checkpoint) const override {
    const bool merges_shards = mirror_.is_first_edition() && !checkpoint.has_shard_key;
    return Tolerance{checkpoint.keeps_rows, checkpoint.lacks_rows, merges_shards};
  }
  Status StartUpkeep(bool is_writing) override;
  Positions Encode(const TableCheckpoint& checkpoint) const override {
    return {{kCheckpointName, ToStored(checkpoint.ToJson())}};
  }

 private:
  bool HasChangedKey() const;

  const MirrorConfig& mirror_;
  const Json entry_;
  LakeTable lake_;
  const Rule* rule_ = nullptr;
  Outgrowing outgrowing_;
  std::unique_ptr<BackgroundUpkeep> upkeep_;
};

/// Refuses a table that something else has written, unless the log is to go on where that ended.
Status CheckOwnership(const MirrorConfig& mirror, const LakeTable& table);

}  // namespace cowl::mirror
