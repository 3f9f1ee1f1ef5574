#include "sql/incremental/fragment.h"

#include <duckdb/parser/statement/logical_plan_statement.hpp>
#include <duckdb/planner/expression/list.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include <duckdb/planner/operator/logical_column_data_get.hpp>
#include <duckdb/planner/operator/logical_projection.hpp>
#include <duckdb/storage/buffer_manager.hpp>

namespace cowl::incremental {
namespace {

duckdb::BufferManager& BuffersOf(Flow& flow) {
  return duckdb::BufferManager::GetBufferManager(flow.engine->instance());
}

}  // namespace

Fragment::Fragment(Flow& flow, const Types& values)
    : collection_(BuffersOf(flow), WithTrailers(values)),
      builder_(values, [this](Chunk& rows) { Append(rows); }) {}

bool Fragment::empty() {
  builder_.Flush();
  return collection_.Count() == 0;
}

void Fragment::Visit(const std::function<void(Chunk&)>& visit) {
  builder_.Flush();
  for (Chunk& rows : collection_.Chunks()) visit(rows);
}

PlanPtr Fragment::Scan() {
  builder_.Flush();
  return duckdb::make_uniq<duckdb::LogicalColumnDataGet>(kRowsTable, collection_.Types(),
                                                         collection_);
}

BoundPtr Fragment::Column(size_t column) const {
  return ColumnAt(collection_.Types()[column], kRowsTable, column);
}

BoundPtr Fragment::Rebound(const duckdb::Expression& expression, size_t first) {
  BoundPtr copy = expression.Copy();
  duckdb::ExpressionIterator::VisitExpressionClassMutable(
      copy, duckdb::ExpressionClass::BOUND_REF, [&](BoundPtr& column) {
        column = ColumnAt(column->return_type, kRowsTable,
                          first + column->Cast<duckdb::BoundReferenceExpression>().index);
      });
  return copy;
}

BoundPtr ColumnAt(const Type& type, duckdb::idx_t table, size_t column) {
  return duckdb::make_uniq<duckdb::BoundColumnRefExpression>(type,
                                                             duckdb::ColumnBinding(table, column));
}

PlanPtr Above(PlanPtr child, PlanPtr plan) {
  plan->AddChild(std::move(child));
  return plan;
}

PlanPtr Projected(PlanPtr plan, duckdb::vector<BoundPtr> columns) {
  constexpr duckdb::idx_t kProjectionTable = 2 * Fragment::kRowsTable;
  return Above(std::move(plan),
               duckdb::make_uniq<duckdb::LogicalProjection>(kProjectionTable, std::move(columns)));
}

// A connection has one query at a time, so the result is read whole before it is passed on.
void RunPlan(Flow& flow, PlanPtr plan, const std::function<void(Chunk&)>& take) {
  plan->ResolveOperatorTypes();
  duckdb::ColumnDataCollection all(BuffersOf(flow), plan->types);
  const auto result =
      OrThrow(flow.engine->Start(duckdb::make_uniq<duckdb::LogicalPlanStatement>(std::move(plan))));
  while (const auto rows = OrThrow(flow.engine->Fetch(*result))) all.Append(*rows);
  for (Chunk& rows : all.Chunks()) take(rows);
}

}  // namespace cowl::incremental
