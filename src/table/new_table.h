#pragma once

#include "table/table_store.h"

namespace cowl {

/// The `hoodie.properties` of a new table, spelled as its version needs. `schema` must already
/// have Hudi's types.
Result<Properties> NewTableProperties(const TableStore& store, const arrow::Schema& schema);

/// Replaces the properties that say how rows merge with those that the version uses.
void SpellMergeRule(int version, const std::vector<std::string>& ordering, bool event_time,
                    Properties& properties);
/// Makes the rule of AWS DMS's payload of the one that SpellMergeRule has stored.
void SpellDmsPayload(int version, Properties& properties);

/// What a store was opened with, for opening it again once its properties have changed.
TableOptions OptionsToReopen(const TableStore& store);

/// Lays a table out in a folder that is missing or empty.
Status CreateTableFolder(const TableStore& store, const Properties& properties);

}  // namespace cowl
