#pragma once

#include "table/archive.h"

// These add to an archive, durably, under the table's lock. The latest files are merged whenever
// the new one is as large, so that their number grows with the logarithm of the history.

namespace cowl {

/// Layout 1. `records` are of TimelineRecord::kArchiveEntry, one for each state of an instant.
Status AppendArchiveLog(Storage& storage, const std::string& folder,
                        const std::vector<Json>& records);

/// Layout 2. Rows that it already has are not added again.
Status AppendHistory(Storage& storage, const std::string& folder, std::vector<HistoryRow> rows);

}  // namespace cowl
