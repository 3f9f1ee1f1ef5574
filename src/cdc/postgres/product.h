#pragma once

#include "cdc/database.h"

namespace cowl::postgres {

/// PostgreSQL 13 and later, by logical replication.
DatabaseProduct Product();

}  // namespace cowl::postgres
