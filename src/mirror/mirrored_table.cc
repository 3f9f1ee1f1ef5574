#include "mirror/mirrored_table.h"

#include <arrow/compute/exec.h>
#include <ranges>

#include "base/columns.h"
#include "cowl/scan.h"
#include "mirror/schema_change.h"
#include "services/rekeying.h"
#include "services/upkeep.h"
#include "stream/log_order.h"
#include "stream/row_values.h"
#include "table/options.h"
#include "table/snapshot.h"
#include "table/table_store.h"
#include "write/conversion.h"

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
  return !HasChangedKey() && checkpoint.signature == SignatureOf(mirror_, lake_.name, *rule_);
}

Result<SchemaChangePlan> MirroredTable::PlanSchemaChange(const Database& database,
                                                         const TableCheckpoint& checkpoint,
                                                         const SourceSchemas& schemas) {
  const auto names = std::views::keys(schemas.sources);
  if (!names.empty()) {
    ARROW_ASSIGN_OR_RAISE(rule_, mirror_.RuleOf(lake_.name, {names.begin(), names.end()}));
  }
  TableCheckpoint given = checkpoint;
  outgrowing_.AddTo(given);
  const auto make_plan = [&](bool has_new_key) {
    return mirror::PlanSchemaChange(mirror_, database, lake_.name, *rule_, given, schemas,
                                    has_new_key);
  };
  ARROW_ASSIGN_OR_RAISE(SchemaChangePlan plan, make_plan(false));
  if (names.empty() || (plan.checkpoint == checkpoint && !HasChangedKey())) return plan;
  ARROW_ASSIGN_OR_RAISE(const Projection projection,
                        Projection::Make(mirror_, *rule_, plan.checkpoint));
  ARROW_RETURN_NOT_OK(lake_.Check(projection));
  if (!lake_.table) return plan;
  ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(lake_.table->store()));
  const bool has_new_key = lake_.table->key() != projection.key || snapshot->HasEarlierKeys() ||
                           plan.checkpoint.spells_key != checkpoint.spells_key;
  return has_new_key ? make_plan(true) : plan;
}

// A rebuild under a new key may have been cut short.
bool MirroredTable::HasChangedKey() const {
  return lake_.table && !lake_.table->store()->opened.Get(option::kKeyChangedAfter).empty();
}

Status MirroredTable::CarryRows(const TableCheckpoint& before, const TableCheckpoint& next,
                                const std::function<Status(const BatchPtr&)>& take) const {
  ARROW_ASSIGN_OR_RAISE(const Projection projection, Projection::Make(mirror_, *rule_, next));
  ARROW_ASSIGN_OR_RAISE(const auto scan, Scan::Make(*lake_.table));
  ARROW_ASSIGN_OR_RAISE(const auto reader, scan->Read());
  for (const auto& batch : *reader) {
    ARROW_ASSIGN_OR_RAISE(const BatchPtr old_rows, batch);
    ARROW_ASSIGN_OR_RAISE(BatchPtr rows, WithColumnsOf(*old_rows, projection.output));
    // A row has a renamed column's value under the name that it had when the row was written.
    for (auto [old_name, new_name] : before.retired) {
      // The column may have been renamed again since.
      for (size_t step = 0; step < before.retired.size() && before.retired.contains(new_name);
           ++step)
        new_name = before.retired.at(new_name);
      const int place =
          new_name.empty() ? -1 : FindField(rows->schema()->fields(), StoredName({new_name}));
      if (place < 0) continue;
      const ArrayPtr old_values =
          old_rows->column(FindField(old_rows->schema()->fields(), StoredName({old_name})));
      const FieldPtr field = rows->schema()->field(place);
      ARROW_ASSIGN_OR_RAISE(const ArrayPtr alike, Convert(old_values, *field));
      ARROW_ASSIGN_OR_RAISE(const arrow::Datum values,
                            arrow::compute::CallFunction("coalesce", {rows->column(place), alike}));
      ARROW_ASSIGN_OR_RAISE(rows, rows->SetColumn(place, field, values.make_array()));
    }
    ARROW_RETURN_NOT_OK(take(rows));
  }
  return Status::OK();
}

