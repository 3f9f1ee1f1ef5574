#include "format/flat_column_writer.h"

#include <bit>

#include <absl/container/flat_hash_set.h>
#include <arrow/api.h>
#include <arrow/compute/api_vector.h>
#include <parquet/properties.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/bytes.h"
#include "base/short_bytes.h"
#include "format/flat_types.h"

namespace cowl {
namespace {

// A page starts with its definition levels, after their size.
std::string SizedLevels(const std::string& runs) {
  std::string page;
  PutLittleEndian<int32_t>(page, static_cast<int32_t>(runs.size()));
  return page + runs;
}

// Numbers distinct values, and holds them as a dictionary page does: kPrefix bytes of size, if they
// are strings, and then the value.
template <uint32_t kPrefix>
class PageDictionary {
 public:
  uint32_t size() const { return starts_.size() - 1; }
  const std::string& page() const { return page_; }
  std::string_view operator[](uint32_t index) const {
    return {page_.data() + starts_[index] + kPrefix, starts_[index + 1] - starts_[index] - kPrefix};
  }

  uint32_t IndexOf(std::string_view value) {
    for (size_t at = XXH3_64bits(value.data(), value.size());; ++at) {
      const uint32_t index = slots_[at & (slots_.size() - 1)];
      if (index == kFree) return Add(value);
      if (SameBytes((*this)[index], value)) return index;
    }
  }

 private:
  static constexpr uint32_t kFree = UINT32_MAX;

  uint32_t Add(std::string_view value) {
    if (kPrefix > 0) PutLittleEndian<uint32_t>(page_, value.size());
    starts_.push_back(page_.append(value).size());
    // Sparse while that is cheap, since each collision is a mispredicted branch.
    const bool grows = size_t{size()} * (size() < 4096 ? 8 : 2) > slots_.size();
    if (grows) slots_.assign(2 * slots_.size(), kFree);
    for (uint32_t index = grows ? 0 : size() - 1; index < size(); ++index) {
      size_t at = XXH3_64bits((*this)[index].data(), (*this)[index].size());
      while (slots_[at & (slots_.size() - 1)] != kFree) ++at;
      slots_[at & (slots_.size() - 1)] = index;
    }
    return size() - 1;
  }

  std::string page_;
  std::vector<uint32_t> starts_ = {0};
  std::vector<uint32_t> slots_ = std::vector<uint32_t>(64, kFree);
};

// The least and the greatest string. Most values are ruled out by their first eight bytes.
class StringBounds {
 public:
  void Add(std::string_view value) {
    const uint64_t head = HeadOf(value);
    if (head > low_ && head < high_) return;
    if (is_empty_ || value < min_) low_ = HeadOf(min_ = value);
    if (is_empty_ || value > max_) high_ = HeadOf(max_ = value);
    is_empty_ = false;
  }

  parquet::EncodedStatistics Encode() const {
    parquet::EncodedStatistics encoded;
    if (is_empty_ || std::max(min_.size(), max_.size()) > parquet::DEFAULT_MAX_STATISTICS_SIZE)
      return encoded;
    encoded.is_min_value_exact = encoded.is_max_value_exact = true;
    return encoded.set_min(min_).set_max(max_);
  }

 private:
  static uint64_t HeadOf(std::string_view value) {
    uint64_t head = 0;
    if (value.size() >= sizeof(head)) {
      std::memcpy(&head, value.data(), sizeof(head));
      return __builtin_bswap64(head);
    }
    for (size_t i = 0; i < value.size(); ++i)
      head |= uint64_t{static_cast<uint8_t>(value[i])} << (56 - 8 * i);
    return head;
  }

  bool is_empty_ = true;
  std::string min_;
  std::string max_;
  uint64_t low_ = 0;
  uint64_t high_ = 0;
};

template <typename Physical>
class TypedFlatWriter : public FlatColumnWriter {
 public:
  TypedFlatWriter(const parquet::ColumnDescriptor& column, Options options)
      : column_(column),
        has_statistics_(options.has_statistics),
        takes_indices_(options.has_dictionary),
        pages_(options.codec),
        number_bounds_(parquet::MakeStatistics<Physical>(&column)) {}

  Status Add(const ArrayPtr& values) override {
    if (values->null_count() > 0 && column_.max_definition_level() == 0)
      return Status::Invalid("the column `", column_.name(), "` is NOT NULL, and has a null");
    for (int64_t row = 0; row < values->length();) {
      ArrayPtr step = values->Slice(row, RowsThatFit(*values->data(), row));
      row += step->length();
      AddLevels(*step);
      if (step->null_count() > 0) {
        ARROW_ASSIGN_OR_RAISE(step, arrow::compute::DropNull(*step));
      }
      if (step->length() > 0) takes_indices_ ? AddIndices(*step->data()) : AddPlain(*step->data());
      const bool is_full = takes_indices_ && dictionary_.page().size() > kDictionaryBytes;
      if (is_full || page_rows_ == kPageRows || plain_.size() >= kPageBytes) EndPage();
      if (is_full) takes_indices_ = false;
    }
    return Status::OK();
  }

