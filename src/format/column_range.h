#pragma once

#include "base/status.h"

// A column's statistics as the metadata table keeps them. Version 1 of its index tells a value's
// type by the wrapper; version 2 wraps the bare value, and names the type beside it.
namespace cowl {

struct Bound {
  /// In the order of the Avro union's branches.
  enum Wrapper {
    kNone,
    kBoolean,
    kInt,
    kLong,
    kFloat,
    kDouble,
    kBytes,
    kString,
    kDate,
    kDecimal,
    kTimeMicros,
    kTimestampMicros,
    kLocalDate,
  };

  Wrapper wrapper = kNone;
  int64_t integer = 0;
  double real = 0;
  std::string bytes;
};

struct ColumnRange {
  /// One that has no rows yet.
  static ColumnRange Of(const arrow::Field& column, int version);
  /// Whether that version of the index can hold the type.
  static bool Takes(const arrow::DataType& type, int version);

  /// Counts the rows, and widens it to their values.
  void AddRows(const ArrayPtr& rows);
  /// Only widens it.
  void AddBounds(const ArrayPtr& ends);
  void Add(const ColumnRange& other);
  /// Whether Java can compare the two's bounds.
  bool IsAlike(const ColumnRange& other) const;
  /// Whether a reader that trusts it would find all of the other's rows.
  bool Covers(const ColumnRange& other) const;
  /// The least and the greatest value; null unless they are surely of that type.
  ArrayPtr BoundsAs(const TypePtr& type) const;

  /// For a partition's statistics, its path.
  std::string file;
  std::string column;
  Bound least;
  Bound greatest;
  /// Nulls are among them.
  int64_t values = 0;
  int64_t nulls = 0;
  int64_t bytes = 0;
  int64_t plain_bytes = 0;
  bool is_deleted = false;
  /// It replaces the earlier record of its key, rather than widening that.
  bool is_tight = false;
  /// The place in Java's ValueType, which is 0 in version 1.
  int type = 0;
  /// A decimal's precision and scale.
  std::string type_detail;
};

}  // namespace cowl
