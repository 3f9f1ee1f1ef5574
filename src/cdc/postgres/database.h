#pragma once

#include "cdc/database.h"

namespace cowl::postgres {

/// PostgreSQL 13 and later, by logical replication. A configuration that is not temporary must name
/// a slot and a publication.
DatabaseProduct Product();

}  // namespace cowl::postgres
