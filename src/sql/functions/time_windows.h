#pragma once

#include <duckdb/main/extension/extension_loader.hpp>

#include "sql/functions/engine_meanings.h"

namespace cowl {

/// Adds kMarkFunction, kWindowStartFunction and kWindowEndsFunction.
void RegisterTimeWindows(duckdb::ExtensionLoader& loader,
                         const std::shared_ptr<FunctionState>& state);

/// The length of a window, a step or a gap. It throws if that is not fixed, or not above 0.
int64_t MicrosOfWindow(const duckdb::Value& interval);

}  // namespace cowl
