#pragma once

#include "table/table_schema.h"

// The files of `.hoodie/.schema`, each of which lists all of a table's schemas with column ids.
namespace cowl {

/// The schemas before `current`, the newest first. A later one is of a commit that failed or was
/// undone.
Result<std::vector<Json>> ReadSchemaVersions(const TableStore& store, const Json& current);

/// Java takes the file of the newest active commit, so each commit needs one. Old files are
/// deleted.
Status StoreSchemaVersions(const TableStore& store, Instant completed, const Json& current,
                           const std::vector<Json>& earlier);

/// Gives each field, item and value that the schema has by that name its id, in its metadata.
arrow::FieldVector WithColumnIds(arrow::FieldVector fields, const Json& schema);

/// The key of a field's metadata that Parquet's writer stores as its id.
constexpr const char* kFieldIdKey = "PARQUET:field_id";

/// The full schema's fields, with the ids that they have in base files and in an Iceberg view.
/// Those are the history's, which may be null, or the ones that it would give them.
Result<arrow::FieldVector> WithFieldIds(const TableSchema& schema, const SchemaHistory* history);

/// The schema of those fields after the meta columns, as Hudi spells it. Those without an id get
/// one that `last`, which may be null, has never used.
Result<Json> SchemaWithIds(const arrow::FieldVector& fields, const Json& last,
                           const std::string& time);

}  // namespace cowl
