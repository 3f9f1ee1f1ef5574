#pragma once

#include <functional>
#include <span>

#include "table/schema_history.h"
#include "table/timeline.h"

namespace cowl {

struct TableSchema {
  /// Meta fields in the text are dropped.
  static Result<TableSchema> FromAvro(std::string_view avro);

  /// The same as its files and commits have it: without the partition columns, if it drops them.
  Result<TableSchema> AsStored(const TableConfig& config) const;

  /// Without the meta columns. `avro` is empty if the table records none.
  std::string avro;
  SchemaPtr data;
  /// With the five meta columns first.
  SchemaPtr full;
  /// Null unless the table uses schema-on-read.
  std::shared_ptr<const SchemaHistory> history;
};

/// The schema in force after `commits`, which are in order: the latest that one records, else the
/// one given at creation, else a data file's.
Result<TableSchema> ResolveSchema(const TableStore& store, const TableConfig& config,
                                  std::span<const TimelineEntry> commits);

}  // namespace cowl
