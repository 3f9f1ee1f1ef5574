#include "sql/engine/scan_function.h"

#include <arrow/api.h>
#include <arrow/c/bridge.h>
#include <duckdb/function/table/arrow.hpp>

#include "sql/engine/filter_pushdown.h"

namespace cowl {
namespace {

using duckdb::ClientContext;
using duckdb::idx_t;
using duckdb::make_uniq;
using duckdb::unique_ptr;

struct FunctionInfo : duckdb::TableFunctionInfo {
  std::shared_ptr<Runtime> runtime;
  ScanBinder binder;
};

struct BoundScan : duckdb::TableFunctionData {
  unique_ptr<duckdb::FunctionData> Copy() const override { return make_uniq<BoundScan>(*this); }
  // A prepared statement would go on seeing the table as it was.
  bool SupportStatementCache() const override { return false; }

  std::shared_ptr<Runtime> runtime;
  std::shared_ptr<Scan> scan;
  std::vector<Filter> filters;
  /// Listing is not free, and the optimizer asks more than once.
  mutable std::optional<Result<int64_t>> estimate;
};

struct SharedState : duckdb::GlobalTableFunctionState {
  idx_t MaxThreads() const override { return std::max<idx_t>(tasks.size(), 1); }

  std::vector<ScanTask> tasks;
  std::atomic<size_t> next_task = 0;
  std::atomic<size_t> tasks_done = 0;
  duckdb::ArrowTableSchema columns;
  /// Where each column that is read goes in the output, which may also have virtual ones.
  std::vector<idx_t> places;
};

struct ThreadState : duckdb::LocalTableFunctionState {
  explicit ThreadState(ClientContext& client)
      : arrow(make_uniq<duckdb::ArrowArrayWrapper>(), client) {}

