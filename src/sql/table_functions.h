#pragma once

#include "sql/engine.h"

namespace cowl {

/// `hudi_scan`, `hudi_changes`, `hudi_timeline`, `hudi_files` and `generate_trips`.
void RegisterTableFunctions(Engine& engine);

}  // namespace cowl
