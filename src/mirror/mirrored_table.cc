#include "mirror/mirrored_table.h"

#include <ranges>

#include "mirror/schema_change.h"
#include "publish/hive/hive_sync.h"
#include "stream/log_order.h"

namespace cowl::mirror {

Result<StoredCheckpoint> MirroredTable::Open(const std::vector<SourceName>& sources,
                                             const Listing&) {
  ARROW_ASSIGN_OR_RAISE(
      rule_, mirror_.RuleOf(lake_.name, sources.empty() ? SourcesOfEntry(entry_) : sources));
  ARROW_ASSIGN_OR_RAISE(LakeTable opened, LakeTable::Open(mirror_, lake_.name, *rule_, entry_));
  ARROW_RETURN_NOT_OK(CheckOwnership(mirror_, opened));
  lake_ = std::move(opened);
  return std::exchange(lake_.stored, {});
}

bool MirroredTable::IsUpToDate(const TableCheckpoint& checkpoint) const {
  return checkpoint.signature == SignatureOf(mirror_, lake_.name, *rule_);
}

Result<SchemaChangePlan> MirroredTable::PlanSchemaChange(const Database& database,
                                                         const TableCheckpoint& checkpoint,
                                                         const SourceSchemas& schemas) {
  const auto names = std::views::keys(schemas.sources);
  if (!names.empty()) {
    ARROW_ASSIGN_OR_RAISE(rule_, mirror_.RuleOf(lake_.name, {names.begin(), names.end()}));
  }
  ARROW_ASSIGN_OR_RAISE(
      SchemaChangePlan plan,
      mirror::PlanSchemaChange(mirror_, database, lake_.name, *rule_, checkpoint, schemas));
  if (names.empty() || plan.checkpoint == checkpoint) return plan;
  ARROW_ASSIGN_OR_RAISE(const Projection projection,
                        Projection::Make(mirror_, *rule_, plan.checkpoint));
  ARROW_RETURN_NOT_OK(lake_.Check(projection));
  return plan;
}

Result<LayoutFit> MirroredTable::FitOf(const TableCheckpoint& checkpoint,
                                       const RowLayout& layout) const {
  const SourceState& source = checkpoint.sources.at({layout.schema, layout.table});
  ARROW_ASSIGN_OR_RAISE(const ColumnUse use, ColumnUse::Of(*rule_));
  const std::vector<Column> columns = ColumnsOf(mirror_, lake_.name, use, layout, source.key);
  const bool can_rebuild =
      mirror_.schema_change != SchemaChange::kLenient || !checkpoint.KeepsColumns();
  return LayoutFit{.differs = !std::ranges::is_permutation(columns, source.columns),
                   .loses_values = can_rebuild && !HoldsAll(checkpoint, columns)};
}

Result<std::unique_ptr<RowPipeline>> MirroredTable::MakePipeline(const StoredCheckpoint& stored,
                                                                 TableCheckpoint& next) {
  // A compaction that is under way would conflict with the rebuild.
  if (next.rebuilds) upkeep_.reset();
  if (lake_.table) {
    // A table that has never been written may have the columns of an earlier try.
    next.rebuilds |= stored.positions.empty() && !lake_.is_foreign;
  } else {
    ARROW_ASSIGN_OR_RAISE(const Projection projection, Projection::Make(mirror_, *rule_, next));
    ARROW_ASSIGN_OR_RAISE(const auto table,
                          Table::Create(lake_.PathIn(mirror_), *projection.output,
                                        OptionsForNew(mirror_, *rule_, projection)));
    ARROW_ASSIGN_OR_RAISE(lake_.table, InLogOrder(table));
  }
  ARROW_ASSIGN_OR_RAISE(LakePipeline pipeline,
                        LakePipeline::Make(mirror_, *rule_, next, lake_.table));
  return std::move(pipeline.rows);
}

// An idle table needs no thread, unless a metastore is yet to hear of it.
Status MirroredTable::StartUpkeep(bool is_writing) {
  if (upkeep_ || (!is_writing && !HiveSync::IsOn(*lake_.table->store()))) return Status::OK();
  return BackgroundUpkeep::Start(*lake_.table).Value(&upkeep_);
}

Status CheckOwnership(const MirrorConfig& mirror, const LakeTable& table) {
  if (!table.is_foreign || mirror.capture.config.start != StartMode::kInitial) return Status::OK();
  return Status::Invalid(table.table->path(),
                         " has rows that no mirror wrote; move it away, or go ",
                         "on from where its writer ended with --start-from");
}

}  // namespace cowl::mirror
