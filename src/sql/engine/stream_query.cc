// DuckDB's plan, before it is optimized, is rewritten to carry each row's number to the result.
#include "sql/engine/stream_query.h"

#include <absl/strings/str_replace.h>
#include <arrow/api.h>
#include <duckdb/parser/parser.hpp>
#include <duckdb/parser/statement/logical_plan_statement.hpp>
#include <duckdb/planner/expression/bound_columnref_expression.hpp>
#include <duckdb/planner/expression/bound_constant_expression.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include <duckdb/planner/operator/logical_comparison_join.hpp>
#include <duckdb/planner/operator/logical_cteref.hpp>
#include <duckdb/planner/operator/logical_get.hpp>
#include <duckdb/planner/operator/logical_join.hpp>
#include <duckdb/planner/operator/logical_limit.hpp>
#include <duckdb/planner/operator/logical_materialized_cte.hpp>
#include <duckdb/planner/operator/logical_projection.hpp>
#include <duckdb/planner/planner.hpp>

#include "base/columns.h"
#include "base/gather.h"
#include "sql/engine/lookups.h"
#include "sql/engine/scan_function.h"

namespace cowl {
namespace {

using duckdb::ColumnBinding;
using duckdb::LogicalOperatorType;
using PlanPtr = duckdb::unique_ptr<duckdb::LogicalOperator>;
using Origins = std::vector<std::optional<StreamQuery::Origin>>;

Status NotOverAStream(std::string_view what) {
  return Status::NotImplemented(what, " needs state");
}

// A join's condition that a column of the stream equal one of a table's.
struct Lookup {
  ScannedColumn column;
  int stream_column;
};

class PlanRewriter {
 public:
  PlanRewriter(duckdb::Binder& binder, bool keeps_all) : binder_(binder), keeps_all_(keeps_all) {}

  /// Gives the plan a last column of row numbers. Unset if it holds no stream.
  Result<std::optional<Origins>> Number(PlanPtr& plan, const std::vector<int>* only = nullptr) {
    plan->ResolveOperatorTypes();
    const auto types = plan->types;
    const auto bindings = plan->GetColumnBindings();
    ARROW_ASSIGN_OR_RAISE(const bool has_stream, Walk(plan));
    if (!has_stream) return std::nullopt;
    Origins origins;
    duckdb::vector<duckdb::unique_ptr<duckdb::Expression>> columns;
    for (int i = 0; i < bindings.size(); ++i) {
      columns.push_back(duckdb::make_uniq<duckdb::BoundColumnRefExpression>(types[i], bindings[i]));
      origins.push_back(Trace(columns.back()));
      if (only != nullptr && std::ranges::count(*only, i) == 0) MakeNull(columns.back());
    }
    columns.push_back(RowNumber());
    auto top = duckdb::make_uniq<duckdb::LogicalProjection>(binder_.GenerateTableIndex(),
                                                            std::move(columns));
    top->AddChild(std::move(plan));
    plan = std::move(top);
    return origins;
  }

  bool keeps_every_row = true;
  std::optional<int64_t> limit;
  std::vector<Lookup> lookups;

 private:
  duckdb::unique_ptr<duckdb::Expression> RowNumber() const {
    return duckdb::make_uniq<duckdb::BoundColumnRefExpression>(duckdb::LogicalType::INTEGER, row_);
  }

  static void MakeNull(duckdb::unique_ptr<duckdb::Expression>& expression) {
    expression =
        duckdb::make_uniq<duckdb::BoundConstantExpression>(duckdb::Value(expression->return_type));
  }

  std::optional<StreamQuery::Origin> Trace(
      duckdb::unique_ptr<duckdb::Expression>& expression) const {
    StreamQuery::Origin origin{.is_copy = true};
    bool is_known = expression->IsConsistent();
    duckdb::ExpressionIterator::EnumerateExpression(expression, [&](duckdb::Expression& part) {
      const bool is_column = part.GetExpressionClass() == duckdb::ExpressionClass::BOUND_COLUMN_REF;
      const auto found = is_column
                             ? origins_.find(part.Cast<duckdb::BoundColumnRefExpression>().binding)
                             : origins_.end();
      origin.is_copy &= found != origins_.end() && found->second.is_copy;
      is_known &= !is_column || found != origins_.end();
      if (found != origins_.end())
        origin.sources.insert(found->second.sources.begin(), found->second.sources.end());
    });
    if (is_known) return origin;
    if (keeps_all_) MakeNull(expression);
    return std::nullopt;
  }