  EncodedChunk Finish() override {
    if (page_rows_ > 0) EndPage();
    if (dictionary_.size() > 0) pages_.AddDictionary(dictionary_.page(), dictionary_.size());
    EncodedChunk chunk = pages_.Finish();
    chunk.sizes.emplace();
    if (column_.max_definition_level() > 0)
      chunk.sizes->definition_level_histogram = {nulls_, chunk.values - nulls_};
    if constexpr (kIsString) {
      chunk.sizes->unencoded_byte_array_data_bytes = string_bytes_;
      for (uint32_t i = 0; i < dictionary_.size(); ++i) string_bounds_.Add(dictionary_[i]);
    } else {
      number_bounds_->Update(reinterpret_cast<const Value*>(dictionary_.page().data()),
                             dictionary_.size(), 0);
    }
    if (has_statistics_) {
      chunk.statistics = kIsString ? string_bounds_.Encode() : number_bounds_->Encode();
      chunk.statistics->set_null_count(nulls_);
    }
    return chunk;
  }

 private:
  using Value = typename Physical::c_type;
  static constexpr bool kIsString = std::is_same_v<Value, parquet::ByteArray>;

  // At least one. It bounds what a step adds to the page or to the dictionary.
  int64_t RowsThatFit(const arrow::ArrayData& values, int64_t first) const {
    const int64_t room = kPageBytes - std::ssize(plain_);
    const int64_t most = std::min(values.length - first, kPageRows - page_rows_);
    if constexpr (kIsString) {
      const int32_t* offsets = values.GetValues<int32_t>(1) + first;
      const auto fits = [&](const int32_t& end) {
        return end - offsets[0] + 4 * (&end - offsets) < room;
      };
      return std::partition_point(offsets + 1, offsets + most, fits) - offsets;
    }
    return std::min<int64_t>(most, 1 + room / sizeof(Value));
  }

  void AddLevels(const arrow::Array& values) {
    if (values.null_count() > 0) {
      levels_.resize(page_rows_, 1);
      for (int64_t row = 0; row < values.length(); ++row) levels_.push_back(values.IsValid(row));
      nulls_ += values.null_count();
    }
    page_rows_ += values.length();
  }

  void AddIndices(const arrow::ArrayData& values) {
    indices_.resize(indices_.size() + values.length);
    const auto added = std::span(indices_).last(values.length);
    if constexpr (kIsString) {
      const int32_t* at = values.GetValues<int32_t>(1);
      const char* bytes = values.GetValues<char>(2, 0);
      string_bytes_ += at[values.length] - at[0];
      for (uint32_t& index : added) {
        index = dictionary_.IndexOf({bytes + at[0], bytes + at[1]});
        ++at;
      }
    } else {
      const auto* at = values.GetValues<Value>(1);
      for (uint32_t& index : added)
        index = dictionary_.IndexOf({reinterpret_cast<const char*>(at++), sizeof(Value)});
    }
  }

  void AddPlain(const arrow::ArrayData& values) {
    if constexpr (kIsString) {
      const int32_t* offsets = values.GetValues<int32_t>(1);
      const char* bytes = values.GetValues<char>(2, 0);
      const size_t start = plain_.size();
      string_bytes_ += offsets[values.length] - offsets[0];
      plain_.resize(start + 4 * values.length + (offsets[values.length] - offsets[0]));
      char* to = plain_.data() + start;
      for (int64_t row = 0; row < values.length; ++row) {
        const uint32_t size = offsets[row + 1] - offsets[row];
        std::memcpy(to, &size, 4);
        CopyBytes(to + 4, bytes + offsets[row], size);
        to += 4 + size;
        if (has_statistics_) string_bounds_.Add({bytes + offsets[row], size});
      }
    } else {
      const auto* numbers = values.GetValues<Value>(1);
      plain_.append(reinterpret_cast<const char*>(numbers), values.length * sizeof(Value));
      number_bounds_->Update(numbers, values.length, 0);
    }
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
    const bool has_indices = takes_indices_ && dictionary_.size() > 0;
    if (has_indices) {
      const int width = std::bit_width((dictionary_.size() - 1) | 1);
      page.push_back(static_cast<char>(width));
      PutRuns(indices_, width, page);
    }
    takes_indices_ = has_indices;
    pages_.AddData(page.append(plain_), std::exchange(page_rows_, 0),
                   has_indices ? parquet::Encoding::RLE_DICTIONARY : parquet::Encoding::PLAIN);
    levels_.clear();
    indices_.clear();
    plain_.clear();
  }

  const parquet::ColumnDescriptor& column_;
  const bool has_statistics_;
  /// Once false it stays so: Java's readers expect no index page after a plain one.
  bool takes_indices_;
  PageDictionary<kIsString ? 4 : 0> dictionary_;
  ChunkPages pages_;

  int32_t page_rows_ = 0;
  /// Up to the last step that had a null.
  std::vector<uint32_t> levels_;
  std::vector<uint32_t> indices_;
  std::string plain_;

  int64_t nulls_ = 0;
  int64_t string_bytes_ = 0;
  StringBounds string_bounds_;
  std::shared_ptr<parquet::TypedStatistics<Physical>> number_bounds_;
};

}  // namespace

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

std::unique_ptr<FlatColumnWriter> FlatColumnWriter::Make(const parquet::ColumnDescriptor& column,
                                                         const arrow::DataType& type,
                                                         Options options) {
  return ForFlatType(column, type, [&]<typename Physical>(Physical) {
    return std::unique_ptr<FlatColumnWriter>(new TypedFlatWriter<Physical>(column, options));
  });
}

EncodedChunk EncodeConstant(const std::string& value, int64_t rows,
                            arrow::Compression::type codec) {
  PageDictionary<4> dictionary;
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
