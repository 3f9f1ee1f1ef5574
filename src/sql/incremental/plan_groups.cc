// GROUP BY, DISTINCT, and the first rows of each key.
#include <absl/strings/str_cat.h>
#include <duckdb/execution/expression_executor.hpp>

#include "sql/engine/lookups.h"
#include "sql/incremental/aggregation.h"
#include "sql/incremental/gates.h"
#include "sql/incremental/planner.h"

namespace cowl::incremental {
namespace {

BoundPtr Constant(duckdb::Value value) {
  return duckdb::make_uniq<duckdb::BoundConstantExpression>(std::move(value));
}

struct RankBound {
  int64_t most = INT64_MAX;
  /// Every rank up to that passes.
  bool is_all = false;
};

// The greatest rank that passes a condition.
RankBound BoundOfRank(duckdb::ClientContext& client, const duckdb::Expression& condition,
                      const Binding& rank) {
  using enum duckdb::ExpressionType;
  const auto number = [&](const duckdb::Expression& expression) -> int64_t {
    duckdb::Value value;
    return expression.IsFoldable() && expression.return_type.IsIntegral() &&
                   duckdb::ExpressionExecutor::TryEvaluateScalar(client, expression, value) &&
                   !value.IsNull() && value.DefaultTryCastAs(Type::BIGINT)
               ? value.GetValue<int64_t>()
               : INT64_MAX;
  };
  duckdb::ExpressionType type = condition.GetExpressionType();
  if (type == COMPARE_BETWEEN) {
    const auto& between = condition.Cast<duckdb::BoundBetweenExpression>();
    return CopiedColumn(*between.input) == rank ? RankBound{number(*between.upper)} : RankBound();
  }
  if (type == COMPARE_IN) {
    const auto& values = condition.Cast<duckdb::BoundOperatorExpression>().children;
    RankBound bound{CopiedColumn(*values[0]) == rank ? 1 : INT64_MAX};
    for (const BoundPtr& value : std::span(values).subspan(1))
      bound.most = std::max(bound.most, number(*value));
    return bound;
  }
  if (condition.GetExpressionClass() != duckdb::ExpressionClass::BOUND_COMPARISON) return {};
  const auto& comparison = condition.Cast<duckdb::BoundComparisonExpression>();
  const bool is_flipped = CopiedColumn(*comparison.right) == rank;
  if (!is_flipped && CopiedColumn(*comparison.left) != rank) return {};
  if (is_flipped) type = duckdb::FlipComparisonExpression(type);
  const int64_t most = number(is_flipped ? *comparison.left : *comparison.right);
  if (most == INT64_MAX ||
      (type != COMPARE_EQUAL && type != COMPARE_LESSTHAN && type != COMPARE_LESSTHANOREQUALTO))
    return {};
  return {type == COMPARE_LESSTHAN ? most - 1 : most, type != COMPARE_EQUAL || most == 1};
}

}  // namespace

Relation Planner::ConvertAggregate(duckdb::LogicalAggregate& step, const Request& request) {
  Request below;
  Aggregates aggregates;
  for (const BoundPtr& group : step.groups) AddUses(*group, below.needed);
  for (size_t i = 0; i < step.expressions.size(); ++i) {
    if (!request.needed.contains({step.aggregate_index, i})) continue;
    AddUses(*step.expressions[i], below.needed);
    aggregates.emplace_back(Binding(step.aggregate_index, i),
                            &step.expressions[i]->Cast<duckdb::BoundAggregateExpression>());
  }
  const Relation rows = Convert(*step.children[0], below);
  auto sets = step.grouping_sets;
  if (sets.empty()) {
    duckdb::GroupingSet& all = sets.emplace_back();
    for (size_t i = 0; i < step.groups.size(); ++i) all.insert(i);
  }
  std::vector<Relation> parts;
  for (const duckdb::GroupingSet& set : sets) {
    Outputs keys;
    for (const duckdb::idx_t i : set)
      keys.emplace_back(Binding(step.group_index, i), step.groups[i]->Copy());
    const Relation grouped = Aggregate(rows, std::move(keys), aggregates, set.empty());
    Outputs outputs;
    for (size_t i = 0; i < step.groups.size(); ++i) {
      const Binding column(step.group_index, i);
      outputs.emplace_back(column, set.contains(i)
                                       ? grouped.Column(column)
                                       : Constant(duckdb::Value(step.groups[i]->return_type)));
    }
    for (const auto& [column, aggregate] : aggregates)
      outputs.emplace_back(column, grouped.Column(column));
    for (size_t i = 0; i < step.grouping_functions.size(); ++i) {
      int64_t bits = 0;
      for (const duckdb::idx_t group : step.grouping_functions[i])
        bits = bits << 1 | (set.contains(group) ? 0 : 1);
      outputs.emplace_back(Binding(step.groupings_index, i), Constant(duckdb::Value::BIGINT(bits)));
    }
    parts.push_back(Project(grouped, std::move(outputs)));
  }
  return Union(parts);
}

Relation Planner::Aggregate(const Relation& given, Outputs keys, const Aggregates& aggregates,
                            bool is_total) {
  std::vector<const duckdb::Expression*> key_values;
  std::vector<Binding> key_columns;
  for (const auto& [column, value] : keys) {
    key_values.push_back(value.get());
    key_columns.push_back(column);
  }
  const std::string name = (aggregates.empty() ? "DISTINCT" : "an aggregate") + Listed(key_values);
  Relation result = ByKeys(
      given, key_values,
      [&](const Relation& rows, Timing timing, std::optional<Binding> closing) {
        Outputs inputs;
        if (closing) inputs.emplace_back(*closing, rows.Column(*closing));
        Append(inputs, std::move(keys));
        Aggregation plan{.keys = inputs.size(),
                         .timing = timing,
                         .takes_retractions = rows.updates,
                         .is_total = is_total};
        const auto add_input = [&](const duckdb::Expression& value) {
          inputs.emplace_back(NewColumn(), value.Copy());
          return inputs.size() - 1;
        };
        Bindings recomputed;
        std::vector<Binding> results;
        bool keeps_values = false;
        for (const auto& [column, call] : aggregates) {
          results.push_back(column);
          Accumulator& accumulator = plan.accumulators.emplace_back(
              Accumulator::For(call->order_bys ? "" : call->function.name, TypesOf(call->children),
                               call->IsDistinct(), call->return_type));
          if (accumulator.kind == Accumulator::kRecomputed) {
            AddUses(*call, recomputed);
            continue;
          }
          keeps_values |= accumulator.kind == Accumulator::kDistinctCount ||
                          (accumulator.kind == Accumulator::kExtreme && rows.updates);
          if (!call->children.empty()) accumulator.argument = add_input(*call->children[0]);
          if (call->filter) accumulator.filter = add_input(*call->filter);
        }
        Relation arguments = rows;
        arguments.columns.clear();
        for (auto& [column, value] : Copies(rows, &recomputed)) {
          arguments.columns.push_back(column);
          add_input(*value);
        }
        plan.recomputed_columns = arguments.columns.size();
        for (size_t i = 0; i < aggregates.size(); ++i) {
          if (plan.accumulators[i].kind == Accumulator::kRecomputed)
            plan.recomputed.push_back(Resolve(arguments, aggregates[i].second->Copy()));
        }
        const std::string kept = absl::StrCat(
            ": keeps a row for each group", keeps_values ? ", and counts of its values" : "",
            plan.recomputed.empty() ? "" : ", and all its rows, to compute it again");
        const Relation input = Project(rows, std::move(inputs));
        plan.input = input.last->types;
        Relation grouped = Add(MakeAggregation(flow_, std::move(plan)), {&input}, name + kept);
        SetColumns(grouped, input, 0, results);
        if (!closing) grouped.roles.assign(grouped.roles.size(), {});
        grouped.updates |= !aggregates.empty();
        grouped.is_reordered = true;
        return grouped;
      },
      /*closes_itself=*/true);
  result.unique = key_columns;
  return result;
}

Relation Planner::ConvertDistinct(duckdb::LogicalDistinct& step, const Request& request) {
  const Relation rows = Convert(*step.children[0], Below(request, step));
  std::vector<const duckdb::Expression*> keys;
  Bindings columns;
  for (const BoundPtr& target : step.distinct_targets) {
    keys.push_back(target.get());
    if (target->GetExpressionClass() == duckdb::ExpressionClass::BOUND_COLUMN_REF)
      AddUses(*target, columns);
  }
  const auto is_key = [&](const Binding& column) {
    return columns.contains(column) || !request.needed.contains(column);
  };
  if (columns.size() == keys.size() && std::ranges::all_of(rows.columns, is_key)) {
    Outputs outputs;
    for (const duckdb::Expression* key : keys)
      outputs.emplace_back(key->Cast<duckdb::BoundColumnRefExpression>().binding, key->Copy());
    return Aggregate(rows, std::move(outputs), {});
  }
  return Top(
      rows, keys,
      step.order_by ? std::span(step.order_by->orders) : std::span<duckdb::BoundOrderByNode>(), {},
      request.needed);
}

Relation Planner::ConvertLimit(duckdb::LogicalLimit& step, const Request& request) {
  using enum duckdb::LimitNodeType;
  if (step.limit_val.Type() != CONSTANT_VALUE ||
      (step.offset_val.Type() != UNSET && step.offset_val.Type() != CONSTANT_VALUE))
    Refuse("this LIMIT or OFFSET", "give a number of rows");
  const auto count = static_cast<int64_t>(step.limit_val.GetConstantValue());
  const auto skipped = static_cast<int64_t>(
      step.offset_val.Type() == UNSET ? 0 : step.offset_val.GetConstantValue());
  Plan& child = *step.children[0];
  const bool is_sorted = child.type == duckdb::LogicalOperatorType::LOGICAL_ORDER_BY;
  if (shows_ && request.is_top && !is_sorted && skipped == 0) {
    limit = std::min(count, limit.value_or(count));
    return Convert(child, request);
  }
  const Relation rows = is_sorted ? Convert(*child.children[0], Below(request, child))
                                  : Convert(child, {request.needed});
  const auto orders = is_sorted ? std::span(child.Cast<duckdb::LogicalOrder>().orders)
                                : std::span<duckdb::BoundOrderByNode>();
  const Binding rank = NewColumn();
  const Relation top = Top(rows, {}, orders, {.limit = count + skipped}, request.needed,
                           skipped > 0 ? std::optional(rank) : std::nullopt);
  Conditions after;
  if (skipped > 0) after.push_back(Sql(absl::StrCat("$1 > ", skipped), top.Column(rank)));
  return Filter(top, std::move(after));
}

// A table has no order. Rows that are shown can be sorted by time, as the watermark passes them.
Relation Planner::ConvertOrder(duckdb::LogicalOrder& step, const Request& request) {
  if (!shows_ || !request.is_top) return Convert(*step.children[0], request);
  Relation rows = Convert(*step.children[0], Below(request, step));
  const duckdb::BoundOrderByNode& first = step.orders[0];
  const TimeRole role = RoleOf(rows, *first.expression);
  if (role.kind != TimeRole::kTime || rows.updates || first.type == duckdb::OrderType::DESCENDING)
    Refuse("ORDER BY with no LIMIT, of anything but a rising time with a WATERMARK,",
           "add a LIMIT, or drain the stream");
  if (role.timing == Timing::kClock) return rows;
  std::vector<LateFilter*> filters;
  const Binding time = NewColumn();
  const Relation timely =
      DropLate(rows, time, Sql("epoch_us($1)", first.expression->Copy()), /*drops=*/true, filters);
  Relation held = Hold(timely, timely.Column(time), Timing::kEvent, filters, "ORDER BY");
  if (step.orders.size() == 1) return held;
  Outputs inputs;
  inputs.emplace_back(NewColumn(), held.Column(time));
  TopRows top{.keys = 1, .timing = Timing::kEvent, .limit = INT64_MAX};
  for (const duckdb::BoundOrderByNode& order : std::span(step.orders).subspan(1)) {
    inputs.emplace_back(NewColumn(), order.expression->Copy());
    top.orders.push_back({order.type == duckdb::OrderType::DESCENDING,
                          order.null_order == duckdb::OrderByNullType::NULLS_FIRST});
  }
  Append(inputs, Copies(held, &request.needed));
  const Relation input = Project(held, std::move(inputs));
  top.input = input.last->types;
  Relation sorted = Add(MakeTopRows(flow_, std::move(top)), {&input});
  SetColumns(sorted, input, step.orders.size(), {});
  return sorted;
}

std::optional<Relation> Planner::ConvertRanked(Plan& filter, const Request& request) {
  using enum duckdb::ExpressionType;
  if (filter.children[0]->type != duckdb::LogicalOperatorType::LOGICAL_WINDOW) return std::nullopt;
  auto& window = filter.children[0]->Cast<duckdb::LogicalWindow>();
  const Bindings used = Below(request, filter).needed;
  std::vector<Binding> ranks;
  for (size_t i = 0; i < window.expressions.size(); ++i) {
    if (used.contains({window.window_index, i})) ranks.emplace_back(window.window_index, i);
  }
  if (ranks.size() != 1) return std::nullopt;
  const auto& function =
      window.expressions[ranks[0].column_index]->Cast<duckdb::BoundWindowExpression>();
  const duckdb::ExpressionType type = function.GetExpressionType();
  if (type != WINDOW_ROW_NUMBER && type != WINDOW_RANK && type != WINDOW_RANK_DENSE)
    return std::nullopt;
  TopRows top{.rank = type == WINDOW_ROW_NUMBER ? TopRows::kRowNumber
                      : type == WINDOW_RANK     ? TopRows::kRank
                                                : TopRows::kDenseRank,
              .limit = INT64_MAX};
  Conditions rest;
  Bindings needed = request.needed;
  for (const BoundPtr& condition : filter.expressions) {
    const RankBound bound = BoundOfRank(flow_.engine->client(), *condition, ranks[0]);
    top.limit = std::min(top.limit, bound.most);
    if (bound.is_all) continue;
    rest.push_back(condition->Copy());
    AddUses(*condition, needed);
  }
  if (top.limit == INT64_MAX || !function.arg_orders.empty()) return std::nullopt;
  const bool is_streaming = bound_.IsStreaming(window);
  Request below{.needed = needed, .gives_versions = request.gives_versions && !is_streaming};
  AddUses(function, below.needed);
  Relation rows = Convert(*window.children[0], below);
  std::vector<const duckdb::Expression*> keys;
  for (const BoundPtr& key : function.partitions) keys.push_back(key.get());
  if (!request.gives_versions)
    return Filter(Top(rows, keys, function.orders, std::move(top), needed,
                      needed.contains(ranks[0]) ? std::optional(ranks[0]) : std::nullopt),
                  std::move(rest));

  // Each row that was once the last of its key is one of its versions.
  if (rows.updates || top.limit != 1 || function.orders.size() != 1 ||
      function.orders[0].type != duckdb::OrderType::DESCENDING ||
      RoleOf(rows, *function.orders[0].expression).timing != Timing::kEvent)
    Refuse(
        "FOR SYSTEM_TIME AS OF a view that keeps any but the last row by a time with a WATERMARK");
  if (is_streaming) {
    Outputs inputs;
    for (const duckdb::Expression* value : keys) inputs.emplace_back(NewColumn(), value->Copy());
    inputs.emplace_back(NewColumn(), Sql("epoch_us($1)", function.orders[0].expression->Copy()));
    Append(inputs, Copies(rows));
    const Relation input = Project(rows, std::move(inputs));
    rows.last = Add(MakeRisingRows(flow_, rows.last->types, keys.size()), {&input},
                    "versions" + Listed(keys) + ": keeps each key's latest time")
                    .last;
  }
  Bindings key;
  for (const duckdb::Expression* value : keys) AddUses(*value, key);
  rows.unique.emplace(key.begin(), key.end());
  Outputs outputs = Copies(rows);
  outputs.emplace_back(ranks[0], Constant(duckdb::Value::BIGINT(1)));
  return Filter(Project(rows, std::move(outputs)), std::move(rest), /*keeps_failed=*/true);
}

Relation Planner::Top(const Relation& given, const std::vector<const duckdb::Expression*>& keys,
                      std::span<const duckdb::BoundOrderByNode> orders, TopRows top,
                      const Bindings& needed, std::optional<Binding> rank) {
  const TimeRole role = orders.size() == 1 ? RoleOf(given, *orders[0].expression) : TimeRole();
  const bool is_by_time = role.kind == TimeRole::kTime && top.rank == TopRows::kRowNumber;
  const bool is_by_clock = is_by_time && role.timing == Timing::kClock;
  if (is_by_clock || (is_by_time && top.limit == 1))
    top.prefers_later = orders[0].type == duckdb::OrderType::DESCENDING;
  if (is_by_clock) orders = {};
  const bool only_adds =
      orders.empty() && !top.prefers_later && !given.updates && !given.is_reordered;
  std::optional<std::vector<Binding>> unique;
  if (top.rank == TopRows::kRowNumber && (top.limit == 1 || rank))
    unique.emplace(rank && top.limit > 1 ? 1 : 0, rank.value_or(Binding()));
  for (const duckdb::Expression* key : keys) {
    const auto column = CopiedColumn(*key);
    if (!column || !needed.contains(*column)) unique.reset();
    if (unique && column) unique->push_back(*column);
  }
  const std::string name =
      absl::StrCat(top.limit == 1           ? "the first row"
                   : top.limit == INT64_MAX ? "numbers"
                                            : absl::StrCat("the first ", top.limit, " rows"),
                   Listed(keys));
  Relation result =
      ByKeys(given, keys, [&](const Relation& rows, Timing timing, std::optional<Binding> closing) {
        Outputs inputs;
        if (closing) inputs.emplace_back(NewColumn(), rows.Column(*closing));
        for (const duckdb::Expression* key : keys) inputs.emplace_back(NewColumn(), key->Copy());
        top.keys = inputs.size();
        for (const duckdb::BoundOrderByNode& order : orders) {
          inputs.emplace_back(NewColumn(), order.expression->Copy());
          top.orders.push_back({order.type == duckdb::OrderType::DESCENDING,
                                order.null_order == duckdb::OrderByNullType::NULLS_FIRST});
        }
        const size_t skipped = inputs.size();
        Append(inputs, Copies(rows, &needed));
        if (closing) inputs.emplace_back(*closing, rows.Column(*closing));
        const Relation input = Project(rows, std::move(inputs));
        top.input = input.last->types;
        top.timing = timing;
        top.gives_rank = rank.has_value();
        top.takes_retractions = rows.updates;
        const bool keeps_times = closing || (is_by_time && top.limit == 1);
        Relation first =
            Add(MakeTopRows(flow_, std::move(top)), {&input},
                name + (rows.updates ? ": keeps all rows, in order" : ": keeps only those"));
        SetColumns(first, input, skipped, rank ? std::vector{*rank} : std::vector<Binding>());
        if (!keeps_times) first.roles.assign(first.roles.size(), {});
        first.updates = !only_adds;
        first.is_reordered = true;
        return first;
      });
  result.unique = unique;
  return result;
}

Relation Planner::KeepLatest(const Relation& given, const std::vector<size_t>& key) {
  Relation rows = given;
  rows.roles.assign(rows.roles.size(), {});
  const Outputs all = Copies(rows);
  std::vector<const duckdb::Expression*> keys(key.size());
  std::ranges::transform(key, keys.begin(),
                         [&](size_t column) { return all[column].second.get(); });
  Relation latest =
      Top(rows, keys, {}, {.prefers_later = true}, {rows.columns.begin(), rows.columns.end()});
  latest.last->description =
      "the latest row for each key of the table: keeps all rows of the result";
  return latest;
}

Relation Planner::InArrivalOrder(const Relation& rows) {
  const Relation held = Hold(rows, Constant(duckdb::Value(Type::BIGINT)), Timing::kNone, {}, "");
  const Bindings columns(rows.columns.begin(), rows.columns.end());
  return Project(held, Copies(held, &columns));
}

}  // namespace cowl::incremental
