#include "format/row_group_encoder.h"

#include <deque>

#include <arrow/api.h>
#include <parquet/arrow/schema.h>

#include "base/columns.h"
#include "base/utf16.h"
#include "format/bloom_filter.h"
#include "format/flat_column_writer.h"
#include "format/meta_columns.h"
#include "format/parquet_writer.h"

namespace cowl {

RowGroupEncoder::RowGroupEncoder() = default;
RowGroupEncoder::~RowGroupEncoder() = default;

Result<std::unique_ptr<RowGroupEncoder>> RowGroupEncoder::Make(
    const BaseFileLayout& layout, const StampedRows& first, std::optional<std::string> commit_time,
    bool repeats_key_column) {
  std::unique_ptr<RowGroupEncoder> self(new RowGroupEncoder());
  self->group_.commit_time = std::move(commit_time);
  self->group_.repeats_key_column = repeats_key_column;
  const arrow::FieldVector& all = layout.schema->fields();
  arrow::FieldVector fields;
  if (!self->group_.commit_time) fields.push_back(all[0]);
  fields.push_back(all[1]);
  if (!repeats_key_column) fields.push_back(all[2]);
  fields.insert(fields.end(), all.begin() + kMetaCount, all.end());
  const SchemaPtr stored = ParquetSchemaOf(fields);
  ARROW_RETURN_NOT_OK(parquet::arrow::ToParquetSchema(
      stored.get(), *ParquetProperties(layout.codec, nullptr), &self->leaves_));
  const parquet::SchemaDescriptor& leaves = *self->leaves_;
  self->group_.key_chunk =
      leaves.ColumnIndex(repeats_key_column ? all[layout.key_column]->name() : all[2]->name());
  const arrow::ArrayVector sample = self->Columns(first);
  arrow::FieldVector other_fields;
  arrow::ArrayVector other_columns;
  for (int i = 0; i < fields.size(); ++i) {
    const int leaf = leaves.ColumnIndex(*leaves.group_node()->field(i));
    self->flat_.push_back(
        leaf < 0 ? nullptr
                 : FlatColumnWriter::Make(*leaves.Column(leaf), *stored->field(i)->type(),
                                          {.codec = layout.codec,
                                           .has_dictionary = !LooksUnique(*sample[i]),
                                           .has_statistics = fields[i]->name() != kCommitSeqno}));
    if (self->flat_.back()) continue;
    other_fields.push_back(fields[i]);
    other_columns.push_back(sample[i]);
  }
  if (other_fields.empty()) return self;
  self->others_ = std::make_unique<OtherColumnsWriter>();
  ARROW_RETURN_NOT_OK(self->others_->Open(
      layout.codec, *arrow::RecordBatch::Make(arrow::schema(other_fields), first.data->num_rows(),
                                              other_columns)));
  return self;
}

arrow::ArrayVector RowGroupEncoder::Columns(const StampedRows& rows) const {
  arrow::ArrayVector columns;
  if (!group_.commit_time) columns.push_back(rows.commit_times);
  columns.push_back(rows.seqnos);
  if (!group_.repeats_key_column) columns.push_back(rows.keys);
  columns.insert(columns.end(), rows.data->columns().begin(), rows.data->columns().end());
  return columns;
}

Status RowGroupEncoder::Add(const StampedRows& rows) {
  const arrow::StringArray& keys = AsStrings(rows.keys);
  if (keys.length() == 0) return Status::OK();
  BloomFilterBuilder::Hash(keys, group_.key_hashes);
  std::string_view min = group_.rows == 0 ? keys.GetView(0) : group_.min_key;
  std::string_view max = group_.rows == 0 ? keys.GetView(0) : group_.max_key;
  for (int64_t row = 0; row < keys.length(); ++row) {
    const std::string_view key = keys.GetView(row);
    if (LessAsUtf16(key, min)) min = key;
    if (LessAsUtf16(max, key)) max = key;
  }
  group_.min_key = std::string(min);
  group_.max_key = std::string(max);
  group_.rows += keys.length();
  const arrow::ArrayVector columns = Columns(rows);
  arrow::ArrayVector others;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (flat_[i]) {
      ARROW_RETURN_NOT_OK(Catching([&] { return flat_[i]->Add(columns[i]); }));
    } else {
      others.push_back(columns[i]);
    }
  }
  return others_ ? others_->Add(others) : Status::OK();
}

Result<EncodedRowGroup> RowGroupEncoder::Finish() {
  return Catching([&]() -> Result<EncodedRowGroup> {
    std::deque<EncodedChunk> others;
    if (others_) ARROW_RETURN_NOT_OK(others_->Finish().Value(&others));
    for (int leaf = 0; leaf < leaves_->num_columns(); ++leaf) {
      auto& flat = flat_[leaves_->group_node()->FieldIndex(*leaves_->GetColumnRoot(leaf))];
      group_.chunks.push_back(
          std::make_shared<EncodedChunk>(flat ? flat->Finish() : std::move(others.front())));
      if (!flat) others.pop_front();
      group_.bytes += group_.chunks.back()->bytes;
    }
    return std::move(group_);
  });
}

}  // namespace cowl
