// Time windows, sessions and OVER.
#include <absl/strings/str_cat.h>
#include <duckdb/execution/expression_executor.hpp>
#include <duckdb/planner/expression_iterator.hpp>

#include "sql/functions/time_windows.h"
#include "sql/incremental/gates.h"
#include "sql/incremental/planner.h"

namespace cowl::incremental {
namespace {

std::vector<const duckdb::Expression*> KeysOfWindow(const duckdb::BoundWindowExpression& window) {
  std::vector<const duckdb::Expression*> keys;
  keys.reserve(window.partitions.size());
  for (const BoundPtr& key : window.partitions) keys.push_back(key.get());
  return keys;
}

bool TakesPeers(const duckdb::BoundWindowExpression& window) {
  return window.end == duckdb::WindowBoundary::CURRENT_ROW_RANGE &&
         window.GetExpressionType() != duckdb::ExpressionType::WINDOW_ROW_NUMBER;
}

// Its kind is kRecomputed if the function needs its earlier rows.
Accumulator RunningAccumulator(const duckdb::BoundWindowExpression& window) {
  using enum duckdb::ExpressionType;
  const duckdb::ExpressionType type = window.GetExpressionType();
  const std::string name = type == WINDOW_AGGREGATE     ? window.aggregate->name
                           : type == WINDOW_ROW_NUMBER  ? "count_star"
                           : type == WINDOW_FIRST_VALUE ? "first"
                           : type == WINDOW_LAST_VALUE  ? "last"
                                                        : "";
  const bool is_running =
      type == WINDOW_ROW_NUMBER || window.start == duckdb::WindowBoundary::UNBOUNDED_PRECEDING;
  Accumulator accumulator = Accumulator::For(is_running && !window.distinct ? name : "",
                                             TypesOf(window.children), false, window.return_type);
  accumulator.skips_nulls |= window.ignore_nulls;
  return accumulator;
}

}  // namespace

const duckdb::Expression* Planner::WindowAmong(const Relation& rows,
                                               const std::vector<const duckdb::Expression*>& keys) {
  const auto with_role = [&](TimeRole::Kind kind) {
    const auto found = std::ranges::find(
        keys, kind, [&](const duckdb::Expression* key) { return RoleOf(rows, *key).kind; });
    return found != keys.end() ? *found : nullptr;
  };
  return with_role(TimeRole::kWindowStart) != nullptr ? with_role(TimeRole::kWindowEnd) : nullptr;
}

BoundPtr Planner::ClosingOf(const Relation& rows, const duckdb::Expression& end) {
  return Sql(absl::StrCat(RoleOf(rows, end).is_zoned ? "epoch_us(@instant($1))" : "epoch_us($1)",
                          " - ", kTickMicros),
             end.Copy());
}

Relation Planner::DropLate(const Relation& rows, Binding column, BoundPtr time, bool drops,
                           std::vector<LateFilter*>& filters) {
  Outputs outputs = Copies(rows);
  outputs.emplace_back(column, std::move(time));
  const Relation timed = Project(rows, std::move(outputs));
  auto filter = std::make_unique<LateFilter>(
      flow_, timed.last->types, drops ? std::optional(rows.columns.size()) : std::nullopt);
  filters.push_back(filter.get());
  return Add(std::move(filter), {&timed});
}

Relation Planner::Hold(const Relation& rows, BoundPtr time, Timing timing,
                       const std::vector<LateFilter*>& filters, const std::string& description,
                       Operator* partner) {
  Outputs outputs = Copies(rows);
  outputs.emplace_back(NewColumn(), std::move(time));
  const Relation timed = Project(rows, std::move(outputs));
  auto gate = MakeGate(flow_, timed.last->types, UseTiming(rows, timing), partner);
  for (LateFilter* filter : filters) filter->closer = gate.get();
  Relation held =
      Add(std::move(gate), {&timed},
          description.empty()
              ? ""
              : absl::StrCat(description, ": keeps rows until the ",
                             timing == Timing::kClock ? "clock" : "watermark", " has passed them"));
  held.is_reordered = false;
  return held;
}

Relation Planner::ByKeys(
    const Relation& rows, const std::vector<const duckdb::Expression*>& keys,
    const std::function<Relation(const Relation&, Timing, std::optional<Binding>)>& keep,
    bool closes_itself) {
  const duckdb::Expression* end = WindowAmong(rows, keys);
  if (end == nullptr) return keep(rows, Timing::kNone, std::nullopt);
  const Timing timing = RoleOf(rows, *end).timing;
  const Binding closing = NewColumn();
  std::vector<LateFilter*> filters;
  const Relation kept = keep(
      DropLate(rows, closing, ClosingOf(rows, *end), /*drops=*/true, filters), timing, closing);
  Relation closed = kept;
  if (closes_itself) {
    UseTiming(rows, timing);
    for (LateFilter* filter : filters) filter->closer = static_cast<StatefulOperator*>(kept.last);
    kept.last->description += timing == Timing::kClock ? ", until the clock closes its window"
                                                       : ", until the watermark closes its window";
  } else {
    closed = Hold(kept, kept.Column(closing), timing, filters, "open windows");
  }
  closed.updates = false;
  return closed;
}

Relation Planner::ConvertWindow(duckdb::LogicalWindow& window, const Request& request) {
  Functions functions;
  Request below{request.needed};
  for (size_t i = 0; i < window.expressions.size(); ++i) {
    if (!request.needed.contains({window.window_index, i})) continue;
    if (window.expressions[i]->GetAlias() == "delim_index")
      Refuse("a subquery of another stream that reads a list or a struct of the outer row");
    functions.emplace_back(Binding(window.window_index, i),
                           &window.expressions[i]->Cast<duckdb::BoundWindowExpression>());
  }
  const auto& first = window.expressions[0]->Cast<duckdb::BoundWindowExpression>();
  if (!first.children.empty() && AsMark(*first.children[0], "session")) {
    // The last key numbers the sessions for a batch. A stream needs it only if it has no watermark.
    Request timed = below;
    AddUses(*first.children[0], timed.needed);
    for (const BoundPtr& key : std::span(first.partitions).first(first.partitions.size() - 1))
      AddUses(*key, timed.needed);
    Relation rows = Convert(*window.children[0], timed);
    if (RoleOf(rows, *AsMark(*first.children[0])->at(1)).kind != TimeRole::kTime)
      Refuse("SESSION by anything but a time with a WATERMARK, or PROCTIME(),");
    return ConvertSessions(window, request, std::move(rows));
  }
  for (const auto& [column, function] : functions) AddUses(*function, below.needed);
  Relation rows = Convert(*window.children[0], below);
  while (!functions.empty()) {
    const duckdb::BoundWindowExpression& model = *functions[0].second;
    const auto others = std::ranges::stable_partition(functions, [&](const auto& one) {
      return model.KeysAreCompatible(*one.second) && TakesPeers(model) == TakesPeers(*one.second);
    });
    const Functions alike(functions.begin(), others.begin());
    functions.erase(functions.begin(), others.begin());
    Bindings needed = request.needed;
    for (const auto& [column, function] : functions) AddUses(*function, needed);
    rows = Over(rows, alike, needed);
  }
  return rows;
}

Relation Planner::ConvertSessions(duckdb::LogicalWindow& window, const Request& request,
                                  Relation rows) {
  const auto& first = window.expressions[0]->Cast<duckdb::BoundWindowExpression>();
  const duckdb::vector<BoundPtr>& mark = *AsMark(*first.children[0]);
  const int64_t gap =
      MicrosOfWindow(duckdb::ExpressionExecutor::EvaluateScalar(flow_.engine->client(), *mark[2]));
  const Timing timing = UseTiming(rows, RoleOf(rows, *mark[1]).timing);
  std::vector<const duckdb::Expression*> keys = KeysOfWindow(first);
  keys.pop_back();
  Outputs inputs;
  for (const duckdb::Expression* key : keys) inputs.emplace_back(NewColumn(), key->Copy());
  inputs.emplace_back(NewColumn(), mark[1]->Copy());
  Append(inputs, Copies(rows, &request.needed));
  const Relation input = Project(rows, std::move(inputs));
  Types types(input.last->types.begin() + static_cast<int>(keys.size()) + 1,
              input.last->types.end());
  types.resize(types.size() + 2, mark[1]->return_type);
  rows = Add(MakeSessions(flow_, std::move(types), keys.size(), gap, timing), {&input},
             "SESSION" + Listed(keys) + ": keeps the rows of open sessions");
  SetColumns(rows, input, keys.size() + 1, {{window.window_index, 0}, {window.window_index, 1}});
  rows.updates = false;
  rows.is_reordered = true;
  return rows;
}

std::optional<int64_t> Planner::ShiftOf(const duckdb::Expression& expression) {
  using duckdb::ExpressionClass;
  BoundPtr shifted = expression.Copy();
  int columns = 0;
  bool is_plain = shifted->IsConsistent();
  duckdb::ExpressionIterator::EnumerateExpression(shifted, [&](duckdb::Expression& part) {
    const ExpressionClass kind = part.GetExpressionClass();
    columns += kind == ExpressionClass::BOUND_COLUMN_REF ? 1 : 0;
    if (kind == ExpressionClass::BOUND_COLUMN_REF || part.IsFoldable()) return;
    const std::string name =
        kind == ExpressionClass::BOUND_FUNCTION
            ? WithoutFunctionPrefix(part.Cast<duckdb::BoundFunctionExpression>().function.name)
            : "";
    is_plain &= name == "+" || name == "-" || name == "shift" || name == "add_units" ||
                name == "keep_digits";
  });
  if (!is_plain || columns != 1) return std::nullopt;
  // These are in months of each length, and on the eves of changes of the clocks.
  std::set<int64_t> shifts;
  for (const int64_t millis : {1'675'123'200'123, 1'677'542'400'000, 1'678'536'000'999,
                               1'699'056'000'500, 1'709'164'800'001}) {
    BoundPtr probe = shifted->Copy();
    duckdb::ExpressionIterator::VisitExpressionClassMutable(
        probe, ExpressionClass::BOUND_COLUMN_REF, [&](BoundPtr& column) {
          duckdb::Value time = duckdb::Value::BIGINT(millis * 1000);
          time.Reinterpret(column->return_type);
          column = duckdb::make_uniq<duckdb::BoundConstantExpression>(std::move(time));
        });
    const duckdb::Value value =
        duckdb::ExpressionExecutor::EvaluateScalar(flow_.engine->client(), *probe);
    if (value.IsNull() || value.type().InternalType() != duckdb::PhysicalType::INT64)
      return std::nullopt;
    shifts.insert(value.GetValueUnsafe<int64_t>() - millis * 1000);
  }
  return shifts.size() == 1 ? std::optional(*shifts.begin()) : std::nullopt;
}

// Unset if the function may look ahead.
std::optional<Reach> Planner::ReachOf(const duckdb::BoundWindowExpression& window) {
  using enum duckdb::ExpressionType;
  using Boundary = duckdb::WindowBoundary;
  const auto rows_of = [&](const BoundPtr& count) -> std::optional<Reach> {
    if (!count) return Reach{.rows = 1};
    if (!count->IsFoldable()) return std::nullopt;
    const duckdb::Value rows =
        duckdb::ExpressionExecutor::EvaluateScalar(flow_.engine->client(), *count);
    if (rows.IsNull() || rows.GetValue<int64_t>() < 0) return std::nullopt;
    return Reach{.rows = std::max<int64_t>(rows.GetValue<int64_t>(), 1)};
  };
  const duckdb::ExpressionType type = window.GetExpressionType();
  if (!window.arg_orders.empty() || type == WINDOW_LEAD || type == WINDOW_NTILE ||
      type == WINDOW_PERCENT_RANK || type == WINDOW_CUME_DIST)
    return std::nullopt;
  if (type == WINDOW_LAG && !window.ignore_nulls) return rows_of(window.offset_expr);
  const Reach all{Reach::kAll, Reach::kAll};
  if (type == WINDOW_LAG || type == WINDOW_ROW_NUMBER || type == WINDOW_RANK ||
      type == WINDOW_RANK_DENSE)
    return all;
  if (window.end != Boundary::CURRENT_ROW_ROWS && window.end != Boundary::CURRENT_ROW_RANGE)
    return std::nullopt;
  if (window.start == Boundary::EXPR_PRECEDING_ROWS) return rows_of(window.start_expr);
  if (window.start == Boundary::CURRENT_ROW_ROWS || window.start == Boundary::CURRENT_ROW_RANGE)
    return Reach();
  const auto shift =
      window.start == Boundary::EXPR_PRECEDING_RANGE ? ShiftOf(*window.start_expr) : std::nullopt;
  return shift ? Reach{.micros = -*shift} : all;
}

Relation Planner::Over(const Relation& given, const Functions& functions, const Bindings& needed) {
  const duckdb::BoundWindowExpression& model = *functions[0].second;
  const std::vector<const duckdb::Expression*> keys = KeysOfWindow(model);
  const bool is_by_time = model.orders.size() == 1 &&
                          model.orders[0].type != duckdb::OrderType::DESCENDING &&
                          RoleOf(given, *model.orders[0].expression).kind == TimeRole::kTime;
  std::optional<Reach> reach = is_by_time && !given.updates ? std::optional(Reach()) : std::nullopt;
  Bindings used = needed;
  std::vector<Binding> results;
  for (const auto& [column, function] : functions) {
    const std::optional<Reach> own = reach ? ReachOf(*function) : std::nullopt;
    reach = own && reach ? std::optional(Reach{std::max(own->rows, reach->rows),
                                               std::max(own->micros, reach->micros)})
                         : std::nullopt;
    AddUses(*function, used);
    results.push_back(column);
  }
  if (reach) return OverInOrder(Project(given, Copies(given, &used)), functions, needed, *reach);
  return ByKeys(given, keys,
                [&](const Relation& rows, Timing timing, std::optional<Binding> closing) {
                  Outputs inputs;
                  if (closing) inputs.emplace_back(NewColumn(), rows.Column(*closing));
                  if (closing) used.insert(*closing);
                  for (const duckdb::Expression* key : keys)
                    inputs.emplace_back(NewColumn(), key->Copy());
                  OverWindow over{.keys = inputs.size()};
                  const Relation row = Project(rows, Copies(rows, &used));
                  over.row = row.last->types;
                  for (const auto& [column, function] : functions)
                    over.functions.push_back(Resolve(row, function->Copy()));
                  Append(inputs, Copies(row));
                  const Relation input = Project(row, std::move(inputs));
                  const size_t skipped = over.keys;
                  Relation result =
                      Add(MakeRecomputedOver(flow_, std::move(over), timing), {&input},
                          "OVER" + Listed(keys) +
                              ": keeps all rows, and computes each partition that changes again");
                  SetColumns(result, input, skipped, results);
                  if (!closing) result.roles.assign(result.roles.size(), {});
                  result.updates = result.is_reordered = true;
                  return result;
                });
}

Relation Planner::InTimeOrder(const Relation& rows, const duckdb::BoundWindowExpression& window,
                              bool is_bounded, Reach reach, Binding life) {
  const duckdb::Expression& order = *window.orders[0].expression;
  if (RoleOf(rows, order).timing == Timing::kClock)
    return rows.is_reordered ? InArrivalOrder(rows) : rows;
  std::vector<LateFilter*> filters;
  const Binding due = NewColumn();
  Relation timely = DropLate(rows, due, Sql("epoch_us($1)", order.Copy()), !is_bounded, filters);
  if (is_bounded) {
    Outputs inputs;
    for (const BoundPtr& key : window.partitions) inputs.emplace_back(NewColumn(), key->Copy());
    Append(inputs, Copies(timely));
    inputs.emplace(inputs.end() - 1, life, timely.Column(due));
    const Relation input = Project(timely, std::move(inputs));
    timely = Add(MakeKeyedLateFilter(flow_, input.last->types, window.partitions.size(),
                                     reach.micros == Reach::kAll ? 0 : reach.micros),
                 {&input});
  }
  return Hold(timely, timely.Column(due), Timing::kEvent, filters, "rows in the order of time");
}

Relation Planner::OverInOrder(Relation rows, const Functions& functions, const Bindings& needed,
                              Reach reach) {
  const duckdb::BoundWindowExpression& model = *functions[0].second;
  const Timing timing = RoleOf(rows, *model.orders[0].expression).timing;
  Bindings used(rows.columns.begin(), rows.columns.end());
  std::vector<Accumulator> accumulators;
  std::vector<Binding> results;
  bool is_bounded = false;
  for (const auto& [column, function] : functions) {
    results.push_back(column);
    accumulators.push_back(RunningAccumulator(*function));
    is_bounded |= function->start != duckdb::WindowBoundary::UNBOUNDED_PRECEDING;
  }
  const bool is_running =
      std::ranges::count(accumulators, Accumulator::kRecomputed, &Accumulator::kind) == 0;
  const Binding life = NewColumn();
  rows = InTimeOrder(rows, model, is_bounded, reach, life);
  const bool has_lives = rows.PlaceOf(life).has_value();
  if (has_lives) used.insert(life);
  const Relation row = Project(rows, Copies(rows, &used));
  Outputs inputs;
  for (const BoundPtr& key : model.partitions) inputs.emplace_back(NewColumn(), key->Copy());
  if (has_lives) inputs.emplace_back(NewColumn(), row.Column(life));
  inputs.emplace_back(NewColumn(), Sql("epoch_us($1)", model.orders[0].expression->Copy()));
  const size_t skipped = inputs.size();
  Append(inputs, Copies(row, is_running ? &needed : nullptr));
  OverWindow over{.keys = skipped - 1};
  for (const auto& [column, value] : std::span(inputs).subspan(skipped))
    over.row.push_back(value->return_type);
  for (size_t i = 0; i < functions.size(); ++i) {
    const duckdb::BoundWindowExpression& function = *functions[i].second;
    const auto add_input = [&](const duckdb::Expression& value) {
      inputs.emplace_back(NewColumn(), value.Copy());
      return inputs.size() - 1;
    };
    if (!is_running) {
      BoundPtr own = function.Copy();
      if (has_lives)
        own->Cast<duckdb::BoundWindowExpression>().partitions.push_back(row.Column(life));
      over.functions.push_back(Resolve(row, std::move(own)));
    }
    if (is_running && !function.children.empty())
      accumulators[i].argument = add_input(*function.children[0]);
    if (is_running && function.filter_expr)
      accumulators[i].filter = add_input(*function.filter_expr);
  }
  const Relation input = Project(row, std::move(inputs));
  const std::string name = "OVER" + Listed(KeysOfWindow(model));
  Relation result =
      is_running
          ? Add(MakeRunningOver(flow_, over.row, over.keys, std::move(accumulators),
                                timing == Timing::kEvent && TakesPeers(model)),
                {&input}, name + ": keeps a row for each partition")
          : Add(MakeSlidingOver(flow_, std::move(over), reach, timing), {&input},
                name + (reach.rows == Reach::kAll ? ": keeps all rows"
                                                  : ": keeps the rows that a frame can reach"));
  SetColumns(result, input, skipped, results);
  result.is_reordered = true;
  return result;
}

}  // namespace cowl::incremental
