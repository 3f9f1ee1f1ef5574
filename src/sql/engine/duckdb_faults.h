#pragma once

#include <duckdb.hpp>

namespace cowl {

/// Keeps queries clear of the parts of DuckDB 1.5.1 that give wrong results with no error.
/// tests/sql/duckdb_faults.test has a query for each, to try a later release with.
void AvoidDuckDbFaults(duckdb::DBConfig& config);

}  // namespace cowl
