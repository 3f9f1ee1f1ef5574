#include "services/file_versions.h"

#include <arrow/api.h>

#include "read/projection.h"

namespace cowl {
namespace {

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
        return projection.Stream([next = std::move(next)]() -> Result<BatchPtr> {
          ARROW_ASSIGN_OR_RAISE(const LogBatch batch, next());
          return batch.rows;
        });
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

std::shared_ptr<Scan> ScanStoredFiles(std::shared_ptr<const Snapshot> snapshot,
                                      std::vector<StoredFile> files) {
  return std::make_shared<StoredFileScan>(std::move(snapshot), std::move(files));
}

}  // namespace cowl
