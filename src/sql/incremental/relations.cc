// The small steps that the planner makes every relation of.
#include <absl/strings/str_join.h>
#include <duckdb/planner/expression_iterator.hpp>

#include "sql/engine/duckdb_faults.h"
#include "sql/engine/lookups.h"
#include "sql/functions/bound_call.h"
#include "sql/incremental/planner.h"

namespace cowl::incremental {
namespace {

// The expression without the marks that leave a value what it is.
const duckdb::Expression* Unmarked(const duckdb::Expression* expression) {
  const auto* mark = AsMark(*expression);
  return mark != nullptr && !AsMark(*expression, "watermark") ? Unmarked(mark->at(1).get())
                                                              : expression;
}

}  // namespace

std::optional<size_t> Relation::PlaceOf(const Binding& column) const {
  const size_t place = std::ranges::find(columns, column) - columns.begin();
  return place < columns.size() ? std::optional(place) : std::nullopt;
}

BoundPtr Relation::Column(const Binding& column) const {
  return duckdb::make_uniq<duckdb::BoundColumnRefExpression>(last->types[PlaceOf(column).value()],
                                                             column);
}

void Planner::Refuse(const std::string& what, const std::string& remedy) {
  throw duckdb::NotImplementedException(
      "%s", what + " is not supported over a stream" + (remedy.empty() ? "" : "; " + remedy));
}

Planner::Request Planner::Below(const Request& request, Plan& step) {
  Request below{.needed = request.needed, .gives_versions = request.gives_versions};
  duckdb::LogicalOperatorVisitor::EnumerateExpressions(
      step, [&](BoundPtr* expression) { AddUses(**expression, below.needed); });
  return below;
}

Outputs Planner::Copies(const Relation& rows, const Bindings* only) {
  Outputs outputs;
  for (const Binding& column : rows.columns) {
    if (only == nullptr || only->contains(column))
      outputs.emplace_back(column, rows.Column(column));
  }
  return outputs;
}

void Planner::Append(Outputs& outputs, Outputs more) {
  std::ranges::move(more, std::back_inserter(outputs));
}

BoundPtr Planner::BindSql(std::string_view body, duckdb::vector<BoundPtr> arguments) {
  return BindBody(flow_.engine->client(), body, std::move(arguments));
}

BoundPtr Planner::TrailerColumn(Trailer trailer) {
  return ColumnAt(Type::BIGINT, kTrailerTable, trailer);
}

// now() is the time at which the row came, so that a row and its retraction agree on it.
void Planner::ResolveTimes(BoundPtr& expression, bool may_vary) {
  if (AsMark(*expression, "watermark")) {
    const bool is_zoned = expression->return_type == Type::TIMESTAMP_TZ;
    expression = Sql(is_zoned ? "CASE WHEN $1 > -9223372036854775807 THEN @micros($1, 1) END"
                              : "CASE WHEN $1 > -9223372036854775807 THEN make_timestamp($1) END",
                     TrailerColumn(kMark));
  } else if (auto* mark = AsMark(*expression)) {
    may_vary |= AsMark(*expression, "proctime") != nullptr;
    BoundPtr value = std::move(mark->at(1));
    expression = std::move(value);
    ResolveTimes(expression, may_vary);
  } else if (IsNow(*expression)) {
    if (!may_vary)
      Refuse("now() over rows that may be retracted, but for a column of the result,",
             "a row and its retraction would differ");
    expression = Sql("@micros($1 // 1000, 1)", TrailerColumn(kArrival));
  } else {
    duckdb::ExpressionIterator::EnumerateChildren(
        *expression, [&](BoundPtr& child) { ResolveTimes(child, may_vary); });
  }
}

BoundPtr Planner::Resolve(const Relation& rows, BoundPtr expression, bool is_top) {
  using duckdb::ExpressionClass;
  duckdb::ExpressionIterator::EnumerateExpression(expression, [&](duckdb::Expression& part) {
    if (!AsMark(part, "watermark")) return;
    if (rows.updates || RoleOf(rows, *AsMark(part)->at(1)).timing != Timing::kEvent)
      Refuse(
          "CURRENT_WATERMARK of anything but a time with a WATERMARK, in rows that are never "
          "retracted,");
    UseTiming(rows, Timing::kEvent);
  });
  ResolveTimes(expression, is_top || !rows.updates);
  duckdb::ExpressionIterator::EnumerateExpression(expression, [&](duckdb::Expression& part) {
    if (part.GetExpressionClass() != ExpressionClass::BOUND_FUNCTION) return;
    const auto& call = part.Cast<duckdb::BoundFunctionExpression>();
    const bool varies = call.function.GetStability() != duckdb::FunctionStability::CONSISTENT &&
                        call.function.name != "error";
    if (rows.updates && varies)
      Refuse(WithoutFunctionPrefix(call.function.name) + "() over rows that may be retracted",
             "a row and its retraction would differ");
  });
  MendExpression(flow_.engine->client(), expression, /*only_filters=*/true);
  duckdb::ExpressionIterator::VisitExpressionClassMutable(
      expression, ExpressionClass::BOUND_COLUMN_REF, [&](BoundPtr& column) {
        const Binding& binding = column->Cast<duckdb::BoundColumnRefExpression>().binding;
        column = Reference(column->return_type, binding.table_index == kTrailerTable
                                                    ? rows.columns.size() + binding.column_index
                                                    : rows.PlaceOf(binding).value());
      });
  return expression;
}

TimeRole Planner::RoleOf(const Relation& rows, const duckdb::Expression& expression) {
  using duckdb::ExpressionClass;
  const bool is_zoned = expression.return_type == Type::TIMESTAMP_TZ;
  if (AsMark(expression, "rowtime")) return {TimeRole::kTime, Timing::kEvent, is_zoned};
  if (AsMark(expression, "proctime")) return {TimeRole::kTime, Timing::kClock, is_zoned};
  for (const auto& [name, kind] : {std::pair("window_start", TimeRole::kWindowStart),
                                   {"window_end", TimeRole::kWindowEnd},
                                   {"window_time", TimeRole::kTime}}) {
    const auto* mark = AsMark(expression, name);
    const TimeRole time = mark != nullptr ? RoleOf(rows, *mark->at(2)) : TimeRole();
    if (time.kind == TimeRole::kTime) return {kind, time.timing, time.is_zoned};
  }
  if (expression.GetExpressionClass() == ExpressionClass::BOUND_COLUMN_REF) {
    const auto place = rows.PlaceOf(expression.Cast<duckdb::BoundColumnRefExpression>().binding);
    return place ? rows.roles[*place] : TimeRole();
  }
  if (expression.GetExpressionClass() != ExpressionClass::BOUND_FUNCTION) return {};
  const auto& call = expression.Cast<duckdb::BoundFunctionExpression>();
  const bool keeps_millis = call.function.name.ends_with("keep_digits") &&
                            call.children[1]->IsFoldable() && call.children[1]->ToString() >= "3";
  return keeps_millis ? RoleOf(rows, *call.children[0]) : TimeRole();
}

Timing Planner::UseTiming(const Relation& rows, Timing timing) {
  for (const Operator* source : rows.last->sources()) {
    const auto input = std::ranges::find(inputs, source);
    if (timing == Timing::kEvent && watermarks_.contains(source))
      (*input)->watermark_expression = watermarks_.at(source)->Copy();
  }
  return timing;
}

Relation Planner::Add(std::unique_ptr<Operator> made, const std::vector<const Relation*>& from,
                      std::string description) {
  constexpr size_t kMostOperators = 10'000;
  if (operators.size() > kMostOperators)
    Refuse("a query of over 10,000 steps", "keep its views in tables of their own");
  Relation result = from.empty() ? Relation() : *from[0];
  for (const Relation* input : from) made->Follow(*input->last);
  made->description = std::move(description);
  result.last = operators.emplace_back(std::move(made)).get();
  return result;
}

Relation Planner::Project(const Relation& rows, Outputs outputs, bool is_top) {
  Relation result{.updates = rows.updates, .is_reordered = rows.is_reordered};
  duckdb::column_binding_map_t<Binding> copies;
  duckdb::vector<BoundPtr> expressions;
  for (auto& [column, expression] : outputs) {
    result.columns.push_back(column);
    result.roles.push_back(RoleOf(rows, *expression));
    if (const auto copied = CopiedColumn(*Unmarked(expression.get())))
      copies.emplace(*copied, column);
    expressions.push_back(Resolve(rows, std::move(expression), is_top));
  }
  if (rows.unique &&
      std::ranges::all_of(*rows.unique, [&](const Binding& one) { return copies.contains(one); })) {
    result.unique.emplace();
    for (const Binding& column : *rows.unique) result.unique->push_back(copies.at(column));
  }
  bool changes_nothing = expressions.size() == rows.columns.size();
  for (size_t i = 0; changes_nothing && i < expressions.size(); ++i)
    changes_nothing = expressions[i]->Equals(*Reference(rows.last->types[i], i));
  result.last = changes_nothing ? rows.last
                                : Add(MakeProjection(flow_, std::move(expressions)), {&rows}).last;
  return result;
}

BoundPtr Planner::AllOf(Conditions conditions) {
  if (conditions.size() < 2) return conditions.empty() ? nullptr : std::move(conditions[0]);
  auto all = duckdb::make_uniq<duckdb::BoundConjunctionExpression>(
      duckdb::ExpressionType::CONJUNCTION_AND);
  all->children = std::move(conditions);
  return all;
}

Relation Planner::Filter(const Relation& rows, Conditions conditions, bool keeps_failed) {
  if (conditions.empty()) return rows;
  return Add(MakeFilter(flow_, rows.last->types, Resolve(rows, AllOf(std::move(conditions))),
                        keeps_failed),
             {&rows});
}

void Planner::SetColumns(Relation& result, const Relation& input, size_t skipped,
                         const std::vector<Binding>& added) {
  const size_t kept = result.last->types.size() - added.size();
  const auto first = static_cast<int>(skipped);
  result.columns.assign(input.columns.begin() + first,
                        input.columns.begin() + first + static_cast<int>(kept));
  result.roles.assign(input.roles.begin() + first,
                      input.roles.begin() + first + static_cast<int>(kept));
  result.columns.insert(result.columns.end(), added.begin(), added.end());
  result.roles.resize(result.columns.size());
  result.unique.reset();
}

std::string Planner::Listed(const std::vector<const duckdb::Expression*>& expressions) {
  std::vector<std::string> names;
  for (const duckdb::Expression* expression : expressions) {
    const bool is_column =
        expression->GetExpressionClass() == duckdb::ExpressionClass::BOUND_COLUMN_REF;
    const std::string name = WithoutFunctionPrefix(expression->GetAlias());
    names.push_back(is_column && !name.empty() ? name : "an expression");
  }
  return names.empty() ? "" : " by " + absl::StrJoin(names, ", ");
}

}  // namespace cowl::incremental
