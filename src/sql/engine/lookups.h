#pragma once

#include <optional>

#include <duckdb/planner/operator/logical_get.hpp>

// What a bound plan says of a stream's join to a table that is not a stream.
namespace cowl {

/// The column that an expression copies, through any widening of integers.
std::optional<duckdb::ColumnBinding> CopiedColumn(const duckdb::Expression& expression);

/// Whether a row on this side of a join that finds no partner can only vanish or stand alone.
bool LooksUp(const duckdb::LogicalOperator& join, size_t side);

struct ScannedColumn {
  duckdb::LogicalGet* table;
  int column;
};

/// The column of a Scan that an expression over the plan copies, through its filters.
std::optional<ScannedColumn> FindScannedColumn(duckdb::LogicalOperator& plan,
                                               const duckdb::Expression& value);

}  // namespace cowl
