#pragma once

#include "mirror/projection.h"

namespace cowl::mirror {

/// What a table is to become, by its rule and the mirror's way with schema changes. It compares the
/// checkpoint with the sources as they are now, so no DDL is translated. With `has_new_key`, the
/// table must be rebuilt under another key.
Result<SchemaChangePlan> PlanSchemaChange(const MirrorConfig& mirror, const Database& database,
                                          const std::string& table, const Rule& rule,
                                          const TableCheckpoint& checkpoint,
                                          const SourceSchemas& schemas, bool has_new_key = false);

/// The source table's columns that the projection or the key needs, in the types that the
/// checkpoint gives them. Of an heir's, only those that it inherits.
std::vector<Column> ColumnsOf(const MirrorConfig& mirror, const std::string& table,
                              const ColumnUse& use, const RowLayout& layout,
                              const TableCheckpoint& checkpoint);
/// Whether the checkpoint's columns hold all values of those.
bool HoldsAll(const TableCheckpoint& checkpoint, const std::vector<Column>& columns);

/// The signature that a plan would give the table's checkpoint.
std::string SignatureOf(const MirrorConfig& mirror, const std::string& table, const Rule& rule);

}  // namespace cowl::mirror
