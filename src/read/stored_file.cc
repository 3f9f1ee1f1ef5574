#include "read/stored_file.h"

#include <arrow/io/interfaces.h>

#include "read/slice_reader.h"

namespace cowl {
namespace {

// What a LogBatchReader refers to.
struct OpenLog {
  std::shared_ptr<const Snapshot> snapshot;
  FileSlice slice;
  MergeRule rule;
  std::vector<LiveBlock> blocks;
  std::optional<LogBatchReader> reader;
};

}  // namespace

Result<std::function<Result<LogBatch>()>> ReadStoredFile(
    const std::shared_ptr<const Snapshot>& snapshot, const StoredFile& stored,
    const SchemaPtr& columns, bool with_deletes) {
  FileSlice slice{stored.partition, stored.file.file_id};
  if (!stored.file.is_log()) {
    slice.base = stored.file;
    ARROW_ASSIGN_OR_RAISE(const std::shared_ptr<SliceReader> reader,
                          SliceReader::Open(snapshot, std::move(slice), {columns}));
    return [reader]() -> Result<LogBatch> {
      ARROW_ASSIGN_OR_RAISE(const SliceBatch batch, reader->Next());
      return LogBatch{batch.rows};
    };
  }
  slice.logs = {stored.file};
  ARROW_ASSIGN_OR_RAISE(MergeRule rule, MergeRule::Make(*snapshot));
  const auto log = std::make_shared<OpenLog>(snapshot, std::move(slice), std::move(rule));
  ARROW_ASSIGN_OR_RAISE(const auto input, snapshot->Open(stored.file));
  ARROW_ASSIGN_OR_RAISE(LogIndex index, At(IndexLogFile(*input), stored.file.path));
  // Blocks that were rolled back hold rows too.
  for (LogBlock& block : index.blocks) {
    if (block.type == LogBlock::kCommand || block.type == LogBlock::kCdc) continue;
    if (block.type == LogBlock::kDelete && !with_deletes) continue;
    log->blocks.push_back({log->slice.logs.data(), std::move(block)});
  }
  log->reader.emplace(*snapshot, log->slice, log->rule, log->blocks, columns);
  return [log] { return log->reader->Next(); };
}

Status VisitStoredFile(const std::shared_ptr<const Snapshot>& snapshot, const StoredFile& stored,
                       const SchemaPtr& columns, bool with_deletes,
                       const std::function<Status(const LogBatch&)>& visit) {
  ARROW_ASSIGN_OR_RAISE(const auto next, ReadStoredFile(snapshot, stored, columns, with_deletes));
  while (true) {
    ARROW_ASSIGN_OR_RAISE(const LogBatch batch, next());
    if (!batch.rows) return Status::OK();
    ARROW_RETURN_NOT_OK(visit(batch));
  }
}

StoredFile StoredFileOf(const TableStore& store, const WriteStat& stat) {
  return {stat.partition,
          {DataFileName::Parse(stat.file_name).value_or(DataFileName()),
           store.PathOf(JoinPath(stat.partition, stat.file_name)), stat.file_size}};
}

std::vector<StoredFile> StoredFilesOf(const FileSlice& slice) {
  std::vector<StoredFile> files;
  if (slice.base) files.push_back({slice.partition, *slice.base});
  for (const DataFile& log : slice.logs) files.push_back({slice.partition, log});
  return files;
}

}  // namespace cowl
