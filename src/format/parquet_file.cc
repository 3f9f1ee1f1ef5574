#include "format/parquet_file.h"

#include <arrow/api.h>
#include <arrow/io/interfaces.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>
#include <parquet/size_statistics.h>
#include <parquet/statistics.h>

#include "base/bytes.h"
#include "base/checksum.h"
#include "base/utf16.h"
#include "base/views.h"
#include "format/bloom_filter.h"
#include "format/flat_column_reader.h"

namespace cowl {
namespace {

constexpr int64_t kBatchBytes = 4 << 20;
constexpr int64_t kBatchRows = 16384;

void AddLeaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
  if (field.is_leaf()) leaves.push_back(field.column_index);
  for (const auto& child : field.children) AddLeaves(child, leaves);
}

// Spark's INT96 timestamps are instants, though Arrow gives them no zone.
FieldPtr MarkInt96(const parquet::arrow::SchemaField& field,
                   const parquet::SchemaDescriptor& schema) {
  if (field.is_leaf()) {
    if (schema.Column(field.column_index)->physical_type() != parquet::Type::INT96) {
      return field.field;
    }
    return field.field->WithType(arrow::timestamp(arrow::TimeUnit::MICRO, kInt96Zone));
  }
  arrow::FieldVector children;
  for (const auto& child : field.children) children.push_back(MarkInt96(child, schema));
  return WithChildren(field.field, children);
}

constexpr int64_t kFooterSealBytes = kChecksumKey.size() + kChecksumDigits;
/// The footer's length and the magic.
constexpr int64_t kFooterTailBytes = 8;

// Null if the footer has no checksum, and is left to Parquet's reader.
Result<std::shared_ptr<parquet::FileMetaData>> ReadSealedFooter(
    arrow::io::RandomAccessFile& file, const parquet::ReaderProperties& properties) {
  ARROW_ASSIGN_OR_RAISE(const int64_t size, file.GetSize());
  if (size < kFooterTailBytes) return nullptr;
  ARROW_ASSIGN_OR_RAISE(const BufferPtr tail,
                        file.ReadAt(size - kFooterTailBytes, kFooterTailBytes));
  ByteReader in{std::string_view(*tail)};
  const int64_t length = in.LittleEndian<uint32_t>();
  const int64_t start = size - kFooterTailBytes - length - kFooterSealBytes;
  if (in.Take(4) != "PAR1" || start < 0) return nullptr;
  ARROW_ASSIGN_OR_RAISE(const BufferPtr bytes, file.ReadAt(start, kFooterSealBytes + length));
  if (!std::string_view(*bytes).starts_with(kChecksumKey)) return nullptr;
  if (!IsSealed(std::string_view(*bytes), kChecksumKey.size()))
    return Damaged("its footer's checksum is wrong");
  auto footer_length = static_cast<uint32_t>(length);
  return parquet::FileMetaData::Make(bytes->data() + kFooterSealBytes, &footer_length, properties);
}

class RowGroupReader : public arrow::RecordBatchReader {
 public:
  struct Columns {
    /// By column. Null for those that `others` gives, in order.
    std::vector<std::unique_ptr<FlatColumnReader>> flat;
    std::unique_ptr<arrow::RecordBatchReader> others;
  };

  RowGroupReader(Columns columns, SchemaPtr schema, std::string name, int64_t rows, int64_t step)
      : columns_(std::move(columns)),
        schema_(std::move(schema)),
        name_(std::move(name)),
        left_(rows),
        step_(step) {}

  SchemaPtr schema() const override { return schema_; }

  Status ReadNext(BatchPtr* batch) override {
    return At(Catching([&] { return Decode(); }), name_).Value(batch);
  }

 private:
  Result<BatchPtr> Decode() {
    if (left_ <= 0) return nullptr;
    BatchPtr others;
    if (columns_.others) {
      ARROW_RETURN_NOT_OK(columns_.others->ReadNext(&others));
      if (!others) return Status::Invalid("rows are missing from it");
    }
    const int64_t rows = others ? others->num_rows() : std::min(left_, step_);
    left_ -= rows;
    arrow::ArrayVector arrays;
    int next_other = 0;
    for (const auto& flat : columns_.flat) {
      ARROW_ASSIGN_OR_RAISE(arrays.emplace_back(),
                            flat ? flat->Read(rows) : others->column(next_other++));
    }
    return ViewAs(schema_, rows, std::move(arrays));
  }

  Columns columns_;
  SchemaPtr schema_;
  std::string name_;
  int64_t left_;
  int64_t step_;
};

}  // namespace

