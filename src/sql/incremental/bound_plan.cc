#include "sql/incremental/bound_plan.h"

#include <duckdb/optimizer/filter_pushdown.hpp>
#include <duckdb/optimizer/optimizer.hpp>
#include <duckdb/parser/parser.hpp>
#include <duckdb/planner/expression/list.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include <duckdb/planner/logical_operator_visitor.hpp>
#include <duckdb/planner/operator/list.hpp>

#include "sql/dialect/engine_functions.h"
#include "sql/engine/stream_query.h"

namespace cowl::incremental {
namespace {

using duckdb::ExpressionClass;
using StepType = duckdb::LogicalOperatorType;

void VisitTree(duckdb::Expression& expression,
               const std::function<void(duckdb::Expression&)>& visit) {
  visit(expression);
  duckdb::ExpressionIterator::EnumerateChildren(
      expression, [&](duckdb::Expression& child) { VisitTree(child, visit); });
}

// DuckDB binds a part of an inner join's condition that reads only the left side below the join.
void RaiseTimes(PlanPtr& step) {
  Plan& own = *step;
  if (own.children.size() == 2 && own.children[0]->type == StepType::LOGICAL_FILTER) {
    auto& conditions = own.children[0]->expressions;
    const auto mark = std::ranges::find_if(
        conditions, [](const BoundPtr& one) { return AsMark(*one, "as_of") != nullptr; });
    if (mark != conditions.end()) {
      step = Above(std::move(step), duckdb::make_uniq<duckdb::LogicalFilter>(std::move(*mark)));
      conditions.erase(mark);
    }
  }
  for (PlanPtr& child : own.children) RaiseTimes(child);
}

}  // namespace

bool IsStream(const Plan& step) {
  return step.type == StepType::LOGICAL_GET &&
         step.Cast<duckdb::LogicalGet>().function.name == kStreamFunction;
}

duckdb::vector<BoundPtr>* AsMark(const duckdb::Expression& expression, std::string_view kind) {
  if (expression.GetExpressionClass() != ExpressionClass::BOUND_FUNCTION) return nullptr;
  auto& call = const_cast<duckdb::Expression&>(expression).Cast<duckdb::BoundFunctionExpression>();
  if (call.function.name != kMarkFunction) return nullptr;
  const bool is_it =
      kind.empty() ||
      call.children[0]->Cast<duckdb::BoundConstantExpression>().value.ToString() == kind;
  return is_it ? &call.children : nullptr;
}

bool IsNow(const duckdb::Expression& expression) {
  if (expression.GetExpressionClass() != ExpressionClass::BOUND_FUNCTION) return false;
  const std::string& name = expression.Cast<duckdb::BoundFunctionExpression>().function.name;
  return name == "now" || name == "get_current_timestamp" || name == "transaction_timestamp";
}

void AddUses(const duckdb::Expression& expression, Bindings& used) {
  if (const auto* mark = AsMark(expression, "as_of")) return AddUses(*mark->at(2), used);
  if (expression.GetExpressionClass() == ExpressionClass::BOUND_COLUMN_REF)
    used.insert(expression.Cast<duckdb::BoundColumnRefExpression>().binding);
  duckdb::ExpressionIterator::EnumerateChildren(
      expression, [&](const duckdb::Expression& child) { AddUses(child, used); });
}

void VisitParts(Plan& step, const std::function<void(duckdb::Expression&)>& visit) {
  duckdb::LogicalOperatorVisitor::EnumerateExpressions(
      step, [&](BoundPtr* expression) { VisitTree(**expression, visit); });
}

BoundPlan::BoundPlan(Engine& engine, const std::string& sql) : planner_(engine.client()) {
  duckdb::Parser parser;
  parser.ParseQuery(sql);
  if (parser.statements.size() != 1 ||
      parser.statements[0]->type != duckdb::StatementType::SELECT_STATEMENT)
    throw duckdb::NotImplementedException("this statement is not supported over a stream");
  engine.client().RunFunctionInTransaction([&] {
    planner_.CreatePlan(std::move(parser.statements[0]));
    planner_.plan->ResolveOperatorTypes();
    RaiseTimes(planner_.plan);
    Prepare(root());
    duckdb::Optimizer optimizer(*planner_.binder, engine.client());
    duckdb::FilterPushdown pushdown(optimizer);
    duckdb::unordered_set<duckdb::idx_t> tables;
    pushdown.CheckMarkToSemi(root(), tables);
    planner_.plan = pushdown.Rewrite(std::move(planner_.plan));
  });
  planner_.plan->ResolveOperatorTypes();
  Index(planner_.plan, nullptr, {});
}

// Moving filters must not take now() for a constant, or part a temporal join from its mark.
void BoundPlan::Prepare(Plan& step) {
  for (const PlanPtr& child : step.children) Prepare(*child);
  VisitParts(step, [&](duckdb::Expression& part) {
    if (part.GetExpressionClass() != ExpressionClass::BOUND_FUNCTION) return;
    duckdb::ScalarFunction& function = part.Cast<duckdb::BoundFunctionExpression>().function;
    if (function.GetStability() != duckdb::FunctionStability::CONSISTENT) function.SetVolatile();
    if (auto* mark = AsMark(part, "rowtime")) NoteWatermark(step, *mark);
    if (auto* mark = AsMark(part, "as_of")) {
      Plan* join = &step;
      while (join->children.size() == 1) join = join->children[0].get();
      if (join->children.empty())
        throw duckdb::NotImplementedException(
            "FOR SYSTEM_TIME AS OF takes a time of the table on its left");
      Plan& right = *join->children[1];
      mark->push_back(duckdb::make_uniq<duckdb::BoundColumnRefExpression>(
          right.types[0], right.GetColumnBindings()[0]));
      function.arguments.push_back(right.types[0]);
    }
  });
}

// A watermark is of all the source's rows, whatever filter comes to lie below its mark.
void BoundPlan::NoteWatermark(Plan& projection, duckdb::vector<BoundPtr>& mark) {
  BoundPtr watermark = std::exchange(mark.at(2), duckdb::make_uniq<duckdb::BoundConstantExpression>(
                                                     duckdb::Value(mark[2]->return_type)));
  BoundPtr time = mark[1]->Copy();
  Plan* step = projection.children[0].get();
  for (; step->type == StepType::LOGICAL_PROJECTION; step = step->children[0].get()) {
    for (BoundPtr* expression : {&time, &watermark}) {
      duckdb::ExpressionIterator::VisitExpressionClassMutable(
          *expression, ExpressionClass::BOUND_COLUMN_REF, [&](BoundPtr& column) {
            const auto& binding = column->Cast<duckdb::BoundColumnRefExpression>().binding;
            column = step->expressions[binding.column_index]->Copy();
          });
    }
  }
  if (IsStream(*step))
    event_times_[step->Cast<duckdb::LogicalGet>().table_index] = {std::move(time),
                                                                  std::move(watermark)};
}

const BoundPlan::EventTime* BoundPlan::EventTimeOf(const Plan& scan) const {
  const auto found = event_times_.find(scan.Cast<duckdb::LogicalGet>().table_index);
  return found != event_times_.end() ? &found->second : nullptr;
}

void BoundPlan::Index(PlanPtr& step, Plan* delim_join, std::vector<PlanPtr*> named) {
  steps_.emplace_back(&step, named);
  if (step->type == StepType::LOGICAL_DELIM_GET) sources_[step.get()] = delim_join;
  for (const PlanPtr* clause : named) {
    if (step->type == StepType::LOGICAL_CTE_REF &&
        step->Cast<duckdb::LogicalCTERef>().cte_index ==
            (*clause)->Cast<duckdb::LogicalMaterializedCTE>().table_index)
      sources_[step.get()] = (*clause)->children[0].get();
  }
  for (size_t i = 0; i < step->children.size(); ++i) {
    if (i == 1 && step->type == StepType::LOGICAL_DELIM_JOIN) delim_join = step.get();
    if (i == 1 && step->type == StepType::LOGICAL_MATERIALIZED_CTE) named.push_back(&step);
    Index(step->children[i], delim_join, named);
  }
}

size_t BoundPlan::NumberOf(const Plan& step) const {
  return std::ranges::find(steps_, &step, [](const auto& one) { return one.first->get(); }) -
         steps_.begin();
}

bool BoundPlan::IsStreaming(const Plan& step, const Plan* join) const {
  return IsStreaming(step, std::set{join});
}

bool BoundPlan::IsStreaming(const Plan& step, std::set<const Plan*> own_joins) const {
  if (step.type == StepType::LOGICAL_DELIM_GET) return !own_joins.contains(&SourceOf(step));
  if (step.type == StepType::LOGICAL_CTE_REF)
    return sources_.contains(&step) && IsStreaming(SourceOf(step), own_joins);
  if (step.type == StepType::LOGICAL_DELIM_JOIN) own_joins.insert(&step);
  return IsStream(step) || std::ranges::any_of(step.children, [&](const PlanPtr& child) {
           return IsStreaming(*child, own_joins);
         });
}

PlanPtr BoundPlan::Extract(size_t number, const std::function<PlanPtr(PlanPtr)>& change) {
  auto [step, named] = steps_.at(number);
  std::erase_if(named, [&](const PlanPtr* clause) { return IsStreaming(*(*clause)->children[0]); });
  PlanPtr plan = change(std::move(*step));
  for (PlanPtr* clause : named | std::views::reverse) {
    PlanPtr around = std::move(*clause);
    around->children[1] = std::move(plan);
    plan = std::move(around);
  }
  return plan;
}

}  // namespace cowl::incremental
