#include "cowl/scan.h"

#include <arrow/api.h>

#include "read/index_lookup.h"
#include "read/projection.h"
#include "read/slice_reader.h"

namespace cowl {
namespace {

class SnapshotScan : public Scan {
 public:
  SnapshotScan(std::shared_ptr<const Snapshot> snapshot, QueryType type)
      : snapshot_(std::move(snapshot)), type_(type) {}

  const SchemaPtr& schema() const override { return snapshot_->schema().full; }

  Result<int64_t> EstimateRows() const override {
    ARROW_ASSIGN_OR_RAISE(const auto slices, snapshot_->AllSlices());
    int64_t rows = 0;
    for (const FileSlice& slice : slices) rows += slice.EstimateRows();
    return rows;
  }

  Result<std::vector<ScanTask>> Plan(const ScanRequest& request) const override {
    ARROW_ASSIGN_OR_RAISE(const auto projection, Projection::Make(*snapshot_, schema(), request));
    std::vector<ScanTask> tasks;
    const auto bases = std::make_shared<std::vector<DataFile>>();
    const bool reads_ahead = snapshot_->store().storage().kind() != Storage::kDisk;
    ARROW_ASSIGN_OR_RAISE(const auto slices, ChooseSlices(*projection.filter));
    for (const FileSlice& slice : slices) {
      if (slice.base && reads_ahead) bases->push_back(*slice.base);
      for (int part = 0; part < slice.Parts(); ++part) {
        tasks.emplace_back(
            [snapshot = snapshot_, projection, slice, part, bases, next = bases->size()] {
              constexpr size_t kAhead = 8;
              for (size_t i = next; i < std::min(next + kAhead, bases->size()); ++i)
                snapshot->Prefetch((*bases)[i]);
              return Open(snapshot, projection, slice, part);
            });
      }
    }
    ARROW_RETURN_NOT_OK(snapshot_->CheckNotOvertaken());
    return tasks;
  }

 private:
  Result<std::vector<FileSlice>> ChooseSlices(const RowFilter& filter) const {
    ARROW_ASSIGN_OR_RAISE(const auto partitions, snapshot_->Partitions());
    std::vector<FileSlice> chosen;
    for (const std::string& partition : partitions) {
      if (!filter.MayMatchPartition(snapshot_->config(), partition)) continue;
      ARROW_ASSIGN_OR_RAISE(auto slices, snapshot_->Slices(partition));
      for (FileSlice& slice : slices) {
        if (type_ == QueryType::kReadOptimized) slice.logs.clear();
        if (filter.MayMatchFileGroup(slice.file_id)) chosen.push_back(std::move(slice));
      }
    }
    // The indexes tell of merged rows, not of the ones that logs have replaced.
    if (type_ != QueryType::kReadOptimized)
      ARROW_RETURN_NOT_OK(SkipByIndexes(*snapshot_, filter, chosen));
    return chosen;
  }

  static Result<std::shared_ptr<arrow::RecordBatchReader>> Open(
      const std::shared_ptr<const Snapshot>& snapshot, const Projection& projection,
      const FileSlice& slice, int part) {
    const SliceRequest request{projection.read, projection.filter, part, slice.Parts()};
    ARROW_ASSIGN_OR_RAISE(const std::shared_ptr<SliceReader> reader,
                          SliceReader::Open(snapshot, slice, request));
    return projection.Stream([reader]() -> Result<BatchPtr> {
      ARROW_ASSIGN_OR_RAISE(const SliceBatch batch, reader->Next());
      return batch.rows;
    });
  }

  std::shared_ptr<const Snapshot> snapshot_;
  QueryType type_;
};

}  // namespace

Result<std::shared_ptr<Scan>> Scan::Make(const Table& table, QueryType type,
                                         const std::string& as_of) {
  ARROW_ASSIGN_OR_RAISE(auto snapshot, Snapshot::Load(table.store(), as_of));
  return std::make_shared<SnapshotScan>(std::move(snapshot), type);
}

Result<std::shared_ptr<arrow::RecordBatchReader>> Scan::Read(const ScanRequest& request) const {
  ARROW_ASSIGN_OR_RAISE(std::vector<ScanTask> tasks, Plan(request));
  arrow::FieldVector fields;
  for (const std::string& name : request.columns.value_or(schema()->field_names())) {
    fields.push_back(schema()->field(FindField(schema()->fields(), name)));
  }
  auto batches = [tasks = std::move(tasks), next = size_t{0},
                  reader =
                      std::shared_ptr<arrow::RecordBatchReader>()]() mutable -> Result<BatchPtr> {
    while (true) {
      if (reader) {
        ARROW_ASSIGN_OR_RAISE(BatchPtr rows, reader->Next());
        if (rows) return rows;
        reader.reset();
      }
      if (next == tasks.size()) return nullptr;
      ARROW_ASSIGN_OR_RAISE(reader, tasks[next++]());
    }
  };
  return arrow::RecordBatchReader::MakeFromIterator(arrow::MakeFunctionIterator(std::move(batches)),
                                                    arrow::schema(fields));
}

}  // namespace cowl
