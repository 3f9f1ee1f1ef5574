#pragma once

#include "sql/functions/java_numbers.h"
#include "sql/functions/natives.h"

namespace cowl {

/// Rounds to the result's scale. A value that is too large gives null, as in both engines.
void GiveDecimal(NativeRow& row, const BigDecimal& value);

/// An argument as the engine's cast prints it. `digits` are those of a second, for Flink.
std::string CastToText(NativeRow& row, size_t argument, bool is_flink, int digits);

}  // namespace cowl
