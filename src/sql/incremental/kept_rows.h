#pragma once

#include "cowl/scan.h"
#include "sql/incremental/input_rows.h"

namespace cowl::incremental {

/// For each row, up to 16 bytes that tell the values of those columns from any others.
ArrayPtr IdentitiesOf(const arrow::ArrayVector& columns, int64_t rows);

/// The rows that a query keeps of a database's table, with their identities as their record keys.
/// `columns` are the needed ones. Of filters it takes only a list of record keys, so callers apply
/// others again.
std::shared_ptr<Scan> ScanKeptRows(const InputRows& input, StateStore state, SchemaPtr columns,
                                   std::function<std::unique_ptr<duckdb::Connection>()> connect);

}  // namespace cowl::incremental