  bool VisitGet(duckdb::LogicalGet& get) {
    if (get.function.name != kStreamFunction) return false;
    const duckdb::idx_t last = get.names.size() - 1;
    const auto& ids = get.GetColumnIds();
    if (std::ranges::none_of(ids, [&](const auto& id) { return id.GetPrimaryIndex() == last; }))
      get.AddColumnId(last);
    for (size_t i = 0; i < ids.size(); ++i) {
      const duckdb::idx_t column = ids[i].GetPrimaryIndex();
      if (column < last) origins_[{get.table_index, i}] = {{static_cast<int>(column)}, true};
      if (column == last) row_ = {get.table_index, i};
    }
    return true;
  }

  bool VisitReference(duckdb::LogicalCTERef& reference) {
    const auto found = named_.find(reference.cte_index);
    if (found == named_.end()) return false;
    for (size_t i = 0; i < found->second.size(); ++i) {
      if (const auto& origin = found->second[i]) origins_[{reference.table_index, i}] = *origin;
    }
    row_ = {reference.table_index, reference.chunk_types.size()};
    reference.chunk_types.emplace_back(duckdb::LogicalType::INTEGER);
    reference.bound_columns.emplace_back(kStreamRow);
    return true;
  }

  void VisitProjection(duckdb::LogicalProjection& projection) {
    auto& expressions = projection.expressions;
    for (size_t i = 0; i < expressions.size(); ++i) {
      if (auto origin = Trace(expressions[i]))
        origins_[{projection.table_index, i}] = *std::move(origin);
    }
    expressions.push_back(RowNumber());
    row_ = {projection.table_index, expressions.size() - 1};
  }

  // A MARK join is left out, since its result depends on the table's nulls too.
  void NoteLookup(duckdb::LogicalComparisonJoin& join, size_t side) {
    for (const duckdb::JoinCondition& condition : join.conditions) {
      if (condition.comparison != duckdb::ExpressionType::COMPARE_EQUAL ||
          join.join_type == duckdb::JoinType::MARK)
        continue;
      const auto own = CopiedColumn(side == 0 ? *condition.left : *condition.right);
      const auto origin = own ? origins_.find(*own) : origins_.end();
      if (origin == origins_.end() || !origin->second.is_copy) continue;
      const auto column = FindScannedColumn(*join.children[1 - side],
                                            side == 0 ? *condition.right : *condition.left);
      if (!column) continue;
      lookups.push_back({*column, *origin->second.sources.begin()});
      return;
    }
  }

  Status VisitAbove(PlanPtr& plan, size_t side) {
    using enum LogicalOperatorType;
    switch (plan->type) {
      case LOGICAL_PROJECTION:
        VisitProjection(plan->Cast<duckdb::LogicalProjection>());
        return Status::OK();
      case LOGICAL_LIMIT: {
        const auto& node = plan->Cast<duckdb::LogicalLimit>();
        if (limit || node.limit_val.Type() != duckdb::LimitNodeType::CONSTANT_VALUE ||
            node.offset_val.Type() != duckdb::LimitNodeType::UNSET)
          return NotOverAStream("this LIMIT");
        limit = node.limit_val.GetConstantValue();
        plan = std::move(plan->children[0]);
        return Status::OK();
      }
      case LOGICAL_COMPARISON_JOIN:
      case LOGICAL_ANY_JOIN:
      case LOGICAL_DELIM_JOIN:
      case LOGICAL_ASOF_JOIN:
        if (!LooksUp(*plan, side))
          return NotOverAStream("a join that keeps the other table's rows");
        if (plan->type == LOGICAL_COMPARISON_JOIN && !keeps_all_)
          NoteLookup(plan->Cast<duckdb::LogicalComparisonJoin>(), side);
        [[fallthrough]];
      case LOGICAL_FILTER:
      case LOGICAL_UNNEST:
      case LOGICAL_CROSS_PRODUCT:
        if (limit) return NotOverAStream("LIMIT in a subquery");
        keeps_every_row = false;
        if (keeps_all_) plan = std::move(plan->children[side]);
        return Status::OK();
      case LOGICAL_WINDOW:
        // DuckDB numbers the rows itself before it joins each to its own list.
        if (plan->expressions.size() == 1 && plan->expressions[0]->GetAlias() == "delim_index")
          return Status::OK();
        return NotOverAStream("WINDOW");
      case LOGICAL_AGGREGATE_AND_GROUP_BY:
        return NotOverAStream("GROUP BY or an aggregate");
      default:
        return NotOverAStream(
            absl::StrReplaceAll(duckdb::LogicalOperatorToString(plan->type), {{"_", " "}}));
    }
  }

