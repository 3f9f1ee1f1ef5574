#pragma once

#include <duckdb/planner/expression/list.hpp>
#include <duckdb/planner/operator/list.hpp>

#include "sql/incremental/bound_plan.h"
#include "sql/incremental/input_rows.h"
#include "sql/incremental/joins.h"
#include "sql/incremental/over.h"
#include "sql/incremental/row_maps.h"
#include "sql/incremental/top_rows.h"

namespace cowl::incremental {

/// What a column is to the operators that go by time.
struct TimeRole {
  enum Kind { kNone, kTime, kWindowStart, kWindowEnd };
  bool operator==(const TimeRole&) const = default;

  Kind kind = kNone;
  Timing timing = Timing::kNone;
  /// The time is an instant, so its windows' bounds are in the session's zone.
  bool is_zoned = false;
};

/// An operator's result, as the next step of the plan sees it.
struct Relation {
  /// Unset if it has no such column.
  std::optional<size_t> PlaceOf(const Binding& column) const;
  BoundPtr Column(const Binding& column) const;

  Operator* last = nullptr;
  std::vector<Binding> columns;
  std::vector<TimeRole> roles;
  /// It may retract rows.
  bool updates = false;
  /// Its rows may not be in the order of their arrivals.
  bool is_reordered = false;
  /// Columns in which no two rows are equal at any time, if that is known.
  std::optional<std::vector<Binding>> unique;
};

/// A projection's columns, each with its expression over the input's bindings.
using Outputs = std::vector<std::pair<Binding, BoundPtr>>;
using Conditions = duckdb::vector<BoundPtr>;

/// Derives the operators that keep a query's result current from DuckDB's plan of it. Each method
/// adds operators after those that they read, and throws for what cannot be kept exact.
class Planner {
 public:
  Planner(Flow& flow, std::string sql, std::vector<SourceTraits> streams, bool shows);

  /// Gives the query's columns, in order.
  Relation PlanQuery();
  /// Leaves one row for each value of those columns: the one that came last.
  Relation KeepLatest(const Relation& rows, const std::vector<size_t>& key);
  Relation InArrivalOrder(const Relation& rows);
  const std::vector<std::string>& names() { return bound_.names(); }

  std::vector<std::unique_ptr<Operator>> operators;
  /// By the streams' numbers; null for one that the result does not depend on.
  std::vector<InputRows*> inputs;
  /// The LIMIT of a query whose rows are shown, which is for the caller to apply.
  std::optional<int64_t> limit;

 private:
  /// What the step above asks of a step.
  struct Request {
    Bindings needed;
    /// Only projections are above it.
    bool is_top = false;
    /// It gives a temporal join every version of its rows, and retracts only those that are
    /// deleted.
    bool gives_versions = false;
  };

  // planner.cc
  Relation Convert(Plan& step, const Request& request);
  Relation ConvertStream(duckdb::LogicalGet& scan, const Request& request);
  Relation ConvertConstant(Plan& step, const Request& request);
  Relation ConvertProjection(duckdb::LogicalProjection& projection, const Request& request);
  Relation ConvertFilter(Plan& filter, const Request& request);
  Relation ConvertUnnest(duckdb::LogicalUnnest& unnest, const Request& request);
  Relation ConvertSetOperation(duckdb::LogicalSetOperation& step, const Request& request);
  /// Converts `step`, and gives its columns those of the same places in `table`.
  Relation ConvertAs(Plan& step, duckdb::idx_t table, const Request& request,
                     bool needs_all = false);
  Relation Union(const std::vector<Relation>& parts);

  // relations.cc
  [[noreturn]] static void Refuse(const std::string& what, const std::string& remedy = "");
  Binding NewColumn() { return {kOwnTable, next_column_++}; }
  static Request Below(const Request& request, Plan& step);
  static Outputs Copies(const Relation& rows, const Bindings* only = nullptr);
  static void Append(Outputs& outputs, Outputs more);
  /// Binds an EngineFunction's body.
  template <typename... Arguments>
  BoundPtr Sql(std::string_view body, Arguments... arguments) {
    duckdb::vector<BoundPtr> all;
    (all.push_back(std::move(arguments)), ...);
    return BindSql(body, std::move(all));
  }
  BoundPtr BindSql(std::string_view body, duckdb::vector<BoundPtr> arguments);
  static BoundPtr TrailerColumn(Trailer trailer);
  /// Makes an expression refer to the relation's columns by place.
  BoundPtr Resolve(const Relation& rows, BoundPtr expression, bool is_top = false);
  void ResolveTimes(BoundPtr& expression, bool may_vary);
  static TimeRole RoleOf(const Relation& rows, const duckdb::Expression& expression);
  Timing UseTiming(const Relation& rows, Timing timing);
  /// The result has the first input's properties, and its columns.
  Relation Add(std::unique_ptr<Operator> made, const std::vector<const Relation*>& from,
               std::string description = "");
  Relation Project(const Relation& rows, Outputs outputs, bool is_top = false);
  Relation Filter(const Relation& rows, Conditions conditions, bool keeps_failed = false);
  static BoundPtr AllOf(Conditions conditions);
  /// Gives a result that has only those columns, after `skipped` that the operator does not give.
  static void SetColumns(Relation& result, const Relation& input, size_t skipped,
                         const std::vector<Binding>& added);
  static std::string Listed(const std::vector<const duckdb::Expression*>& expressions);

