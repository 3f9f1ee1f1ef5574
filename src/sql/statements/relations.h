#pragma once

#include "sql/statements/workspace.h"

namespace cowl {

/// Makes the workspace's names, `cowl_table` and `hudi_table_changes` readable in queries.
void RegisterRelations(Workspace& workspace);

/// A query that gives the table's rows. DuckDB calls it while binding, so it runs none itself.
Result<std::string> RelationOf(Workspace& workspace, const TableDefinition& table,
                               const OptionList& hints = {});

/// The same for a Hudi table that is read from `scan`, with every column that it stores.
std::string WholeRelationOf(const TableDefinition& table, const std::string& scan);

/// A declared column's type, as queries see it.
Result<TypePtr> DeclaredType(const TableDefinition& table, const ColumnDefinition& column);

/// Whether queries see as a wall time, in UTC, a column that is stored as an instant.
bool IsWallTime(const TableDefinition& table, const std::string& column);

/// Joins names, quoted for DuckDB.
std::string QuotedList(const std::vector<std::string>& names);

}  // namespace cowl
