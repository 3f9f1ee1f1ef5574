#pragma once

#include <vector>

#include "base/columns.h"
#include "table/key_generator.h"
#include "table/snapshot.h"

// The one place that decides which version of a key wins. De-duplicating a batch, looking keys up
// and merging logs all ask it.

namespace cowl {

/// The ordering values of a batch. With no columns, all rows tie.
class Ordering {
 public:
  Ordering() = default;
  explicit Ordering(const arrow::ArrayVector& columns);

  /// For a row that is soon to be compared.
  void Prefetch(int64_t row) const {
    if (longs_ != nullptr) __builtin_prefetch(longs_ + row);
  }

  int Compare(int64_t row, const Ordering& other, int64_t other_row) const {
    if (longs_ != nullptr && other.longs_ != nullptr)
      return (longs_[row] > other.longs_[other_row]) - (longs_[row] < other.longs_[other_row]);
    for (size_t i = 0; i < std::min(columns_.size(), other.columns_.size()); ++i) {
      if (const int order = columns_[i].Compare(row, other.columns_[i], other_row)) return order;
    }
    return 0;
  }

 private:
  std::vector<Comparable> columns_;
  /// In the usual case, of one column of 64-bit integers with no nulls.
  const int64_t* longs_ = nullptr;
};

/// Bits that say what a row does to its key.
enum ChangeFlag : uint8_t {
  kDeletes = 1,
  /// It beats all that came before it and loses to all that comes after, whatever their values.
  kUnordered = 2,
  /// Another task of the write has it too, and adds it if its key is new.
  kDuplicate = 4,
};

struct Version {
  const Ordering& ordering;
  int64_t row;
  uint8_t flags = 0;
};

/// Ties go to the later version, and a null ordering value is the least.
inline bool LaterWins(const Version& earlier, const Version& later) {
  return ((earlier.flags | later.flags) & kUnordered) != 0 ||
         earlier.ordering.Compare(earlier.row, later.ordering, later.row) <= 0;
}

/// Reads off a table's rows what merging needs. Batches must have `columns`, in any order.
class MergeRule {
 public:
  /// Refuses a table that only Java code can merge.
  static Result<MergeRule> Make(const Snapshot& snapshot);

  const MergeConfig& config() const { return keys_.config().merge; }
  /// For keys and ordering.
  const arrow::FieldVector& columns() const { return columns_; }
  /// For Flags.
  const arrow::FieldVector& flag_columns() const { return flag_columns_; }
  const arrow::FieldVector& ordering_columns() const { return ordering_columns_; }

  Result<ArrayPtr> Keys(const arrow::RecordBatch& rows) const;
  Result<Ordering> Order(const arrow::RecordBatch& rows) const;
  Result<std::vector<uint8_t>> Flags(const arrow::RecordBatch& rows) const;

  /// Whether a value gives way to an older version's, in a table that merges column by column.
  bool GivesWay(const arrow::Field& field, const arrow::Array& values, int64_t row) const;

 private:
  KeyGenerator keys_;
  arrow::FieldVector columns_;
  arrow::FieldVector flag_columns_;
  arrow::FieldVector ordering_columns_;
  FieldPtr delete_column_;
  std::map<std::string, Comparable> defaults_;
};

/// Flink's changelog tables keep deletes and before-images as rows.
inline bool IsRetraction(std::string_view operation) {
  return operation == "D" || operation == "-U";
}

}  // namespace cowl
