#include "format/row_group_encoder.h"

#include <absl/container/flat_hash_set.h>
#include <arrow/api.h>
#include <arrow/io/memory.h>
#include <arrow/util/compression.h>
#include <parquet/arrow/writer.h>

#include "base/columns.h"
#include "base/utf16.h"
#include "format/bloom_filter.h"
#include "format/meta_columns.h"
#include "format/parquet_file.h"

namespace cowl {
namespace {

// Arrow finds out that a dictionary is useless only after filling a megabyte of it.
bool LooksUnique(const arrow::Array& column) {
  const int width = column.type()->byte_width();
  if (width <= 0 && !arrow::is_binary_like(column.type_id())) return false;
  const int64_t sample = std::min<int64_t>(column.length(), 1024);
  absl::flat_hash_set<std::string_view> distinct;
  for (int64_t row = 0; row < sample; ++row) {
    if (width > 0) {
      distinct.emplace(column.data()->GetValues<char>(1, (column.offset() + row) * width), width);
    } else {
      distinct.insert(static_cast<const arrow::BinaryArray&>(column).GetView(row));
    }
  }
  return distinct.size() * 100 >= sample * 99;
}

// Measurements and hashes shrink by a few percent, at several times the cost to write and read.
bool LooksRandom(const arrow::Array& column) {
  const int width = column.type()->byte_width();
  const int64_t size = width * std::min<int64_t>(column.length(), 2048);
  const auto codec = arrow::util::Codec::Create(arrow::Compression::ZSTD);
  if (size < 4096 || column.null_count() > 0 || !codec.ok()) return false;
  const auto* bytes = column.data()->GetValues<uint8_t>(1, column.offset() * width);
  std::vector<uint8_t> packed((*codec)->MaxCompressedLen(size, bytes));
  return (*codec)->Compress(size, bytes, packed.size(), packed.data()).ValueOr(0) > size * 9 / 10;
}

FieldPtr WithPlainTimes(const FieldPtr& field) {
  arrow::FieldVector children = field->type()->fields();
  std::ranges::transform(children, children.begin(), WithPlainTimes);
  if (field->type()->id() == arrow::Type::TIME64) return field->WithType(arrow::int64());
  return WithChildren(field, children);
}

Status WriteAs(const SchemaPtr& schema, arrow::ArrayVector columns,
               parquet::arrow::FileWriter& writer) {
  for (int i = 0; i < columns.size(); ++i) {
    if (columns[i]->type()->Equals(schema->field(i)->type())) continue;
    ARROW_ASSIGN_OR_RAISE(columns[i], columns[i]->View(schema->field(i)->type()));
  }
  const int64_t rows = columns[0]->length();
  return writer.WriteRecordBatch(*arrow::RecordBatch::Make(schema, rows, std::move(columns)));
}

// Keeps the buffers that Parquet's writer hands over, rather than copying them.
class BufferCollector : public arrow::io::OutputStream {
 public:
  explicit BufferCollector(EncodedRowGroup& group) : group_(group) {}

  Status Write(const BufferPtr& buffer) override {
    if (buffer->size() > 0) group_.buffers[group_.bytes] = buffer;
    group_.bytes += buffer->size();
    return Status::OK();
  }
  Status Write(const void* data, int64_t size) override {
    return Write(arrow::Buffer::FromString(std::string(static_cast<const char*>(data), size)));
  }
  Result<int64_t> Tell() const override { return group_.bytes; }
  Status Close() override { return Status::OK(); }
  bool closed() const override { return false; }

 private:
  EncodedRowGroup& group_;
};

}  // namespace

SchemaPtr ParquetSchemaOf(arrow::FieldVector fields) {
  std::ranges::transform(fields, fields.begin(), WithPlainTimes);
  return arrow::schema(std::move(fields));
}

std::shared_ptr<parquet::WriterProperties> ParquetProperties(arrow::Compression::type codec,
                                                             const arrow::RecordBatch* sample) {
  parquet::WriterProperties::Builder builder;
  builder.compression(codec)
      ->data_pagesize(256 << 10)
      ->dictionary_pagesize_limit(512 << 10)
      ->max_rows_per_page(1 << 17)
      ->write_batch_size(4096)
      ->max_row_group_length(INT64_MAX)
      ->enable_page_checksum()
      ->disable_write_page_index()
      ->set_size_statistics_level(parquet::SizeStatisticsLevel::ColumnChunk)
      ->disable_statistics(kCommitSeqno);
  for (int i = 0; sample != nullptr && i < sample->num_columns(); ++i) {
    if (!LooksUnique(*sample->column(i))) continue;
    builder.disable_dictionary(sample->column_name(i));
    if (codec == arrow::Compression::ZSTD && LooksRandom(*sample->column(i))) {
      builder.compression(sample->column_name(i), codec);
      builder.compression_level(sample->column_name(i), -5);  // Only repeats are compressed.
    }
  }
  return builder.build();
}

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
  self->schema_ = ParquetSchemaOf(fields);
  const BatchPtr sample =
      arrow::RecordBatch::Make(arrow::schema(fields), first.data->num_rows(), self->Columns(first));
  ARROW_ASSIGN_OR_RAISE(self->writer_, parquet::arrow::FileWriter::Open(
                                           *self->schema_, arrow::default_memory_pool(),
                                           std::make_shared<BufferCollector>(self->group_),
                                           ParquetProperties(layout.codec, sample.get())));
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
  return WriteAs(schema_, Columns(rows), *writer_);
}

Result<EncodedRowGroup> RowGroupEncoder::Finish() {
  ARROW_RETURN_NOT_OK(writer_->Close());
  group_.metadata = writer_->metadata();
  return std::move(group_);
}

Result<BufferPtr> EncodeParquetBlock(const BaseFileLayout& layout, const arrow::RecordBatch& rows) {
  ARROW_ASSIGN_OR_RAISE(auto sink, arrow::io::BufferOutputStream::Create());
  const SchemaPtr schema = ParquetSchemaOf(layout.schema->fields());
  ARROW_ASSIGN_OR_RAISE(
      auto writer, parquet::arrow::FileWriter::Open(*schema, arrow::default_memory_pool(), sink,
                                                    ParquetProperties(layout.codec, &rows)));
  ARROW_RETURN_NOT_OK(WriteAs(schema, rows.columns(), *writer));
  ARROW_RETURN_NOT_OK(writer->Close());
  return sink->Finish();
}

}  // namespace cowl
