#pragma once

#include "base/status.h"
#include "cowl/table.h"

// The queries that stand for Spark's table functions of Hudi.
namespace cowl {

/// The `cdc` form of `hudi_table_changes`: each commit's changes after `begin`, up to and including
/// `end`, as `op`, `ts_ms`, and the JSON of the row `before` and `after`.
Result<std::string> ChangeLogQuery(const Table& table, const std::string& begin,
                                   const std::string& end);

/// `hudi_metadata`: the records of the table's metadata table.
std::string MetadataQuery(const std::string& path);

}  // namespace cowl
