#include "base/columns.h"

#include <cmath>

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <arrow/api.h>

namespace cowl {
namespace {

using arrow::ArrayData;

template <typename T>
int Sign(const T& a, const T& b) {
  return (b < a) - (a < b);
}

template <typename T>
int CompareNumbers(const ArrayData& a, int64_t i, const ArrayData& b, int64_t j) {
  const T x = a.GetValues<T>(1)[i];
  const T y = b.GetValues<T>(1)[j];
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(x) || std::isnan(y)) return Sign(std::isnan(x), std::isnan(y));
  }
  return Sign(x, y);
}

int CompareBooleans(const ArrayData& a, int64_t i, const ArrayData& b, int64_t j) {
  return Sign(arrow::bit_util::GetBit(a.buffers[1]->data(), a.offset + i),
              arrow::bit_util::GetBit(b.buffers[1]->data(), b.offset + j));
}

int CompareDecimals(const ArrayData& a, int64_t i, const ArrayData& b, int64_t j) {
  return Sign(arrow::Decimal128(a.GetValues<uint8_t>(1, 16 * (a.offset + i))),
              arrow::Decimal128(b.GetValues<uint8_t>(1, 16 * (b.offset + j))));
}

int CompareBytes(const ArrayData& a, int64_t i, const ArrayData& b, int64_t j) {
  const auto view = [](const ArrayData& data, int64_t row) {
    const int32_t* offsets = data.GetValues<int32_t>(1) + row;
    return std::string_view(data.GetValues<char>(2, offsets[0]), offsets[1] - offsets[0]);
  };
  return view(a, i).compare(view(b, j));
}

}  // namespace

int FindField(const arrow::FieldVector& fields, std::string_view name) {
  int found = -1;
  for (int i = 0; i < fields.size(); ++i) {
    if (fields[i]->name() == name) return i;
    if (found < 0 && absl::EqualsIgnoreCase(fields[i]->name(), name)) found = i;
  }
  return found;
}

std::vector<std::string> ColumnsOfPaths(const std::vector<std::string>& paths) {
  std::vector<std::string> columns;
  for (const std::string& path : paths) {
    if (std::ranges::count(columns, ColumnOfPath(path)) == 0) columns.push_back(ColumnOfPath(path));
  }
  return columns;
}

FieldPtr FindPath(const arrow::FieldVector& fields, const std::string& path) {
  const size_t dot = path.find('.');
  const int index = FindField(fields, path.substr(0, dot));
  if (index < 0 || dot == std::string::npos) return index < 0 ? nullptr : fields[index];
  if (fields[index]->type()->id() != arrow::Type::STRUCT) return nullptr;
  const FieldPtr member = FindPath(fields[index]->type()->fields(), path.substr(dot + 1));
  return member ? arrow::field(fields[index]->name() + "." + member->name(), member->type())
                : nullptr;
}

Result<ArrayPtr> ValuesAt(const arrow::RecordBatch& rows, const std::string& path) {
  const arrow::FieldVector& fields = rows.schema()->fields();
  if (const int index = FindField(fields, path); index >= 0) return rows.column(index);
  const FieldPtr field = FindPath(fields, path);
  if (!field) return nullptr;
  std::vector<arrow::FieldRef> steps;
  for (const std::string_view name : absl::StrSplit(field->name(), '.'))
    steps.emplace_back(std::string(name));
  return arrow::FieldRef(std::move(steps)).GetOneFlattened(rows);
}

std::string ListNames(const arrow::FieldVector& fields) {
  return absl::StrJoin(fields, ", ",
                       [](std::string* out, const FieldPtr& field) { out->append(field->name()); });
}

Result<ArrayPtr> RepeatText(std::string_view text, int64_t rows) {
  return arrow::MakeArrayFromScalar(arrow::StringScalar(std::string(text)), rows);
}

ArrayPtr TextColumn::Finish() {
  const auto length = static_cast<int64_t>(offsets.size()) - 1;
  return std::make_shared<arrow::StringArray>(
      length, arrow::Buffer::FromVector(std::exchange(offsets, {0})),
      arrow::Buffer::FromString(std::exchange(bytes, {})));
}

Comparable::Function Comparable::Choose(const arrow::DataType& type) {
  switch (type.id()) {
    case arrow::Type::BOOL:
      return CompareBooleans;
    case arrow::Type::INT32:
    case arrow::Type::DATE32:
    case arrow::Type::TIME32:
      return CompareNumbers<int32_t>;
    case arrow::Type::INT64:
    case arrow::Type::TIME64:
    case arrow::Type::TIMESTAMP:
      return CompareNumbers<int64_t>;
    case arrow::Type::FLOAT:
      return CompareNumbers<float>;
    case arrow::Type::DOUBLE:
      return CompareNumbers<double>;
    case arrow::Type::DECIMAL128:
      return CompareDecimals;
    case arrow::Type::STRING:
    case arrow::Type::BINARY:
      return CompareBytes;
    default:
      return nullptr;
  }
}

bool Comparable::Supports(const arrow::DataType& type) { return Choose(type) != nullptr; }

Comparable::Comparable(ArrayPtr array)
    : array_(std::move(array)),
      compare_(Choose(*array_->type())),
      has_nulls_(array_->null_count() > 0) {}

int Comparable::Compare(int64_t row, const Comparable& other, int64_t other_row) const {
  if (has_nulls_ || other.has_nulls_) {
    const bool valid = array_->IsValid(row);
    const bool other_valid = other.array_->IsValid(other_row);
    if (!valid || !other_valid) return Sign(valid, other_valid);
  }
  return compare_(*array_->data(), row, *other.array_->data(), other_row);
}

}  // namespace cowl
