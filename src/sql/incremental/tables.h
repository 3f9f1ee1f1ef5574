#pragma once

#include "sql/engine/lookups.h"
#include "sql/incremental/bound_plan.h"

// The operators that read tables which are not streams, by running a step of the query's own plan.
namespace cowl::incremental {

struct PlanStep {
  std::string sql;
  size_t number = 0;
  /// The step's columns that are wanted.
  std::vector<Binding> columns;
  Types types;
};

/// Gives the step's rows once, when the query starts.
std::unique_ptr<Operator> MakeConstantRows(Flow& flow, PlanStep step);

/// A join of each row to tables as they are when it comes. It gives its input's columns, and then
/// the step's.
struct TableLookup {
  PlanStep join;
  /// The join's side that its input takes the place of, and that side's columns.
  size_t side = 0;
  std::vector<Binding> input;
  Types input_types;
  /// If set, the input's last column is that condition's value for its side.
  std::optional<size_t> key_condition;
  /// It then keeps what it has given, since the tables may have changed when a row is retracted.
  bool takes_retractions = false;
};

std::unique_ptr<StatefulOperator> MakeLookup(Flow& flow, TableLookup lookup);

/// The step that gives a join its rows on one side. DuckDB may number them first.
PlanPtr& RowsOfSide(Plan& join, size_t side);
/// The column that a join's condition looks up in a table on the other side, if there is one.
std::optional<ScannedColumn> LookedUpColumn(Plan& join, size_t side, size_t condition);

}  // namespace cowl::incremental
