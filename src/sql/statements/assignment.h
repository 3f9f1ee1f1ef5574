#pragma once

#include "sql/statements/target.h"

namespace cowl {

/// An INSERT's query, with its values as the dialect's engine gives them to the table's columns:
/// times by the session's zone, numbers rounded, and Flink's enforcers applied.
Result<Sql> AsAssigned(const Workspace& workspace, const TableDefinition& table, const Sql& query,
                       const arrow::FieldVector& columns, const Placement& placement);

}  // namespace cowl
