#pragma once

#include "cowl/scan.h"
#include "table/snapshot.h"

// The rows that files hold, superseded or not.
namespace cowl {

struct StoredFile {
  std::string partition;
  DataFile file;
};

/// Every data file in the table's folders that is not a failed write's.
Result<std::vector<StoredFile>> ListStoredFiles(const Snapshot& snapshot);

/// Streams one file's rows, unmerged, until it returns null. Deletes have only their keys.
Result<std::function<Result<BatchPtr>()>> ReadStoredFile(
    const std::shared_ptr<const Snapshot>& snapshot, const StoredFile& stored,
    const SchemaPtr& columns, bool with_deletes);

std::shared_ptr<Scan> ScanStoredFiles(std::shared_ptr<const Snapshot> snapshot,
                                      std::vector<StoredFile> files);

}  // namespace cowl