Result<LayoutFit> MirroredTable::FitOf(const TableCheckpoint& checkpoint,
                                       const RowLayout& layout) const {
  const SourceState& source = checkpoint.sources.at(layout.source());
  ARROW_ASSIGN_OR_RAISE(const ColumnUse use, ColumnUse::Of(*rule_));
  const std::vector<Column> columns = ColumnsOf(mirror_, lake_.name, use, layout, checkpoint);
  const bool can_rebuild =
      mirror_.schema_change != SchemaChange::kLenient || !checkpoint.KeepsColumns();
  // Its deletes could not be applied.
  const bool has_other_key =
      layout.has_bare_old_rows &&
      (checkpoint.is_keyless || !std::ranges::is_permutation(layout.key, source.key));
  return LayoutFit{
      .differs = has_other_key || !std::ranges::is_permutation(columns, source.columns),
      .loses_values = has_other_key || (can_rebuild && !HoldsAll(checkpoint, columns))};
}

Result<std::unique_ptr<RowPipeline>> MirroredTable::MakePipeline(const StoredCheckpoint& stored,
                                                                 TableCheckpoint& next) {
  // A compaction that is under way would conflict with the rebuild.
  if (next.rebuilds) upkeep_.reset();
  if (lake_.table) {
    // A table that has never been written may have the columns of an earlier try.
    next.rebuilds |= stored.positions.empty() && !lake_.is_foreign;
  }
  if (lake_.table && next.rebuilds) {
    ARROW_ASSIGN_OR_RAISE(const Projection projection, Projection::Make(mirror_, *rule_, next));
    const bool is_respelled = next.spells_key != stored.checkpoint.spells_key;
    if (lake_.table->key() != projection.key || is_respelled)
      ARROW_RETURN_NOT_OK(ChangeKey(*lake_.table, *projection.output,
                                    OptionsForNew(mirror_, *rule_, projection),
                                    mirror_.OptionsOf(*rule_))
                              .Value(&lake_.table));
  } else if (!lake_.table) {
    ARROW_ASSIGN_OR_RAISE(const Projection projection, Projection::Make(mirror_, *rule_, next));
    ARROW_ASSIGN_OR_RAISE(lake_.table, Table::Create(lake_.PathIn(mirror_), *projection.output,
                                                     OptionsForNew(mirror_, *rule_, projection)));
  }
  if (!upkeep_) ARROW_RETURN_NOT_OK(InLogOrder(lake_.table).Value(&lake_.table));
  ARROW_ASSIGN_OR_RAISE(
      LakePipeline pipeline,
      LakePipeline::Make(
          mirror_, *rule_, next, lake_.table,
          mirror_.is_first_edition() ? RowDecoder::Growth() : outgrowing_.GrowthOf(next)));
  return std::move(pipeline.rows);
}

// Most idle tables need no thread.
Status MirroredTable::StartUpkeep(bool is_writing) {
  if (!upkeep_) ARROW_RETURN_NOT_OK(InLogOrder(lake_.table).Value(&lake_.table));
  if (upkeep_) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const bool is_needed,
                        is_writing ? true : NeedsUpkeepWhileIdle(lake_.table->store()));
  if (!is_needed) return Status::OK();
  return BackgroundUpkeep::Start(*lake_.table).Value(&upkeep_);
}

Status CheckOwnership(const MirrorConfig& mirror, const LakeTable& table) {
  if (!table.is_foreign || mirror.capture.config.start != StartMode::kInitial) return Status::OK();
  return Status::Invalid(table.table->path(),
                         " has rows that no mirror wrote; move it away, or go ",
                         "on from where its writer ended with --start-from");
}

}  // namespace cowl::mirror
