#pragma once

#include "base/status.h"
#include "format/properties.h"

namespace cowl {

/// Whether a `datagen` table with those canonical options has no last row.
bool GeneratesForEver(const Properties& options);

/// A DuckDB query that gives the rows of Flink's `datagen` connector, by its canonical options.
Result<std::string> GeneratedRows(const std::string& table, const arrow::FieldVector& fields,
                                  const Properties& options);

}  // namespace cowl
