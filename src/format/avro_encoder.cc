#include "format/avro_encoder.h"

#include <arrow/api.h>

#include "base/bytes.h"
#include "base/gather.h"
#include "base/short_bytes.h"
#include "format/decimal_bytes.h"

namespace cowl {
namespace {

// Writes through a raw pointer, into space that each value first asks for.
class Output {
 public:
  explicit Output(std::string& bytes) : bytes_(bytes) { Grow(bytes.size(), 0); }
  ~Output() { bytes_.resize(size()); }

  size_t size() const { return at_ - bytes_.data(); }

  void Need(size_t size) {
    if (end_ - at_ < size) [[unlikely]] {
      Grow(this->size(), size);
    }
  }

  void Put(const void* data, size_t size) {
    CopyBytes(std::exchange(at_, at_ + size), static_cast<const char*>(data), size);
  }

  void PutDecimal(const uint8_t* held, int size) {
    __int128 value = 0;
    std::memcpy(&value, held, sizeof(value));
    WriteUnscaled(value, size, std::exchange(at_, at_ + size));
  }

  void PutNumber(int64_t value) {
    // A store through the member could change the member, so it would be read again each time.
    char* at = at_;
    uint64_t rest = static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(value >> 63);
    for (; rest >= 0x80; rest >>= 7) *at++ = static_cast<char>(rest | 0x80);
    *at = static_cast<char>(rest);
    at_ = at + 1;
  }

 private:
  void Grow(size_t used, size_t more) {
    bytes_.resize(std::max(bytes_.capacity(), used + more));
    at_ = bytes_.data() + used;
    end_ = bytes_.data() + bytes_.size();
  }

  std::string& bytes_;
  char* at_ = nullptr;
  char* end_ = nullptr;
};

class ColumnEncoder {
 public:
  ColumnEncoder(const AvroType& outer, const arrow::ArrayData& data)
      : kind_(outer.NonNull().kind),
        size_(outer.NonNull().size),
        is_decimal_(outer.NonNull().logical == "decimal"),
        symbols_(&outer.NonNull().names),
        is_union_(outer.kind == AvroType::kUnion),
        null_branch_(outer.NullBranch()),
        value_branch_(null_branch_ == 0),
        offset_(data.offset),
        validity_(data.GetNullCount() > 0 && null_branch_ >= 0 ? data.GetValues<uint8_t>(0, 0)
                                                               : nullptr),
        values_(data.buffers.size() > 1 ? data.GetValues<uint8_t>(1, 0) : nullptr),
        text_(data.buffers.size() > 2 ? data.GetValues<uint8_t>(2, 0) : nullptr) {
    const AvroType& type = outer.NonNull();
    if (kind_ == AvroType::kMap) {
      static const AvroType key{.kind = AvroType::kString};
      const arrow::ArrayData& entries = *data.child_data[0];
      entry_offset_ = entries.offset;
      children_.emplace_back(key, *entries.child_data[0]);
      children_.emplace_back(*type.children[0], *entries.child_data[1]);
      return;
    }
    for (size_t i = 0; i < data.child_data.size(); ++i) {
      children_.emplace_back(*type.children[i], *data.child_data[i]);
    }
  }

  void Write(int64_t row, Output& out) const {
    row += offset_;
    out.Need(32);
    if (validity_ != nullptr && !arrow::bit_util::GetBit(validity_, row)) {
      return out.PutNumber(null_branch_);
    }
    if (is_union_) out.PutNumber(value_branch_);
    const auto* offsets = reinterpret_cast<const int32_t*>(values_);
    switch (kind_) {
      case AvroType::kBoolean:
        return out.Put(arrow::bit_util::GetBit(values_, row) ? "\1" : "\0", 1);
      case AvroType::kInt:
        return out.PutNumber(offsets[row]);
      case AvroType::kLong:
        return out.PutNumber(reinterpret_cast<const int64_t*>(values_)[row]);
      case AvroType::kFloat:
        return out.Put(values_ + 4 * row, 4);
      case AvroType::kDouble:
        return out.Put(values_ + 8 * row, 8);
      case AvroType::kString:
      case AvroType::kBytes: {
        const int32_t size = offsets[row + 1] - offsets[row];
        out.PutNumber(size);
        out.Need(size);
        return size > 0 ? out.Put(text_ + offsets[row], size) : void();
      }
      case AvroType::kEnum: {
        const std::string_view symbol(reinterpret_cast<const char*>(text_) + offsets[row],
                                      offsets[row + 1] - offsets[row]);
        return out.PutNumber(std::ranges::find(*symbols_, symbol) - symbols_->begin());
      }
      case AvroType::kFixed:
        out.Need(size_);
        if (!is_decimal_) return out.Put(values_ + size_ * row, size_);
        return out.PutDecimal(values_ + 16 * row, size_);
      case AvroType::kRecord:
        for (const ColumnEncoder& child : children_) child.Write(row, out);
        return;
      default:
        if (offsets[row + 1] > offsets[row]) out.PutNumber(offsets[row + 1] - offsets[row]);
        for (int64_t item = offsets[row]; item < offsets[row + 1]; ++item) {
          for (const ColumnEncoder& child : children_) child.Write(entry_offset_ + item, out);
        }
        out.Need(1);
        return out.PutNumber(0);
    }
  }

 private:
  AvroType::Kind kind_;
  int size_;
  bool is_decimal_;
  const std::vector<std::string>* symbols_;
  bool is_union_;
  int null_branch_;
  int value_branch_;
  int64_t offset_;
  int64_t entry_offset_ = 0;
  const uint8_t* validity_;
  const uint8_t* values_;
  const uint8_t* text_;
  std::vector<ColumnEncoder> children_;
};

}  // namespace

void EncodeAvroRows(const AvroType& record, const arrow::RecordBatch& rows, std::string& out) {
  std::vector<ColumnEncoder> columns;
  columns.reserve(rows.num_columns());
  for (int i = 0; i < rows.num_columns(); ++i) {
    columns.emplace_back(*record.children[i], *rows.column_data()[i]);
  }
  out.reserve(out.size() + RowBytes(rows) + 4 * rows.num_rows() + 64);
  Output output(out);
  for (int64_t row = 0; row < rows.num_rows(); ++row) {
    output.Need(4);
    output.Put("\0\0\0", 4);
    const size_t start = output.size();
    for (const ColumnEncoder& column : columns) column.Write(row, output);
    const uint32_t size = __builtin_bswap32(output.size() - start);
    std::memcpy(out.data() + start - 4, &size, 4);
  }
}

Status CheckWritable(const AvroType& record) {
  const AvroType& type = record.NonNull();
  const bool is_decimal = type.logical == "decimal";
  if (type.kind == AvroType::kNull ||
      (is_decimal && (type.kind != AvroType::kFixed || type.size > 16)))
    return Status::NotImplemented("Cowl cannot write Avro nulls, or decimals stored as bytes");
  if (type.kind == AvroType::kRecord && !type.logical.empty()) {
    return Status::NotImplemented("Cowl cannot write the type ", type.logical);
  }
  for (size_t i = 0; i < type.children.size(); ++i) {
    const Status status = CheckWritable(*type.children[i]);
    ARROW_RETURN_NOT_OK(i < type.names.size() ? At(status, "column `", type.names[i], "`")
                                              : status);
  }
  return Status::OK();
}

}  // namespace cowl
