#pragma once

#include "table/timeline.h"

namespace cowl {

/// The completed instants of the archived timeline, in either layout, by requested time.
Result<std::vector<TimelineEntry>> ReadArchive(const TableStore& store, const TableConfig& config,
                                               bool with_metadata);

}  // namespace cowl
