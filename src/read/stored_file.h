#pragma once

#include "read/log_reader.h"

namespace cowl {

struct StoredFile {
  std::string partition;
  DataFile file;
};

/// Streams one file's rows, unmerged and whether or not they are committed. Deletes have only
/// their keys.
Result<std::function<Result<LogBatch>()>> ReadStoredFile(
    const std::shared_ptr<const Snapshot>& snapshot, const StoredFile& stored,
    const SchemaPtr& columns, bool with_deletes);

Status VisitStoredFile(const std::shared_ptr<const Snapshot>& snapshot, const StoredFile& stored,
                       const SchemaPtr& columns, bool with_deletes,
                       const std::function<Status(const LogBatch&)>& visit);

/// The file that a stat records.
StoredFile StoredFileOf(const TableStore& store, const WriteStat& stat);
/// A slice's base file and logs.
std::vector<StoredFile> StoredFilesOf(const FileSlice& slice);

}  // namespace cowl
