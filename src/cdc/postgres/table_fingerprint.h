#pragma once

#include "cdc/database.h"
#include "cdc/postgres/catalog.h"

// PostgreSQL logs no DDL, so what the catalog says of a table is stored, and compared.
namespace cowl::postgres {

/// Lists the tables with their fingerprints. It takes no lock.
Result<Listing> FingerprintTables(Connection& connection, const std::vector<CatalogTable>& tables,
                                  const std::string& publication);

/// The table that a fingerprint describes, without a layout.
CatalogTable TableOfFingerprint(const SourceName& name, const Json& fingerprint);

UnloggedChange CompareFingerprints(const Json& earlier, const Json& fingerprint);

}  // namespace cowl::postgres
