// Cowl's own encoding and decoding of flat columns, each against Parquet's library.
#include <random>

#include <arrow/compute/api.h>
#include <arrow/io/memory.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/writer.h>
#include <parquet/file_reader.h>

#include "base/columns.h"
#include "format/base_file_writer.h"
#include "format/meta_columns.h"
#include "format/parquet_file.h"
#include "format/parquet_writer.h"
#include "unit/support.h"

namespace cowl::testing {
namespace {

using parquet::Encoding;

// Each column changes its habits now and then: how many nulls, repeats and distinct values it has.
class ColumnMaker {
 public:
  explicit ColumnMaker(uint64_t seed) : random_(seed) {}

  int64_t Below(int64_t end) { return static_cast<int64_t>(random_() % end); }
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Below(std::ssize(choices))];
  }

  BatchPtr Batch(int64_t rows) {
    arrow::FieldVector fields;
    arrow::ArrayVector columns;
    for (const TypePtr& type :
         {arrow::int32(), arrow::utf8(), arrow::boolean(), arrow::int64(), arrow::float32(),
          arrow::float64(), arrow::binary(), arrow::timestamp(arrow::TimeUnit::MICRO, "UTC"),
          arrow::decimal128(1 + Below(18), 0), arrow::decimal128(19 + Below(20), 2)}) {
      const bool is_nullable = Below(4) > 0;
      fields.push_back(arrow::field(absl::StrCat("c", fields.size()), type, is_nullable));
      columns.push_back(Must(arrow::compute::Take(*Pool(type), *Picks(rows, is_nullable))));
    }
    return arrow::RecordBatch::Make(arrow::schema(fields), rows, columns);
  }

 private:
  static constexpr int64_t kPoolSize = 90'000;

  ArrayPtr Pool(const TypePtr& type) {
    if (arrow::is_binary_like(type->id())) {
      TextColumn texts;
      const int64_t longest = OneOf({3, 20, 70});
      for (int64_t i = 0; i < kPoolSize; ++i) {
        // One value is longer than a page, and than statistics may be.
        const int64_t size = i == 5000 ? 300'000 : Below(longest);
        std::string text = absl::StrCat(Below(2) == 0 ? "" : "é same start", random_());
        text.resize(text.size() + size, '\0');
        texts.Add(std::string_view(text).substr(0, size == 1 ? 2 : size));
      }
      return Must(texts.Finish()->View(type));
    }
    if (const auto* decimal = dynamic_cast<const arrow::DecimalType*>(type.get())) {
      arrow::Decimal128Builder numbers(type);
      const auto end = arrow::Decimal128::GetScaleMultiplier(decimal->precision());
      for (int64_t i = 0; i < kPoolSize; ++i)
        Must(numbers.Append(arrow::Decimal128(static_cast<int64_t>(random_()), random_()) % end));
      return Must(numbers.Finish());
    }
    // As reals these are 0, NaN and -0 too.
    std::vector<uint64_t> bits = {0, UINT64_MAX, uint64_t{1} << 63};
    while (bits.size() < kPoolSize) bits.push_back(random_());
    return arrow::MakeArray(
        arrow::ArrayData::Make(type, kPoolSize, {nullptr, arrow::Buffer::FromVector(bits)}));
  }

  ArrayPtr Picks(int64_t rows, bool is_nullable) {
    arrow::Int64Builder picks;
    while (picks.length() < rows) {
      const int64_t distinct = OneOf<int64_t>({1, 2, 3, 300, 4000, kPoolSize});
      const int64_t null_percent = is_nullable ? OneOf({0, 0, 1, 50, 100}) : 0;
      const int64_t longest_run = OneOf({1, 1, 20});
      const int64_t end = std::min(rows, picks.length() + 1 + Below(2 * rows));
      while (picks.length() < end) {
        const int64_t count = std::min(1 + Below(longest_run), end - picks.length());
        Must(Below(100) < null_percent
                 ? picks.AppendNulls(count)
                 : picks.AppendValues(std::vector<int64_t>(count, Below(distinct))));
      }
    }
    return Must(picks.Finish());
  }

  std::mt19937_64 random_;
};

BufferPtr WriteWithLibrary(const BatchPtr& rows,
                           const std::shared_ptr<parquet::WriterProperties>& properties) {
  const auto out = Must(arrow::io::BufferOutputStream::Create());
  Must(parquet::arrow::WriteTable(*Must(arrow::Table::FromRecordBatches({rows})),
                                  arrow::default_memory_pool(), out, rows->num_rows(), properties));
  return Must(out->Finish());
}

BufferPtr WriteBaseFile(const BatchPtr& rows, arrow::Compression::type codec, int64_t step) {
  arrow::FieldVector fields;
  for (const char* name : kMetaColumns) fields.push_back(arrow::field(name, arrow::utf8()));
  std::ranges::copy(rows->schema()->fields(), std::back_inserter(fields));
  const BaseFileLayout layout{arrow::schema(fields), "", codec};
  std::unique_ptr<RowGroupEncoder> encoder;
  for (int64_t first = 0; first < rows->num_rows(); first += step) {
    const BatchPtr part = rows->Slice(first, step);
    const ArrayPtr keys = Must(RepeatText("k", part->num_rows()));
    const StampedRows stamped{nullptr, keys, keys, part};
    if (!encoder) encoder = Must(RowGroupEncoder::Make(layout, stamped, "1", false));
    Must(encoder->Add(stamped));
  }
  const auto out = Must(arrow::io::BufferOutputStream::Create());
  const auto file = Must(BaseFileWriter::Make(out, layout, "p", "f"));
  Must(file->Append(Must(encoder->Finish())));
  Must(file->Finish());
  return Must(out->Finish());
}

