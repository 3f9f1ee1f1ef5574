#pragma once

#include "cli/console.h"
#include "cowl/sql.h"

namespace cowl::cli {

/// Reads statements at the terminal and runs them, until `quit` or the end of input.
void RunShell(Session& session, OutputFormat format, Runtime& runtime, Console& console);

}  // namespace cowl::cli
