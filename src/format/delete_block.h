#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace cowl {

/// One ordering value of a delete, with as much of its Java class as decides comparisons.
struct OrderingValue {
  enum Kind { kNull, kBoolean, kInt, kLong, kReal, kText, kDate, kMicros, kDecimal };

  Kind kind = kNull;
  int64_t integer = 0;  ///< For a decimal, its scale.
  double real = 0;
  std::string bytes;  ///< For a decimal, big-endian two's complement.
};

struct DeleteRecord {
  std::string key;
  /// One for each ordering field.
  std::vector<OrderingValue> ordering;

  /// Hudi's mark of a delete that wins against any row: no value, or the int 0.
  bool IsUnconditional() const;
};

/// Reads all three encodings: Kryo keys, Kryo records and Avro.
Result<std::vector<DeleteRecord>> DecodeDeleteBlock(std::string_view content);

/// Whether Java compares a delete's value of this type with a row's.
bool CanOrderDeletes(const arrow::DataType& type);

/// Writes the Avro encoding. A delete is unconditional where `ordering` is null, or is absent.
std::string EncodeDeleteBlock(const arrow::StringArray& keys, std::string_view partition,
                              const arrow::Array* ordering);

}  // namespace cowl
