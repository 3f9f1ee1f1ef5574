#include "cdc/comparison.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#define XXH_INLINE_ALL
#include <arrow/compute/cast.h>
#include <xxhash.h>

#include "base/columns.h"
#include "base/gather.h"
#include "cowl/scan.h"
#include "format/meta_columns.h"
#include "stream/row_values.h"

namespace cowl {
namespace {

// Hands on what another sink would write.
class ShapingSink : public Sink {
 public:
  ShapingSink(std::shared_ptr<Sink> model, Comparison::Take take)
      : model_(std::move(model)), take_(std::move(take)) {}

  const SinkFacts* facts() const override { return model_->facts(); }
  std::shared_ptr<Table> table() const override { return model_->table(); }
  Result<Positions> ReadPositions(const OwnPositions&) override { return Positions(); }

  Result<int64_t> Write(const Changes& changes) override {
    ARROW_ASSIGN_OR_RAISE(const Writes writes, model_->Shape(changes));
    for (const auto& [operation, rows] : writes) ARROW_RETURN_NOT_OK(take_(operation, rows));
    return changes.rows->num_rows();
  }

  Result<CommitResult> Commit(const WriteBatch&, const Positions&, const Positions&) override {
    return Status::NotImplemented("a comparison commits nothing");
  }

 private:
  const std::shared_ptr<Sink> model_;
  const Comparison::Take take_;
};

// The scan's filters go by the first column alone.
Result<BatchPtr> RowsWithin(const KeyRange& range, const BatchPtr& rows) {
  if (range.columns.size() < 2) return rows;
  arrow::ArrayVector columns;
  for (const std::string& name : range.columns) {
    ARROW_ASSIGN_OR_RAISE(columns.emplace_back(),
                          arrow::compute::Cast(*rows->GetColumnByName(name), arrow::int64()));
  }
  RowRuns runs;
  std::vector<int64_t> key(columns.size());
  for (int32_t row = 0; row < rows->num_rows(); ++row) {
    for (size_t i = 0; i < key.size(); ++i) key[i] = columns[i]->data()->GetValues<int64_t>(1)[row];
    if (key > range.after && (range.last.empty() || key <= range.last)) AddRow(runs, 0, row);
  }
  return Gather(rows, runs);
}

std::vector<Filter> FiltersOfRange(const KeyRange& range) {
  std::vector<Filter> filters;
  if (!range.after.empty())
    filters.push_back({range.columns[0],
                       range.columns.size() > 1 ? Filter::kGreaterEqual : Filter::kGreater,
                       ToArray(std::vector{range.after[0]})});
  if (!range.last.empty())
    filters.push_back({range.columns[0], Filter::kLessEqual, ToArray(std::vector{range.last[0]})});
  return filters;
}

}  // namespace

Comparison::Comparison(const RowPipeline& model, Tolerance tolerance)
    : context_(model.context()),
      sink_(model.sink()),
      tolerance_(tolerance),
      is_keyless_(model.decoder().is_keyless()),
      source_rows_(context_, context_.working_bytes / 32) {}

Result<std::unique_ptr<Comparison>> Comparison::Make(const RowPipeline& model, Tolerance tolerance,
                                                     std::optional<int64_t> expected_rows) {
  std::unique_ptr<Comparison> self(new Comparison(model, tolerance));
  ARROW_ASSIGN_OR_RAISE(const auto scan, model.sink()->ScanRows());
  arrow::FieldVector columns = scan->schema()->fields();
  std::erase_if(columns, [](const FieldPtr& column) { return IsMetaColumn(column->name()); });
  self->all_columns_ = arrow::schema(std::move(columns));
  arrow::FieldVector compared;
  for (const std::string& name : model.decoder().RepeatableColumns()) {
    const int index = FindField(self->all_columns_->fields(), name);
    if (index < 0) return SourceChanged("it lacks the column `" + name + "`");
    compared.push_back(self->all_columns_->field(index)->WithNullable(true));
  }
  self->compared_ = arrow::schema(std::move(compared));
  if (!expected_rows) ARROW_RETURN_NOT_OK(scan->EstimateRows().Value(&expected_rows));
  self->digests_ = std::make_shared<RowDigests>(self->context_, *expected_rows);
  self->sources_ =
      self->MakeShaper(model.decoder(), std::bind_front(&Comparison::TakeSource, self.get()));
  self->excuses_ = self->MakeShaper(
      model.decoder(),
      [own = self.get()](Operation, const BatchPtr& rows) { return own->Excuse(*rows); });
  return self;
}

int64_t Comparison::MostDifferences(const Context& context) {
  constexpr int64_t kBytesOfDifference = 250;
  return std::clamp<int64_t>(context.working_bytes / 3 / kBytesOfDifference, 10'000, 1'000'000);
}

std::unique_ptr<RowPipeline> Comparison::MakeShaper(const RowDecoder& decoder, Take take) const {
  RowDecoder own = decoder;
  own.RenewRowIds();
  return std::make_unique<RowPipeline>(context_, std::move(own),
                                       std::make_shared<ShapingSink>(sink_, std::move(take)),
                                       RejectRules{.only_collects = true, .job = JobKind::kMirror});
}

Result<Comparison::Digested> Comparison::Digest(const arrow::RecordBatch& rows) const {
  Digested digested{rows.GetColumnByName(kRecordKey)};
  ARROW_ASSIGN_OR_RAISE(digested.rows, WithColumnsOf(rows, compared_));
  const arrow::ArrayVector& columns = digested.rows->columns();
  TextColumn digests;
  std::string text;
  for (int64_t row = 0; row < rows.num_rows(); ++row) {
    text.clear();
    for (const ArrayPtr& column : columns) AppendDelimited(*column, row, text);
    const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
    digested.hashes.push_back(hash.low64);
    if (is_keyless_) digests.Add(absl::StrFormat("%016x%016x", hash.high64, hash.low64));
  }
  if (is_keyless_) digested.keys = digests.Finish();
  if (!digested.keys) ARROW_RETURN_NOT_OK(sink_->KeysOf(rows).Value(&digested.keys));
  return digested;
}

Status Comparison::AddSource(const std::shared_ptr<RowBlock>& rows) {
  return sources_->AddAll(rows);
}

// A row that the filter drops comes as a delete.
Status Comparison::TakeSource(Operation operation, const BatchPtr& rows) {
  if (operation == Operation::kDelete) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(Digested digested, Digest(*rows));
  if (digests_) {
    counts_.source_rows += rows->num_rows();
    return digests_->Add(RowDigests::kSource, digested.keys, std::move(digested.hashes));
  }
  for (int64_t row = 0; row < rows->num_rows(); ++row) {
    const auto found = differences_.find(AsStrings(digested.keys).GetView(row));
    if (found != differences_.end())
      found->second.source = {found->second.source.rows + 1, digested.hashes[row]};
  }
  return Hold(rows, digested, source_rows_);
}

Status Comparison::Hold(const BatchPtr& rows, const Digested& digested, Shuffle& held) {
  constexpr size_t kMostColumnHashes = 4 << 20;
  const int width = compared_->num_fields();
  const bool notes_columns = !is_keyless_ && differences_.size() * width <= kMostColumnHashes;
  RowRuns runs;
  for (int32_t row = 0; row < rows->num_rows(); ++row) {
    const auto found = differences_.find(AsStrings(digested.keys).GetView(row));
    if (found == differences_.end()) continue;
    AddRow(runs, 0, row);
    if (!notes_columns) continue;
    found->second.columns.resize(width);
    for (int i = 0; i < width; ++i) {
      std::string text;
      AppendDelimited(*digested.rows->column(i), row, text);
      found->second.columns[i] ^= XXH32(text.data(), text.size(), 0);
    }
  }
  if (runs.empty()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const BatchPtr differing, Gather(rows, runs));
  return held.Add(differing, 0);
}

Result<std::function<Status()>> Comparison::ReadLake(KeyRange range) {
  ARROW_ASSIGN_OR_RAISE(const WriteBatch batch, sources_->Take());
  ARROW_ASSIGN_OR_RAISE(const std::string rejects,
                        batch.rejects.parts() > 0 ? batch.rejects.ReadPart(0) : std::string());
  for (const std::string_view line : absl::StrSplit(rejects, '\n', absl::SkipEmpty())) {
    ARROW_ASSIGN_OR_RAISE(const Json reject, ParseJson(line));
    counts_.unstorable.push_back(TextOf(Member(reject, "error")));
  }
  return [this, digests = std::exchange(digests_, nullptr), range = std::move(range)] {
    return FindDifferences(*digests, range);
  };
}

Status Comparison::VisitLake(const ScanRequest& request, const VisitLakeRows& visit) const {
  ARROW_ASSIGN_OR_RAISE(const auto scan, sink_->ScanRows());
  for (const FieldPtr& column : compared_->fields()) {
    const FieldPtr now = scan->schema()->GetFieldByName(column->name());
    if (!now || !now->type()->Equals(column->type()))
      return SourceChanged("its columns changed while it was compared");
  }
  ScanRequest all = request;
  all.columns = all_columns_->field_names();
  all.columns->emplace_back(kRecordKey);
  ARROW_ASSIGN_OR_RAISE(const auto reader, scan->Read(all));
  for (const auto& next : *reader) {
    ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, next);
    if (*context_.is_stopping) return Status::Cancelled("interrupted");
    ARROW_ASSIGN_OR_RAISE(const Digested digested, Digest(*rows));
    ARROW_RETURN_NOT_OK(visit(rows, digested));
  }
  return Status::OK();
}

Status Comparison::VisitDifferingLake(const VisitLakeRows& visit) const {
  if (differences_.empty()) return Status::OK();
  if (is_keyless_) return VisitLake({}, visit);
  TextColumn keys;
  for (const auto& [key, difference] : differences_) keys.Add(key);
  return VisitLake({.filters = {{kRecordKey, Filter::kIn, keys.Finish()}}}, visit);
}

Status Comparison::FindDifferences(RowDigests& digests, const KeyRange& range) {
  ARROW_RETURN_NOT_OK(VisitLake(
      {.filters = FiltersOfRange(range)}, [&](const BatchPtr& rows, Digested digested) -> Status {
        ARROW_ASSIGN_OR_RAISE(const BatchPtr within, RowsWithin(range, rows));
        if (within->num_rows() < rows->num_rows())
          ARROW_RETURN_NOT_OK(Digest(*within).Value(&digested));
        counts_.lake_rows += within->num_rows();
        return digests.Add(RowDigests::kLake, digested.keys, std::move(digested.hashes));
      }));
  // A purge notes its keys before it deletes their rows.
  ARROW_ASSIGN_OR_RAISE(purged_, PurgedKeys::Read(*sink_->table()->store()));
  ARROW_RETURN_NOT_OK(digests.Join(std::bind_front(&Comparison::Judge, this)));
  Shuffle held(context_, context_.working_bytes / 32);
  ARROW_RETURN_NOT_OK(VisitDifferingLake(
      [&](const BatchPtr& rows, const Digested& digested) { return Hold(rows, digested, held); }));
  lake_rows_ = held.Take(0);
  return Status::OK();
}

bool Comparison::IsTolerated(const Difference& difference) const {
  const Difference::Kind kind = KindOf(difference);
  return kind == Difference::kNone || (kind == Difference::kExtra && tolerance_.keeps_rows) ||
         (kind == Difference::kMissing && tolerance_.lacks_rows) ||
         (kind == Difference::kShared && tolerance_.shares_keys);
}

Status Comparison::Judge(std::string_view key, const Difference& difference, bool has_changed) {
  const Difference::Kind kind = KindOf(difference);
  if (has_changed) {
    counts_.is_unsure |= is_keyless_ && std::max(difference.source.rows, difference.lake.rows) > 1;
  } else if (IsTolerated(difference)) {
    if (kind == Difference::kExtra)
      counts_.kept_rows += difference.lake.rows - difference.source.rows;
  } else if (kind == Difference::kMissing && (is_keyless_ ? !purged_.empty() : purged_.Has(key))) {
    // A keyless row cannot be told from one that was purged.
    counts_.purged_rows += difference.source.rows - difference.lake.rows;
  } else if (std::ssize(differences_) < MostDifferences(context_)) {
    differences_[key].lake = difference.lake;
  } else {
    return Status::CapacityError("over ", MostDifferences(context_), " keys differ");
  }
  return Status::OK();
}

Status Comparison::Confirm() {
  ARROW_RETURN_NOT_OK(sources_->Take());
  replacements_ = source_rows_.Take(0);
  absl::erase_if(differences_, [this](const auto& one) { return IsTolerated(one.second); });
  return Status::OK();
}

Status Comparison::Excuse(const arrow::RecordBatch& written) {
  if (!is_keyless_) {
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr keys, sink_->KeysOf(written));
    return ExcuseKeys(keys);
  }
  ARROW_ASSIGN_OR_RAISE(const Digested digested, Digest(written));
  return ExcuseKeys(digested.keys);
}

