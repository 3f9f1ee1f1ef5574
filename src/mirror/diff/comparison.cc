#include "mirror/diff/comparison.h"

#include <ranges>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "cowl/scan.h"
#include "format/meta_columns.h"
#include "table/options.h"

namespace cowl::mirror {

Result<std::unique_ptr<Comparison>> Comparison::Make(const MirrorConfig& mirror, Database& database,
                                                     const std::string& name,
                                                     const std::vector<SourceName>& sources) {
  std::unique_ptr<Comparison> self(new Comparison(mirror));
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

  const Table& table = *self->lake_.table;
  ARROW_ASSIGN_OR_RAISE(self->pipeline_,
                        LakePipeline::Make(mirror, rule, checkpoint, self->lake_.table,
                                           /*only_collects_rejects=*/true));
  ARROW_ASSIGN_OR_RAISE(const auto scan, Scan::Make(table));
  arrow::FieldVector columns;
  for (const std::string& column : self->pipeline_.repeatable_columns) {
    const int index = FindField(scan->schema()->fields(), column);
    if (index < 0) return SourceChanged("it lacks the column `" + column + "`");
    self->compared_.push_back(columns.emplace_back(scan->schema()->field(index))->name());
  }
  ARROW_ASSIGN_OR_RAISE(const int64_t rows, scan->EstimateRows());
  ARROW_ASSIGN_OR_RAISE(self->digests_, RowDigests::Make(mirror.context(), columns, rows));
  return self;
}

Status Comparison::Drain(Operation kind, const Take& take) {
  ARROW_ASSIGN_OR_RAISE(const WriteBatch taken, pipeline_.rows->Take());
  if (rejects_.size() < kMiB && taken.rejects.parts() > 0) {
    ARROW_ASSIGN_OR_RAISE(const std::string lines, taken.rejects.ReadPart(0));
    rejects_ += lines;
  }
  for (const auto& [operation, pieces] : taken.writes) {
    for (const Piece& piece : pieces) {
      if (operation != kind) break;
      ARROW_ASSIGN_OR_RAISE(const BatchPtr batch, piece.Load());
      ARROW_ASSIGN_OR_RAISE(const ArrayPtr keys, pipeline_.sink->router().KeysOf(*batch));
      ARROW_RETURN_NOT_OK(take(keys, batch));
    }
  }
  return Status::OK();
}

Status Comparison::Read(SnapshotReader& reader, const Take& take) {
  reader.point().Prepare(schemas_.sources);
  for (const auto& [name, described] : schemas_.sources) {
    ARROW_RETURN_NOT_OK(
        reader.Read(described, checkpoint().sources.at(name), [&](const auto& piece) {
          if (piece.rows) ARROW_RETURN_NOT_OK(pipeline_.rows->AddAll(piece.rows));
          return pipeline_.rows->memory_bytes() < 2 * kMiB ? Status::OK()
                                                           : Drain(Operation::kUpsert, take);
        }));
  }
  return Drain(Operation::kUpsert, take);
}

Status Comparison::ReadSources(SnapshotReader& reader) {
  ARROW_RETURN_NOT_OK(Read(reader, [this](const ArrayPtr& keys, const BatchPtr& batch) {
    rows += batch->num_rows();
    return digests_->Add(RowDigests::kSource, keys, *batch);
  }));
  for (const std::string_view line : absl::StrSplit(rejects_, '\n', absl::SkipEmpty())) {
    ARROW_ASSIGN_OR_RAISE(const Json reject, ParseJson(line));
    unstorable.push_back(TextOf(Member(reject, "error")));
  }
  return Status::OK();
}

Status Comparison::ReadLake() {
  constexpr size_t kMostDifferences = 1'000'000;
  ARROW_ASSIGN_OR_RAISE(const auto scan, Scan::Make(*lake_.table));
  ARROW_ASSIGN_OR_RAISE(const LakeTable now, LakeTable::Open(mirror_, lake_.name, *rule_, {}));
  if (now.stored.checkpoint.columns != checkpoint().columns || now.stored.checkpoint.NeedsLoad())
    return SourceChanged("its columns changed while it was compared");
  lake_.stored.checkpoint.keeps_rows = now.stored.checkpoint.keeps_rows;
  std::vector<std::string> columns = compared_;
  columns.emplace_back(kRecordKey);
  ARROW_ASSIGN_OR_RAISE(const auto reader, scan->Read({.columns = std::move(columns)}));
  for (const auto& next : *reader) {
    ARROW_ASSIGN_OR_RAISE(const BatchPtr batch, next);
    ARROW_RETURN_NOT_OK(mirror_.context().CheckCancelled());
    ARROW_RETURN_NOT_OK(digests_->Add(RowDigests::kLake, batch->columns().back(), *batch));
  }
  ARROW_ASSIGN_OR_RAISE(differences, std::exchange(digests_, nullptr)->Compare(kMostDifferences));
  if (!checkpoint().keeps_rows) return Status::OK();
  const size_t kept =
      absl::erase_if(differences, [](const auto& one) { return one.second == Difference::kExtra; });
  mirror_.context().Notice(
      absl::StrCat(lake_.name, " keeps ", kept, " rows that its source has lost"));
  return Status::OK();
}

Result<BatchPtr> Comparison::Differing(const ArrayPtr& keys, const BatchPtr& batch) const {
  RowRuns runs;
  for (int32_t row = 0; row < batch->num_rows(); ++row) {
    const auto found = differences.find(AsStrings(keys).GetView(row));
    if (found != differences.end() && CanRepair(found->second)) AddRow(runs, 0, row);
  }
  return Gather(batch, runs);
}

Status Comparison::ReadAgain(SnapshotReader& reader) {
  Shuffle held(mirror_.context(), /*budget_bytes=*/0);
  ARROW_RETURN_NOT_OK(Read(reader, [&](const ArrayPtr& keys, const BatchPtr& batch) -> Status {
    ARROW_ASSIGN_OR_RAISE(const BatchPtr differing, Differing(keys, batch));
    return held.Add(differing, 0);
  }));
  replacements_ = held.Take(0);
  return Status::OK();
}

Status Comparison::Excuse(const RowChange& change) {
  if (change.kind == RowChange::kTruncate)
    return SourceChanged("it was truncated while it was compared");
  if (change.kind != RowChange::kRow || differences.empty()) return Status::OK();
  // As deletes, of which only the key is decoded.
  for (const int32_t row : {change.before, change.after}) {
    if (row >= 0) ARROW_RETURN_NOT_OK(pipeline_.rows->Add({.block = change.block, .before = row}));
  }
  return pipeline_.rows->memory_bytes() < 2 * kMiB ? Status::OK() : Settle();
}

Status Comparison::Settle() {
  return Drain(Operation::kDelete, [this](const ArrayPtr& keys, const BatchPtr&) {
    for (int64_t row = 0; row < keys->length(); ++row)
      differences.erase(AsStrings(keys).GetView(row));
    return Status::OK();
  });
}

Status Comparison::StageRepair(Transaction& transaction, const Table& table) {
  if (pipeline_.sink->router().finds_keys_anywhere()) transaction.FindKeysAnywhere();
  for (const Piece& piece : replacements_) {
    ARROW_ASSIGN_OR_RAISE(const BatchPtr held, piece.Load());
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr keys, pipeline_.sink->router().KeysOf(*held));
    ARROW_ASSIGN_OR_RAISE(BatchPtr batch, Differing(keys, held));
    ARROW_ASSIGN_OR_RAISE(const auto reader, arrow::RecordBatchReader::Make({std::move(batch)}));
    ARROW_RETURN_NOT_OK(transaction.Write(Operation::kUpsert, *reader));
  }
  TextColumn extra;
  for (const auto& [key, difference] : differences) {
    if (difference == Difference::kExtra) extra.Add(key);
  }
  if (extra.offsets.size() == 1) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const auto scan, Scan::Make(table));
  ARROW_ASSIGN_OR_RAISE(
      const auto doomed,
      scan->Read({.columns = table.key(), .filters = {{kRecordKey, Filter::kIn, extra.Finish()}}}));
  return transaction.Write(Operation::kDelete, *doomed);
}

