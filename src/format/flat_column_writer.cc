#include "format/flat_column_writer.h"

#include <bit>

#include <absl/container/flat_hash_set.h>
#include <arrow/api.h>
#include <parquet/properties.h>

#include "base/bytes.h"
#include "format/flat_types.h"
#include "format/flat_values.h"

namespace cowl {
namespace {

// A page starts with its definition levels, after their size.
std::string SizedLevels(const std::string& runs) {
  std::string page;
  PutLittleEndian<int32_t>(page, static_cast<int32_t>(runs.size()));
  return page + runs;
}

template <typename Values>
class TypedFlatWriter : public FlatColumnWriter {
 public:
  TypedFlatWriter(const parquet::ColumnDescriptor& column, Options options)
      : column_(column),
        has_statistics_(options.has_statistics),
        takes_indices_(options.has_dictionary),
        values_(column),
        pages_(options.codec) {}

  Status Add(const ArrayPtr& values) override {
    // What is kept of a step stays in the cache.
    constexpr int64_t kStepRows = 2048;
    const arrow::ArrayData& data = *values->data();
    if (values->null_count() > 0 && column_.max_definition_level() == 0)
      return Status::Invalid("the column `", column_.name(), "` is NOT NULL, and has a null");
    for (int64_t row = 0; row < data.length;) {
      const int64_t most = std::min({data.length - row, kPageRows - page_rows_, kStepRows});
      const int64_t rows = values_.RowsThatFit(data, row, most, kPageBytes - std::ssize(plain_));
      const size_t count = values_.Take(
          data, row, rows, values->null_count() > 0 ? AddLevels(data, row, rows) : nullptr);
      row += rows;
      page_rows_ += rows;
      nulls_ += rows - static_cast<int64_t>(count);
      if (takes_indices_) {
        indices_.resize(indices_.size() + count);
        values_.AddIndices(indices_.data() + indices_.size() - count);
      } else {
        values_.AddPlain(plain_, has_statistics_);
      }
      const bool is_full = takes_indices_ && values_.dictionary_bytes() > kDictionaryBytes;
      if (is_full || page_rows_ == kPageRows || plain_.size() >= kPageBytes) EndPage();
      if (is_full) takes_indices_ = false;
    }
    return Status::OK();
  }

  EncodedChunk Finish() override {
    if (page_rows_ > 0) EndPage();
    if (values_.entries() > 0) pages_.AddDictionary(values_.FinishDictionary(), values_.entries());
    EncodedChunk chunk = pages_.Finish();
    chunk.sizes.emplace().unencoded_byte_array_data_bytes = values_.text_bytes();
    if (column_.max_definition_level() > 0)
      chunk.sizes->definition_level_histogram = {nulls_, chunk.values - nulls_};
    if (has_statistics_) chunk.statistics.emplace(values_.Bounds()).set_null_count(nulls_);
    return chunk;
  }

 private:
  // Returns the levels of these rows.
  const uint32_t* AddLevels(const arrow::ArrayData& values, int64_t first, int64_t rows) {
    levels_.resize(page_rows_ + rows, 1);
    uint32_t* levels = levels_.data() + page_rows_;
    const auto* bits = values.GetValues<uint8_t>(0, 0);
    first += values.offset;
    for (int64_t row = 0; row < rows; ++row)
      levels[row] = arrow::bit_util::GetBit(bits, first + row);
    return levels;
  }

  void EndPage() {
    std::string runs;
    if (levels_.empty()) {
      PutRepeated(1, page_rows_, 1, runs);
    } else {
      levels_.resize(page_rows_, 1);
      PutRuns(levels_, 1, runs);
    }
    std::string page = column_.max_definition_level() > 0 ? SizedLevels(runs) : "";
    // A chunk that is all nulls gets no dictionary, as some readers refuse an empty one.
    const bool has_indices = takes_indices_ && values_.entries() > 0;
    if (has_indices) {
      const int width = std::bit_width((values_.entries() - 1) | 1);
      page.push_back(static_cast<char>(width));
      PutRuns(indices_, width, page);
    }
    takes_indices_ = has_indices;
    pages_.AddData(plain_.insert(0, page), std::exchange(page_rows_, 0),
                   has_indices ? parquet::Encoding::RLE_DICTIONARY : parquet::Encoding::PLAIN);
    levels_.clear();
    indices_.clear();
    plain_.clear();
  }

  const parquet::ColumnDescriptor& column_;
  const bool has_statistics_;
  /// Once false it stays so: Java's readers expect no index page after a plain one.
  bool takes_indices_;
  Values values_;
  ChunkPages pages_;

  int32_t page_rows_ = 0;
  /// Up to the last array that had a null.
  std::vector<uint32_t> levels_;
  std::vector<uint32_t> indices_;
  std::string plain_;

  int64_t nulls_ = 0;
};

}  // namespace

bool LooksUnique(const arrow::Array& column) {
  const int width = column.type()->byte_width();
  if (width <= 0 && !arrow::is_binary_like(column.type_id())) return false;
  absl::flat_hash_set<std::string_view> distinct;
  size_t sample = 0;
  for (int64_t row = 0; row < column.length() && sample < 1024; ++row) {
    if (column.IsNull(row)) continue;
    ++sample;
    if (width > 0) {
      distinct.emplace(column.data()->GetValues<char>(1, (column.offset() + row) * width), width);
    } else {
      distinct.insert(static_cast<const arrow::BinaryArray&>(column).GetView(row));
    }
  }
  return sample > 0 && distinct.size() * 100 >= sample * 99;
}

std::unique_ptr<FlatColumnWriter> FlatColumnWriter::Make(const parquet::ColumnDescriptor& column,
                                                         const arrow::DataType& type,
                                                         Options options) {
  if (IsFixedDecimal(column, type))
    return std::make_unique<TypedFlatWriter<FlatNumbers<FixedDecimals>>>(column, options);
  return ForFlatType(column, type, [&]<typename Physical>(Physical) {
    using Values = std::conditional_t<std::is_same_v<Physical, parquet::ByteArrayType>, FlatStrings,
                                      FlatNumbers<PlainNumbers<Physical>>>;
    return std::unique_ptr<FlatColumnWriter>(new TypedFlatWriter<Values>(column, options));
  });
}

EncodedChunk EncodeConstant(const std::string& value, int64_t rows,
                            arrow::Compression::type codec) {
  StringDictionary dictionary;
  std::string levels;
  PutRepeated(1, rows, 1, levels);
  std::string page = SizedLevels(levels);
  page.push_back(1);  // The indices' width.
  PutRepeated(dictionary.IndexOf(value), rows, 1, page);
  ChunkPages pages(codec);
  pages.AddDictionary(dictionary.page(), 1);
  pages.AddData(page, static_cast<int32_t>(rows), parquet::Encoding::RLE_DICTIONARY);
  EncodedChunk chunk = pages.Finish();
  chunk.statistics.emplace().set_min(value).set_max(value).set_null_count(0);
  return chunk;
}

}  // namespace cowl