// Of a delete only the key is decoded, which is all that an old image is sure to have.
Status Comparison::Excuse(const RowChange& change) {
  for (const int32_t row : {change.before, change.after}) {
    if (row < 0) continue;
    ARROW_RETURN_NOT_OK(excuses_->Add(is_keyless_ ? RowChange{.block = change.block, .after = row}
                                                  : RowChange{change.block, row}));
  }
  return Status::OK();
}

Status Comparison::ExcuseKeys(const ArrayPtr& keys) {
  if (digests_) return digests_->Add(RowDigests::kChanged, keys, {});
  TextColumn own;
  for (int64_t row = 0; row < keys->length(); ++row) own.Add(AsStrings(keys).GetView(row));
  excused_.push_back(own.Finish());
  return Status::OK();
}

Status Comparison::Settle() {
  ARROW_RETURN_NOT_OK(excuses_->Take());
  for (const ArrayPtr& keys : std::exchange(excused_, {})) {
    for (int64_t row = 0; row < keys->length(); ++row) {
      const auto found = differences_.find(AsStrings(keys).GetView(row));
      if (found == differences_.end()) continue;
      counts_.is_unsure |=
          is_keyless_ && std::max(found->second.source.rows, found->second.lake.rows) > 1;
      differences_.erase(found);
    }
  }
  return Status::OK();
}

