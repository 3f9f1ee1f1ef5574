#pragma once

#include "sql/engine/engine.h"

namespace cowl {

/// The functions that translated SQL calls: dialect/function_table.h, and those beneath it.
void RegisterDialectFunctions(Engine& engine);

}  // namespace cowl