FieldPtr WithChildren(const FieldPtr& field, const arrow::FieldVector& children) {
  switch (field->type()->id()) {
    case arrow::Type::STRUCT:
      return field->WithType(arrow::struct_(children));
    case arrow::Type::LIST:
      return field->WithType(arrow::list(children[0]));
    case arrow::Type::LARGE_LIST:
      return field->WithType(arrow::large_list(children[0]));
    case arrow::Type::FIXED_SIZE_LIST:
      return field->WithType(arrow::fixed_size_list(
          children[0], static_cast<const arrow::FixedSizeListType&>(*field->type()).list_size()));
    case arrow::Type::MAP:
      return field->WithType(std::make_shared<arrow::MapType>(children[0]));
    default:
      return field;
  }
}

Result<BatchPtr> ViewAs(const SchemaPtr& schema, int64_t rows, arrow::ArrayVector columns) {
  for (int i = 0; i < columns.size(); ++i) {
    ARROW_ASSIGN_OR_RAISE(columns[i], ViewAs(columns[i], schema->field(i)->type()));
  }
  return arrow::RecordBatch::Make(schema, rows, std::move(columns));
}

Status WriteFooter(const parquet::FileMetaData& footer, arrow::io::OutputStream& out) {
  std::string bytes = std::string(kChecksumKey) + ChecksumDigits(0) + footer.SerializeToString();
  Seal(bytes, kChecksumKey.size());
  PutLittleEndian(bytes, static_cast<uint32_t>(bytes.size() - kFooterSealBytes));
  return out.Write(bytes.append("PAR1"));
}

ParquetFile::ParquetFile() = default;
ParquetFile::~ParquetFile() = default;

Result<std::shared_ptr<ParquetFile>> ParquetFile::Open(
    std::shared_ptr<arrow::io::RandomAccessFile> file, std::string name) {
  std::shared_ptr<ParquetFile> self(new ParquetFile());
  self->name_ = std::move(name);
  self->file_ = file;
  const auto open = [&]() -> Status {
    parquet::ReaderProperties properties;
    // A page at a time, since another writer's row group may hold hundreds of megabytes.
    properties.enable_buffered_stream();
    properties.set_buffer_size(16 << 10);
    properties.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties arrow_properties(/*use_threads=*/false);
    arrow_properties.set_pre_buffer(false);
    arrow_properties.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
    std::unique_ptr<parquet::ParquetFileReader> raw;
    ARROW_ASSIGN_OR_RAISE(auto footer, ReadSealedFooter(*file, properties));
    try {
      raw = parquet::ParquetFileReader::Open(std::move(file), properties, std::move(footer));
    } catch (const parquet::ParquetStatusException& error) {
      // Storage's own errors say whether to try again.
      if (error.status().IsIOError()) return error.status();
      throw;
    }
    self->metadata_ = raw->metadata();
    ARROW_ASSIGN_OR_RAISE(self->reader_,
                          parquet::arrow::FileReader::Make(arrow::default_memory_pool(),
                                                           std::move(raw), arrow_properties));
    arrow::FieldVector fields;
    for (const auto& field : self->reader_->manifest().schema_fields) {
      fields.push_back(MarkInt96(field, *self->metadata_->schema()));
    }
    self->schema_ = arrow::schema(fields);
    self->first_rows_ = {0};
    for (int i = 0; i < self->row_groups(); ++i) {
      self->first_rows_.push_back(self->first_rows_[i] + self->metadata_->RowGroup(i)->num_rows());
    }
    return Status::OK();
  };
  ARROW_RETURN_NOT_OK(At(Catching(open), self->name_));
  return self;
}

int64_t ParquetFile::rows() const { return first_rows_.back(); }

int ParquetFile::row_groups() const { return metadata_->num_row_groups(); }

int64_t ParquetFile::RowsIn(int row_group) const {
  return first_rows_[row_group + 1] - first_rows_[row_group];
}

int ParquetFile::PartOf(int row_group, int parts) const {
  return (first_rows_[row_group] + RowsIn(row_group) / 2) * parts / (rows() + 1);
}

std::optional<std::string_view> ParquetFile::Footer(const std::string& key) const {
  const auto& footer = metadata_->key_value_metadata();
  const int index = footer ? footer->FindKey(key) : -1;
  return index < 0 ? std::nullopt : std::optional<std::string_view>(footer->value(index));
}

