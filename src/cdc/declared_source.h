#pragma once

#include "cdc/database.h"
#include "stream/source.h"
#include "stream/source_definition.h"

namespace cowl {

/// The source of a `mysql-cdc` or `postgres-cdc` table. It checks the options, and does not
/// connect.
Result<std::unique_ptr<DeclaredSource>> MakeDatabaseSource(const DatabaseProduct& product,
                                                           const SourceDefinition& table);

/// Asks the server for the key of such a table. It is empty unless the table is one alone, and all
/// of its key's columns are declared.
Result<std::vector<std::string>> FindDatabaseKey(const DatabaseProduct& product,
                                                 const SourceDefinition& table, Context& context);

}  // namespace cowl
