#include "format/flat_column_reader.h"

#include <arrow/api.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>

#include "base/short_bytes.h"
#include "format/decimal_bytes.h"
#include "format/flat_types.h"

namespace cowl {
namespace {

// Values are first read without the nulls between them, and then moved to their rows.
template <typename Physical, bool kIsDecimal = false>
class TypedFlatReader : public FlatColumnReader {
 public:
  TypedFlatReader(const std::shared_ptr<parquet::ColumnReader>& pages, TypePtr type)
      : pages_(std::static_pointer_cast<parquet::TypedColumnReader<Physical>>(pages)),
        type_(std::move(type)) {}

  Result<ArrayPtr> Read(int64_t rows) override {
    levels_.resize(rows);
    rows_read_ = values_read_ = 0;
    arrow::BufferVector buffers(1);
    if constexpr (std::is_same_v<Value, parquet::ByteArray>) {
      ARROW_RETURN_NOT_OK(ReadStrings(rows, buffers));
    } else if constexpr (kIsDecimal) {
      ARROW_RETURN_NOT_OK(ReadDecimals(rows, buffers));
    } else {
      ARROW_RETURN_NOT_OK(ReadNumbers(rows, buffers));
    }
    if (values_read_ < rows) {
      ARROW_ASSIGN_OR_RAISE(buffers[0], arrow::AllocateEmptyBitmap(rows));
      uint8_t* bits = buffers[0]->mutable_data();
      for (int64_t row = 0; row < rows; ++row) bits[row / 8] |= levels_[row] << row % 8;
    }
    return arrow::MakeArray(
        arrow::ArrayData::Make(type_, rows, std::move(buffers), rows - values_read_));
  }

 private:
  using Value = typename Physical::c_type;

  // Stops at a page's end. Returns how many of the rows are not null.
  Result<int64_t> Decode(int64_t most_rows, Value* values) {
    int16_t* levels = levels_.data() + rows_read_;
    int64_t count = 0;
    const int64_t rows = pages_->ReadBatch(most_rows, levels, nullptr, values, &count);
    if (rows == 0 || (count < rows && std::count(levels, levels + rows, 1) != count))
      return Status::Invalid("rows are missing from it");
    rows_read_ += rows;
    values_read_ += count;
    return count;
  }

  Status ReadNumbers(int64_t rows, arrow::BufferVector& buffers) {
    ARROW_ASSIGN_OR_RAISE(buffers.emplace_back(), arrow::AllocateBuffer(rows * sizeof(Value)));
    auto* values = buffers.back()->mutable_data_as<Value>();
    while (rows_read_ < rows) ARROW_RETURN_NOT_OK(Decode(rows - rows_read_, values + values_read_));
    Spread(rows, values);
    return Status::OK();
  }

  Status ReadDecimals(int64_t rows, arrow::BufferVector& buffers) {
    ARROW_ASSIGN_OR_RAISE(buffers.emplace_back(), arrow::AllocateBuffer(rows * sizeof(__int128)));
    auto* values = buffers.back()->mutable_data_as<__int128>();
    const int size = pages_->descr()->type_length();
    std::array<Value, 1024> stored;
    for (__int128* to = values; rows_read_ < rows;) {
      ARROW_ASSIGN_OR_RAISE(const int64_t count,
                            Decode(std::min(rows - rows_read_, std::ssize(stored)), stored.data()));
      for (const Value value : std::span(stored.data(), count)) {
        if constexpr (std::is_integral_v<Value>) {
          *to++ = value;
        } else {
          *to++ = ReadUnscaled(value.ptr, size);
        }
      }
    }
    Spread(rows, values);
    return Status::OK();
  }

  // Nulls come at random, so it does not branch on them.
  template <typename Number>
  void Spread(int64_t rows, Number* values) const {
    const int16_t* levels = levels_.data();
    for (int64_t row = rows, left = values_read_; row > left;) {
      left -= levels[--row];
      const std::array<Number, 2> choices = {0, values[left]};
      values[row] = choices[levels[row]];
    }
  }

  Status ReadStrings(int64_t rows, arrow::BufferVector& buffers) {
    ARROW_ASSIGN_OR_RAISE(buffers.emplace_back(), arrow::AllocateBuffer(4 * (rows + 1)));
    auto* offsets = buffers.back()->mutable_data_as<int32_t>();
    offsets[0] = 0;
    arrow::BufferBuilder bytes;
    std::array<parquet::ByteArray, 1024> views;
    while (rows_read_ < rows) {
      int32_t* ends = offsets + 1 + values_read_;
      ARROW_ASSIGN_OR_RAISE(const int64_t count,
                            Decode(std::min(rows - rows_read_, std::ssize(views)), views.data()));
      int64_t size = bytes.length();
      for (int64_t i = 0; i < count; ++i) ends[i] = static_cast<int32_t>(size += views[i].len);
      if (size > INT32_MAX) return Status::CapacityError("a batch holds over 2 GiB of text");
      if (size > bytes.capacity()) {
        const int64_t likely = std::min(size * rows / rows_read_, 16 * size);
        ARROW_RETURN_NOT_OK(bytes.Resize(likely + likely / 16));
      }
      char* to = bytes.mutable_data_as<char>() + bytes.length();
      for (const parquet::ByteArray view : std::span(views.data(), count)) {
        CopyBytes(to, reinterpret_cast<const char*>(view.ptr), view.len);
        to += view.len;
      }
      bytes.UnsafeAdvance(size - bytes.length());
    }
    for (int64_t row = rows, left = values_read_; row > left; left -= levels_[--row])
      offsets[row] = offsets[left];
    const bool is_worth_a_copy = bytes.capacity() > bytes.length() * 5 / 4;
    return bytes.Finish(&buffers.emplace_back(), /*shrink_to_fit=*/is_worth_a_copy);
  }

  std::shared_ptr<parquet::TypedColumnReader<Physical>> pages_;
  TypePtr type_;
  std::vector<int16_t> levels_;
  int64_t rows_read_ = 0;
  int64_t values_read_ = 0;
};

}  // namespace

std::unique_ptr<FlatColumnReader> FlatColumnReader::Make(parquet::RowGroupReader& group, int leaf,
                                                         const TypePtr& type) {
  const parquet::ColumnDescriptor& column = *group.metadata()->schema()->Column(leaf);
  if (type->id() == arrow::Type::DECIMAL128) {
    if (column.physical_type() == parquet::Type::INT32)
      return std::make_unique<TypedFlatReader<parquet::Int32Type, true>>(group.Column(leaf), type);
    if (column.physical_type() == parquet::Type::INT64)
      return std::make_unique<TypedFlatReader<parquet::Int64Type, true>>(group.Column(leaf), type);
    if (IsFixedDecimal(column, *type))
      return std::make_unique<TypedFlatReader<parquet::FLBAType, true>>(group.Column(leaf), type);
  }
  return ForFlatType(column, *type, [&]<typename Physical>(Physical) {
    return std::unique_ptr<FlatColumnReader>(
        new TypedFlatReader<Physical>(group.Column(leaf), type));
  });
}

}  // namespace cowl
