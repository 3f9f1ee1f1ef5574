#pragma once

#include "cowl/files.h"
#include "sql/engine/engine.h"

// A SQL table of the files that DuckDB cannot read: ORC, Avro, and Parquet in Spark's old calendar.
namespace cowl {

bool NeedsFileScan(const std::vector<std::string>& paths, FileFormat format);

/// Gives the files' columns, those of their folders and, if any `declared`, these and `filename`.
std::string FileScanQuery(const std::string& location, FileFormat format,
                          const std::vector<std::string>& declared);

void RegisterFileScan(Engine& engine);

}  // namespace cowl
