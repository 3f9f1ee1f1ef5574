#include "stream/router.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "base/gather.h"
#include "format/meta_columns.h"
#include "write/evolution.h"
#include "write/writability.h"

namespace cowl {
namespace {

Result<BatchPtr> RowsAt(const BatchPtr& rows, const std::vector<int32_t>& indices) {
  RowRuns runs;
  for (const int32_t row : indices) AddRow(runs, 0, row);
  return Gather(rows, runs);
}

struct Step {
  int32_t origin;
  bool deletes;
  /// Among the upserts or the deletes.
  int32_t row;
  std::string_view key;
  int32_t partition_bucket;
};

void AddSteps(const Transform::Output& output, const PreparedRows& prepared, bool deletes,
              std::vector<Step>& steps) {
  for (int32_t row = 0; row < output.origins.size(); ++row)
    steps.push_back({output.origins[row], deletes, row, AsStrings(prepared.keys).GetView(row),
                     prepared.partition_buckets[row]});
}

}  // namespace

Result<std::unique_ptr<Router>> Router::Make(const SourceTraits& source,
                                             std::unique_ptr<Transform> transform,
                                             const Table& table, Operation operation,
                                             bool rebuilds) {
  using enum Operation;
  if (operation != kUpsert && operation != kInsert && operation != kBulkInsert)
    return Status::NotImplemented(
        "a stream upserts or inserts; it cannot overwrite, or only delete");
  ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(table.store()));
  ARROW_RETURN_NOT_OK(CheckWritable(*snapshot));
  auto self = std::make_unique<Router>();
  self->transform_ = std::move(transform);
  // What is wrong with no rows at all must not be blamed on a message.
  ARROW_ASSIGN_OR_RAISE(const BatchPtr none, arrow::RecordBatch::MakeEmpty(source.schema));
  ARROW_ASSIGN_OR_RAISE(const Transform::Output shaped, self->transform_->Apply(none));
  ARROW_ASSIGN_OR_RAISE(const TableSchema evolved,
                        rebuilds
                            ? ReplaceSchema(*snapshot, *shaped.rows->schema())
                            : EvolveSchema(snapshot, snapshot->schema(), *shaped.rows->schema()));
  self->schema_ = evolved.data;
  self->old_columns_ = (rebuilds ? evolved : snapshot->schema()).data->num_fields();
  self->operation_ = table.key().empty() && operation == kUpsert ? kInsert : operation;
  ARROW_ASSIGN_OR_RAISE(self->generator_, ChooseKeyGenerator(snapshot));
  Context& context = table.store()->context();
  if (const Status status = source.has_changes ? self->PlanDeletes(source, table) : Status::OK();
      !status.ok()) {
    if (!source.has_optional_deletes) return status;
    self->delete_columns_.clear();
    context.Notice(absl::StrCat("deletes are not passed on: ", status.message()));
  }
  if (self->operation_ == kUpsert && !table.partition().empty() && !self->finds_keys_anywhere_ &&
      snapshot->config().index != IndexType::kGlobal) {
    context.Notice(table.path() +
                   " has an index for each partition, so a key that comes with another partition "
                   "value makes a second row");
  }
  self->FindSinkFacts(source, table, *shaped.rows->schema());
  ARROW_RETURN_NOT_OK(self->Route({none}));
  for (int column = 0; source.is_log && column < source.schema->num_fields(); ++column)
    self->hides_values_ |= !self->facts_.MayShow(column);
  return self;
}

void Router::FindSinkFacts(const SourceTraits& source, const Table& table,
                           const arrow::Schema& output) {
  facts_ = {.path = table.path(),
            .key = table.key(),
            .locators = table.partition(),
            .counts_keys = table.store()->opened.index != IndexType::kBucket,
            .copies = arrow::FieldVector(source.schema->num_fields()),
            .has_every_row = transform_->KeepsEveryRow()};
  facts_.locators.insert(facts_.locators.end(), table.ordering().begin(), table.ordering().end());
  for (const FieldPtr& column : schema_->fields()) {
    const std::optional<std::set<int>> inputs = transform_->SourcesOf(column->name());
    if (inputs) facts_.inputs[column->name()] = *inputs;
    facts_.has_opaque_columns |= !inputs && FindField(output.fields(), column->name()) >= 0;
    const std::set<int> sources = inputs.value_or(std::set<int>());
    if (std::ranges::count(table.key(), column->name()) > 0)
      facts_.key_sources.insert(sources.begin(), sources.end());
    if (transform_->IsCopy(column->name())) facts_.copies[*sources.begin()] = column;
  }
  toast_cache_.emplace(
      table.store()->context(), [&table] { return Scan::Make(table); }, facts_.copies,
      [this](const BatchPtr& rows) { return RecordKeys(rows); });
}

