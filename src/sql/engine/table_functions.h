#pragma once

#include "cowl/scan.h"
#include "sql/engine/engine.h"

namespace cowl {

/// `hudi_scan`, `hudi_changes`, `hudi_timeline`, `hudi_files`, `cowl_options` and `generate_trips`.
void RegisterTableFunctions(Engine& engine);

/// A table function without arguments.
void RegisterScan(Engine& engine, const std::string& name,
                  std::function<std::shared_ptr<Scan>()> scan);

}  // namespace cowl