Result<bool> Comparison::Repair(const std::function<Status()>& catch_up) {
  using namespace option;
  if (checkpoint().KeepsColumns()) {
    mirror_.context().Notice(lake_.name +
                             " keeps columns that its source has lost, which a repair " +
                             "would empty; `cowl mirror resync` gives them up");
    return false;
  }
  // Upkeep is the mirror's, by its own options.
  TableOptions options = mirror_.OptionsOf(*rule_);
  for (const char* key :
       {kAutoClean, kAutoArchive, kCompactSchedule, kCompactInline, kCompactAsync})
    options.properties[key] = "false";
  ARROW_ASSIGN_OR_RAISE(const auto table, Table::Open(lake_.table->path(), options));
  while (std::ranges::any_of(std::views::values(differences), CanRepair)) {
    const size_t staged = differences.size();
    // A key that changes later is the mirror's, whose commit then follows this one.
    const auto check = [&] {
      ARROW_RETURN_NOT_OK(catch_up());
      return differences.size() == staged ? Status::OK() : Status::AlreadyExists("");
    };
    const Status status = Transaction::Run(*table, [&](Transaction& transaction) {
                            transaction.BeforePublishing(check);
                            return StageRepair(transaction, *table);
                          }).status();
    if (status.ok()) return true;
    if (differences.size() == staged) return status;
  }
  return false;
}

}  // namespace cowl::mirror
