#include "sql/engine/duckdb_faults.h"

#include <duckdb/execution/expression_executor.hpp>
#include <duckdb/optimizer/optimizer_extension.hpp>
#include <duckdb/planner/expression/list.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include <duckdb/planner/logical_operator_visitor.hpp>

#include "sql/engine/isolation.h"

namespace cowl {
namespace {

using duckdb::ExpressionClass;
using duckdb::ExpressionType;

constexpr std::array kFaultyOptimizers = {
    // It swaps columns, and drops functions and null sort keys.
    duckdb::OptimizerType::TOP_N_WINDOW_ELIMINATION,
    // It turns a running sum into the partition's total.
    duckdb::OptimizerType::WINDOW_SELF_JOIN,
    // It loses rows of ORDER BY with OFFSET or DISTINCT.
    duckdb::OptimizerType::ROW_GROUP_PRUNER,
    // Threads race to fill its bloom filter, which then loses rows.
    duckdb::OptimizerType::JOIN_FILTER_PUSHDOWN,
    // It takes two scans of a table function for one, though they read different tables.
    duckdb::OptimizerType::COMMON_SUBPLAN,
    // It cuts the least and greatest text of a Parquet file to 8 bytes, and empties anti joins.
    duckdb::OptimizerType::STATISTICS_PROPAGATION,
    // It finds a null unequal to a value in a correlated EXISTS.
    duckdb::OptimizerType::DELIMINATOR,
    // It drops the rows of an ASOF LEFT JOIN to an empty table.
    duckdb::OptimizerType::EMPTY_RESULT_PULLUP,
};

// TRY mixes rows up when it is given only some, as under CASE. A function is given whole columns.
void IsolateTry(BoundPtr& expression) {
  duckdb::vector<BoundPtr> columns;
  duckdb::ExpressionIterator::VisitExpressionClassMutable(
      expression, ExpressionClass::BOUND_COLUMN_REF,
      [&](BoundPtr& column) { MoveToInputs(column, columns); });
  if (!columns.empty()) expression = Isolated("try", std::move(expression), std::move(columns));
}

// The rule that simplifies a comparison with date_trunc forgets nulls. It goes by the name.
void HideDateTrunc(duckdb::Expression& side) {
  if (side.GetExpressionClass() != ExpressionClass::BOUND_FUNCTION) return;
  std::string& name = side.Cast<duckdb::BoundFunctionExpression>().function.name;
  if (name == "date_trunc" || name == "datetrunc") name = "DATE_TRUNC";
}

// The rule for `a = b OR (a IS NULL AND b IS NULL)` gives false where only one of them is null.
void HideNullTest(BoundPtr& test) {
  if (test->GetExpressionType() != ExpressionType::OPERATOR_IS_NULL) return;
  test->SetExpressionTypeUnsafe(ExpressionType::OPERATOR_IS_NOT_NULL);
  auto negation = duckdb::make_uniq<duckdb::BoundOperatorExpression>(ExpressionType::OPERATOR_NOT,
                                                                     duckdb::LogicalType::BOOLEAN);
  negation->children.push_back(std::move(test));
  test = std::move(negation);
}

// A range that reaches 0 away from the current row would leave out that row's peers.
void MendZeroRange(duckdb::ClientContext& client, duckdb::WindowBoundary& boundary,
                   BoundPtr& bound) {
  using enum duckdb::WindowBoundary;
  if ((boundary != EXPR_PRECEDING_RANGE && boundary != EXPR_FOLLOWING_RANGE) ||
      bound->GetExpressionClass() != ExpressionClass::BOUND_FUNCTION)
    return;
  const duckdb::Expression& distance =
      *bound->Cast<duckdb::BoundFunctionExpression>().children.back();
  duckdb::Value value;
  if (!distance.IsFoldable() ||
      !duckdb::ExpressionExecutor::TryEvaluateScalar(client, distance, value) || value.IsNull())
    return;
  const bool is_interval = value.type().id() == duckdb::LogicalTypeId::INTERVAL;
  if (value != (is_interval ? duckdb::Value::INTERVAL(0, 0, 0) : duckdb::Value(0))) return;
  boundary = CURRENT_ROW_RANGE;
  bound.reset();
}

void MendWindow(duckdb::ClientContext& client, duckdb::BoundWindowExpression& window) {
  MendZeroRange(client, window.start, window.start_expr);
  MendZeroRange(client, window.end, window.end_expr);
  // A window with no partition or order is streamed, and first_value then ignores its frame.
  if (window.GetExpressionType() == ExpressionType::WINDOW_FIRST_VALUE &&
      window.partitions.empty() && window.orders.empty())
    window.partitions.push_back(
        duckdb::make_uniq<duckdb::BoundConstantExpression>(duckdb::Value(0)));
}

void MendPlan(duckdb::OptimizerExtensionInput& input,
              duckdb::unique_ptr<duckdb::LogicalOperator>& plan) {
  const bool filters = plan->type == duckdb::LogicalOperatorType::LOGICAL_FILTER ||
                       plan->type == duckdb::LogicalOperatorType::LOGICAL_ANY_JOIN;
  duckdb::LogicalOperatorVisitor::EnumerateExpressions(
      *plan, [&](BoundPtr* expression) { MendExpression(input.context, *expression, filters); });
  for (auto& child : plan->children) MendPlan(input, child);
}

}  // namespace

void MendExpression(duckdb::ClientContext& client, BoundPtr& expression, bool only_filters) {
  using Iterator = duckdb::ExpressionIterator;
  const ExpressionType type = expression->GetExpressionType();
  const ExpressionClass kind = expression->GetExpressionClass();
  Iterator::EnumerateChildren(*expression, [&](BoundPtr& child) {
    MendExpression(client, child, only_filters && kind == ExpressionClass::BOUND_CONJUNCTION);
    if (type == ExpressionType::COMPARE_NOTEQUAL ||
        (type == ExpressionType::COMPARE_EQUAL && !only_filters))
      HideDateTrunc(*child);
    if (type == ExpressionType::CONJUNCTION_AND && !only_filters) HideNullTest(child);
  });
  if (type == ExpressionType::OPERATOR_TRY) IsolateTry(expression);
  if (kind == ExpressionClass::BOUND_WINDOW)
    MendWindow(client, expression->Cast<duckdb::BoundWindowExpression>());
}

void AvoidDuckDbFaults(duckdb::DBConfig& config) {
  config.options.disabled_optimizers.insert(kFaultyOptimizers.begin(), kFaultyOptimizers.end());
  duckdb::OptimizerExtension mending;
  mending.pre_optimize_function = MendPlan;
  duckdb::OptimizerExtension::Register(config, std::move(mending));
}

}  // namespace cowl
