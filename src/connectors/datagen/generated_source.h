#pragma once

#include "stream/source.h"
#include "stream/source_definition.h"

namespace cowl {

/// Runs a DuckDB query.
using RunQuery = std::function<Result<BatchPtr>(const std::string&)>;

/// The stream of an endless `datagen` table. A drain takes one second's rows.
Result<std::unique_ptr<DeclaredSource>> MakeGeneratedSource(const std::string& name,
                                                            const SourceDefinition& table,
                                                            RunQuery run);

}  // namespace cowl
