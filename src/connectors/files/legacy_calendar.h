#pragma once

#include "base/status.h"
#include "format/properties.h"

// Spark before 3.0, or when it is told to, stores old dates by the Julian calendar.
namespace cowl {

/// `metadata` is a BatchFile's.
bool HasLegacyCalendar(const Properties& metadata);

/// The dates and times that the writer meant.
Result<ArrayPtr> FromLegacyCalendar(const ArrayPtr& values, const Properties& metadata);

}  // namespace cowl
