#pragma once

#include "sql/statements/workspace.h"

// Flink's `filesystem`, `datagen`, `jdbc`, `print` and `blackhole`.
namespace cowl {

/// Which of a table's older files an INSERT deletes.
struct FileOverwrite {
  /// Those in the folders that it writes to.
  bool replaces_written = false;
  /// If set, also those whose paths have each of these `/column=value/` folders.
  std::optional<std::vector<std::string>> with_folders;
};

/// Refuses a definition that its connector could never read or write.
Status CheckConnector(Workspace& workspace, const TableDefinition& table);

/// Makes readable what ConnectorRows gives for a `jdbc` table.
void RegisterJdbcFunction(Workspace& workspace);

/// A query that gives the physical columns, and the metadata columns under their keys.
Result<std::string> ConnectorRows(Workspace& workspace, const TableDefinition& table);

/// `query` has the table's physical columns, by name.
Status WriteToConnector(Workspace& workspace, const TableDefinition& table,
                        const std::string& query, const FileOverwrite& overwrite);

// For the above.

/// Empty for a folder that has no files yet.
Result<std::vector<std::string>> FilesAt(const std::string& location);
Result<std::string> FileRows(Workspace& workspace, const TableDefinition& table,
                             const Properties& options);
Status WriteFileRows(Workspace& workspace, const TableDefinition& table, const Properties& options,
                     const std::string& query, const FileOverwrite& overwrite);

/// Gives a value a column's type, or fails where that would round it.
Result<std::string> Typed(const std::string& value, const TableDefinition& table,
                          const ColumnDefinition& column);

}  // namespace cowl