  size_t task = 0;
  std::shared_ptr<arrow::RecordBatchReader> reader;
  duckdb::ArrowScanLocalState arrow;
  duckdb::DataChunk converted;
};

void Describe(ClientContext& client, const arrow::Schema& schema,
              duckdb::ArrowTableSchema& columns) {
  duckdb::ArrowSchemaWrapper exported;
  ThrowIfError(arrow::ExportSchema(schema, &exported.arrow_schema));
  duckdb::ArrowTableFunction::PopulateArrowTableSchema(client, columns, exported.arrow_schema);
}

template <typename T>
T ReadOrThrow(Result<T> read) {
  if (KindOf(read.status()) == ErrorKind::kOther)
    ThrowIfError(WithKind(read.status(), ErrorKind::kUnreadableTable));
  return OrThrow(std::move(read));
}

unique_ptr<duckdb::FunctionData> Bind(ClientContext& client, duckdb::TableFunctionBindInput& input,
                                      duckdb::vector<duckdb::LogicalType>& types,
                                      duckdb::vector<std::string>& names) {
  const auto& info = input.info->Cast<FunctionInfo>();
  auto bound = make_uniq<BoundScan>();
  bound->runtime = info.runtime;
  bound->scan = OrThrow(info.binder(input));
  duckdb::ArrowTableSchema columns;
  Describe(client, *bound->scan->schema(), columns);
  types = columns.GetTypes();
  names = columns.GetNames();
  return bound;
}

// The conditions stay with DuckDB, which applies them; the scan only prunes by them.
void PushDown(ClientContext& client, duckdb::LogicalGet& get, duckdb::FunctionData* data,
              duckdb::vector<unique_ptr<duckdb::Expression>>& conditions) {
  auto& bound = data->Cast<BoundScan>();
  bound.filters.clear();
  for (const auto& condition : conditions) {
    AddImpliedFilters(client, get, *bound.scan->schema(), *condition, bound.filters);
  }
}

unique_ptr<duckdb::GlobalTableFunctionState> PlanTasks(ClientContext& client,
                                                       duckdb::TableFunctionInitInput& input) {
  const auto& bound = input.bind_data->Cast<BoundScan>();
  const arrow::Schema& schema = *bound.scan->schema();
  auto state = make_uniq<SharedState>();
  ScanRequest request{std::vector<std::string>(), bound.filters, /*prune_only=*/true};
  arrow::FieldVector fields;
  for (idx_t place = 0; place < input.column_ids.size(); ++place) {
    if (input.column_ids[place] >= schema.num_fields()) continue;
    fields.push_back(schema.field(input.column_ids[place]));
    request.columns->push_back(fields.back()->name());
    state->places.push_back(place);
  }
  Describe(client, arrow::Schema(fields), state->columns);
  state->tasks = ReadOrThrow(bound.scan->Plan(request));
  return state;
}

unique_ptr<duckdb::LocalTableFunctionState> StartThread(duckdb::ExecutionContext& context,
                                                        duckdb::TableFunctionInitInput&,
                                                        duckdb::GlobalTableFunctionState* global) {
  auto& shared = global->Cast<SharedState>();
  auto state = make_uniq<ThreadState>(context.client);
  if (!shared.places.empty())
    state->converted.Initialize(context.client, shared.columns.GetTypes());
  return state;
}

bool HasOffset(const std::shared_ptr<arrow::ArrayData>& data) {
  return data->offset != 0 || std::ranges::any_of(data->child_data, HasOffset);
}

// DuckDB takes the wrong rows from a struct within a sliced struct.
BatchPtr WithoutNestedOffsets(const BatchPtr& batch) {
  arrow::ArrayVector columns = batch->columns();
  for (ArrayPtr& column : columns) {
    if (arrow::is_nested(column->type_id()) && HasOffset(column->data())) {
      column = OrThrow(arrow::Concatenate({column}));
    }
  }
  return arrow::RecordBatch::Make(batch->schema(), batch->num_rows(), std::move(columns));
}

void BeginBatch(const BatchPtr& batch, duckdb::ArrowScanLocalState& state) {
  state.Reset();
  state.chunk = duckdb::make_shared_ptr<duckdb::ArrowArrayWrapper>();
  ThrowIfError(arrow::ExportRecordBatch(*WithoutNestedOffsets(batch), &state.chunk->arrow_array));
}

bool NextBatch(const BoundScan& bound, SharedState& shared, ThreadState& state) {
  while (true) {
    if (!state.reader) {
      const size_t task = shared.next_task++;
      if (task >= shared.tasks.size()) return false;
      state.task = task;
      state.reader = ReadOrThrow(shared.tasks[task]());
    }
    const BatchPtr batch = ReadOrThrow(state.reader->Next());
    if (!batch) {
      state.reader.reset();
      bound.runtime->context().Report("reading", ++shared.tasks_done, shared.tasks.size());
    } else if (batch->num_rows() > 0) {
      BeginBatch(batch, state.arrow);
      return true;
    }
  }
}

void Produce(ClientContext&, duckdb::TableFunctionInput& input, duckdb::DataChunk& output) {
  auto& shared = input.global_state->Cast<SharedState>();
  auto& state = input.local_state->Cast<ThreadState>();
  const auto left = [&] {
    return state.arrow.chunk->arrow_array.length - state.arrow.chunk_offset;
  };
  if (left() == 0 && !NextBatch(input.bind_data->Cast<BoundScan>(), shared, state)) return;
  const idx_t rows = std::min<idx_t>(left(), STANDARD_VECTOR_SIZE);
  for (duckdb::Vector& column : output.data) column.Reference(duckdb::Value(column.GetType()));
  if (!shared.places.empty()) {
    state.converted.Reset();
    state.converted.SetCardinality(rows);
    duckdb::ArrowTableFunction::ArrowToDuckDB(state.arrow, shared.columns.GetColumns(),
                                              state.converted);
  }
  for (idx_t i = 0; i < shared.places.size(); ++i) {
    output.data[shared.places[i]].Reference(state.converted.data[i]);
  }
  output.SetCardinality(rows);
  state.arrow.chunk_offset += rows;
}

class BatchScan : public Scan {
 public:
  BatchScan(SchemaPtr schema, int64_t rows, int64_t count,
            std::function<Result<BatchPtr>(int64_t)> batch)
      : schema_(std::move(schema)), rows_(rows), count_(count), batch_(std::move(batch)) {}

  const SchemaPtr& schema() const override { return schema_; }
  Result<int64_t> EstimateRows() const override { return rows_; }

