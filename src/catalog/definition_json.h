#pragma once

#include "catalog/catalog.h"
#include "format/json.h"

// The form in which every catalog stores a definition.
namespace cowl {

Json DefinitionToJson(const TableDefinition& table);
Result<TableDefinition> ParseDefinition(std::string_view text);

}  // namespace cowl
