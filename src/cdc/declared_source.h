#pragma once

#include "cdc/database.h"
#include "stream/source.h"
#include "stream/source_definition.h"

namespace cowl {

/// The source of a `mysql-cdc` or `postgres-cdc` table. It checks the options, and does not
/// connect.
Result<std::unique_ptr<DeclaredSource>> MakeDatabaseSource(const DatabaseProduct& product,
                                                           const SourceDefinition& table);

}  // namespace cowl
