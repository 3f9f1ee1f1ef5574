#include "mirror/diff/table_diff.h"

#include "cowl/scan.h"
#include "format/meta_columns.h"
#include "mirror/schema_change.h"
#include "table/options.h"
#include "table/snapshot.h"

namespace cowl::mirror {

Result<std::unique_ptr<TableDiff>> TableDiff::Make(const MirrorConfig& mirror, Database& database,
                                                   const std::string& name,
                                                   const std::vector<SourceName>& sources) {
  std::unique_ptr<TableDiff> self(new TableDiff(mirror));
  SourceSchemas& schemas = self->schemas_;
  ARROW_ASSIGN_OR_RAISE(self->rule_, mirror.RuleOf(name, sources));
  const Rule& rule = *self->rule_;
  ARROW_ASSIGN_OR_RAISE(schemas, SourceSchemas::Describe(database, sources));
  schemas.is_caught_up = true;
  ARROW_ASSIGN_OR_RAISE(self->lake_, LakeTable::Open(mirror, name, rule, {}));
  const TableCheckpoint& checkpoint = self->checkpoint();
  if (self->lake_.stored.positions.empty())
    return SourceChanged("the lake does not have this table");
  if (checkpoint.NeedsLoad()) return SourceChanged("its snapshot is not complete");
  if (checkpoint.signature != SignatureOf(mirror, name, rule))
    return SourceChanged("it was made by another transform than the given one");
  if (!checkpoint.retired.empty()) return SourceChanged("its columns are changing");

  // What changes no column shows in the rows.
  TableCheckpoint calm = checkpoint;
  for (auto& [source, state] : calm.sources) {
    state.unlogged = {};
    if (schemas.sources.contains(source))
      state.fingerprint = schemas.sources.at(source).fingerprint;
  }
  ARROW_ASSIGN_OR_RAISE(const SchemaChangePlan plan,
                        PlanSchemaChange(mirror, database, name, rule, calm, schemas));
  if (!plan.news.empty())
    return SourceChanged(plan.changes.empty() ? "its sources have changed" : plan.changes);
  if (plan.checkpoint.NeedsLoad()) return SourceChanged("it lacks one of its sources");

  ARROW_ASSIGN_OR_RAISE(self->pipeline_,
                        LakePipeline::Make(mirror, rule, checkpoint, self->lake_.table));
  ARROW_ASSIGN_OR_RAISE(self->comparison_, Comparison::Make(*self->pipeline_.rows,
                                                            {.keeps_rows = checkpoint.keeps_rows}));
  ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(self->lake_.table->store()));
  self->began_after_ = snapshot->commits().back().instant.time;
  return self;
}

Status TableDiff::ReadSources(SnapshotReader& reader) {
  reader.point().Prepare(schemas_.sources);
  for (const auto& [name, described] : schemas_.sources) {
    ARROW_RETURN_NOT_OK(
        reader.Read(described, checkpoint().sources.at(name), [&](const auto& piece) {
          return piece.rows ? comparison_->AddSource(piece.rows) : Status::OK();
        }));
  }
  return Status::OK();
}

Status TableDiff::ReadLake(SnapshotReader& reader) {
  ARROW_ASSIGN_OR_RAISE(const auto read, comparison_->ReadLake());
  const Status status = read();
  ARROW_ASSIGN_OR_RAISE(const LakeTable now, LakeTable::Open(mirror_, lake_.name, *rule_, {}));
  const TableCheckpoint& latest = now.stored.checkpoint;
  if (latest.columns != checkpoint().columns || latest.NeedsLoad() ||
      latest.keeps_rows != checkpoint().keeps_rows || now.table->key() != lake_.table->key())
    return SourceChanged("it changed as a whole while it was compared");
  ARROW_RETURN_NOT_OK(status);
  if (comparison_->differences().empty()) return Status::OK();
  ARROW_RETURN_NOT_OK(ReadSources(reader));
  return comparison_->Confirm();
}

