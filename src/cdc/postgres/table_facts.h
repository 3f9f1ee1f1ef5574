#pragma once

#include "cdc/postgres/catalog.h"
#include "cdc/upstream.h"

// PostgreSQL logs no DDL, so what the catalog says of a table is stored, and compared.
namespace cowl::postgres {

/// It takes no lock.
Result<Listing> SurveyTables(Connection& connection, const std::vector<CapturedTable>& tables,
                             const std::string& publication);

/// It has no layout.
CapturedTable TableOfFacts(const SourceName& name, const Json& facts);

Drift CompareFacts(const Json& earlier, const Json& facts);

}  // namespace cowl::postgres
