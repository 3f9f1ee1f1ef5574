#include "format/base_file_writer.h"

#include <arrow/api.h>
#include <arrow/io/interfaces.h>
#include <parquet/arrow/schema.h>
#include <parquet/column_page.h>
#include <parquet/column_writer.h>
#include <parquet/file_writer.h>
#include <parquet/size_statistics.h>

#include "base/bytes.h"
#include "base/utf16.h"
#include "format/meta_columns.h"
#include "format/parquet_file.h"

namespace cowl {

using parquet::Encoding;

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
  int leaf = 0;
  if (group.commit_time) {
    WriteConstant(*group.commit_time, group.rows, *row_group.NextColumnChunk());
  } else {
    ARROW_RETURN_NOT_OK(Copy(group, leaf++, *row_group.NextColumnChunk()));
  }
  ARROW_RETURN_NOT_OK(Copy(group, leaf++, *row_group.NextColumnChunk()));
  const int key_leaf =
      group.repeats_key_column
          ? group.metadata->schema()->ColumnIndex(layout_.schema->field(layout_.key_column)->name())
          : leaf++;
  ARROW_RETURN_NOT_OK(Copy(group, key_leaf, *row_group.NextColumnChunk()));
  WriteConstant(partition_, group.rows, *row_group.NextColumnChunk());
  WriteConstant(name_, group.rows, *row_group.NextColumnChunk());
  while (leaf < group.metadata->num_columns()) {
    ARROW_RETURN_NOT_OK(Copy(group, leaf++, *row_group.NextColumnChunk()));
  }
  row_group.Finish(group.bytes);
  return Status::OK();
}

Status BaseFileWriter::Copy(const EncodedRowGroup& group, int leaf,
                            parquet::ColumnChunkMetaDataBuilder& chunk) {
  const auto from = group.metadata->RowGroup(0)->ColumnChunk(leaf);
  const bool has_dictionary = from->has_dictionary_page();
  const int64_t start = has_dictionary ? from->dictionary_page_offset() : from->data_page_offset();
  ARROW_ASSIGN_OR_RAISE(const int64_t offset, out_->Tell());
  // A chunk begins and ends where buffers do.
  const auto end = group.buffers.lower_bound(start + from->total_compressed_size());
  for (auto buffer = group.buffers.find(start); buffer != end; ++buffer) {
    if (buffer == group.buffers.end()) return Status::UnknownError("a column chunk was lost");
    ARROW_RETURN_NOT_OK(out_->Write(buffer->second));
  }
  std::map<Encoding::type, int32_t> dictionary_pages;
  std::map<Encoding::type, int32_t> data_pages;
  for (const parquet::PageEncodingStats& pages : from->encoding_stats()) {
    const bool is_dictionary = pages.page_type == parquet::PageType::DICTIONARY_PAGE;
    (is_dictionary ? dictionary_pages : data_pages)[pages.encoding] += pages.count;
  }
  if (const auto statistics = from->statistics()) {
    parquet::EncodedStatistics encoded = statistics->Encode();
    encoded.set_is_signed(chunk.descr()->sort_order() == parquet::SortOrder::SIGNED);
    chunk.SetStatistics(encoded);
  }
  if (const auto sizes = from->size_statistics()) chunk.SetSizeStatistics(*sizes);
  chunk.Finish(from->num_values(), has_dictionary ? offset : 0, -1,
               offset + from->data_page_offset() - start, from->total_compressed_size(),
               from->total_uncompressed_size(), has_dictionary,
               has_dictionary && data_pages.contains(Encoding::PLAIN), dictionary_pages,
               data_pages);
  return Status::OK();
}

// A dictionary of one entry, and one run each of levels and of indices.
void BaseFileWriter::WriteConstant(const std::string& value, int64_t rows,
                                   parquet::ColumnChunkMetaDataBuilder& chunk) {
  std::string dictionary;
  PutLittleEndian<int32_t>(dictionary, value.size());
  dictionary.append(value);
  std::string run;
  PutVarint(run, rows << 1);
  std::string data;
  PutLittleEndian<int32_t>(data, run.size() + 1);
  data.append(run).push_back(1);  // Every value is present.
  data.push_back(1);              // Indices are one bit wide,
  data.append(run).push_back(0);  // and all 0.

  parquet::EncodedStatistics statistics;
  statistics.set_min(value).set_max(value).set_null_count(0);
  chunk.SetStatistics(statistics);
  const auto pages =
      parquet::PageWriter::Open(out_, layout_.codec, &chunk, -1, -1, arrow::default_memory_pool(),
                                false, nullptr, nullptr, /*page_write_checksum_enabled=*/true);
  pages->WriteDictionaryPage({arrow::Buffer::FromString(dictionary), 1, Encoding::PLAIN});
  BufferPtr stored = arrow::Buffer::FromString(data);
  if (pages->has_compressor()) {
    const auto compressed = parquet::AllocateBuffer();
    pages->Compress(*stored, compressed.get());
    stored = compressed;
  }
  pages->WriteDataPage(parquet::DataPageV1(stored, rows, Encoding::RLE_DICTIONARY, Encoding::RLE,
                                           Encoding::RLE, data.size()));
  pages->Close(/*has_dictionary=*/true, /*fallback=*/false);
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
  ARROW_RETURN_NOT_OK(Catching([&] {
    // WriteFileMetaData adds the footer's length and the closing magic.
    parquet::WriteFileMetaData(*metadata_->Finish(footer), out_.get());
    return Status::OK();
  }));
  ARROW_ASSIGN_OR_RAISE(bytes_, out_->Tell());
  return out_->Close();
}

}  // namespace cowl