  Result<std::vector<ScanTask>> Plan(const ScanRequest& request) const override {
    std::vector<int> columns;
    for (const std::string& name : request.columns.value_or(schema_->field_names())) {
      columns.push_back(schema_->GetFieldIndex(name));
    }
    std::vector<ScanTask> tasks;
    tasks.reserve(count_);
    for (int64_t i = 0; i < count_; ++i) {
      tasks.emplace_back(
          [batch = batch_, columns, i]() -> Result<std::shared_ptr<arrow::RecordBatchReader>> {
            ARROW_ASSIGN_OR_RAISE(BatchPtr rows, batch(i));
            ARROW_ASSIGN_OR_RAISE(rows, rows->SelectColumns(columns));
            return arrow::RecordBatchReader::Make({rows});
          });
    }
    return tasks;
  }

 private:
  SchemaPtr schema_;
  int64_t rows_;
  int64_t count_;
  std::function<Result<BatchPtr>(int64_t)> batch_;
};

}  // namespace

duckdb::TableFunction MakeScanFunction(const std::string& name,
                                       const duckdb::vector<duckdb::LogicalType>& arguments,
                                       std::shared_ptr<Runtime> runtime, ScanBinder binder) {
  duckdb::TableFunction function(name, arguments, Produce, Bind, PlanTasks, StartThread);
  auto info = duckdb::make_shared_ptr<FunctionInfo>();
  info->runtime = std::move(runtime);
  info->binder = std::move(binder);
  function.function_info = info;
  function.projection_pushdown = true;
  function.pushdown_complex_filter = PushDown;
  // Otherwise DuckDB takes two calls with the same arguments for one, whatever they prune.
  function.verify_serialization = false;
  function.cardinality = [](ClientContext&, const duckdb::FunctionData* data) {
    // An estimate that fails is no reason to fail a query that may not touch the damage.
    const auto& bound = data->Cast<BoundScan>();
    if (!bound.estimate) bound.estimate = bound.scan->EstimateRows();
    const Result<int64_t>& rows = *bound.estimate;
    return rows.ok() ? make_uniq<duckdb::NodeStatistics>(*rows) : nullptr;
  };
  function.get_partition_data = [](ClientContext&, duckdb::TableFunctionGetPartitionInput& input) {
    return duckdb::OperatorPartitionData(input.local_state->Cast<ThreadState>().task);
  };
  // Lets count(*) read no column at all.
  function.get_virtual_columns = [](ClientContext&, duckdb::optional_ptr<duckdb::FunctionData>) {
    duckdb::virtual_column_map_t columns;
    columns.emplace(duckdb::COLUMN_IDENTIFIER_EMPTY,
                    duckdb::TableColumn("", duckdb::LogicalType::BOOLEAN));
    return columns;
  };
  return function;
}

std::shared_ptr<Scan>* BoundScanOf(duckdb::LogicalGet& get) {
  return get.function.function == Produce ? &get.bind_data->Cast<BoundScan>().scan : nullptr;
}

std::shared_ptr<Scan> ScanOfBatches(SchemaPtr schema, int64_t rows, int64_t count,
                                    std::function<Result<BatchPtr>(int64_t)> batch) {
  return std::make_shared<BatchScan>(std::move(schema), rows, count, std::move(batch));
}

void VisitAsChunks(ClientContext& client, const BatchPtr& rows,
                   const std::function<void(duckdb::DataChunk&)>& visit) {
  duckdb::ArrowTableSchema columns;
  Describe(client, *rows->schema(), columns);
  ThreadState state(client);
  state.converted.Initialize(client, columns.GetTypes());
  BeginBatch(rows, state.arrow);
  while (state.arrow.chunk_offset < rows->num_rows()) {
    const idx_t count =
        std::min<idx_t>(rows->num_rows() - state.arrow.chunk_offset, STANDARD_VECTOR_SIZE);
    state.converted.Reset();
    state.converted.SetCardinality(count);
    duckdb::ArrowTableFunction::ArrowToDuckDB(state.arrow, columns.GetColumns(), state.converted);
    state.arrow.chunk_offset += count;
    visit(state.converted);
  }
}

std::shared_ptr<Scan> ScanOfBatch(const BatchPtr& rows) {
  return ScanOfBatches(rows->schema(), rows->num_rows(), 1, [rows](int64_t) { return rows; });
}

}  // namespace cowl