Status Comparison::VisitHeld(const Pieces& held, Operation operation, const Take& take) const {
  absl::flat_hash_map<std::string_view, int64_t> taken;
  for (const Piece& piece : held) {
    ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, piece.Load());
    ARROW_ASSIGN_OR_RAISE(const Digested digested, Digest(*rows));
    RowRuns runs;
    for (int32_t row = 0; row < rows->num_rows(); ++row) {
      const auto found = differences_.find(AsStrings(digested.keys).GetView(row));
      if (found == differences_.end()) continue;
      const Difference& difference = found->second;
      const Difference::Kind kind = KindOf(difference);
      const bool is_wanted = operation == Operation::kDelete
                                 ? kind == Difference::kExtra
                                 : kind == Difference::kMissing || kind == Difference::kAltered;
      const int64_t wanted =
          std::max<int64_t>(std::abs(difference.source.rows - difference.lake.rows), 1);
      if (is_wanted && taken[found->first]++ < wanted) AddRow(runs, 0, row);
    }
    if (runs.empty()) continue;
    ARROW_ASSIGN_OR_RAISE(BatchPtr chosen, Gather(rows, runs));
    if (operation == Operation::kDelete)
      ARROW_RETURN_NOT_OK(chosen->RemoveColumn(chosen->num_columns() - 1).Value(&chosen));
    ARROW_RETURN_NOT_OK(take(operation, chosen));
  }
  return Status::OK();
}

