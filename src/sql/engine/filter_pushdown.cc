#include "sql/engine/filter_pushdown.h"

#include <arrow/api.h>
#include <arrow/compute/cast.h>
#include <duckdb/planner/expression/bound_between_expression.hpp>
#include <duckdb/planner/expression/bound_columnref_expression.hpp>
#include <duckdb/planner/expression/bound_comparison_expression.hpp>
#include <duckdb/planner/expression/bound_conjunction_expression.hpp>
#include <duckdb/planner/expression/bound_constant_expression.hpp>
#include <duckdb/planner/expression/bound_function_expression.hpp>
#include <duckdb/planner/expression/bound_operator_expression.hpp>
#include <duckdb/planner/operator/logical_get.hpp>

#include "base/columns.h"

namespace cowl {
namespace {

using duckdb::Expression;
using duckdb::ExpressionClass;
using duckdb::ExpressionType;

std::optional<Filter::Op> ToOp(ExpressionType type) {
  switch (type) {
    case ExpressionType::COMPARE_EQUAL:
    case ExpressionType::COMPARE_IN:
      return Filter::kIn;
    case ExpressionType::COMPARE_LESSTHAN:
      return Filter::kLess;
    case ExpressionType::COMPARE_LESSTHANOREQUALTO:
      return Filter::kLessEqual;
    case ExpressionType::COMPARE_GREATERTHAN:
      return Filter::kGreater;
    case ExpressionType::COMPARE_GREATERTHANOREQUALTO:
      return Filter::kGreaterEqual;
    case ExpressionType::OPERATOR_IS_NULL:
      return Filter::kIsNull;
    case ExpressionType::OPERATOR_IS_NOT_NULL:
      return Filter::kIsNotNull;
    default:
      return std::nullopt;
  }
}

struct Translator {
  void Translate(const Expression& condition) {
    const ExpressionType type = condition.GetExpressionType();
    switch (condition.GetExpressionClass()) {
      case ExpressionClass::BOUND_COMPARISON: {
        const auto& comparison = condition.Cast<duckdb::BoundComparisonExpression>();
        if (!ToOp(type)) return;
        Add(*comparison.left, type, {comparison.right.get()});
        return Add(*comparison.right, duckdb::FlipComparisonExpression(type),
                   {comparison.left.get()});
      }
      case ExpressionClass::BOUND_BETWEEN: {
        const auto& between = condition.Cast<duckdb::BoundBetweenExpression>();
        Add(*between.input, ExpressionType::COMPARE_GREATERTHANOREQUALTO, {between.lower.get()});
        return Add(*between.input, ExpressionType::COMPARE_LESSTHANOREQUALTO,
                   {between.upper.get()});
      }
      case ExpressionClass::BOUND_OPERATOR: {
        const auto& children = condition.Cast<duckdb::BoundOperatorExpression>().children;
        std::vector<const Expression*> values;
        for (size_t i = 1; i < children.size(); ++i) values.push_back(children[i].get());
        return children.empty() ? void() : Add(*children[0], type, values);
      }
      case ExpressionClass::BOUND_CONJUNCTION:
        return TranslateConjunction(condition.Cast<duckdb::BoundConjunctionExpression>());
      case ExpressionClass::BOUND_FUNCTION:
        return TranslatePrefix(condition.Cast<duckdb::BoundFunctionExpression>());
      default:
        return;
    }
  }

  // `a = 1 OR a = 2` is `a IN (1, 2)`.
  void TranslateConjunction(const duckdb::BoundConjunctionExpression& conjunction) {
    if (conjunction.GetExpressionType() == ExpressionType::CONJUNCTION_AND) {
      for (const auto& child : conjunction.children) Translate(*child);
      return;
    }
    std::vector<Filter> branches;
    arrow::ArrayVector values;
    for (const auto& child : conjunction.children) {
      Translator{client, scan, schema, branches}.Translate(*child);
      if (branches.size() != values.size() + 1 || branches.back().op != Filter::kIn ||
          branches.back().column != branches[0].column) {
        return;
      }
      values.push_back(branches.back().values);
    }
    filters.push_back({branches[0].column, Filter::kIn, OrThrow(arrow::Concatenate(values))});
  }

  // What DuckDB makes of `LIKE 'text%'`.
  void TranslatePrefix(const duckdb::BoundFunctionExpression& call) {
    if (call.function.name != "prefix" || call.children.size() != 2) return;
    const size_t before = filters.size();
    Add(*call.children[0], ExpressionType::COMPARE_GREATERTHANOREQUALTO, {call.children[1].get()});
    if (filters.size() == before) return;
    std::string next = AsStrings(filters.back().values).GetString(0);
    if (next.empty() || static_cast<uint8_t>(next.back()) >= 0x7F) return;
    ++next.back();
    filters.push_back({filters.back().column, Filter::kLess, OrThrow(RepeatText(next, 1))});
  }

  void Add(const Expression& subject, ExpressionType type,
           const std::vector<const Expression*>& values) {
    const std::optional<Filter::Op> op = ToOp(type);
    if (!op || subject.GetExpressionClass() != ExpressionClass::BOUND_COLUMN_REF) return;
    const auto& binding = subject.Cast<duckdb::BoundColumnRefExpression>().binding;
    if (binding.table_index != scan.table_index) return;
    const duckdb::idx_t index = scan.GetColumnIds()[binding.column_index].GetPrimaryIndex();
    if (index >= schema.num_fields() || !Comparable::Supports(*schema.field(index)->type())) return;
    const arrow::Field& column = *schema.field(index);

    duckdb::DataChunk chunk;
    chunk.Initialize(client, {subject.return_type}, std::max<size_t>(values.size(), 1));
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i]->GetExpressionClass() != ExpressionClass::BOUND_CONSTANT) return;
      const duckdb::Value& value = values[i]->Cast<duckdb::BoundConstantExpression>().value;
      if (value.type() != subject.return_type) return;
      chunk.SetValue(0, i, value);
    }
    chunk.SetCardinality(values.size());
    const BatchPtr batch = OrThrow(ChunkToArrow(client, chunk));
    const auto typed = arrow::compute::Cast(*batch->column(0), column.type());
    if (typed.ok()) filters.push_back({column.name(), *op, *typed});
  }

  duckdb::ClientContext& client;
  const duckdb::LogicalGet& scan;
  const arrow::Schema& schema;
  std::vector<Filter>& filters;
};

}  // namespace

void AddImpliedFilters(duckdb::ClientContext& client, const duckdb::LogicalGet& scan,
                       const arrow::Schema& schema, const duckdb::Expression& condition,
                       std::vector<Filter>& filters) {
  Translator{client, scan, schema, filters}.Translate(condition);
}

}  // namespace cowl
