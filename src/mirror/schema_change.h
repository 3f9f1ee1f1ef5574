#pragma once

#include "mirror/projection.h"

namespace cowl::mirror {

/// What a table is to become, by its rule and the mirror's way with schema changes. It compares the
/// checkpoint with the sources as they are now, so no DDL is translated.
Result<SchemaChangePlan> PlanSchemaChange(const MirrorConfig& mirror, const Database& database,
                                          const std::string& table, const Rule& rule,
                                          const TableCheckpoint& checkpoint,
                                          const SourceSchemas& schemas);

/// The source table's columns that the projection or the key needs.
std::vector<Column> ColumnsOf(const MirrorConfig& mirror, const std::string& table,
                              const ColumnUse& use, const RowLayout& layout,
                              const std::vector<std::string>& key);
/// Whether the checkpoint's columns hold all values of those.
bool HoldsAll(const TableCheckpoint& checkpoint, const std::vector<Column>& columns);

/// The signature that a plan would give the table's checkpoint.
std::string SignatureOf(const MirrorConfig& mirror, const std::string& table, const Rule& rule);

}  // namespace cowl::mirror
