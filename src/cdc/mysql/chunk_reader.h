#pragma once

#include "cdc/database.h"
#include "cdc/mysql/lock_watcher.h"
#include "cdc/mysql/table_definition.h"

namespace cowl::mysql {

/// A table as a snapshot reads it.
struct SelectedTable {
  TableName name;
  TableDefinition definition;
  LayoutPtr layout;
  /// What is selected, and its layout.
  std::string list;
  LayoutPtr selected;
};

/// Selects those of `columns` that the table has.
SelectedTable SelectTable(TableName name, TableDefinition definition,
                          const std::vector<std::string>& columns);

/// Each chunk is a statement of its own, so no lock or transaction outlasts it.
Result<std::unique_ptr<ChunkReader>> OpenChunkReader(const DatabaseConfig& config,
                                                     SelectedTable table, LockWatcher& watcher);

/// As DatabaseProduct::open_table.
Result<std::unique_ptr<TableReader>> OpenTableReader(const DatabaseLink& link,
                                                     const SourceName& table,
                                                     const std::vector<std::string>& columns);

}  // namespace cowl::mysql
