#include "sql/engine/lookups.h"

#include <duckdb/planner/expression/bound_cast_expression.hpp>
#include <duckdb/planner/expression/bound_columnref_expression.hpp>
#include <duckdb/planner/operator/logical_join.hpp>
#include <duckdb/planner/operator/logical_projection.hpp>

#include "sql/engine/scan_function.h"

namespace cowl {

std::optional<duckdb::ColumnBinding> CopiedColumn(const duckdb::Expression& expression) {
  if (expression.GetExpressionClass() == duckdb::ExpressionClass::BOUND_COLUMN_REF)
    return expression.Cast<duckdb::BoundColumnRefExpression>().binding;
  if (expression.GetExpressionClass() != duckdb::ExpressionClass::BOUND_CAST) return std::nullopt;
  const duckdb::Expression& inner = *expression.Cast<duckdb::BoundCastExpression>().child;
  const bool keeps_value = expression.return_type.IsIntegral() && inner.return_type.IsIntegral();
  return keeps_value ? CopiedColumn(inner) : std::nullopt;
}

bool LooksUp(const duckdb::LogicalOperator& join, size_t side) {
  using enum duckdb::JoinType;
  const duckdb::JoinType type = join.Cast<duckdb::LogicalJoin>().join_type;
  if (side == 1)
    return (type == INNER || type == RIGHT) &&
           join.type != duckdb::LogicalOperatorType::LOGICAL_ASOF_JOIN &&
           join.type != duckdb::LogicalOperatorType::LOGICAL_DELIM_JOIN;
  return type == INNER || type == LEFT || type == SEMI || type == ANTI || type == MARK ||
         type == SINGLE;
}

std::optional<ScannedColumn> FindScannedColumn(duckdb::LogicalOperator& plan,
                                               const duckdb::Expression& value) {
  using enum duckdb::LogicalOperatorType;
  const std::optional<duckdb::ColumnBinding> column = CopiedColumn(value);
  if (!column) return std::nullopt;
  if (plan.type == LOGICAL_FILTER) return FindScannedColumn(*plan.children[0], value);
  if (plan.type == LOGICAL_PROJECTION &&
      plan.Cast<duckdb::LogicalProjection>().table_index == column->table_index)
    return FindScannedColumn(*plan.children[0], *plan.expressions[column->column_index]);
  if (plan.type != LOGICAL_GET) return std::nullopt;
  auto& get = plan.Cast<duckdb::LogicalGet>();
  if (get.table_index != column->table_index || BoundScanOf(get) == nullptr) return std::nullopt;
  const duckdb::idx_t place = get.GetColumnIds()[column->column_index].GetPrimaryIndex();
  if (place >= get.names.size()) return std::nullopt;
  return ScannedColumn{&get, static_cast<int>(place)};
}

}  // namespace cowl
