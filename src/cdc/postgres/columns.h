#pragma once

#include "cdc/rows.h"

// How each type of column is read. Snapshots and the log both have values as text.
namespace cowl::postgres {

using Oid = uint32_t;

constexpr Oid kMoney = 790;

/// With domains replaced by what they are made of.
struct ColumnType {
  /// Of an array, its items'.
  Oid oid = 0;
  /// For `money`, its digits after the point.
  int32_t modifier = -1;
  /// Between an array's items; 0 if it is not one.
  char delimiter = 0;
  std::string name;
  bool can_be_large = false;
};

SourceColumn ColumnOf(std::string name, const ColumnType& type);

}  // namespace cowl::postgres
