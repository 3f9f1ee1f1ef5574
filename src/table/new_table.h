#pragma once

#include "table/table_store.h"

namespace cowl {

/// The `hoodie.properties` of a new table, spelled as its version needs. `schema` must already
/// have Hudi's types.
Result<Properties> NewTableProperties(const TableStore& store, const arrow::Schema& schema);

/// Lays a table out in a folder that is missing or empty.
Status CreateTableFolder(const TableStore& store, const Properties& properties);

}  // namespace cowl