template <typename T>
Result<T> Router::Discreetly(Result<T> transformed) const {
  if (!hides_values_ || !IsRowFault(transformed.status())) return transformed;
  return Status::Invalid(
      "the query fails on this row, for a cause that is withheld as it may quote a value that the "
      "table does not get; look for a cast or a function that cannot take the row");
}

Result<ArrayPtr> Router::RecordKeys(const BatchPtr& rows) {
  ARROW_ASSIGN_OR_RAISE(
      const BatchPtr found,
      Discreetly(transform_->ApplyToAll(rows, ColumnsOfPaths(generator_.config().key_fields))));
  return KeysOf(*found);
}

Result<ArrayPtr> Router::KeysOf(const arrow::RecordBatch& rows) const {
  PartitionBuckets partition_buckets;
  ARROW_ASSIGN_OR_RAISE(const PreparedRows prepared,
                        Prepare(rows, /*deleting=*/true, partition_buckets));
  return prepared.keys;
}

Status Router::PlanDeletes(const SourceTraits& source, const Table& table) {
  if (operation_ != Operation::kUpsert) {
    return Status::NotImplemented(
        source.name, " has updates and deletes, which need upserts into a table with a key");
  }
  for (const std::string& name : table.key()) {
    if (name != ColumnOfPath(name)) {
      return Status::NotImplemented(source.name, " has updates and deletes, so the key `", name,
                                    "` cannot be nested; key the table by a column");
    }
    const auto sources = transform_->SourcesOf(name);
    const auto is_keys = [&](int column) {
      return source.key.empty() ||
             std::ranges::count(source.key, source.schema->field(column)->name()) > 0;
    };
    if (!sources || !std::ranges::all_of(*sources, is_keys)) {
      return Status::NotImplemented(
          source.name, " has updates and deletes, so the key column `", name,
          "` must be made of its ",
          source.key.empty() ? "columns" : "key (" + absl::StrJoin(source.key, ", ") + ")",
          " alone");
    }
    delete_columns_.push_back(name);
  }
  const auto is_known = [&](const std::string& name) {
    return transform_->SourcesOf(ColumnOfPath(name)).has_value();
  };
  const auto add = [&](const std::string& path) {
    const std::string name = ColumnOfPath(path);
    if (is_known(name) && std::ranges::count(delete_columns_, name) == 0)
      delete_columns_.push_back(name);
  };
  const TableConfig& config = generator_.config();
  finds_keys_anywhere_ = !table.partition().empty() &&
                         (config.index == IndexType::kGlobal || source.has_bare_deletes ||
                          !std::ranges::all_of(table.partition(), is_known));
  if (!finds_keys_anywhere_) std::ranges::for_each(table.partition(), add);
  if (!source.is_log) std::ranges::for_each(config.merge.ordering, add);
  if (!config.merge.ordering.empty()) {
    table.store()->context().Notice(absl::StrCat(table.path(), " is ordered by ",
                                                 absl::StrJoin(config.merge.ordering, ", "),
                                                 ", so a change with a lower value is ignored; ",
                                                 "for the source's order, make the table with ",
                                                 option::kMergeMode, " = COMMIT_TIME_ORDERING"));
  }
  return Status::OK();
}

Result<PreparedRows> Router::Prepare(const arrow::RecordBatch& rows, bool deleting,
                                     PartitionBuckets& partition_buckets) const {
  ARROW_ASSIGN_OR_RAISE(
      const RowPreparer preparer,
      RowPreparer::Make(generator_, schema_, old_columns_, *rows.schema(), deleting));
  return preparer.Prepare(rows, partition_buckets);
}

