#include "format/base_file_writer.h"

#include <arrow/api.h>
#include <arrow/io/interfaces.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_writer.h>

#include "base/utf16.h"
#include "format/flat_column_writer.h"
#include "format/meta_columns.h"
#include "format/parquet_file.h"
#include "format/parquet_writer.h"

namespace cowl {

Result<std::unique_ptr<BaseFileWriter>> BaseFileWriter::Make(
    std::shared_ptr<arrow::io::OutputStream> out, const BaseFileLayout& layout,
    std::string partition, std::string name) {
  std::unique_ptr<BaseFileWriter> self(new BaseFileWriter());
  self->out_ = std::move(out);
  self->layout_ = layout;
  self->partition_ = std::move(partition);
  self->name_ = std::move(name);
  const auto properties = ParquetProperties(layout.codec, nullptr);
  const SchemaPtr stored = ParquetSchemaOf(layout.schema->fields());
  ARROW_RETURN_NOT_OK(
      parquet::arrow::ToParquetSchema(stored.get(), *properties, &self->descriptor_));
  self->metadata_ = parquet::FileMetaDataBuilder::Make(self->descriptor_.get(), properties);
  ARROW_RETURN_NOT_OK(self->out_->Write("PAR1"));
  return self;
}

Status BaseFileWriter::Append(const EncodedRowGroup& group) {
  ARROW_RETURN_NOT_OK(Catching([&] { return Splice(group); }));
  if (rows_ == 0 || LessAsUtf16(group.min_key, min_key_)) min_key_ = group.min_key;
  if (rows_ == 0 || LessAsUtf16(max_key_, group.max_key)) max_key_ = group.max_key;
  bloom_.Add(group.key_hashes);
  repeats_key_column_ &= group.repeats_key_column;
  rows_ += group.rows;
  return out_->Tell().Value(&bytes_);
}

Status BaseFileWriter::Splice(const EncodedRowGroup& group) {
  parquet::RowGroupMetaDataBuilder& row_group = *metadata_->AppendRowGroup();
  row_group.set_num_rows(group.rows);
  const auto copy = [&](const EncodedChunk& chunk) {
    return Copy(chunk, *row_group.NextColumnChunk());
  };
  const auto repeat = [&](const std::string& value) {
    return copy(EncodeConstant(value, group.rows, layout_.codec));
  };
  auto next = group.chunks.begin();
  ARROW_RETURN_NOT_OK(group.commit_time ? repeat(*group.commit_time) : copy(**next++));
  ARROW_RETURN_NOT_OK(copy(**next++));
  ARROW_RETURN_NOT_OK(copy(*group.chunks[group.key_chunk]));
  if (!group.repeats_key_column) ++next;
  ARROW_RETURN_NOT_OK(repeat(partition_));
  ARROW_RETURN_NOT_OK(repeat(name_));
  for (; next != group.chunks.end(); ++next) ARROW_RETURN_NOT_OK(copy(**next));
  row_group.Finish(group.bytes);
  return Status::OK();
}

Status BaseFileWriter::Copy(const EncodedChunk& from, parquet::ColumnChunkMetaDataBuilder& chunk) {
  ARROW_ASSIGN_OR_RAISE(const int64_t offset, out_->Tell());
  for (const BufferPtr& buffer : from.buffers) ARROW_RETURN_NOT_OK(out_->Write(buffer));
  if (auto statistics = from.statistics) {
    statistics->set_is_signed(chunk.descr()->sort_order() == parquet::SortOrder::SIGNED);
    chunk.SetStatistics(*statistics);
  }
  if (from.sizes) chunk.SetSizeStatistics(*from.sizes);
  const bool has_dictionary = from.dictionary_bytes > 0;
  chunk.Finish(from.values, has_dictionary ? offset : 0, -1, offset + from.dictionary_bytes,
               from.bytes, from.uncompressed_bytes, has_dictionary,
               has_dictionary && from.data_pages.contains(parquet::Encoding::PLAIN),
               from.dictionary_pages, from.data_pages);
  return Status::OK();
}

Status BaseFileWriter::Finish() {
  auto footer = std::make_shared<arrow::KeyValueMetadata>();
  footer->Append("parquet.avro.schema", layout_.avro_schema);
  footer->Append(kBloomFooter, bloom_.Finish());
  footer->Append(kBloomTypeFooter, "SIMPLE");
  if (rows_ > 0) {
    footer->Append(kMinKeyFooter, min_key_);
    footer->Append(kMaxKeyFooter, max_key_);
    if (repeats_key_column_) {
      footer->Append(kKeyColumnFooter, layout_.schema->field(layout_.key_column)->name());
    }
  }
  ARROW_RETURN_NOT_OK(Catching([&] { return WriteFooter(*metadata_->Finish(footer), *out_); }));
  ARROW_ASSIGN_OR_RAISE(bytes_, out_->Tell());
  return out_->Close();
}

}  // namespace cowl
