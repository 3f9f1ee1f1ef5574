#pragma once

#include "sql/statements/workspace.h"

// Between a definition and the Hudi table in its folder.
namespace cowl {

/// Makes the table, or checks the one that is there against the definition, and then calls `next`.
/// If that fails, a table that was made is removed, unless rows have been committed to it.
Status WithHudiTable(Workspace& workspace, TableDefinition& table, bool must_be_new,
                     const std::function<Status()>& next);

/// The declared columns that are stored, in their stored types.
Result<arrow::FieldVector> StoredFields(const std::vector<ColumnDefinition>& columns);

}  // namespace cowl
