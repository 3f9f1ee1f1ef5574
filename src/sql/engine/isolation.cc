#include "sql/engine/isolation.h"

#include <duckdb/execution/expression_executor.hpp>
#include <duckdb/planner/expression/bound_function_expression.hpp>
#include <duckdb/planner/expression/bound_reference_expression.hpp>

namespace cowl {
namespace {

struct IsolatedExpression : duckdb::FunctionData {
  explicit IsolatedExpression(BoundPtr given) : expression(std::move(given)) {}

  duckdb::unique_ptr<FunctionData> Copy() const override {
    return duckdb::make_uniq<IsolatedExpression>(expression->Copy());
  }
  bool Equals(const FunctionData& other) const override {
    return expression->Equals(*other.Cast<IsolatedExpression>().expression);
  }

  static void Run(duckdb::DataChunk& columns, duckdb::ExpressionState& state,
                  duckdb::Vector& result) {
    const auto& data = *state.expr.Cast<duckdb::BoundFunctionExpression>().bind_info;
    duckdb::ExpressionExecutor(state.GetContext(), *data.Cast<IsolatedExpression>().expression)
        .ExecuteExpression(columns, result);
  }

  BoundPtr expression;
};

}  // namespace

void MoveToInputs(BoundPtr& part, duckdb::vector<BoundPtr>& inputs) {
  auto reference =
      duckdb::make_uniq<duckdb::BoundReferenceExpression>(part->return_type, inputs.size());
  inputs.push_back(std::exchange(part, std::move(reference)));
}

BoundPtr Isolated(const std::string& name, BoundPtr expression, duckdb::vector<BoundPtr> inputs) {
  duckdb::vector<duckdb::LogicalType> types;
  for (const BoundPtr& input : inputs) types.push_back(input->return_type);
  const duckdb::LogicalType type = expression->return_type;
  duckdb::ScalarFunction function(name, std::move(types), type, IsolatedExpression::Run);
  function.SetNullHandling(duckdb::FunctionNullHandling::SPECIAL_HANDLING);
  if (expression->CanThrow()) function.SetFallible();
  if (expression->IsVolatile()) {
    function.SetVolatile();
  } else if (!expression->IsConsistent()) {
    function.SetStability(duckdb::FunctionStability::CONSISTENT_WITHIN_QUERY);
  }
  // DuckDB copies a plan by serializing it, and does without the copy on this exception.
  function.SetSerializeCallback([](duckdb::Serializer&,
                                   const duckdb::optional_ptr<duckdb::FunctionData>,
                                   const duckdb::ScalarFunction&) {
    throw duckdb::NotImplementedException("an isolated expression cannot be serialized");
  });
  function.SetDeserializeCallback([](duckdb::Deserializer&, duckdb::ScalarFunction&) {
    return duckdb::unique_ptr<duckdb::FunctionData>();
  });
  return duckdb::make_uniq<duckdb::BoundFunctionExpression>(
      type, std::move(function), std::move(inputs),
      duckdb::make_uniq<IsolatedExpression>(std::move(expression)));
}

}  // namespace cowl