bool ParquetFile::MayContainAny(const std::vector<std::string_view>& keys) const {
  const auto min = Footer(kMinKeyFooter);
  const auto max = Footer(kMaxKeyFooter);
  const auto encoded = Footer(kBloomFooter);
  std::optional<BloomFilter> filter;
  for (const std::string_view key : keys) {
    if (min && max && (LessAsUtf16(key, *min) || LessAsUtf16(*max, key))) continue;
    if (!encoded) return true;
    if (!filter) {
      auto parsed = BloomFilter::Parse(*encoded, Footer(kBloomTypeFooter) == "DYNAMIC_V0");
      if (!parsed.ok()) return true;
      filter = std::move(*parsed);
    }
    if (filter->MayContain(key)) return true;
  }
  return false;
}

ColumnStatistics ParquetFile::Statistics(int row_group, int column) const {
  ColumnStatistics result;
  const auto& field = reader_->manifest().schema_fields[column];
  const auto read = [&]() -> Status {
    if (!field.is_leaf()) return Status::OK();
    const auto stored =
        metadata_->RowGroup(row_group)->ColumnChunk(field.column_index)->statistics();
    if (!stored) return Status::OK();
    if (stored->HasNullCount()) result.nulls = stored->null_count();
    if (!stored->HasMinMax()) return Status::OK();
    arrow::ScalarVector ends(2);
    ARROW_RETURN_NOT_OK(parquet::arrow::StatisticsAsScalars(*stored, &ends[0], &ends[1]));
    ARROW_ASSIGN_OR_RAISE(auto builder, arrow::MakeBuilder(ends[0]->type));
    ARROW_RETURN_NOT_OK(builder->AppendScalars(ends));
    return builder->Finish(&result.bounds);
  };
  // Statistics that cannot be read only cost the chance to skip.
  return Catching(read).ok() ? result : ColumnStatistics();
}

void ParquetFile::Announce(int first_group, int end_group, const std::vector<int>& leaves) {
  std::vector<arrow::io::ReadRange> ranges;
  for (int row_group = first_group; row_group < std::min(end_group, row_groups()); ++row_group) {
    const auto group = metadata_->RowGroup(row_group);
    for (const int leaf : leaves) {
      const auto chunk = group->ColumnChunk(leaf);
      const bool has_dictionary =
          chunk->has_dictionary_page() && chunk->dictionary_page_offset() > 0;
      ranges.push_back(
          {has_dictionary ? chunk->dictionary_page_offset() : chunk->data_page_offset(),
           chunk->total_compressed_size()});
    }
  }
  // It is only advice, and reading finds what is wrong.
  std::ignore = file_->WillNeed(ranges);
}

Result<std::unique_ptr<arrow::RecordBatchReader>> ParquetFile::Read(int row_group,
                                                                    const std::vector<int>& columns,
                                                                    bool and_next) {
  std::vector<int> leaves;
  arrow::FieldVector fields;
  for (const int column : columns) {
    AddLeaves(reader_->manifest().schema_fields[column], leaves);
    fields.push_back(schema_->field(column));
  }
  const auto open = [&]() -> Result<std::unique_ptr<arrow::RecordBatchReader>> {
    const auto group = metadata_->RowGroup(row_group);
    int64_t bytes = 1;
    for (const int leaf : leaves) {
      // Dictionaries make stored bytes a poor guide, so the plain size is used where recorded.
      const auto chunk = group->ColumnChunk(leaf);
      const auto sizes = chunk->size_statistics();
      const int64_t plain = sizes ? sizes->unencoded_byte_array_data_bytes.value_or(0) : 0;
      bytes += std::max({plain, chunk->total_uncompressed_size(), 8 * chunk->num_values()});
    }
    Announce(row_group, row_group + (and_next ? 2 : 1), leaves);
    const auto step =
        std::clamp<int64_t>(1.0 * kBatchBytes * RowsIn(row_group) / bytes, 1, kBatchRows);
    const auto chunks = reader_->parquet_reader()->RowGroup(row_group);
    RowGroupReader::Columns readers;
    std::vector<int> other_leaves;
    for (const int column : columns) {
      const auto& field = reader_->manifest().schema_fields[column];
      readers.flat.push_back(
          field.is_leaf() ? FlatColumnReader::Make(*chunks, field.column_index, field.field->type())
                          : nullptr);
      if (!readers.flat.back()) AddLeaves(field, other_leaves);
    }
    if (!other_leaves.empty()) {
      reader_->set_batch_size(step);
      ARROW_ASSIGN_OR_RAISE(readers.others,
                            reader_->GetRecordBatchReader({row_group}, other_leaves));
    }
    return std::make_unique<RowGroupReader>(std::move(readers), arrow::schema(fields), name_,
                                            RowsIn(row_group), step);
  };
  return At(Catching(open), name_);
}

}  // namespace cowl
