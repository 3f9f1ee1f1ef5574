#pragma once

#include <vector>

#include "cowl/scan.h"
#include "sql/engine/engine.h"

namespace duckdb {
class LogicalGet;
}

namespace cowl {

/// Adds filters that every row which passes `condition` must pass. Most conditions give none.
void AddImpliedFilters(duckdb::ClientContext& client, const duckdb::LogicalGet& scan,
                       const arrow::Schema& schema, const duckdb::Expression& condition,
                       std::vector<Filter>& filters);

}  // namespace cowl
