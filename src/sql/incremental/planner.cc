#include "sql/incremental/planner.h"

#include <absl/strings/str_replace.h>

#include "sql/incremental/tables.h"

namespace cowl::incremental {

Planner::Planner(Flow& flow, std::string sql, std::vector<SourceTraits> streams, bool shows)
    : inputs(streams.size()),
      flow_(flow),
      sql_(std::move(sql)),
      streams_(std::move(streams)),
      shows_(shows),
      bound_(*flow.engine, sql_) {}

Relation Planner::PlanQuery() {
  if (!bound_.IsStreaming(bound_.root())) Refuse("this query");
  const auto columns = bound_.root().GetColumnBindings();
  const Relation rows = Convert(bound_.root(), {{columns.begin(), columns.end()}, /*is_top=*/true});
  Outputs outputs;
  for (const Binding& column : columns) outputs.emplace_back(NewColumn(), rows.Column(column));
  return Project(rows, std::move(outputs));
}

Relation Planner::Convert(Plan& step, const Request& request) {
  using enum duckdb::LogicalOperatorType;
  const bool is_plain = step.type == LOGICAL_PROJECTION || step.type == LOGICAL_FILTER;
  if (!bound_.IsStreaming(step) && !(request.gives_versions && is_plain))
    return ConvertConstant(step, request);
  if (request.gives_versions && !is_plain && step.type != LOGICAL_GET)
    Refuse(
        "FOR SYSTEM_TIME AS OF a view that does more than filter, project or keep the last row of "
        "each key");
  switch (step.type) {
    case LOGICAL_GET:
      if (!step.children.empty()) Refuse("a table function of a stream's rows");
      return ConvertStream(step.Cast<duckdb::LogicalGet>(), request);
    case LOGICAL_PROJECTION:
      return ConvertProjection(step.Cast<duckdb::LogicalProjection>(), request);
    case LOGICAL_FILTER:
      return ConvertFilter(step, request);
    case LOGICAL_UNNEST:
      return ConvertUnnest(step.Cast<duckdb::LogicalUnnest>(), request);
    case LOGICAL_AGGREGATE_AND_GROUP_BY:
      return ConvertAggregate(step.Cast<duckdb::LogicalAggregate>(), request);
    case LOGICAL_DISTINCT:
      return ConvertDistinct(step.Cast<duckdb::LogicalDistinct>(), request);
    case LOGICAL_WINDOW:
      return ConvertWindow(step.Cast<duckdb::LogicalWindow>(), request);
    case LOGICAL_LIMIT:
      return ConvertLimit(step.Cast<duckdb::LogicalLimit>(), request);
    case LOGICAL_ORDER_BY:
      return ConvertOrder(step.Cast<duckdb::LogicalOrder>(), request);
    case LOGICAL_COMPARISON_JOIN:
    case LOGICAL_ANY_JOIN:
    case LOGICAL_DELIM_JOIN:
    case LOGICAL_ASOF_JOIN:
    case LOGICAL_CROSS_PRODUCT:
      return ConvertJoin(step, {}, request);
    case LOGICAL_UNION:
    case LOGICAL_EXCEPT:
    case LOGICAL_INTERSECT:
      return ConvertSetOperation(step.Cast<duckdb::LogicalSetOperation>(), request);
    case LOGICAL_MATERIALIZED_CTE:
      return Convert(*step.children[1], request);
    case LOGICAL_CTE_REF:
      return ConvertAs(bound_.SourceOf(step), step.Cast<duckdb::LogicalCTERef>().table_index,
                       request);
    case LOGICAL_DELIM_GET: {
      auto& join = bound_.SourceOf(step).Cast<duckdb::LogicalComparisonJoin>();
      Request below;
      Outputs outputs;
      for (const BoundPtr& column : join.duplicate_eliminated_columns) {
        AddUses(*column, below.needed);
        outputs.emplace_back(step.GetColumnBindings()[outputs.size()], column->Copy());
      }
      return Distinct(Project(Convert(*join.children[0], below), std::move(outputs)));
    }
    default:
      Refuse(absl::StrReplaceAll(duckdb::LogicalOperatorToString(step.type), {{"_", " "}}));
  }
}

Relation Planner::ConvertStream(duckdb::LogicalGet& scan, const Request& request) {
  const auto number = scan.parameters.at(0).GetValue<int64_t>();
  const SourceTraits& traits = streams_.at(number);
  if (traits.is_log && traits.key.empty())
    Refuse("a query that keeps state of " + traits.name + ", which has no key,",
           "declare a PRIMARY KEY, and its columns");
  InputRows*& input = inputs[number];
  if (input == nullptr) {
    // The scan's last column is for a query that keeps no state.
    auto made = std::make_unique<InputRows>(
        flow_, Types(scan.returned_types.begin(), scan.returned_types.end() - 1), traits);
    input = made.get();
    Add(std::move(made), {},
        traits.name + (traits.has_changes ? ": keeps each row, to retract it" : ""));
  }
  Relation rows{.last = input, .updates = traits.has_changes};
  for (size_t i = 0; i < input->types.size(); ++i) rows.columns.push_back(NewColumn());
  rows.roles.resize(rows.columns.size());
  Outputs outputs;
  const auto& ids = scan.GetColumnIds();
  for (size_t i = 0; i < ids.size(); ++i) {
    const duckdb::idx_t column = ids[i].GetPrimaryIndex();
    if (column >= input->types.size()) continue;
    const Binding& binding = rows.columns[column] = {scan.table_index, i};
    if (!request.needed.contains(binding)) continue;
    input->needed.insert(static_cast<int>(column));
    outputs.emplace_back(binding, rows.Column(binding));
  }
  if (const BoundPlan::EventTime* declared = bound_.EventTimeOf(scan)) {
    const auto micros = [&](const BoundPtr& time) {
      return Resolve(rows, Sql("epoch_us($1)", time->Copy()), /*is_top=*/true);
    };
    watermarks_[input] = micros(declared->watermark);
    if (request.gives_versions) input->version_time = micros(declared->time);
  }
  if (traits.has_changes && input->has_key) {
    rows.unique.emplace();
    for (const int column : input->identity) rows.unique->push_back(rows.columns[column]);
  }
  if (request.gives_versions) {
    if (input->versions == nullptr) {
      input->versions = Add(MakeUnion(flow_, input->types), {}).last;
      input->versions->Watch(*input);
    }
    rows.last = input->versions;
  }
  return Project(rows, std::move(outputs));
}

Relation Planner::ConvertConstant(Plan& step, const Request& request) {
  PlanStep constant{sql_, bound_.NumberOf(step)};
  const auto columns = step.GetColumnBindings();
  for (size_t i = 0; i < columns.size(); ++i) {
    if (!request.needed.contains(columns[i])) continue;
    constant.columns.push_back(columns[i]);
    constant.types.push_back(step.types[i]);
  }
  Relation rows = Add(MakeConstantRows(flow_, constant), {},
                      "tables that are read once, when the query first starts");
  rows.columns = constant.columns;
  rows.roles.resize(rows.columns.size());
  return rows;
}

Relation Planner::ConvertProjection(duckdb::LogicalProjection& projection, const Request& request) {
  Request below{.is_top = request.is_top, .gives_versions = request.gives_versions};
  Outputs outputs;
  for (size_t i = 0; i < projection.expressions.size(); ++i) {
    const Binding column(projection.table_index, i);
    const duckdb::Expression& expression = *projection.expressions[i];
    // A version's time is needed, though no expression above may name it.
    const bool is_time = request.gives_versions && (expression.return_type == Type::TIMESTAMP ||
                                                    expression.return_type == Type::TIMESTAMP_TZ);
    if (!request.needed.contains(column) && !is_time) continue;
    AddUses(expression, below.needed);
    outputs.emplace_back(column, expression.Copy());
  }
  return Project(Convert(*projection.children[0], below), std::move(outputs), request.is_top);
}

Relation Planner::ConvertFilter(Plan& filter, const Request& request) {
  using enum duckdb::LogicalOperatorType;
  if (std::optional<Relation> ranked = ConvertRanked(filter, request)) return *std::move(ranked);
  Conditions conditions;
  std::optional<std::vector<Binding>> key;
  for (const BoundPtr& condition : filter.expressions) {
    const auto* mark = AsMark(*condition, "versions");
    if (mark == nullptr) conditions.push_back(condition->Copy());
    if (mark == nullptr || mark->size() == 2) continue;
    key.emplace();
    for (const BoundPtr& column : std::span(*mark).subspan(2)) {
      Bindings used;
      AddUses(*column, used);
      key->insert(key->end(), used.begin(), used.end());
    }
  }
  Plan& child = *filter.children[0];
  if (!request.gives_versions &&
      (child.type == LOGICAL_CROSS_PRODUCT ||
       ((child.type == LOGICAL_COMPARISON_JOIN || child.type == LOGICAL_ANY_JOIN) &&
        child.Cast<duckdb::LogicalJoin>().join_type == duckdb::JoinType::INNER)))
    return ConvertJoin(child, std::move(conditions), request);
  Relation rows =
      Filter(Convert(child, Below(request, filter)), std::move(conditions), request.gives_versions);
  if (key && request.gives_versions) rows.unique = key;
  return rows;
}

Relation Planner::ConvertUnnest(duckdb::LogicalUnnest& unnest, const Request& request) {
  const Relation rows = Convert(*unnest.children[0], Below(request, unnest));
  Outputs outputs = Copies(rows, &request.needed);
  Types types;
  for (const auto& [column, expression] : outputs) types.push_back(expression->return_type);
  std::vector<Binding> items;
  for (const BoundPtr& call : unnest.expressions) {
    const duckdb::Expression& list = *call->Cast<duckdb::BoundUnnestExpression>().child;
    if (list.return_type.InternalType() != duckdb::PhysicalType::LIST)
      Refuse("unnest of anything but a list");
    outputs.emplace_back(NewColumn(), list.Copy());
    types.push_back(call->return_type);
    items.emplace_back(unnest.unnest_index, items.size());
  }
  const Relation lists = Project(rows, std::move(outputs));
  Relation result = Add(MakeUnnest(flow_, std::move(types), items.size()), {&lists});
  SetColumns(result, lists, 0, items);
  return result;
}

Relation Planner::ConvertAs(Plan& step, duckdb::idx_t table, const Request& request,
                            bool needs_all) {
  const auto columns = step.GetColumnBindings();
  Request below;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (needs_all || request.needed.contains({table, i})) below.needed.insert(columns[i]);
  }
  const Relation rows = Convert(step, below);
  Outputs outputs;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (below.needed.contains(columns[i]))
      outputs.emplace_back(Binding(table, i), rows.Column(columns[i]));
  }
  return Project(rows, std::move(outputs));
}