  // Returns whether it holds the stream.
  Result<bool> Walk(PlanPtr& plan) {
    using enum LogicalOperatorType;
    if (plan->type == LOGICAL_GET && plan->children.empty())
      return VisitGet(plan->Cast<duckdb::LogicalGet>());
    if (plan->type == LOGICAL_CTE_REF) return VisitReference(plan->Cast<duckdb::LogicalCTERef>());
    if (plan->type == LOGICAL_MATERIALIZED_CTE) {
      auto& named = plan->Cast<duckdb::LogicalMaterializedCTE>();
      ARROW_ASSIGN_OR_RAISE(const auto origins, Number(plan->children[0]));
      if (origins) named_[named.table_index] = *origins;
      if (origins) ++named.column_count;
      return Walk(plan->children[1]);
    }
    std::optional<size_t> side;
    for (size_t i = 0; i < plan->children.size(); ++i) {
      ARROW_ASSIGN_OR_RAISE(const bool has_stream, Walk(plan->children[i]));
      if (has_stream && side)
        return NotOverAStream("a join or a UNION with a stream on both sides");
      if (has_stream) side = i;
    }
    if (side) ARROW_RETURN_NOT_OK(VisitAbove(plan, *side));
    return side.has_value();
  }

  duckdb::Binder& binder_;
  const bool keeps_all_;
  duckdb::column_binding_map_t<StreamQuery::Origin> origins_;
  /// Of the WITH queries that hold the stream.
  std::map<duckdb::idx_t, Origins> named_;
  ColumnBinding row_;
};

}  // namespace

SchemaPtr WithRowNumbers(const arrow::Schema& schema) {
  arrow::FieldVector fields = schema.fields();
  fields.push_back(arrow::field(kStreamRow, arrow::int32()));
  return arrow::schema(fields);
}

Result<std::unique_ptr<StreamQuery>> StreamQuery::Make(
    std::shared_ptr<Engine> engine, std::string sql, const SchemaPtr& input,
    std::function<void(std::shared_ptr<Scan>)> offer) {
  auto self = std::make_unique<StreamQuery>();
  self->engine_ = std::move(engine);
  self->sql_ = std::move(sql);
  self->offer_ = std::move(offer);
  ARROW_ASSIGN_OR_RAISE(const BatchPtr none, arrow::RecordBatch::MakeEmpty(input));
  ARROW_ASSIGN_OR_RAISE(const Transform::Output output, self->Run(none, nullptr));
  self->schema_ = output.rows->schema();
  return self;
}

Result<Transform::Output> StreamQuery::Run(const BatchPtr& rows, const std::vector<int>* only) {
  ARROW_ASSIGN_OR_RAISE(
      const BatchPtr numbered,
      rows->AddColumn(rows->num_columns(), kStreamRow, ToArray(FirstNumbers(rows->num_rows()))));
  offer_(ScanOfBatch(numbered));
  duckdb::Planner planner(engine_->client());
  ARROW_RETURN_NOT_OK(CatchingDuckDb([&]() -> Status {
    duckdb::Parser parser;
    parser.ParseQuery(sql_);
    if (parser.statements.size() != 1 ||
        parser.statements[0]->type != duckdb::StatementType::SELECT_STATEMENT)
      return NotOverAStream("this statement");
    engine_->client().RunFunctionInTransaction(
        [&] { planner.CreatePlan(std::move(parser.statements[0])); });
    PlanRewriter rewriter(*planner.binder, only != nullptr);
    ARROW_ASSIGN_OR_RAISE(const auto origins, rewriter.Number(planner.plan, only));
    if (!origins) return NotOverAStream("this query");
    planner.plan->ResolveOperatorTypes();
    for (const auto& [column, stream_column] : rewriter.lookups) {
      const auto [get, table_column] = column;
      std::shared_ptr<Scan>& scan = *BoundScanOf(*get);
      JoinedTable& table =
          joined_.try_emplace(get->table_index, engine_->runtime()->context()).first->second;
      scan = table.Narrow(scan, table_column, rows->column(stream_column));
    }
    origins_ = *origins;
    keeps_every_row_ = rewriter.keeps_every_row;
    limit_ = rewriter.limit;
    return Status::OK();
  }));
  ARROW_ASSIGN_OR_RAISE(
      auto started,
      engine_->Start(duckdb::make_uniq<duckdb::LogicalPlanStatement>(std::move(planner.plan))));
  for (size_t i = 0; i < planner.names.size(); ++i)
    started->names[i] = WithoutFunctionPrefix(planner.names[i]);
  ARROW_ASSIGN_OR_RAISE(const auto reader, StreamAsArrow(engine_, std::move(started)));
  ARROW_ASSIGN_OR_RAISE(const auto batches, reader->ToRecordBatches());

  // A join may have put them in another order.
  const int last = reader->schema()->num_fields() - 1;
  std::vector<std::array<int32_t, 3>> places;
  for (int32_t batch = 0; batch < batches.size(); ++batch) {
    const auto* numbers = batches[batch]->column_data(last)->GetValues<int32_t>(1);
    for (int32_t row = 0; row < batches[batch]->num_rows(); ++row)
      places.push_back({numbers[row], batch, row});
  }
  if (!std::ranges::is_sorted(places)) std::ranges::sort(places);
  Transform::Output output;
  RowRuns runs;
  for (const auto& [origin, batch, row] : places) {
    output.origins.push_back(origin);
    AddRow(runs, batch, row);
  }
  ARROW_ASSIGN_OR_RAISE(output.rows, runs.empty() ? arrow::RecordBatch::MakeEmpty(reader->schema())
                                                  : Gather(reader->schema(), batches, runs));
  ARROW_ASSIGN_OR_RAISE(output.rows, output.rows->RemoveColumn(last));
  return output;
}

std::optional<std::set<int>> StreamQuery::SourcesOf(int column) const {
  const std::optional<Origin>& origin = origins_[column];
  return origin ? std::optional(origin->sources) : std::nullopt;
}

bool StreamQuery::AreCopies(const std::vector<int>& columns) const {
  return std::ranges::all_of(
      columns, [&](int column) { return origins_[column].value_or(Origin()).is_copy; });
}

Result<BatchPtr> StreamQuery::Copy(const BatchPtr& rows, const std::vector<int>& columns) const {
  std::vector<int> sources;
  std::vector<std::string> names;
  for (const int column : columns) {
    sources.push_back(*origins_[column].value_or(Origin()).sources.begin());
    names.push_back(schema_->field(column)->name());
  }
  ARROW_ASSIGN_OR_RAISE(const BatchPtr copied, rows->SelectColumns(sources));
  return copied->RenameColumns(names);
}

Result<Transform::Output> StreamQuery::Apply(const BatchPtr& rows) {
  const std::vector<int> all = FirstNumbers(schema_->num_fields());
  if (!keeps_every_row_ || !AreCopies(all)) return Run(rows, nullptr);
  ARROW_ASSIGN_OR_RAISE(BatchPtr copied, Copy(rows, all));
  return Transform::Output{std::move(copied), FirstNumbers(rows->num_rows())};
}

Result<BatchPtr> StreamQuery::ApplyToAll(const BatchPtr& rows, const std::vector<int>& columns) {
  if (AreCopies(columns)) return Copy(rows, columns);
  ARROW_ASSIGN_OR_RAISE(const Transform::Output output, Run(rows, &columns));
  return output.rows->SelectColumns(columns);
}

}  // namespace cowl
