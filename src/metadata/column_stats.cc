#include "metadata/column_stats.h"

#include <arrow/api.h>

#include "base/tasks.h"
#include "format/avro_schema.h"
#include "read/base_reader.h"

namespace cowl {
namespace {

// Java takes a time of day for a number, unless it has Avro's own name for it.
Result<arrow::FieldVector> AsJavaSees(arrow::FieldVector columns, const TableSchema& schema) {
  AvroTypePtr record;
  for (FieldPtr& column : columns) {
    if (column->type()->id() != arrow::Type::TIME64) continue;
    if (!record) ARROW_RETURN_NOT_OK(ParseAvroSchema(schema.avro).Value(&record));
    const size_t index = std::ranges::find(record->names, column->name()) - record->names.begin();
    if (index == record->names.size() ||
        record->children[index]->NonNull().logical != "time-micros")
      column = column->WithType(arrow::int64());
  }
  return columns;
}

}  // namespace

StatsTaker::StatsTaker(std::shared_ptr<const Snapshot> snapshot,
                       const IndexDefinitions& definitions)
    : snapshot_(std::move(snapshot)),
      columns_(definitions.StatsColumns(snapshot_->schema())),
      seen_by_java_(AsJavaSees(columns_, snapshot_->schema())),
      version_(definitions.StatsVersion()) {}

Result<std::vector<size_t>> StatsTaker::ReadFooter(const DataFile& base,
                                                   ColumnRanges& ranges) const {
  ARROW_ASSIGN_OR_RAISE(const auto file, BaseReader::OpenFile(*snapshot_, base));
  std::vector<size_t> untold;
  for (size_t i = 0; i < columns_.size(); ++i) {
    const TypePtr& type = columns_[i]->type();
    const int stored = file->schema()->GetFieldIndex(columns_[i]->name());
    // A footer leaves NaN out, and goes by a column's old name.
    bool is_told = stored >= 0 && !arrow::is_floating(type->id()) && !snapshot_->schema().history;
    ColumnRange range = ranges[i];
    for (int group = 0; is_told && group < file->row_groups(); ++group) {
      const ColumnStatistics told = file->Statistics(group, stored);
      range.values += file->RowsIn(group);
      range.nulls += told.nulls.value_or(0);
      if (told.nulls == file->RowsIn(group)) continue;
      is_told = told.nulls && told.bounds && told.bounds->type()->Equals(type);
      if (is_told) range.AddBounds(told.bounds);
    }
    if (is_told) ranges[i] = std::move(range);
    if (!is_told) untold.push_back(i);
  }
  return untold;
}

Result<ColumnRanges> StatsTaker::Measure(const StoredFile& stored) const {
  ColumnRanges ranges;
  std::vector<size_t> untold;
  ARROW_RETURN_NOT_OK(seen_by_java_);
  for (const FieldPtr& column : *seen_by_java_) {
    untold.push_back(ranges.size());
    ranges.emplace_back(ColumnRange::Of(*column, version_)).file = stored.file.ToString();
  }
  if (!stored.file.is_log()) {
    ARROW_ASSIGN_OR_RAISE(untold, ReadFooter(stored.file, ranges));
  }
  if (untold.empty()) return ranges;
  arrow::FieldVector fields;
  for (const size_t i : untold) fields.push_back(columns_[i]);
  ARROW_RETURN_NOT_OK(VisitStoredFile(snapshot_, stored, arrow::schema(fields),
                                      /*with_deletes=*/false, [&](const LogBatch& batch) {
                                        for (size_t i = 0; i < untold.size(); ++i)
                                          ranges[untold[i]].AddRows(batch.rows->columns()[i]);
                                        return Status::OK();
                                      }));
  return ranges;
}

Result<std::map<std::string, ColumnRanges>> StatsTaker::MeasureAll(
    const std::vector<StoredFile>& files, IndexChanges* changes) const {
  std::map<std::string, ColumnRanges> sums;
  std::mutex mutex;
  const auto measure = [&](size_t i) -> Status {
    const std::string& partition = files[i].partition;
    ARROW_ASSIGN_OR_RAISE(const ColumnRanges ranges, Measure(files[i]));
    for (const ColumnRange& range : ranges) {
      if (changes == nullptr) break;
      ARROW_RETURN_NOT_OK(changes->Put(ColumnStatsKey(range.column, partition, range.file),
                                       {.type = MetadataRecord::kColumnStats, .range = range}));
    }
    const std::lock_guard lock(mutex);
    AddRanges(sums[partition], ranges);
    return Status::OK();
  };
  ARROW_RETURN_NOT_OK(ParallelFor(snapshot_->store().context(), "", files.size(), measure));
  return sums;
}

void AddRanges(ColumnRanges& sum, const ColumnRanges& more) {
  if (sum.empty()) {
    sum = more;
    return;
  }
  for (size_t i = 0; i < more.size(); ++i) sum[i].Add(more[i]);
}

Status PutPartitionStats(const std::string& partition, const ColumnRanges& ranges, bool is_tight,
                         IndexChanges& changes) {
  for (const ColumnRange& range : ranges) {
    MetadataRecord record{.type = MetadataRecord::kPartitionStats, .range = range};
    record.range.file = partition;
    record.range.is_tight = is_tight;
    ARROW_RETURN_NOT_OK(changes.Put(PartitionStatsKey(range.column, partition), record));
  }
  return Status::OK();
}

}  // namespace cowl
