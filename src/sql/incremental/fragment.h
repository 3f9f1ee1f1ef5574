#pragma once

#include <duckdb/common/types/column/column_data_collection.hpp>
#include <duckdb/planner/logical_operator.hpp>

#include "sql/incremental/operator.h"

namespace cowl::incremental {

using PlanPtr = duckdb::unique_ptr<duckdb::LogicalOperator>;

/// Rows that DuckDB is to run a small plan over. It holds them, and spills them if they are many.
class Fragment {
 public:
  /// No table of a query's own plan has these numbers.
  static constexpr duckdb::idx_t kRowsTable = 1'000'000;
  static constexpr duckdb::idx_t kResultTable = kRowsTable + 1;

  Fragment(Flow& flow, const Types& values);

  RowBuilder& rows() { return builder_; }
  void Append(Chunk& rows) { collection_.Append(rows); }
  bool empty();
  int64_t bytes() const { return static_cast<int64_t>(collection_.SizeInBytes()); }
  /// Calls `visit` for each chunk of the rows.
  void Visit(const std::function<void(Chunk&)>& visit);

  /// A scan of the rows, with their trailers.
  PlanPtr Scan();
  BoundPtr Column(size_t column) const;
  /// A copy of an expression that refers to columns by place, from `first` on, for such a scan.
  static BoundPtr Rebound(const duckdb::Expression& expression, size_t first = 0);

 private:
  duckdb::ColumnDataCollection collection_;
  RowBuilder builder_;
};

BoundPtr ColumnAt(const Type& type, duckdb::idx_t table, size_t column);
PlanPtr Above(PlanPtr child, PlanPtr plan);
/// The plan's result is those columns.
PlanPtr Projected(PlanPtr plan, duckdb::vector<BoundPtr> columns);
/// `take` may run other plans.
void RunPlan(Flow& flow, PlanPtr plan, const std::function<void(Chunk&)>& take);

}  // namespace cowl::incremental
