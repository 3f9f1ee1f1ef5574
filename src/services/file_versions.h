#pragma once

#include "cowl/scan.h"
#include "read/stored_file.h"
#include "table/snapshot.h"

// The rows that files hold, superseded or not.
namespace cowl {

/// Every data file in the table's folders that is not a failed write's.
Result<std::vector<StoredFile>> ListStoredFiles(const Snapshot& snapshot);

std::shared_ptr<Scan> ScanStoredFiles(std::shared_ptr<const Snapshot> snapshot,
                                      std::vector<StoredFile> files);

}  // namespace cowl