Status Comparison::VisitRepair(const Take& take) const {
  ARROW_RETURN_NOT_OK(VisitHeld(lake_rows_, Operation::kDelete, take));
  return VisitHeld(replacements_, Operation::kUpsert, take);
}

Result<std::set<std::string>> Comparison::ReadBack() const {
  absl::flat_hash_map<std::string, Difference::Side> stored;
  ARROW_RETURN_NOT_OK(VisitDifferingLake([&](const BatchPtr& rows, const Digested& digested) {
    for (int64_t row = 0; row < rows->num_rows(); ++row) {
      const std::string_view key = AsStrings(digested.keys).GetView(row);
      if (!differences_.contains(key)) continue;
      Difference::Side& side = stored[key];
      side = {side.rows + 1, digested.hashes[row]};
    }
    return Status::OK();
  }));
  std::set<std::string> differing;
  for (const auto& [key, difference] : differences_) {
    if (KindOf({difference.source, stored[key]}) != Difference::kNone) differing.insert(key);
  }
  return differing;
}

int64_t Comparison::Count(Difference::Kind kind) const {
  int64_t rows = 0;
  for (const auto& [key, difference] : differences_) {
    if (KindOf(difference) == kind)
      rows += is_keyless_ ? std::abs(difference.source.rows - difference.lake.rows) : 1;
  }
  return rows;
}

std::string Comparison::Summary() const {
  std::set<std::string> columns;
  for (const auto& [key, difference] : differences_) {
    for (int i = 0; i < difference.columns.size(); ++i) {
      if (difference.columns[i] != 0 && KindOf(difference) == Difference::kAltered)
        columns.insert(compared_->field(i)->name());
    }
  }
  std::vector<std::string> parts;
  for (const Difference::Kind kind :
       {Difference::kMissing, Difference::kExtra, Difference::kAltered, Difference::kDuplicate,
        Difference::kShared}) {
    const int64_t rows = Count(kind);
    if (rows == 0) continue;
    parts.push_back(absl::StrCat(rows, " ", Difference::NameOf(kind)));
    if (kind == Difference::kAltered && !columns.empty())
      absl::StrAppend(&parts.back(), " (in ", absl::StrJoin(columns, ", "), ")");
  }
  return absl::StrJoin(parts, ", ");
}

std::vector<std::string> Comparison::IgnoredColumns() const {
  std::vector<std::string> names = all_columns_->field_names();
  std::erase_if(names, [this](const std::string& name) {
    return compared_->GetFieldIndex(name) >= 0 || (is_keyless_ && name == sink_->table()->key()[0]);
  });
  return names;
}

}  // namespace cowl
