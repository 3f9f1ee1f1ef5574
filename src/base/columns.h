#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <arrow/array.h>
#include <arrow/type.h>

#include "base/status.h"

namespace cowl {

/// The index of the field with this name, preferring the same letter case, or -1.
int FindField(const arrow::FieldVector& fields, std::string_view name);

/// Hudi names a member of a struct by a path, such as `customer.id`. These take a path or a
/// column's name.
///
/// The column that it is, or is within.
inline std::string ColumnOfPath(const std::string& path) { return path.substr(0, path.find('.')); }
/// The same for each, with none repeated.
std::vector<std::string> ColumnsOfPaths(const std::vector<std::string>& paths);
/// Its field, named by the whole path as the fields spell it; or null.
FieldPtr FindPath(const arrow::FieldVector& fields, const std::string& path);
/// Its values, which are null where a struct around them is. Null if the rows lack it.
Result<ArrayPtr> ValuesAt(const arrow::RecordBatch& rows, const std::string& path);

/// The fields' names, for a message.
std::string ListNames(const arrow::FieldVector& fields);

inline const arrow::StringArray& AsStrings(const ArrayPtr& array) {
  return static_cast<const arrow::StringArray&>(*array);
}

Result<ArrayPtr> RepeatText(std::string_view text, int64_t rows);

template <typename T>
ArrayPtr ToArray(std::vector<T> values) {
  const auto length = static_cast<int64_t>(values.size());
  return std::make_shared<typename arrow::CTypeTraits<T>::ArrayType>(
      length, arrow::Buffer::FromVector(std::move(values)));
}

/// Builds a column of non-null strings, each written in pieces to `bytes` and ended by `EndRow`.
struct TextColumn {
  void EndRow() { offsets.push_back(static_cast<int32_t>(bytes.size())); }
  void Add(std::string_view text) {
    bytes.append(text);
    EndRow();
  }
  /// Leaves it empty.
  ArrayPtr Finish();

  std::string bytes;
  std::vector<int32_t> offsets = {0};
};

/// Compares values of columns of one primitive type. Nulls are least and NaN is greatest.
class Comparable {
 public:
  static bool Supports(const arrow::DataType& type);
  explicit Comparable(ArrayPtr array);

  const ArrayPtr& array() const { return array_; }
  int Compare(int64_t row, const Comparable& other, int64_t other_row) const;

 private:
  using Function = int (*)(const arrow::ArrayData&, int64_t, const arrow::ArrayData&, int64_t);
  static Function Choose(const arrow::DataType& type);

  ArrayPtr array_;
  Function compare_;
  bool has_nulls_;
};

}  // namespace cowl
