#include "sql/incremental/dataflow.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include "sql/engine/scan_function.h"

namespace cowl::incremental {
namespace {

Result<BatchPtr> ValuesAsArrow(duckdb::ClientContext& client, Chunk& rows) {
  Chunk values;
  Types types = rows.GetTypes();
  types.resize(WidthOf(rows));
  values.InitializeEmpty(types);
  for (size_t i = 0; i < types.size(); ++i) values.data[i].Reference(rows.data[i]);
  values.SetCardinality(rows);
  return ChunkToArrow(client, values);
}

// Makes changes of rows with weights.
class ResultRows : public Operator {
 public:
  using Deliver = std::function<void(const BatchPtr&, std::vector<RowKind>)>;

  // An update's old half is left out if the new one has the same values in `key`.
  ResultRows(Flow& flow, Types values, std::optional<std::vector<size_t>> key, Deliver deliver)
      : Operator(flow, std::move(values)), key_(std::move(key)), deliver_(std::move(deliver)) {}

  void Push(int, Chunk& rows) override {
    const int64_t* weights = TrailerOf(rows, kWeight);
    const int64_t* marks = TrailerOf(rows, kMark);
    duckdb::SelectionVector selected(STANDARD_VECTOR_SIZE);
    std::vector<RowKind> kinds;
    const auto flush = [&] {
      if (kinds.empty()) return;
      Chunk some;
      Select(rows, selected, kinds.size(), some);
      deliver_(OrThrow(ValuesAsArrow(client(), some)), std::exchange(kinds, {}));
    };
    const auto is_old_half = [&](size_t row) {
      return row + 1 < rows.size() && marks[row] == kHalfOfUpdate && weights[row] == -1 &&
             marks[row + 1] == kHalfOfUpdate && weights[row + 1] == 1;
    };
    // A filter may have left halves of two different updates side by side.
    const RowEncoder encoder(rows);
    const auto key_of = [&](const std::vector<size_t>& columns, size_t row) {
      std::string bytes;
      for (const size_t column : columns) encoder.Values(column, column + 1, row, bytes);
      return bytes;
    };
    for (size_t row = 0; row < rows.size(); ++row) {
      if (key_ && is_old_half(row) && key_of(*key_, row) == key_of(*key_, row + 1)) continue;
      const RowKind kind = is_old_half(row)                  ? RowKind::kBefore
                           : weights[row] < 0                ? RowKind::kDelete
                           : row > 0 && is_old_half(row - 1) ? RowKind::kAfter
                                                             : RowKind::kInsert;
      for (int64_t left = std::abs(weights[row]); left > 0; --left) {
        selected.set_index(kinds.size(), row);
        kinds.push_back(kind);
        if (kinds.size() == STANDARD_VECTOR_SIZE) flush();
      }
    }
    flush();
  }

 private:
  const std::optional<std::vector<size_t>> key_;
  const Deliver deliver_;
};

bool IsUniqueIn(const Relation& rows, const std::vector<size_t>& key) {
  return rows.unique && std::ranges::all_of(*rows.unique, [&](const Binding& column) {
           return std::ranges::count(key, rows.PlaceOf(column)) > 0;
         });
}

void Describe(const Operator& step, int depth, std::set<const Operator*>& seen, std::string& out) {
  const bool is_new = seen.insert(&step).second;
  if (!step.description.empty()) {
    absl::StrAppend(&out, std::string(2 * static_cast<size_t>(depth++), ' '), step.description,
                    is_new ? "\n" : " (as above)\n");
    if (!is_new) return;
  }
  for (const Operator* input : step.inputs()) Describe(*input, depth, seen, out);
}

}  // namespace

Dataflow::Dataflow(Flow flow, const std::string& sql, std::vector<SourceTraits> streams,
                   const ResultShape& shape)
    : flow_(std::move(flow)), planner_(flow_, sql, std::move(streams), shape.is_shown) {
  Step([&] {
    const Relation result = PlanResult(shape);
    updates_ = result.updates;
    Chunk none;
    none.Initialize(flow_.engine->client(), WithTrailers(result.last->types));
    std::vector<std::string> names = planner_.names();
    std::ranges::transform(names, names.begin(), WithoutFunctionPrefix);
    schema_ =
        OrThrow(OrThrow(ValuesAsArrow(flow_.engine->client(), none))->schema()->WithNames(names));
    auto out = std::make_unique<ResultRows>(
        flow_, result.last->types, shape.key,
        [this](const BatchPtr& rows, std::vector<RowKind> kinds) {
          deliver({arrow::RecordBatch::Make(schema_, rows->num_rows(), rows->columns()),
                   std::move(kinds)});
        });
    out->Follow(*result.last);
    planner_.operators.push_back(std::move(out));
  });
}

// Of the rows that share a key, the table has the last that has not been retracted, as in Flink.
Relation Dataflow::PlanResult(const ResultShape& shape) {
  Relation result = planner_.PlanQuery();
  if (result.updates && !shape.key && !shape.is_shown) {
    throw duckdb::NotImplementedException(
        "the result has updates and deletes, which need upserts into a table with a key");
  }
  if (!shape.key || IsUniqueIn(result, *shape.key)) return result;
  if (result.updates) return planner_.KeepLatest(result, *shape.key);
  return result.is_reordered ? planner_.InArrivalOrder(result) : result;
}

// DuckDB's functions may need a transaction, and its tables' snapshots last as long as one.
void Dataflow::Step(const std::function<void()>& work) {
  ThrowIfError(flow_.engine->Start("BEGIN").status());
  const absl::Cleanup end = [this] { std::ignore = flow_.engine->Start("ROLLBACK"); };
  flow_.now_ms = absl::ToUnixMillis(flow_.context().Now());
  for (const auto& step : planner_.operators) {
    if (auto* keeper = dynamic_cast<StatefulOperator*>(step.get())) keeper->ExpireOld();
  }
  work();
}

void Dataflow::Start() {
  if (std::exchange(has_started, true)) return;
  for (const auto& step : planner_.operators) step->Start();
}

void Dataflow::Take(InputRows& input, const BatchPtr& held) {
  Start();
  input.watermark.is_idle = false;
  VisitAsChunks(flow_.engine->client(), held, [&](Chunk& rows) {
    input.Take(rows);
    int64_t bytes = 0;
    for (const auto& step : planner_.operators) bytes += step->held_bytes();
    if (bytes <= flow_.budget_bytes()) return;
    input.watermark.time = std::max(input.watermark.time, input.last_mark);
    Settle();
  });
}

void Dataflow::Settle() {
  if (!has_started) return;
  flow_.next_due = Watermark::kEnd;
  for (const auto& step : planner_.operators) step->Settle();
}

void Dataflow::Clear() {
  for (const auto& step : planner_.operators) step->Clear();
}

std::string Dataflow::Explain() const {
  std::set<const Operator*> seen;
  std::string text;
  Describe(*planner_.operators.back(), 1, seen, text);
  return text;
}

std::string Dataflow::Layout() const {
  std::string text = absl::StrCat(flow_.tables);
  for (const auto& step : planner_.operators) {
    if (dynamic_cast<const StatefulOperator*>(step.get()) == nullptr) continue;
    const auto* input = dynamic_cast<const InputRows*>(step.get());
    text += ';';
    for (const Type& type : input != nullptr ? input->NeededTypes() : step->types)
      absl::StrAppend(&text, type.ToString(), ",");
    for (const int column : input != nullptr ? input->needed : std::set<int>())
      absl::StrAppend(&text, input->traits.schema->field(column)->name(), ",");
  }
  return text;
}

}  // namespace cowl::incremental
