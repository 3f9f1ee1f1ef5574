#include "format/parquet_writer.h"

#include <arrow/api.h>
#include <arrow/io/memory.h>
#include <parquet/arrow/writer.h>
#include <parquet/metadata.h>

#include "base/gather.h"
#include "format/flat_column_writer.h"
#include "format/meta_columns.h"
#include "format/parquet_file.h"

namespace cowl {
namespace {

FieldPtr WithPlainTimes(const FieldPtr& field) {
  arrow::FieldVector children = field->type()->fields();
  std::ranges::transform(children, children.begin(), WithPlainTimes);
  if (field->type()->id() == arrow::Type::TIME64) return field->WithType(arrow::int64());
  return WithChildren(field, children);
}

Status WriteAs(const SchemaPtr& schema, const arrow::ArrayVector& columns,
               parquet::arrow::FileWriter& writer) {
  ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, ViewAs(schema, columns[0]->length(), columns));
  return writer.WriteRecordBatch(*rows);
}

}  // namespace

SchemaPtr ParquetSchemaOf(arrow::FieldVector fields) {
  std::ranges::transform(fields, fields.begin(), WithPlainTimes);
  return arrow::schema(std::move(fields));
}

std::shared_ptr<parquet::WriterProperties> ParquetProperties(arrow::Compression::type codec,
                                                             const arrow::RecordBatch* sample) {
  parquet::WriterProperties::Builder builder;
  builder.compression(codec)
      ->data_pagesize(kPageBytes)
      ->dictionary_pagesize_limit(kDictionaryBytes)
      ->max_rows_per_page(kPageRows)
      ->write_batch_size(4096)
      ->max_row_group_length(INT64_MAX)
      ->enable_page_checksum()
      ->disable_write_page_index()
      ->set_size_statistics_level(parquet::SizeStatisticsLevel::ColumnChunk)
      ->disable_statistics(kCommitSeqno);
  for (int i = 0; sample != nullptr && i < sample->num_columns(); ++i) {
    if (LooksUnique(*sample->column(i))) builder.disable_dictionary(sample->column_name(i));
  }
  return builder.build();
}

ParquetWriter::ParquetWriter() = default;
ParquetWriter::~ParquetWriter() = default;

Result<std::unique_ptr<ParquetWriter>> ParquetWriter::Open(
    const std::shared_ptr<arrow::io::OutputStream>& out, const SchemaPtr& schema,
    arrow::Compression::type codec, const arrow::RecordBatch& sample) {
  std::unique_ptr<ParquetWriter> self(new ParquetWriter());
  self->schema_ = ParquetSchemaOf(schema->fields());
  ARROW_ASSIGN_OR_RAISE(
      self->writer_, parquet::arrow::FileWriter::Open(*self->schema_, arrow::default_memory_pool(),
                                                      out, ParquetProperties(codec, &sample)));
  return self;
}

Status ParquetWriter::Add(const arrow::RecordBatch& rows) {
  constexpr int64_t kRowGroupBytes = 24 << 20;
  if (group_bytes_ > kRowGroupBytes) {
    ARROW_RETURN_NOT_OK(writer_->NewBufferedRowGroup());
    group_bytes_ = 0;
  }
  group_bytes_ += RowBytes(rows);
  return WriteAs(schema_, rows.columns(), *writer_);
}

Status ParquetWriter::Finish() { return writer_->Close(); }

Result<BufferPtr> EncodeParquetBlock(arrow::Compression::type codec,
                                     const arrow::RecordBatch& rows) {
  ARROW_ASSIGN_OR_RAISE(auto sink, arrow::io::BufferOutputStream::Create());
  ARROW_ASSIGN_OR_RAISE(const auto writer, ParquetWriter::Open(sink, rows.schema(), codec, rows));
  ARROW_RETURN_NOT_OK(writer->Add(rows));
  ARROW_RETURN_NOT_OK(writer->Finish());
  return sink->Finish();
}

// Keeps the buffers that Parquet's writer hands over, rather than copying them.
class OtherColumnsWriter::Collector : public arrow::io::OutputStream {
 public:
  Status Write(const BufferPtr& buffer) override {
    if (buffer->size() > 0) buffers_[size_] = buffer;
    size_ += buffer->size();
    return Status::OK();
  }
  Status Write(const void* data, int64_t size) override {
    return Write(arrow::Buffer::FromString(std::string(static_cast<const char*>(data), size)));
  }
  Result<int64_t> Tell() const override { return size_; }
  Status Close() override { return Status::OK(); }
  bool closed() const override { return false; }

  // A chunk begins and ends where buffers do.
  Result<EncodedChunk> ChunkOf(const parquet::ColumnChunkMetaData& written) const {
    const int64_t start = written.has_dictionary_page() ? written.dictionary_page_offset()
                                                        : written.data_page_offset();
    EncodedChunk chunk{.bytes = written.total_compressed_size(),
                       .uncompressed_bytes = written.total_uncompressed_size(),
                       .dictionary_bytes = written.data_page_offset() - start,
                       .values = written.num_values()};
    const auto end = buffers_.lower_bound(start + chunk.bytes);
    for (auto buffer = buffers_.find(start); buffer != end; ++buffer) {
      if (buffer == buffers_.end()) return Status::UnknownError("a column chunk was lost");
      chunk.buffers.push_back(buffer->second);
    }
    for (const parquet::PageEncodingStats& pages : written.encoding_stats()) {
      const bool is_dictionary = pages.page_type == parquet::PageType::DICTIONARY_PAGE;
      (is_dictionary ? chunk.dictionary_pages : chunk.data_pages)[pages.encoding] += pages.count;
    }
    if (const auto statistics = written.statistics()) chunk.statistics = statistics->Encode();
    if (const auto sizes = written.size_statistics()) chunk.sizes = *sizes;
    return chunk;
  }

 private:
  /// By offset.
  std::map<int64_t, BufferPtr> buffers_;
  int64_t size_ = 0;
};

OtherColumnsWriter::OtherColumnsWriter() : file_(std::make_shared<Collector>()) {}
OtherColumnsWriter::~OtherColumnsWriter() = default;

Status OtherColumnsWriter::Open(arrow::Compression::type codec, const arrow::RecordBatch& sample) {
  schema_ = ParquetSchemaOf(sample.schema()->fields());
  return parquet::arrow::FileWriter::Open(*schema_, arrow::default_memory_pool(), file_,
                                          ParquetProperties(codec, &sample))
      .Value(&writer_);
}

Status OtherColumnsWriter::Add(const arrow::ArrayVector& columns) {
  return WriteAs(schema_, columns, *writer_);
}

Result<std::deque<EncodedChunk>> OtherColumnsWriter::Finish() {
  ARROW_RETURN_NOT_OK(writer_->Close());
  const auto group = writer_->metadata()->RowGroup(0);
  std::deque<EncodedChunk> chunks;
  for (int leaf = 0; leaf < group->num_columns(); ++leaf) {
    ARROW_ASSIGN_OR_RAISE(chunks.emplace_back(), file_->ChunkOf(*group->ColumnChunk(leaf)));
  }
  return chunks;
}

}  // namespace cowl