Status TableDiff::Excuse(const RowChange& change) {
  if (change.kind == RowChange::kTruncate)
    return SourceChanged("it was truncated while it was compared");
  if (comparison_->differences().empty()) return Status::OK();
  if (change.kind == RowChange::kRow) return comparison_->Excuse(change);
  for (const auto& [name, described] : schemas_.sources)
    awaits_cascades_ |=
        change.kind == RowChange::kCascade && MayReach(change, name, described.cascades);
  return Status::OK();
}

Status TableDiff::ExcuseCascades() {
  awaits_cascades_ = false;
  if (checkpoint().is_keyless) return SourceChanged("a cascade reached it while it was compared");
  ARROW_ASSIGN_OR_RAISE(const auto scan, Scan::Changes(*lake_.table, began_after_));
  ARROW_ASSIGN_OR_RAISE(const auto reader,
                        scan->Read({.columns = std::vector<std::string>{kRecordKey}}));
  for (const auto& next : *reader) {
    ARROW_ASSIGN_OR_RAISE(const BatchPtr keys, next);
    ARROW_RETURN_NOT_OK(comparison_->ExcuseKeys(keys->column(0)));
  }
  return Status::OK();
}

Result<bool> TableDiff::WriteRepair(const std::function<Status()>& catch_up) {
  using namespace option;
  // Upkeep is the mirror's, by its own options.
  TableOptions options = mirror_.OptionsOf(*rule_);
  for (const char* key :
       {kAutoClean, kAutoArchive, kCompactSchedule, kCompactInline, kCompactAsync})
    options.properties[key] = "false";
  ARROW_ASSIGN_OR_RAISE(const auto table, Table::Open(lake_.table->path(), options));
  const auto stage = [this](Transaction& transaction) {
    if (pipeline_.sink->router().finds_keys_anywhere()) transaction.FindKeysAnywhere();
    return comparison_->VisitRepair([&](Operation operation, const BatchPtr& rows) -> Status {
      ARROW_ASSIGN_OR_RAISE(const auto reader, arrow::RecordBatchReader::Make({rows}));
      return transaction.Write(operation, *reader);
    });
  };
  const auto can_repair = [this] {
    using enum Difference::Kind;
    return comparison_->Count(kMissing) + comparison_->Count(kExtra) +
               comparison_->Count(kAltered) >
           0;
  };
  while (can_repair()) {
    const size_t staged = comparison_->differences().size();
    const auto is_unchanged = [&] { return comparison_->differences().size() == staged; };
    // A key that changes later is the mirror's, whose commit then follows this one.
    const auto check = [&] {
      ARROW_RETURN_NOT_OK(catch_up());
      return is_unchanged() ? Status::OK() : Status::AlreadyExists("");
    };
    const Status status = Transaction::Run(*table, [&](Transaction& transaction) {
                            transaction.BeforePublishing(check);
                            return stage(transaction);
                          }).status();
    if (status.ok()) return true;
    if (is_unchanged()) return status;
  }
  return false;
}

Result<std::set<std::string>> TableDiff::Repair(const std::function<Status()>& catch_up) {
  std::set<std::string> mended;
  if (checkpoint().KeepsColumns()) {
    mirror_.context().Notice(lake_.name +
                             " keeps columns that its source has lost, which a repair " +
                             "would empty; `cowl mirror resync` gives them up");
    return mended;
  }
  ARROW_ASSIGN_OR_RAISE(const bool has_written, WriteRepair(catch_up));
  if (!has_written) return mended;
  ARROW_ASSIGN_OR_RAISE(const std::set<std::string> differing, comparison_->ReadBack());
  // The source may have changed a key again since.
  if (!differing.empty()) ARROW_RETURN_NOT_OK(catch_up());
  for (const auto& [key, difference] : comparison_->differences()) {
    if (!differing.contains(key)) mended.insert(key);
  }
  return mended;
}

}  // namespace cowl::mirror
