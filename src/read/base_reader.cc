#include "read/base_reader.h"

#include <arrow/api.h>

#include "format/meta_columns.h"

namespace cowl {

Result<std::shared_ptr<ParquetFile>> BaseReader::OpenFile(const Snapshot& snapshot,
                                                          const DataFile& base) {
  ARROW_ASSIGN_OR_RAISE(auto input, snapshot.Open(base));
  return ParquetFile::Open(std::move(input), base.path);
}

BaseReader::BaseReader(const Snapshot& snapshot, const FileSlice& slice,
                       std::shared_ptr<ParquetFile> file, BaseRequest request)
    : snapshot_(snapshot),
      slice_(slice),
      file_(std::move(file)),
      request_(std::move(request)),
      mapping_(snapshot, request_.columns, slice.partition, slice.base->instant) {
  mapping_.lenient = !request_.lossless;
  const arrow::Schema& stored = *file_->schema();
  const int key = request_.columns->GetFieldIndex(kRecordKey);
  const std::string twin(file_->Footer(kKeyColumnFooter).value_or(""));
  if (key >= 0 && stored.GetFieldIndex(twin) >= 0) mapping_.Redirect(key, twin);
  std::set<int> columns;
  for (int i = 0; i < request_.columns->num_fields(); ++i) {
    const int exact = stored.GetFieldIndex(mapping_.StoredName(i));
    columns.insert(exact >= 0 ? exact : FindField(stored.fields(), mapping_.StoredName(i)));
  }
  columns.erase(-1);
  stored_columns_.assign(columns.begin(), columns.end());
  if (request_.filter != nullptr && request_.filter->keys() &&
      !file_->MayContainAny(*request_.filter->keys())) {
    next_row_group_ = file_->row_groups();
  }
}

Result<BatchPtr> BaseReader::Next() {
  while (true) {
    if (reader_) {
      ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, reader_->Next());
      if (rows) {
        position_ = std::exchange(next_position_, next_position_ + rows->num_rows());
        return At(mapping_.Conform(*rows), file_->name());
      }
      reader_.reset();
    }
    if (next_row_group_ == file_->row_groups()) return nullptr;
    const int row_group = next_row_group_++;
    ARROW_ASSIGN_OR_RAISE(const bool needed, IsNeeded(row_group));
    if (!needed) continue;
    next_position_ = file_->FirstRowOf(row_group);
    const bool may_skip = request_.filter != nullptr && !request_.filter->conditions().empty();
    const bool and_next = !may_skip && next_row_group_ < file_->row_groups() &&
                          file_->PartOf(next_row_group_, request_.parts) == request_.part;
    ARROW_ASSIGN_OR_RAISE(reader_, file_->Read(row_group, stored_columns_, and_next));
  }
}

Result<bool> BaseReader::IsNeeded(int row_group) {
  if (file_->RowsIn(row_group) == 0 || file_->PartOf(row_group, request_.parts) != request_.part) {
    return false;
  }
  if (request_.filter == nullptr) return true;
  const RowFilter::Condition* lookup = nullptr;
  int lookup_column = -1;
  for (const RowFilter::Condition& condition : request_.filter->conditions()) {
    if (request_.only_by_key && !condition.on_key) continue;
    const FileColumns one(snapshot_, arrow::schema({condition.column}), "", slice_.base->instant);
    const int column = FindField(file_->schema()->fields(), one.StoredName(0));
    if (column < 0 || !file_->schema()->field(column)->type()->Equals(condition.column->type())) {
      continue;
    }
    if (!condition.MayMatch(file_->Statistics(row_group, column), file_->RowsIn(row_group))) {
      return false;
    }
    if (condition.on_key && condition.op == Filter::kIn) {
      lookup = &condition;
      lookup_column = column;
    }
  }
  // Statistics say little of random keys, and one column is far cheaper to read than all.
  if (lookup == nullptr || stored_columns_.size() < 3) return true;
  return HasMatch(row_group, lookup_column, *lookup);
}

Result<bool> BaseReader::HasMatch(int row_group, int column,
                                  const RowFilter::Condition& condition) {
  ARROW_ASSIGN_OR_RAISE(auto reader, file_->Read(row_group, {column}));
  for (const auto& next : *reader) {
    ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, next);
    const Comparable values(rows->column(0));
    for (int64_t row = 0; row < rows->num_rows(); ++row) {
      if (condition.Matches(values, row)) return true;
    }
  }
  return false;
}

}  // namespace cowl
