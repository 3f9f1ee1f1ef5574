// Joins: of two streams, within windows and intervals, to a table's versions, and to tables.
#include <absl/strings/str_cat.h>

#include "sql/incremental/planner.h"
#include "sql/incremental/tables.h"

namespace cowl::incremental {
namespace {

bool ReadsOnly(const Relation& rows, const duckdb::Expression& expression) {
  Bindings used;
  AddUses(expression, used);
  return !used.empty() && std::ranges::all_of(used, [&](const Binding& column) {
    return rows.PlaceOf(column).has_value();
  });
}

// A comparison of a value of the left rows with one of the right.
struct Compared {
  const duckdb::Expression* left;
  const duckdb::Expression* right;
  duckdb::ExpressionType type;
};

std::optional<Compared> AsCompared(const Relation& left, const Relation& right,
                                   const duckdb::Expression& condition) {
  if (condition.GetExpressionClass() != duckdb::ExpressionClass::BOUND_COMPARISON)
    return std::nullopt;
  const auto& both = condition.Cast<duckdb::BoundComparisonExpression>();
  if (ReadsOnly(left, *both.left) && ReadsOnly(right, *both.right))
    return Compared{both.left.get(), both.right.get(), both.GetExpressionType()};
  if (ReadsOnly(left, *both.right) && ReadsOnly(right, *both.left))
    return Compared{both.right.get(), both.left.get(),
                    duckdb::FlipComparisonExpression(both.GetExpressionType())};
  return std::nullopt;
}

void AddConditions(Plan& join, Conditions& conditions) {
  using enum duckdb::LogicalOperatorType;
  if (join.type == LOGICAL_ANY_JOIN)
    conditions.push_back(join.Cast<duckdb::LogicalAnyJoin>().condition->Copy());
  if (join.type != LOGICAL_ANY_JOIN && join.type != LOGICAL_CROSS_PRODUCT) {
    const auto& compared = join.Cast<duckdb::LogicalComparisonJoin>();
    for (const duckdb::JoinCondition& one : compared.conditions)
      conditions.push_back(duckdb::make_uniq<duckdb::BoundComparisonExpression>(
          one.comparison, one.left->Copy(), one.right->Copy()));
    if (compared.predicate) conditions.push_back(compared.predicate->Copy());
  }
  duckdb::LogicalFilter::SplitPredicates(conditions);
}

bool HasVersions(Plan& step) {
  bool has = false;
  VisitParts(step, [&](duckdb::Expression& part) { has |= AsMark(part, "versions") != nullptr; });
  return has || (step.children.size() == 1 && HasVersions(*step.children[0]));
}

StreamJoin::Kind KindOfJoin(const Plan& join) {
  using enum duckdb::JoinType;
  static const std::map<duckdb::JoinType, StreamJoin::Kind> kinds = {
      {INNER, StreamJoin::kInner}, {LEFT, StreamJoin::kLeft},     {RIGHT, StreamJoin::kRight},
      {OUTER, StreamJoin::kFull},  {SINGLE, StreamJoin::kSingle}, {SEMI, StreamJoin::kSemi},
      {ANTI, StreamJoin::kAnti},   {MARK, StreamJoin::kMark}};
  const bool is_product = join.type == duckdb::LogicalOperatorType::LOGICAL_CROSS_PRODUCT;
  return kinds.at(is_product ? INNER : join.Cast<duckdb::LogicalJoin>().join_type);
}

Conditions CopiesOfConditions(const Conditions& conditions) {
  Conditions copies;
  for (const BoundPtr& condition : conditions) copies.push_back(condition->Copy());
  return copies;
}

}  // namespace

Relation Planner::ConvertJoin(Plan& step, Conditions filters, const Request& request) {
  const StreamJoin::Kind kind = KindOfJoin(step);
  Conditions conditions = CopiesOfConditions(filters);
  AddConditions(step, conditions);
  Request above{request.needed};
  for (const BoundPtr& filter : filters) AddUses(*filter, above.needed);
  const Request below = Below(above, step);
  const std::array streams = {bound_.IsStreaming(*step.children[0]),
                              bound_.IsStreaming(*step.children[1], &step)};
  const size_t side = streams[0] ? 0 : 1;
  const bool looks_up =
      !streams[1 - side] &&
      (step.type == duckdb::LogicalOperatorType::LOGICAL_CROSS_PRODUCT || LooksUp(step, side));
  const Relation first = Convert(looks_up ? *RowsOfSide(step, side) : *step.children[0], below);

  const auto as_of = std::ranges::find_if(
      conditions, [](const BoundPtr& one) { return AsMark(*one, "as_of") != nullptr; });
  if (HasVersions(*step.children[1])) {
    BoundPtr mark = as_of != conditions.end() ? std::move(*as_of) : nullptr;
    if (mark) conditions.erase(as_of);
    if (mark && streams[0] && RoleOf(first, *AsMark(*mark)->at(2)).timing == Timing::kEvent)
      return TemporalJoin(first, *step.children[1], *AsMark(*mark)->at(2), kind,
                          std::move(conditions), request.needed);
    if (streams[1])
      Refuse(
          "FOR SYSTEM_TIME AS OF anything but a time with a WATERMARK, on a table that is itself a "
          "stream,",
          "use such a time and ON, or a plain JOIN");
  }
  if (looks_up) return Filter(LookUp(step, side, first, above.needed), std::move(filters));
  if (step.type == duckdb::LogicalOperatorType::LOGICAL_ASOF_JOIN)
    Refuse("ASOF JOIN", "use FOR SYSTEM_TIME AS OF");

  const Relation right = Convert(*step.children[1], below);
  if (kind == StreamJoin::kMark)
    return MarkJoin(first, right, std::move(conditions), request.needed,
                    {step.Cast<duckdb::LogicalJoin>().mark_index, 0});
  if (auto joined = WindowJoin(first, right, kind, conditions, request.needed))
    return *std::move(joined);
  if (auto joined = IntervalJoin(first, right, kind, conditions, request.needed))
    return *std::move(joined);
  return Join(first, right, kind, std::move(conditions), request.needed);
}

Relation Planner::LookUp(Plan& step, size_t side, const Relation& rows, const Bindings& needed) {
  const Bindings used = Below({needed}, step).needed;
  TableLookup lookup{
      .join = {sql_, bound_.NumberOf(step)}, .side = side, .takes_retractions = rows.updates};
  Outputs inputs = Copies(rows, &used);
  for (const auto& [column, value] : inputs) lookup.input.push_back(column);
  const bool compares = step.type == duckdb::LogicalOperatorType::LOGICAL_COMPARISON_JOIN;
  for (size_t i = 0; compares && !lookup.key_condition &&
                     i < step.Cast<duckdb::LogicalComparisonJoin>().conditions.size();
       ++i) {
    if (!LookedUpColumn(step, side, i)) continue;
    const duckdb::JoinCondition& condition =
        step.Cast<duckdb::LogicalComparisonJoin>().conditions[i];
    inputs.emplace_back(NewColumn(), (side == 0 ? condition.left : condition.right)->Copy());
    lookup.key_condition = i;
  }
  const auto columns = step.GetColumnBindings();
  for (size_t i = 0; i < columns.size(); ++i) {
    if (!needed.contains(columns[i]) || rows.PlaceOf(columns[i])) continue;
    lookup.join.columns.push_back(columns[i]);
    lookup.join.types.push_back(step.types[i]);
  }
  const Relation input = Project(rows, std::move(inputs));
  lookup.input_types = input.last->types;
  Relation result = Add(MakeLookup(flow_, lookup), {&input},
                        rows.updates ? "a join to tables as they are: keeps what each row has found"
                                     : "a join to tables as they are");
  SetColumns(result, input, 0, lookup.join.columns);
  return result;
}

Planner::JoinKeys Planner::SplitConditions(const Relation& left, const Relation& right,
                                           Conditions conditions) {
  using enum duckdb::ExpressionType;
  JoinKeys keys;
  for (BoundPtr& condition : conditions) {
    const std::optional<Compared> compared = AsCompared(left, right, *condition);
    if (!compared ||
        (compared->type != COMPARE_EQUAL && compared->type != COMPARE_NOT_DISTINCT_FROM)) {
      keys.rest.push_back(std::move(condition));
      continue;
    }
    keys.sides[0].emplace_back(NewColumn(), compared->left->Copy());
    keys.sides[1].emplace_back(NewColumn(), compared->right->Copy());
    keys.matches_nulls.push_back(compared->type == COMPARE_NOT_DISTINCT_FROM);
  }
  return keys;
}

Relation Planner::Join(const Relation& left, Relation right, StreamJoin::Kind kind,
                       Conditions conditions, const Bindings& needed, Binding mark, Timing timing) {
  JoinKeys keys = SplitConditions(left, right, std::move(conditions));
  StreamJoin join{.kind = kind, .matches_nulls = keys.matches_nulls, .timing = timing};
  Bindings used = needed;
  for (const BoundPtr& condition : keys.rest) AddUses(*condition, used);
  std::vector<const duckdb::Expression*> key_values;
  for (const auto& [column, value] : keys.sides[0]) key_values.push_back(value.get());
  const std::string name = "a join" + Listed(key_values);
  // Where only a partner's presence counts, one of each is enough.
  if (!join.gives_pairs() && timing == Timing::kNone) {
    Outputs distinct = std::move(keys.sides[1]);
    Append(distinct, Copies(right, &used));
    right.roles.assign(right.roles.size(), {});
    right = Aggregate(right, std::move(distinct), {});
    keys.sides[1] = Copies(right);
    keys.sides[1].resize(join.matches_nulls.size());
  }
  std::array<Relation, 2> inputs;
  Relation both{.updates = left.updates || right.updates};
  for (const size_t side : {0, 1}) {
    const Relation& rows = side == 0 ? left : right;
    if (timing != Timing::kNone) used.insert(rows.columns.back());
    Append(keys.sides[side], Copies(rows, &used));
    inputs[side] = Project(rows, std::move(keys.sides[side]));
    for (size_t i = join.matches_nulls.size(); i < inputs[side].columns.size(); ++i) {
      join.rows[side].push_back(inputs[side].last->types[i]);
      both.columns.push_back(inputs[side].columns[i]);
      both.roles.push_back(timing != Timing::kNone ? inputs[side].roles[i] : TimeRole());
    }
  }
  if (!keys.rest.empty()) join.condition = Resolve(both, AllOf(std::move(keys.rest)));
  Relation result =
      Add(MakeJoin(flow_, std::move(join)), {&inputs[0], &inputs[1]},
          name + (timing == Timing::kNone ? ": keeps all rows of both sides"
                                          : ": keeps rows while they can find a partner"));
  SetColumns(result, both, 0,
             kind == StreamJoin::kMark ? std::vector{mark} : std::vector<Binding>());
  result.updates = both.updates || (kind != StreamJoin::kInner && kind != StreamJoin::kSemi);
  result.is_reordered = true;
  return result;
}

// `x IN (...)` is null if nothing matches, and x or one of the values is null.
Relation Planner::MarkJoin(const Relation& left, const Relation& right, Conditions conditions,
                           const Bindings& needed, Binding mark) {
  Conditions correlated;
  std::vector<Compared> values;
  for (const BoundPtr& condition : conditions) {
    if (condition->GetExpressionType() == duckdb::ExpressionType::COMPARE_NOT_DISTINCT_FROM) {
      correlated.push_back(condition->Copy());
    } else if (condition->GetExpressionClass() == duckdb::ExpressionClass::BOUND_COMPARISON) {
      const auto& both = condition->Cast<duckdb::BoundComparisonExpression>();
      values.push_back({both.left.get(), both.right.get()});
    }
  }
  if (correlated.size() == conditions.size())
    return Join(left, right, StreamJoin::kMark, std::move(conditions), needed, mark);
  if (values.size() != 1 || correlated.size() + 1 != conditions.size())
    Refuse("IN or NOT IN of several columns, as a value,", "use EXISTS");
  Outputs outputs = Copies(right);
  const Binding is_null = NewColumn();
  outputs.emplace_back(is_null, Sql("$1 IS NULL", values[0].right->Copy()));
  const Relation nulls = Project(right, std::move(outputs));
  correlated.push_back(Sql("$1 IS NULL OR $2", values[0].left->Copy(), nulls.Column(is_null)));
  Bindings used = needed;
  for (const BoundPtr& condition : correlated) AddUses(*condition, used);
  std::erase_if(used, [&](const Binding& column) { return nulls.PlaceOf(column).has_value(); });
  const Binding matches = NewColumn();
  const Binding is_unknown = NewColumn();
  const Relation matched =
      Join(left, right, StreamJoin::kMark, std::move(conditions), used, matches);
  used = needed;
  used.insert(matches);
  const Relation both =
      Join(matched, nulls, StreamJoin::kMark, std::move(correlated), used, is_unknown);
  outputs = Copies(both, &needed);
  outputs.emplace_back(mark, Sql("CASE WHEN $1 THEN true WHEN NOT $2 THEN false END",
                                 both.Column(matches), both.Column(is_unknown)));
  return Project(both, std::move(outputs));
}

std::optional<Relation> Planner::WindowJoin(const Relation& left, const Relation& right,
                                            StreamJoin::Kind kind, Conditions& conditions,
                                            const Bindings& needed) {
  std::array<std::vector<const duckdb::Expression*>, 2> keys;
  for (const BoundPtr& condition : conditions) {
    const std::optional<Compared> compared = AsCompared(left, right, *condition);
    if (!compared || RoleOf(left, *compared->left) != RoleOf(right, *compared->right) ||
        (compared->type != duckdb::ExpressionType::COMPARE_EQUAL &&
         compared->type != duckdb::ExpressionType::COMPARE_NOT_DISTINCT_FROM))
      continue;
    keys[0].push_back(compared->left);
    keys[1].push_back(compared->right);
  }
  if (WindowAmong(left, keys[0]) == nullptr) return std::nullopt;
  const Timing timing = RoleOf(left, *WindowAmong(left, keys[0])).timing;
  std::vector<LateFilter*> filters;
  const std::array closings = {NewColumn(), NewColumn()};
  const Relation lefts = DropLate(left, closings[0], ClosingOf(left, *WindowAmong(left, keys[0])),
                                  /*drops=*/true, filters);
  const Relation rights = DropLate(
      right, closings[1], ClosingOf(right, *WindowAmong(right, keys[1])), /*drops=*/true, filters);
  filters[0]->partner = rights.last;
  filters[1]->partner = lefts.last;
  const Relation joined = Join(lefts, rights, kind, std::move(conditions), needed, {}, timing);
  BoundPtr closing =
      joined.PlaceOf(closings[1])
          ? Sql("coalesce($1, $2)", joined.Column(closings[0]), joined.Column(closings[1]))
          : joined.Column(closings[0]);
  Relation closed = Hold(joined, std::move(closing), timing, filters, "open windows");
  closed.updates = false;
  // Only a side that is in every row has its window there.
  for (size_t i = 0; i < closed.columns.size(); ++i) {
    const bool is_left = left.PlaceOf(closed.columns[i]).has_value();
    if (kind == StreamJoin::kFull || kind == (is_left ? StreamJoin::kRight : StreamJoin::kLeft))
      closed.roles[i] = {};
  }
  return closed;
}

std::optional<Relation> Planner::IntervalJoin(const Relation& left, const Relation& right,
                                              StreamJoin::Kind kind, Conditions& conditions,
                                              const Bindings& needed) {
  using enum duckdb::ExpressionType;
  if (left.updates || right.updates || kind > StreamJoin::kFull) return std::nullopt;
  // The bounds of the left time less the right one.
  int64_t least = INT64_MIN;
  int64_t most = INT64_MAX;
  std::optional<std::array<Binding, 2>> times;
  for (const BoundPtr& condition : conditions) {
    const std::optional<Compared> compared = AsCompared(left, right, *condition);
    if (!compared) continue;
    std::array<Bindings, 2> used;
    AddUses(*compared->left, used[0]);
    AddUses(*compared->right, used[1]);
    const std::array columns = {*used[0].begin(), *used[1].begin()};
    const TimeRole role = RoleOf(left, *left.Column(columns[0]));
    if (role.kind != TimeRole::kTime || role != RoleOf(right, *right.Column(columns[1])) ||
        times.value_or(columns) != columns)
      continue;
    const std::array shifts = {ShiftOf(*compared->left), ShiftOf(*compared->right)};
    if (!shifts[0] || !shifts[1]) continue;
    times = columns;
    const int64_t bound = shifts[1].value() - shifts[0].value();
    const duckdb::ExpressionType type = compared->type;
    if (type == COMPARE_EQUAL || type == COMPARE_GREATERTHANOREQUALTO ||
        type == COMPARE_GREATERTHAN)
      least = std::max(least, bound + (type == COMPARE_GREATERTHAN ? 1 : 0));
    if (type == COMPARE_EQUAL || type == COMPARE_LESSTHANOREQUALTO || type == COMPARE_LESSTHAN)
      most = std::min(most, bound - (type == COMPARE_LESSTHAN ? 1 : 0));
  }
  if (!times || least == INT64_MIN || most == INT64_MAX) return std::nullopt;

  // Each side gets its arrival, its mark, and last the time at which it expires.
  const Timing timing = RoleOf(left, *left.Column((*times)[0])).timing;
  std::vector<LateFilter*> filters;
  std::array<Relation, 2> sides;
  for (const size_t side : {0, 1}) {
    const Relation& rows = side == 0 ? left : right;
    const Binding expiry = NewColumn();
    const int64_t reach = (side == 0 ? -least : most) + kTickMicros;
    const Relation marked = DropLate(
        rows, expiry, Sql(absl::StrCat("epoch_us($1) + ", reach), rows.Column((*times)[side])),
        /*drops=*/false, filters);
    Outputs outputs = Copies(rows);
    outputs.emplace_back(NewColumn(), TrailerColumn(kArrival));
    outputs.emplace_back(NewColumn(), TrailerColumn(kMark));
    outputs.emplace_back(expiry, Sql("coalesce($1, -9223372036854775807)", marked.Column(expiry)));
    sides[side] = Project(marked, std::move(outputs));
    UseTiming(rows, timing);
  }
  filters[0]->partner = sides[1].last;
  filters[1]->partner = sides[0].last;
  const auto last = [&](size_t side, size_t back) {
    return sides[side].Column(sides[side].columns.end()[-static_cast<int>(back)]);
  };
  if (timing == Timing::kEvent)
    conditions.push_back(Sql("CASE WHEN $1 < $2 THEN $3 > $4 ELSE $5 > $6 END", last(0, 3),
                             last(1, 3), last(0, 1), last(1, 2), last(1, 1), last(0, 2)));
  Relation joined = Join(sides[0], sides[1], kind, std::move(conditions), needed, {}, timing);
  for (LateFilter* filter : filters) filter->closer = static_cast<StatefulOperator*>(joined.last);
  if (kind != StreamJoin::kInner) {
    joined = Hold(
        joined,
        Sql("CASE WHEN $1 IS NULL OR $2 IS NULL THEN coalesce($1, $2) END", last(0, 1), last(1, 1)),
        timing, filters, "rows that have no partner yet");
  }
  joined.last->delay = std::max({-least, most, int64_t{0}}) + kTickMicros;
  joined.updates = false;
  return joined;
}

Relation Planner::TemporalJoin(const Relation& left, Plan& versions, const duckdb::Expression& time,
                               StreamJoin::Kind kind, Conditions conditions,
                               const Bindings& needed) {
  if (kind != StreamJoin::kInner && kind != StreamJoin::kLeft)
    Refuse("a temporal join that is not inner or left");
  Request below{.needed = needed, .gives_versions = true};
  for (const BoundPtr& condition : conditions) AddUses(*condition, below.needed);
  const Relation right = Convert(versions, below);
  const auto is_time = [](const TimeRole& role) {
    return role.kind == TimeRole::kTime && role.timing == Timing::kEvent;
  };
  const size_t version_time = std::ranges::find_if(right.roles, is_time) - right.roles.begin();
  std::array<Outputs, 2> inputs;
  Bindings unmatched =
      right.unique ? Bindings(right.unique->begin(), right.unique->end()) : Bindings();
  Conditions rest;
  Bindings used = needed;
  for (BoundPtr& condition : conditions) {
    const std::optional<Compared> compared = AsCompared(left, right, *condition);
    const auto column = compared && compared->type == duckdb::ExpressionType::COMPARE_EQUAL
                            ? CopiedColumn(*compared->right)
                            : std::nullopt;
    if (compared && column && unmatched.erase(*column) > 0) {
      inputs[0].emplace_back(NewColumn(), compared->left->Copy());
      inputs[1].emplace_back(NewColumn(), compared->right->Copy());
    } else {
      AddUses(*condition, used);
      rest.push_back(std::move(condition));
    }
  }
  if (!right.unique || !unmatched.empty() || version_time == right.roles.size())
    Refuse(
        "FOR SYSTEM_TIME AS OF a table that lacks a PRIMARY KEY or a WATERMARK, or without all of "
        "that key in ON,");
  const size_t keys = inputs[0].size();
  Append(inputs[0], Copies(left, &used));
  Append(inputs[1], Copies(right, &used));
  inputs[1].emplace_back(NewColumn(),
                         Sql("epoch_us($1)", right.Column(right.columns[version_time])));
  const Relation table = Project(right, std::move(inputs[1]));
  UseTiming(table, Timing::kEvent);
  const Binding asked = NewColumn();
  inputs[0].emplace_back(asked, Sql("epoch_us($1)", time.Copy()));
  const Relation probes = Project(left, std::move(inputs[0]));
  const Relation held = Hold(probes, probes.Column(asked), Timing::kEvent, {},
                             "rows that wait for their versions", table.last);
  const Relation input = Project(held, Copies(probes));

  Relation both;
  std::array<Types, 2> rows;
  for (const size_t side : {0, 1}) {
    const Relation& given = side == 0 ? input : table;
    for (size_t i = keys; i + 1 < given.columns.size(); ++i) {
      rows[side].push_back(given.last->types[i]);
      both.columns.push_back(given.columns[i]);
      both.roles.push_back(side == 0 ? given.roles[i] : TimeRole());
    }
  }
  Relation joined = Add(
      MakeTemporalJoin(flow_, keys, rows, *static_cast<StatefulOperator*>(held.last), left.updates),
      {&input, &table}, "a temporal join: keeps each key's versions from the watermark on");
  const Binding is_found = NewColumn();
  SetColumns(joined, both, 0, {is_found});
  joined.is_reordered = true;
  rest.insert(rest.begin(), joined.Column(is_found));
  if (kind == StreamJoin::kInner) return Filter(joined, std::move(rest));
  Outputs outputs = Copies(joined, &needed);
  for (auto& [column, value] : outputs) {
    if (rest.size() > 1 && table.PlaceOf(column))
      value = Sql("CASE WHEN $1 THEN $2 END", AllOf(CopiesOfConditions(rest)), std::move(value));
  }
  return Project(joined, std::move(outputs));
}

}  // namespace cowl::incremental
