#pragma once

#include <duckdb/planner/column_binding_map.hpp>
#include <duckdb/planner/planner.hpp>

#include "sql/incremental/fragment.h"

namespace cowl::incremental {

using Plan = duckdb::LogicalOperator;
using Binding = duckdb::ColumnBinding;
using Bindings = duckdb::column_binding_set_t;

/// DuckDB's plan of a query, with its filters moved down and nothing else optimized. Binding one
/// query again gives the same steps, so a step's number finds it again with its tables as they are
/// then. It throws, and needs a transaction.
class BoundPlan {
 public:
  BoundPlan(Engine& engine, const std::string& sql);

  Plan& root() { return *planner_.plan; }
  const std::vector<std::string>& names() const { return planner_.names; }
  size_t NumberOf(const Plan& step) const;

  /// Whether the step's rows change, so that it cannot be run by itself. With `join`, it is that
  /// join's right side, whose copies of the left do not count.
  bool IsStreaming(const Plan& step, const Plan* join = nullptr) const;
  /// The WITH query that a reference reads, or the join whose left side a DELIM_GET copies.
  Plan& SourceOf(const Plan& step) const { return *sources_.at(&step); }
  /// What WATERMARK FOR declares, as expressions over the columns of a stream's scan.
  struct EventTime {
    BoundPtr time;
    BoundPtr watermark;
  };
  /// Null if the stream has none.
  const EventTime* EventTimeOf(const Plan& scan) const;

  /// Takes a step out. `change` may rework it, and the WITH queries that it can read are put around
  /// what that returns.
  PlanPtr Extract(size_t number, const std::function<PlanPtr(PlanPtr)>& change);

 private:
  void Prepare(Plan& step);
  void NoteWatermark(Plan& projection, duckdb::vector<BoundPtr>& mark);
  void Index(PlanPtr& step, Plan* delim_join, std::vector<PlanPtr*> named);
  bool IsStreaming(const Plan& step, std::set<const Plan*> own_joins) const;

  duckdb::Planner planner_;
  /// Each step, and the WITH clauses that it is within.
  std::vector<std::pair<PlanPtr*, std::vector<PlanPtr*>>> steps_;
  std::map<const Plan*, Plan*> sources_;
  std::map<duckdb::idx_t, EventTime> event_times_;
};

bool IsStream(const Plan& step);
/// The arguments of a call of kMarkFunction of that kind or, with none, of any; or null.
duckdb::vector<BoundPtr>* AsMark(const duckdb::Expression& expression, std::string_view kind = {});
/// Whether it is a call of now().
bool IsNow(const duckdb::Expression& expression);
/// Adds the columns that it reads.
void AddUses(const duckdb::Expression& expression, Bindings& used);
/// Calls `visit` for each expression of a step, and for each part of them.
void VisitParts(Plan& step, const std::function<void(duckdb::Expression&)>& visit);

}  // namespace cowl::incremental
