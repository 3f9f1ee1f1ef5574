#pragma once

#include <arrow/type.h>
#include <parquet/schema.h>

#include "format/decimal_bytes.h"

namespace cowl {

inline bool IsFixedDecimal(const parquet::ColumnDescriptor& column, const arrow::DataType& type) {
  return type.id() == arrow::Type::DECIMAL128 &&
         column.physical_type() == parquet::Type::FIXED_LEN_BYTE_ARRAY &&
         column.type_length() > 0 && column.type_length() <= kMostDecimalBytes;
}

/// Calls `make` with the column's physical type, if `type` holds its values just as they are
/// stored. Otherwise returns null. Timestamps must be of the column's unit.
template <typename Make>
auto ForFlatType(const parquet::ColumnDescriptor& column, const arrow::DataType& type,
                 const Make& make) -> decltype(make(parquet::Int32Type())) {
  const auto stored_as = [&]<typename Physical>(Physical physical) {
    return column.physical_type() == Physical::type_num ? make(physical) : nullptr;
  };
  switch (type.id()) {
    case arrow::Type::INT32:
    case arrow::Type::DATE32:
      return stored_as(parquet::Int32Type());
    case arrow::Type::INT64:
    case arrow::Type::TIMESTAMP:
      return stored_as(parquet::Int64Type());
    case arrow::Type::FLOAT:
      return stored_as(parquet::FloatType());
    case arrow::Type::DOUBLE:
      return stored_as(parquet::DoubleType());
    case arrow::Type::STRING:
    case arrow::Type::BINARY:
      return stored_as(parquet::ByteArrayType());
    default:
      return nullptr;
  }
}

}  // namespace cowl