Result<Transform::Output> Router::FindDeletes(const Changes& changes,
                                              const std::vector<int32_t>& written) {
  std::vector<int32_t> gone;
  std::ranges::set_difference(FirstNumbers(changes.rows->num_rows()), written,
                              std::back_inserter(gone));
  if (gone.empty()) return Transform::Output();
  ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, RowsAt(changes.rows, gone));
  ARROW_ASSIGN_OR_RAISE(const BatchPtr found,
                        Discreetly(transform_->ApplyToAll(rows, delete_columns_)));
  Transform::Output deletes;
  std::vector<int32_t> kept;
  for (int32_t row = 0; row < gone.size(); ++row) {
    // The query may have dropped the row just because it has no key.
    if (changes.kinds[gone[row]] != RowKind::kDelete && found->column(0)->IsNull(row)) continue;
    kept.push_back(row);
    deletes.origins.push_back(gone[row]);
  }
  ARROW_ASSIGN_OR_RAISE(deletes.rows, RowsAt(found, kept));
  return deletes;
}

Result<Writes> Router::Route(Changes changes) {
  ARROW_RETURN_NOT_OK(toast_cache_->Fill(changes));
  ARROW_ASSIGN_OR_RAISE(Writes writes, ToWrites(changes));
  int64_t written = 0;
  for (const auto& [operation, rows] : writes) written += rows->num_rows();
  ARROW_RETURN_NOT_OK(toast_cache_->Remember(changes, written));
  if (changes.truncates)
    writes.emplace(writes.begin(), Operation::kOverwriteTable, changes.rows->Slice(0, 0));
  return writes;
}

Result<Writes> Router::ToWrites(const Changes& changes) {
  std::vector<int32_t> live = FirstNumbers(changes.rows->num_rows());
  std::erase_if(live, [&](int32_t row) { return IsRetraction(changes.kinds[row]); });
  ARROW_ASSIGN_OR_RAISE(const BatchPtr input, RowsAt(changes.rows, live));
  ARROW_ASSIGN_OR_RAISE(Transform::Output upserts, Discreetly(transform_->Apply(input)));
  PartitionBuckets partition_buckets;
  ARROW_ASSIGN_OR_RAISE(const PreparedRows prepared,
                        Prepare(*upserts.rows, /*deleting=*/false, partition_buckets));
  if (operation_ != Operation::kUpsert &&
      std::ranges::count(prepared.flags, 0) != prepared.flags.size())
    return Status::Invalid("it has ", kIsDeleted,
                           "=true, which takes an upsert on a table with a key");
  if (delete_columns_.empty()) return Writes{{operation_, upserts.rows}};

  for (int32_t& origin : upserts.origins) origin = live[origin];
  ARROW_ASSIGN_OR_RAISE(const Transform::Output deletes, FindDeletes(changes, upserts.origins));
  if (deletes.origins.empty()) return Writes{{operation_, upserts.rows}};
  ARROW_ASSIGN_OR_RAISE(const PreparedRows doomed,
                        Prepare(*deletes.rows, /*deleting=*/true, partition_buckets));
  std::vector<Step> steps;
  AddSteps(upserts, prepared, /*deletes=*/false, steps);
  AddSteps(deletes, doomed, /*deletes=*/true, steps);
  std::ranges::stable_sort(steps, {}, &Step::origin);

  // Upserts and deletes take turns, and a key's change goes in the first turn that keeps its order.
  std::vector<std::vector<int32_t>> turns;
  absl::flat_hash_map<std::string_view, size_t> turn_of_key;
  for (size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    const bool is_replaced =
        changes.kinds[step.origin] == RowKind::kBefore && i + 1 < steps.size() &&
        steps[i + 1].key == step.key &&
        (finds_keys_anywhere_ || steps[i + 1].partition_bucket == step.partition_bucket);
    if (is_replaced) continue;
    size_t& turn = turn_of_key[step.key];
    if ((turn % 2 == 1) != step.deletes) ++turn;
    turns.resize(std::max(turns.size(), turn + 1));
    turns[turn].push_back(step.row);
  }
  Writes writes;
  for (size_t turn = 0; turn < turns.size(); ++turn) {
    if (turns[turn].empty()) continue;
    ARROW_ASSIGN_OR_RAISE(BatchPtr rows,
                          RowsAt(turn % 2 == 1 ? deletes.rows : upserts.rows, turns[turn]));
    writes.emplace_back(turn % 2 == 1 ? Operation::kDelete : operation_, std::move(rows));
  }
  return writes;
}

}  // namespace cowl