std::unique_ptr<parquet::arrow::FileReader> OpenWithLibrary(const BufferPtr& file) {
  parquet::ReaderProperties properties;
  properties.set_page_checksum_verification(true);
  return Must(parquet::arrow::FileReader::Make(
      arrow::default_memory_pool(),
      parquet::ParquetFileReader::Open(std::make_shared<arrow::io::BufferReader>(file),
                                       properties)));
}

Result<std::shared_ptr<arrow::Table>> ReadWithCowl(const BufferPtr& bytes,
                                                   const std::vector<int>& columns) {
  ARROW_ASSIGN_OR_RAISE(const auto file,
                        ParquetFile::Open(std::make_shared<arrow::io::BufferReader>(bytes), "f"));
  ARROW_ASSIGN_OR_RAISE(const auto reader, file->Read(0, columns));
  return reader->ToTable();
}

void ExpectSameValues(const arrow::ChunkedArray& found, const ArrayPtr& expected) {
  const auto options = arrow::EqualOptions().nans_equal(true).signed_zeros_equal(false);
  EXPECT_TRUE(Must(arrow::Concatenate(found.chunks()))->Equals(expected, options))
      << expected->type()->ToString();
}

std::string FactsOf(const parquet::ColumnChunkMetaData& chunk) {
  const parquet::EncodedStatistics bounds = chunk.statistics()->Encode();
  const auto sizes = chunk.size_statistics();
  return absl::StrCat(chunk.num_values(), " ", bounds.null_count, " ", bounds.has_min, " ",
                      bounds.min(), " ", bounds.max(), " ",
                      sizes ? sizes->unencoded_byte_array_data_bytes.value_or(-1) : -1);
}

TEST(FlatColumnsTest, TheLibraryReadsTheValuesAndStatisticsThatItWouldWrite) {
  for (int seed = 0; seed < Sized(10, 200); ++seed) {
    SCOPED_TRACE(seed);
    ColumnMaker maker(seed);
    const BatchPtr rows = maker.Batch(std::array{1, 9, 600, 20'000, 140'000}[seed % 5]);
    using enum arrow::Compression::type;
    const auto codec = maker.OneOf({ZSTD, ZSTD, SNAPPY, UNCOMPRESSED});
    const auto ours = OpenWithLibrary(WriteBaseFile(rows, codec, maker.OneOf({333, 1 << 20})));
    const auto theirs = OpenWithLibrary(WriteWithLibrary(rows, ParquetProperties(codec, nullptr)));
    const auto found = Must(ours->ReadTable());
    for (int i = 0; i < rows->num_columns(); ++i) {
      ExpectSameValues(*found->column(kMetaCount + i), rows->column(i));
      EXPECT_EQ(
          FactsOf(*ours->parquet_reader()->metadata()->RowGroup(0)->ColumnChunk(kMetaCount + i)),
          FactsOf(*theirs->parquet_reader()->metadata()->RowGroup(0)->ColumnChunk(i)));
    }
  }
}

TEST(FlatColumnsTest, ReadsEachEncodingOfTheLibrary) {
  for (int seed = 0; seed < Sized(12, 200); ++seed) {
    SCOPED_TRACE(seed);
    ColumnMaker maker(seed);
    const BatchPtr rows = maker.Batch(seed % 4 == 0 ? 70 : 40'000);
    parquet::WriterProperties::Builder properties;
    properties.data_pagesize(maker.OneOf({100, 1 << 20}))->dictionary_pagesize_limit(50'000);
    if (seed % 2 == 0) properties.data_page_version(parquet::ParquetDataPageVersion::V2);
    if (seed % 5 < 2) properties.enable_store_decimal_as_integer();
    if (seed % 3 == 0) {
      properties.disable_dictionary()
          ->encoding("c0", Encoding::DELTA_BINARY_PACKED)
          ->encoding("c1", Encoding::DELTA_BYTE_ARRAY)
          ->encoding("c5", Encoding::BYTE_STREAM_SPLIT)
          ->encoding("c6", Encoding::DELTA_LENGTH_BYTE_ARRAY);
    }
    const BufferPtr file = WriteWithLibrary(rows, properties.build());
    // With the booleans, which the library decodes, and without.
    for (const std::vector<int>& columns :
         {std::vector{0, 1, 2, 3, 4}, std::vector{5, 6, 7, 8, 9}}) {
      const auto found = Must(ReadWithCowl(file, columns));
      for (int i = 0; i < columns.size(); ++i)
        ExpectSameValues(*found->column(i), rows->column(columns[i]));
    }
  }
}

TEST(FlatColumnsTest, ADamagedPageIsAnErrorThatNamesTheFile) {
  const BatchPtr rows = ColumnMaker(1).Batch(2000);
  const BufferPtr file = WriteBaseFile(rows, arrow::Compression::UNCOMPRESSED, 2000);
  const auto group = OpenWithLibrary(file)->parquet_reader()->metadata();
  for (int column = 0; column < group->num_columns(); ++column) {
    const auto chunk = group->RowGroup(0)->ColumnChunk(column);
    const int64_t start =
        chunk->has_dictionary_page() ? chunk->dictionary_page_offset() : chunk->data_page_offset();
    std::string damaged = file->ToString();
    damaged[start + chunk->total_compressed_size() - 1] ^= 1;
    EXPECT_THAT(ReadWithCowl(arrow::Buffer::FromString(damaged), {column}).status().message(),
                HasSubstr("f: could not verify page integrity"));
  }
}

}  // namespace
}  // namespace cowl::testing