  // plan_windows.cc
  /// The end of the window that the expressions name, if they have its start too.
  static const duckdb::Expression* WindowAmong(const Relation& rows,
                                               const std::vector<const duckdb::Expression*>& keys);
  /// The time at which the window that has that end closes.
  BoundPtr ClosingOf(const Relation& rows, const duckdb::Expression& end);
  /// Adds a last column, and drops the rows that are late by it unless `drops` is unset.
  Relation DropLate(const Relation& rows, Binding column, BoundPtr time, bool drops,
                    std::vector<LateFilter*>& filters);
  /// Holds the rows until the time has passed.
  Relation Hold(const Relation& rows, BoundPtr time, Timing timing,
                const std::vector<LateFilter*>& filters, const std::string& description,
                Operator* partner = nullptr);
  /// Runs `keep` on the rows or, if the keys name a window, on those that are not late for it, and
  /// gives that window's result once it has closed. `keep` gives the closing time as it gets it.
  /// With `closes_itself`, its last operator does the waiting.
  Relation ByKeys(
      const Relation& rows, const std::vector<const duckdb::Expression*>& keys,
      const std::function<Relation(const Relation&, Timing, std::optional<Binding> closing)>& keep,
      bool closes_itself = false);
  Relation ConvertSessions(duckdb::LogicalWindow& window, const Request& request, Relation rows);
  Relation ConvertWindow(duckdb::LogicalWindow& window, const Request& request);
  using Functions = std::vector<std::pair<Binding, const duckdb::BoundWindowExpression*>>;
  Relation Over(const Relation& rows, const Functions& functions, const Bindings& needed);
  Relation OverInOrder(Relation rows, const Functions& functions, const Bindings& needed,
                       Reach reach);
  Relation InTimeOrder(const Relation& rows, const duckdb::BoundWindowExpression& window,
                       bool is_bounded, Reach reach, Binding life);
  std::optional<Reach> ReachOf(const duckdb::BoundWindowExpression& window);
  /// What an expression adds to its one column, if that is a time and the sum always the same.
  std::optional<int64_t> ShiftOf(const duckdb::Expression& expression);

  // plan_groups.cc
  Relation ConvertAggregate(duckdb::LogicalAggregate& step, const Request& request);
  using Aggregates = std::vector<std::pair<Binding, const duckdb::BoundAggregateExpression*>>;
  Relation Aggregate(const Relation& rows, Outputs keys, const Aggregates& aggregates,
                     bool is_total = false);
  Relation Distinct(const Relation& rows) { return Aggregate(rows, Copies(rows), {}); }
  Relation ConvertDistinct(duckdb::LogicalDistinct& step, const Request& request);
  Relation ConvertLimit(duckdb::LogicalLimit& step, const Request& request);
  Relation ConvertOrder(duckdb::LogicalOrder& step, const Request& request);
  std::optional<Relation> ConvertRanked(Plan& filter, const Request& request);
  /// `top` says how to rank. With `rank`, that column is given too.
  Relation Top(const Relation& rows, const std::vector<const duckdb::Expression*>& keys,
               std::span<const duckdb::BoundOrderByNode> orders, TopRows top,
               const Bindings& needed, std::optional<Binding> rank = std::nullopt);

  // plan_joins.cc
  struct JoinKeys {
    std::array<Outputs, 2> sides;
    std::vector<bool> matches_nulls;
    Conditions rest;
  };
  /// `filters` are those of a filter just above an inner join.
  Relation ConvertJoin(Plan& step, Conditions filters, const Request& request);
  Relation LookUp(Plan& step, size_t side, const Relation& rows, const Bindings& needed);
  JoinKeys SplitConditions(const Relation& left, const Relation& right, Conditions conditions);
  /// With kMark, `mark` is the added column. With a timing, each side's last column is its stamp.
  Relation Join(const Relation& left, Relation right, StreamJoin::Kind kind, Conditions conditions,
                const Bindings& needed, Binding mark = {}, Timing timing = Timing::kNone);
  Relation MarkJoin(const Relation& left, const Relation& right, Conditions conditions,
                    const Bindings& needed, Binding mark);
  std::optional<Relation> WindowJoin(const Relation& left, const Relation& right,
                                     StreamJoin::Kind kind, Conditions& conditions,
                                     const Bindings& needed);
  std::optional<Relation> IntervalJoin(const Relation& left, const Relation& right,
                                       StreamJoin::Kind kind, Conditions& conditions,
                                       const Bindings& needed);
  Relation TemporalJoin(const Relation& left, Plan& versions, const duckdb::Expression& time,
                        StreamJoin::Kind kind, Conditions conditions, const Bindings& needed);

  /// The numbers of the tables of the planner's own columns, and of a row's trailers.
  static constexpr duckdb::idx_t kOwnTable = 3 * Fragment::kRowsTable;
  static constexpr duckdb::idx_t kTrailerTable = kOwnTable + 1;

  Flow& flow_;
  const std::string sql_;
  const std::vector<SourceTraits> streams_;
  const bool shows_;
  BoundPlan bound_;
  duckdb::idx_t next_column_ = 0;
  /// For each input, its watermark's expression, which is computed only if an operator needs it.
  std::map<const Operator*, BoundPtr> watermarks_;
};

}  // namespace cowl::incremental
