#pragma once

#include <duckdb.hpp>

namespace cowl {

/// Keeps queries clear of the parts of DuckDB 1.5.1 that give wrong results with no error.
/// tests/sql/duckdb_faults.test has a query for each, to try a later release with.
void AvoidDuckDbFaults(duckdb::DBConfig& config);

/// What that does to each expression of a plan, for one that is evaluated apart from any.
/// `only_filters` says that a null result does the same as false.
void MendExpression(duckdb::ClientContext& client,
                    duckdb::unique_ptr<duckdb::Expression>& expression, bool only_filters);

}  // namespace cowl
