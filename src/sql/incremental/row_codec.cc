#include "sql/incremental/row_codec.h"

#include <bit>
#include <cmath>

#include "base/context.h"

namespace cowl::incremental {
namespace {

using duckdb::PhysicalType;
using EncodedColumn = RowEncoder::Column;

// An integer's first byte says how many follow: more above this if it is positive, and more below
// the byte before if it is negative. A text or a nested value begins with kPresent.
constexpr uint8_t kZeroByte = 0x80;
constexpr char kPresent = 1;
constexpr char kEndOfItems = 0;

void Unify(duckdb::Vector& values, size_t count, EncodedColumn& column) {
  column.type = values.GetType().InternalType();
  if (column.type == PhysicalType::STRUCT) {
    values.Flatten(count);
    for (const auto& member : duckdb::StructVector::GetEntries(values))
      Unify(*member, count, column.children.emplace_back());
  } else if (column.type == PhysicalType::LIST) {
    Unify(duckdb::ListVector::GetEntry(values), duckdb::ListVector::GetListSize(values),
          column.children.emplace_back());
  }
  values.ToUnifiedFormat(count, column.format);
}

template <typename T>
T CellAt(const EncodedColumn& column, size_t place) {
  return reinterpret_cast<const T*>(column.format.data)[place];
}

[[noreturn]] void RefuseType(PhysicalType type) {
  throw duckdb::NotImplementedException("a query's state cannot hold a value of the type " +
                                        duckdb::TypeIdToString(type));
}

__int128 IntegerAt(const EncodedColumn& column, size_t place) {
  switch (column.type) {
    case PhysicalType::INT64:
      return CellAt<int64_t>(column, place);
    case PhysicalType::INT32:
      return CellAt<int32_t>(column, place);
    case PhysicalType::INT16:
      return CellAt<int16_t>(column, place);
    case PhysicalType::INT8:
      return CellAt<int8_t>(column, place);
    case PhysicalType::BOOL:
    case PhysicalType::UINT8:
      return CellAt<uint8_t>(column, place);
    case PhysicalType::UINT16:
      return CellAt<uint16_t>(column, place);
    case PhysicalType::UINT32:
      return CellAt<uint32_t>(column, place);
    case PhysicalType::UINT64:
      return CellAt<uint64_t>(column, place);
    case PhysicalType::INT128: {
      const auto value = CellAt<duckdb::hugeint_t>(column, place);
      return static_cast<__int128>(value.upper) << 64 | value.lower;
    }
    default:
      RefuseType(column.type);
  }
}

double RealAt(const EncodedColumn& column, size_t place) {
  return column.type == PhysicalType::FLOAT ? CellAt<float>(column, place)
                                            : CellAt<double>(column, place);
}

std::string_view TextAt(const EncodedColumn& column, size_t place) {
  const auto& text = reinterpret_cast<const duckdb::string_t*>(column.format.data)[place];
  return {text.GetData(), text.GetSize()};
}

// A text ends with a 0. Its own bytes 0 and 1 are written as 1 and then 1 or 2.
void AppendText(std::string_view text, std::string& out) {
  out.push_back(kPresent);
  uint8_t least = UINT8_MAX;
  for (const char byte : text) least = std::min(least, static_cast<uint8_t>(byte));
  if (least > 1) out.append(text);
  for (size_t i = 0; least <= 1 && i < text.size(); ++i) {
    const bool is_escaped = static_cast<uint8_t>(text[i]) <= 1;
    if (is_escaped) out.push_back(1);
    out.push_back(static_cast<char>(text[i] + (is_escaped ? 1 : 0)));
  }
  out.push_back(0);
}

void AppendCell(const EncodedColumn& column, size_t row, bool is_key, std::string& out) {
  const size_t place = column.format.sel->get_index(row);
  if (!column.format.validity.RowIsValid(place)) return out.push_back(kNullValue);
  switch (column.type) {
    case PhysicalType::VARCHAR:
      return AppendText(TextAt(column, place), out);
    case PhysicalType::FLOAT:
    case PhysicalType::DOUBLE: {
      const double value = RealAt(column, place);
      return AppendReal(is_key && value == 0 ? 0 : value, out);
    }
    case PhysicalType::INTERVAL: {
      auto span = CellAt<duckdb::interval_t>(column, place);
      if (is_key) span = span.Normalize();
      for (const int64_t part : {int64_t{span.months}, int64_t{span.days}, span.micros})
        AppendInteger(part, out);
      return;
    }
    case PhysicalType::STRUCT:
      out.push_back(kPresent);
      for (const EncodedColumn& member : column.children) AppendCell(member, place, is_key, out);
      return;
    case PhysicalType::LIST: {
      const auto items = CellAt<duckdb::list_entry_t>(column, place);
      out.push_back(kPresent);
      for (size_t item = items.offset; item < items.offset + items.length; ++item)
        AppendCell(column.children[0], item, is_key, out);
      return out.push_back(kEndOfItems);
    }
    default:
      return AppendInteger(IntegerAt(column, place), out);
  }
}

__int128 TakeInteger(const char*& at) {
  const auto first = static_cast<uint8_t>(*at++);
  const bool is_negative = first < kZeroByte;
  auto value = static_cast<unsigned __int128>(is_negative ? -1 : 0);
  for (int left = is_negative ? kZeroByte - 1 - first : first - kZeroByte; left > 0; --left)
    value = value << 8 | static_cast<uint8_t>(*at++);
  return static_cast<__int128>(value);
}

double TakeReal(const char*& at) {
  const int64_t bits = ReadFixed({at + 1, kFixedBytes});
  at += 1 + kFixedBytes;
  return std::bit_cast<double>(bits < 0 ? bits ^ INT64_MAX : bits);
}

duckdb::string_t TakeText(const char*& at, duckdb::Vector& values) {
  const std::string_view bytes(at + 1);
  at += bytes.size() + 2;
  if (bytes.find(1) == std::string_view::npos)
    return duckdb::StringVector::AddStringOrBlob(values, bytes.data(), bytes.size());
  std::string text;
  for (size_t i = 0; i < bytes.size(); ++i)
    text.push_back(bytes[i] == 1 ? static_cast<char>(bytes[++i] - 1) : bytes[i]);
  return duckdb::StringVector::AddStringOrBlob(values, text);
}

template <typename T>
void SetCell(duckdb::Vector& values, size_t row, const T& value) {
  reinterpret_cast<T*>(values.GetData())[row] = value;
}

void SetInteger(duckdb::Vector& values, size_t row, __int128 value) {
  switch (duckdb::GetTypeIdSize(values.GetType().InternalType())) {
    case sizeof(int64_t):
      return SetCell(values, row, static_cast<int64_t>(value));
    case sizeof(int32_t):
      return SetCell(values, row, static_cast<int32_t>(value));
    case sizeof(int16_t):
      return SetCell(values, row, static_cast<int16_t>(value));
    case sizeof(int8_t):
      return SetCell(values, row, static_cast<int8_t>(value));
    default:
      return SetCell(
          values, row,
          duckdb::hugeint_t(static_cast<int64_t>(value >> 64), static_cast<uint64_t>(value)));
  }
}

// The bytes are the job's own, and have passed their checksum.
void TakeCell(const char*& at, duckdb::Vector& values, size_t row) {
  if (*at == kNullValue) {
    ++at;
    return duckdb::FlatVector::SetNull(values, row, true);
  }
  switch (values.GetType().InternalType()) {
    case PhysicalType::VARCHAR:
      return SetCell(values, row, TakeText(at, values));
    case PhysicalType::FLOAT:
      return SetCell(values, row, static_cast<float>(TakeReal(at)));
    case PhysicalType::DOUBLE:
      return SetCell(values, row, TakeReal(at));
    case PhysicalType::INTERVAL:
      return SetCell(values, row,
                     duckdb::interval_t{static_cast<int32_t>(TakeInteger(at)),
                                        static_cast<int32_t>(TakeInteger(at)),
                                        static_cast<int64_t>(TakeInteger(at))});
    case PhysicalType::STRUCT:
      ++at;
      for (const auto& member : duckdb::StructVector::GetEntries(values))
        TakeCell(at, *member, row);
      return;
    case PhysicalType::LIST: {
      const size_t first = duckdb::ListVector::GetListSize(values);
      size_t end = first;
      for (++at; *at != kEndOfItems; ++end) {
        duckdb::ListVector::Reserve(values, end + 1);
        TakeCell(at, duckdb::ListVector::GetEntry(values), end);
      }
      ++at;
      duckdb::ListVector::SetListSize(values, end);
      return SetCell(values, row, duckdb::list_entry_t(first, end - first));
    }
    default:
      return SetInteger(values, row, TakeInteger(at));
  }
}

}  // namespace

Types Joined(Types first, const Types& more) {
  first.insert(first.end(), more.begin(), more.end());
  return first;
}

Types WithTrailers(Types values) {
  values.resize(values.size() + kTrailers, Type::BIGINT);
  return values;
}

const int64_t* NumbersOf(Chunk& rows, size_t column) {
  rows.data[column].Flatten(rows.size());
  return reinterpret_cast<const int64_t*>(rows.data[column].GetData());
}

void Select(Chunk& rows, const duckdb::SelectionVector& selected, size_t count, Chunk& out) {
  out.InitializeEmpty(rows.GetTypes());
  if (count == rows.size()) return out.Reference(rows);
  out.Slice(rows, selected, count);
}

RowEncoder::RowEncoder(Chunk& rows) : columns_(WidthOf(rows)) {
  for (size_t i = 0; i < columns_.size(); ++i) Unify(rows.data[i], rows.size(), columns_[i]);
}

bool RowEncoder::IsNull(size_t column, size_t row) const {
  const duckdb::UnifiedVectorFormat& format = columns_[column].format;
  return !format.validity.RowIsValid(format.sel->get_index(row));
}

__int128 RowEncoder::Integer(size_t column, size_t row) const {
  return IntegerAt(columns_[column], columns_[column].format.sel->get_index(row));
}

double RowEncoder::Real(size_t column, size_t row) const {
  return RealAt(columns_[column], columns_[column].format.sel->get_index(row));
}

std::string_view RowEncoder::Bytes(size_t column, size_t row) const {
  return TextAt(columns_[column], columns_[column].format.sel->get_index(row));
}

void RowEncoder::Values(size_t first, size_t end, size_t row, std::string& out) const {
  for (size_t i = first; i < end; ++i) AppendCell(columns_[i], row, /*is_key=*/false, out);
}

void RowEncoder::Keys(size_t first, size_t end, size_t row, std::string& out) const {
  for (size_t i = first; i < end; ++i) AppendCell(columns_[i], row, /*is_key=*/true, out);
}

void RowEncoder::SortKey(size_t column, size_t row, bool descends, bool nulls_first,
                         std::string& out) const {
  if (IsNull(column, row)) return out.push_back(nulls_first ? '\0' : kNullValue);
  const size_t start = out.size();
  Keys(column, column + 1, row, out);
  if (descends) Invert(out, start);
}

void AppendInteger(__int128 value, std::string& out) {
  if (value > 0 && value < int64_t{1} << 56) {
    const auto size = (std::bit_width(static_cast<uint64_t>(value)) + 7) / 8;
    const uint64_t bytes =
        __builtin_bswap64(static_cast<uint64_t>(value) << (56 - 8 * size)) | (kZeroByte + size);
    out.append(reinterpret_cast<const char*>(&bytes), 1 + size);
    return;
  }
  const auto magnitude = static_cast<unsigned __int128>(value < 0 ? ~value : value);
  const auto high = static_cast<uint64_t>(magnitude >> 64);
  const auto bits =
      high != 0 ? 64 + std::bit_width(high) : std::bit_width(static_cast<uint64_t>(magnitude));
  const int size = static_cast<int>(bits + 7) / 8;
  std::array<char, 1 + sizeof(value)> bytes;
  bytes[0] = static_cast<char>(value < 0 ? kZeroByte - 1 - size : kZeroByte + size);
  for (int i = size; i > 0; --i, value >>= 8) bytes[i] = static_cast<char>(value);
  out.append(bytes.data(), 1 + size);
}

void AppendReal(double value, std::string& out) {
  const auto bits =
      std::bit_cast<int64_t>(std::isnan(value) ? std::numeric_limits<double>::quiet_NaN() : value);
  out.push_back(kPresent);
  AppendFixed(bits < 0 ? bits ^ INT64_MAX : bits, out);
}

void AppendFixed(int64_t value, std::string& out) {
  PutLittleEndian(out, __builtin_bswap64(value ^ INT64_MIN));
}

int64_t ReadFixed(std::string_view bytes) {
  return static_cast<int64_t>(__builtin_bswap64(ByteReader(bytes).LittleEndian<uint64_t>())) ^
         INT64_MIN;
}

void Invert(std::string& bytes, size_t from) {
  for (char& byte : std::span(bytes).subspan(from)) byte = static_cast<char>(~byte);
}

RowBuilder::RowBuilder(const Types& values, std::function<void(Chunk&)> take)
    : take_(std::move(take)) {
  rows_.Initialize(duckdb::Allocator::DefaultAllocator(), WithTrailers(values));
}

RowBuilder& RowBuilder::Values(std::string_view bytes) {
  bytes_ += bytes.size();
  for (const char* at = bytes.begin(); at < bytes.end();) TakeCell(at, rows_.data[column_++], row_);
  return *this;
}

RowBuilder& RowBuilder::Nulls(size_t count) {
  for (; count > 0; --count) duckdb::FlatVector::SetNull(rows_.data[column_++], row_, true);
  return *this;
}

RowBuilder& RowBuilder::Integer(int64_t value) {
  SetInteger(rows_.data[column_++], row_, value);
  return *this;
}

RowBuilder& RowBuilder::Bytes(std::string_view bytes) {
  duckdb::Vector& values = rows_.data[column_++];
  SetCell(values, row_, duckdb::StringVector::AddStringOrBlob(values, bytes.data(), bytes.size()));
  return *this;
}

void RowBuilder::End(int64_t arrival, int64_t weight, int64_t mark) {
  for (const int64_t number : {arrival, weight, mark}) SetCell(rows_.data[column_++], row_, number);
  column_ = 0;
  const bool awaits_half = weight < 0 && mark == kHalfOfUpdate;
  if (++row_ == STANDARD_VECTOR_SIZE || (bytes_ > kMiB && !awaits_half)) Flush();
}

void RowBuilder::KeepPair() {
  if (row_ + 1 == STANDARD_VECTOR_SIZE) Flush();
}

void RowBuilder::Flush() {
  if (row_ == 0) return;
  rows_.SetCardinality(std::exchange(row_, 0));
  bytes_ = 0;
  take_(rows_);
  rows_.Reset();
}

}  // namespace cowl::incremental