Relation Planner::Union(const std::vector<Relation>& parts) {
  if (parts.size() == 1) return parts[0];
  std::vector<const Relation*> from(parts.size());
  std::ranges::transform(parts, from.begin(), [](const Relation& part) { return &part; });
  Relation all = Add(MakeUnion(flow_, parts[0].last->types), from, "UNION");
  all.unique.reset();
  for (const Relation& part : parts) {
    all.updates |= part.updates;
    all.is_reordered = true;
    for (size_t i = 0; i < all.roles.size(); ++i) {
      if (part.roles[i] != all.roles[i]) all.roles[i] = {};
    }
  }
  return all;
}

// With ALL, the Nth of some equal rows is matched with the other side's Nth.
Relation Planner::ConvertSetOperation(duckdb::LogicalSetOperation& step, const Request& request) {
  const bool unites = step.type == duckdb::LogicalOperatorType::LOGICAL_UNION;
  std::vector<Relation> parts;
  for (const PlanPtr& child : step.children)
    parts.push_back(ConvertAs(*child, step.table_index, request, !unites || !step.setop_all));
  if (unites) return step.setop_all ? Union(parts) : Distinct(Union(parts));
  for (Relation& part : parts) {
    const Outputs all = Copies(part);
    std::vector<const duckdb::Expression*> keys;
    for (const auto& [column, expression] : all) keys.push_back(expression.get());
    part = step.setop_all ? Top(part, keys, {}, {.limit = INT64_MAX},
                                {part.columns.begin(), part.columns.end()}, NewColumn())
                          : Distinct(part);
  }
  Outputs renamed;
  Conditions equal;
  for (size_t i = 0; i < parts[1].columns.size(); ++i) {
    const Binding column = NewColumn();
    renamed.emplace_back(column, parts[1].Column(parts[1].columns[i]));
    equal.push_back(duckdb::make_uniq<duckdb::BoundComparisonExpression>(
        duckdb::ExpressionType::COMPARE_NOT_DISTINCT_FROM, parts[0].Column(parts[0].columns[i]),
        ColumnAt(parts[1].last->types[i], column.table_index, column.column_index)));
  }
  const bool subtracts = step.type == duckdb::LogicalOperatorType::LOGICAL_EXCEPT;
  return Join(parts[0], Project(parts[1], std::move(renamed)),
              subtracts ? StreamJoin::kAnti : StreamJoin::kSemi, std::move(equal), request.needed);
}

}  // namespace cowl::incremental
