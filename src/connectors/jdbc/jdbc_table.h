#pragma once

#include "cowl/scan.h"
#include "stream/source_definition.h"

namespace cowl {

/// A table of Flink's `jdbc` connector in MySQL or PostgreSQL. Unlike other scans it has the rows
/// as they are at each reading. It connects then, and asks the server only for the keys that a
/// filter lists.
Result<std::shared_ptr<Scan>> ScanJdbcTable(const SourceDefinition& table,
                                            std::shared_ptr<Runtime> runtime);

}  // namespace cowl
