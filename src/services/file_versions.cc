#include "services/file_versions.h"

#include <arrow/api.h>
#include <arrow/io/interfaces.h>

#include "read/log_reader.h"
#include "read/projection.h"
#include "read/slice_reader.h"

namespace cowl {
namespace {

// What a LogReader refers to.
struct OpenLog {
  std::shared_ptr<const Snapshot> snapshot;
  FileSlice slice;
  MergeRule rule;
  std::vector<LiveBlock> blocks;
  std::optional<LogReader> reader;
};

class StoredFileScan : public Scan {
 public:
  StoredFileScan(std::shared_ptr<const Snapshot> snapshot, std::vector<StoredFile> files)
      : snapshot_(std::move(snapshot)), files_(std::move(files)) {}

  const SchemaPtr& schema() const override { return snapshot_->schema().full; }

  Result<int64_t> EstimateRows() const override {
    int64_t rows = 0;
    for (const StoredFile& stored : files_) rows += FileSlice{.base = stored.file}.EstimateRows();
    return rows;
  }

  Result<std::vector<ScanTask>> Plan(const ScanRequest& request) const override {
    ARROW_ASSIGN_OR_RAISE(const auto projection, Projection::Make(*snapshot_, schema(), request));
    std::vector<ScanTask> tasks;
    tasks.reserve(files_.size());
    for (const StoredFile& stored : files_) {
      tasks.emplace_back([snapshot = snapshot_, projection,
                          stored]() -> Result<std::shared_ptr<arrow::RecordBatchReader>> {
        ARROW_ASSIGN_OR_RAISE(
            auto next, ReadStoredFile(snapshot, stored, projection.read, /*with_deletes=*/false));
        return projection.Stream(std::move(next));
      });
    }
    return tasks;
  }

 private:
  std::shared_ptr<const Snapshot> snapshot_;
  std::vector<StoredFile> files_;
};

}  // namespace

Result<std::vector<StoredFile>> ListStoredFiles(const Snapshot& snapshot) {
  ARROW_ASSIGN_OR_RAISE(const auto partitions, snapshot.ListPartitions());
  std::vector<StoredFile> stored;
  for (const std::string& partition : partitions) {
    ARROW_ASSIGN_OR_RAISE(const auto groups, snapshot.ListGroups(partition));
    for (const auto& [id, files] : groups) {
      for (const DataFile& file : files) {
        if (snapshot.IsVisible(file.Writer())) stored.push_back({partition, file});
      }
    }
  }
  return stored;
}

Result<std::function<Result<BatchPtr>()>> ReadStoredFile(
    const std::shared_ptr<const Snapshot>& snapshot, const StoredFile& stored,
    const SchemaPtr& columns, bool with_deletes) {
  FileSlice slice{stored.partition, stored.file.file_id};
  if (!stored.file.is_log()) {
    slice.base = stored.file;
    ARROW_ASSIGN_OR_RAISE(const std::shared_ptr<SliceReader> reader,
                          SliceReader::Open(snapshot, std::move(slice), {columns}));
    return [reader]() -> Result<BatchPtr> {
      ARROW_ASSIGN_OR_RAISE(const SliceBatch batch, reader->Next());
      return batch.rows;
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
  return [log]() -> Result<BatchPtr> {
    ARROW_ASSIGN_OR_RAISE(const LogBatch batch, log->reader->Next());
    return batch.rows;
  };
}

std::shared_ptr<Scan> ScanStoredFiles(std::shared_ptr<const Snapshot> snapshot,
                                      std::vector<StoredFile> files) {
  return std::make_shared<StoredFileScan>(std::move(snapshot), std::move(files));
}

}  // namespace cowl
