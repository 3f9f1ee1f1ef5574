#pragma once

#include "cowl/scan.h"
#include "sql/engine/engine.h"

namespace cowl {

/// Of a path and two times: the rows that the changes between them replaced or deleted.
constexpr const char* kOldRowsFunction = "cowl_old_rows";
/// Of a path: the rows of ListMetadataRecords.
constexpr const char* kMetadataFunction = "cowl_metadata_records";

/// `hudi_scan`, `hudi_changes`, `hudi_timeline`, `hudi_files`, `cowl_options` and `generate_trips`.
void RegisterTableFunctions(Engine& engine);

/// A table function without arguments.
void RegisterScan(Engine& engine, const std::string& name,
                  std::function<std::shared_ptr<Scan>()> scan);

}  // namespace cowl
