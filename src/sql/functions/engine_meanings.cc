#include "sql/functions/engine_meanings.h"

#include <absl/strings/str_cat.h>
#include <duckdb/main/extension/extension_loader.hpp>
#include <duckdb/parser/expression/columnref_expression.hpp>
#include <duckdb/planner/binder.hpp>
#include <duckdb/planner/expression/bound_constant_expression.hpp>
#include <duckdb/planner/expression_binder.hpp>

#include "sql/functions/bound_call.h"
#include "sql/functions/natives.h"
#include "sql/functions/time_windows.h"

namespace cowl {
namespace {

template <Dialect kDialect>
BoundPtr Dispatch(duckdb::FunctionBindExpressionInput& input) {
  auto& children = input.children;
  if (children.empty() ||
      children[0]->GetExpressionClass() != duckdb::ExpressionClass::BOUND_CONSTANT)
    ThrowIfError(Status::Invalid("a name that begins with __cowl is not for scripts"));
  BoundCall call{input.context, kDialect,
                 children[0]->Cast<duckdb::BoundConstantExpression>().value.ToString()};
  std::move(children.begin() + 1, children.end(), std::back_inserter(call.arguments));
  return call.Resolve();
}

duckdb::unique_ptr<duckdb::FunctionData> RefuseColumn(duckdb::ScalarFunctionBindInput& input,
                                                      duckdb::ScalarFunction&,
                                                      duckdb::vector<BoundPtr>& arguments) {
  const std::string word = arguments[0]->Cast<duckdb::BoundConstantExpression>().value.ToString();
  // A subquery sees the columns of the queries around it too.
  for (duckdb::ExpressionBinder& scope : input.binder.GetActiveBinders()) {
    duckdb::ErrorData error;
    if (!scope.QualifyColumnName(duckdb::ColumnRefExpression(word), word, error)) continue;
    ThrowIfError(Status::Invalid(
        "\"", word,
        "\" is a string in Spark's dialect, which this statement's table has, but it is ",
        "also a column; write `", word, "` or '", word, "', or choose with --dialect"));
  }
  return nullptr;
}

std::string UnreadableNotice(const std::string& form, int64_t count) {
  return absl::StrCat(count, count == 1 ? " value is not " : " values are not ", form, ", and ",
                      count == 1 ? "gives" : "give", " NULL, as in the script's engine");
}

}  // namespace

void FunctionState::CountUnreadable(const std::string& form, int64_t count) {
  const std::lock_guard lock(mutex_);
  // A pattern may come from a column, and so differ in each row.
  int64_t& total = unreadable_[unreadable_.size() < 100 || unreadable_.contains(form)
                                   ? form
                                   : "in the form that is asked for"];
  const int64_t before = std::exchange(total, total + count);
  if (is_endless_ && (before == 0 || absl::StrCat(total).size() > absl::StrCat(before).size()))
    runtime_->context().Announce("so far, " + UnreadableNotice(form, total));
}

void FunctionState::Report() {
  const std::lock_guard lock(mutex_);
  for (const auto& [form, count] : std::exchange(unreadable_, {}))
    runtime_->context().Announce(UnreadableNotice(form, count));
}

void RegisterEngineFunctions(Engine& engine, const std::shared_ptr<FunctionState>& state) {
  using duckdb::LogicalType;
  duckdb::ExtensionLoader loader(engine.instance(), "cowl");
  for (const Dialect dialect : {Dialect::kFlink, Dialect::kSpark}) {
    duckdb::ScalarFunction function(DispatcherOf(dialect), {}, LogicalType::ANY, nullptr);
    function.varargs = LogicalType::ANY;
    function.SetNullHandling(duckdb::FunctionNullHandling::SPECIAL_HANDLING);
    function.SetBindExpressionCallback(dialect == Dialect::kFlink ? Dispatch<Dialect::kFlink>
                                                                  : Dispatch<Dialect::kSpark>);
    loader.RegisterFunction(function);
  }
  duckdb::ScalarFunction guard(kUnlessColumn, {LogicalType::VARCHAR}, LogicalType::VARCHAR,
                               nullptr);
  guard.SetBindExtendedCallback(RefuseColumn);
  guard.SetBindExpressionCallback(
      [](duckdb::FunctionBindExpressionInput& input) { return std::move(input.children[0]); });
  loader.RegisterFunction(guard);
  RegisterNatives(loader, state);
  RegisterTimeWindows(loader, state);
}

}  // namespace cowl
