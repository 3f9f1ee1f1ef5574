#pragma once

#include <iosfwd>

#include "cowl/sql.h"
#include "sql/engine/engine.h"

namespace cowl {

/// Drains a result into `out`. CSV and JSON lines are streamed.
Status PrintResult(Engine& engine, duckdb::QueryResult& result, OutputFormat format,
                   std::ostream& out, bool with_header);

}  // namespace cowl
