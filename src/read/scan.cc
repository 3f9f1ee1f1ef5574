#include "cowl/scan.h"

#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include "base/tasks.h"
#include "read/changes.h"
#include "read/index_lookup.h"
#include "read/projection.h"
#include "read/slice_reader.h"
#include "read/split.h"

namespace cowl {
namespace {

class SnapshotScan : public Scan {
 public:
  SnapshotScan(std::shared_ptr<const Snapshot> snapshot, QueryType type,
               std::optional<FileSlice> only = std::nullopt)
      : snapshot_(std::move(snapshot)), type_(type), only_(std::move(only)) {}

  const SchemaPtr& schema() const override { return snapshot_->schema().full; }

  // A commit may complete after a later one, so the version names them all.
  std::string version() const override {
    if (only_) return {};
    std::string version =
        absl::StrCat(snapshot_->store().path(), " ", type_, " ", snapshot_->as_of());
    for (const TimelineEntry& commit : snapshot_->commits())
      absl::StrAppend(&version, " ", commit.instant.time);
    return version;
  }

  Result<int64_t> EstimateRows() const override {
    if (only_) return only_->EstimateRows();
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

  Result<std::vector<std::string>> Split(const ScanRequest& request) const override {
    ARROW_ASSIGN_OR_RAISE(const auto projection, Projection::Make(*snapshot_, schema(), request));
    ARROW_ASSIGN_OR_RAISE(auto slices, ChooseSlices(*projection.filter));
    std::vector<std::string> splits;
    splits.reserve(slices.size());
    for (FileSlice& slice : slices)
      splits.push_back(ScanSplit{ScanSplit::MomentOf(*snapshot_), "", std::move(slice)}.ToString());
    ARROW_RETURN_NOT_OK(snapshot_->CheckNotOvertaken());
    return splits;
  }

 private:
  Result<std::vector<FileSlice>> ChooseSlices(const RowFilter& filter) const {
    if (only_) return std::vector{*only_};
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
  std::optional<FileSlice> only_;
};

// The request must have been planned, which checks its columns.
SchemaPtr ResultSchema(const arrow::Schema& all, const ScanRequest& request) {
  arrow::FieldVector fields;
  for (const std::string& name : request.columns.value_or(all.field_names())) {
    fields.push_back(all.field(FindField(all.fields(), name)));
  }
  return arrow::schema(fields);
}

}  // namespace

Result<std::shared_ptr<Scan>> Scan::Make(const Table& table, QueryType type,
                                         const std::string& as_of) {
  ARROW_ASSIGN_OR_RAISE(auto snapshot, Snapshot::Load(table.store(), as_of));
  return std::make_shared<SnapshotScan>(std::move(snapshot), type);
}

Result<std::shared_ptr<arrow::RecordBatchReader>> Scan::Read(const ScanRequest& request) const {
  ARROW_ASSIGN_OR_RAISE(std::vector<ScanTask> tasks, Plan(request));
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
                                                    ResultSchema(*schema(), request));
}

Result<std::shared_ptr<arrow::Table>> Scan::ReadAll(const ScanRequest& request,
                                                    Runtime& runtime) const {
  ARROW_ASSIGN_OR_RAISE(const std::vector<ScanTask> tasks, Plan(request));
  std::vector<arrow::RecordBatchVector> results(tasks.size());
  ARROW_RETURN_NOT_OK(
      ParallelFor(runtime.context(), "reading", tasks.size(), [&](size_t i) -> Status {
        ARROW_ASSIGN_OR_RAISE(const auto reader, tasks[i]());
        return reader->ToRecordBatches().Value(&results[i]);
      }));
  arrow::RecordBatchVector all;
  for (const auto& batches : results) all.insert(all.end(), batches.begin(), batches.end());
  return arrow::Table::FromRecordBatches(ResultSchema(*schema(), request), all);
}

Result<std::vector<std::string>> Scan::Split(const ScanRequest&) const {
  return Status::NotImplemented("only a scan of a table can be split");
}

Result<std::shared_ptr<Scan>> Scan::OfSplit(const Table& table, const std::string& split) {
  ARROW_ASSIGN_OR_RAISE(ScanSplit part, ScanSplit::Parse(split, *table.store()));
  if (!part.changes_after.empty())
    return ScanChanges(table, part.changes_after, part.as_of, ChangePart::kAll,
                       part.slice.partition);
  ARROW_ASSIGN_OR_RAISE(auto snapshot, Snapshot::Load(table.store(), part.as_of));
  return std::make_shared<SnapshotScan>(std::move(snapshot), QueryType::kSnapshot,
                                        std::move(part.slice));
}

}  // namespace cowl
