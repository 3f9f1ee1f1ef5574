#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/columns.h"
#include "cowl/scan.h"
#include "format/parquet_file.h"
#include "table/snapshot.h"

namespace cowl {

/// A scan's filters, bound to the table's types. Thread-safe.
class RowFilter {
 public:
  struct Condition {
    FieldPtr column;
    Filter::Op op;
    /// Sorted, without nulls.
    Comparable values;
    /// All versions of a key agree on it, so it may prune a base file that logs are merged with.
    bool on_key = false;

    bool Matches(const Comparable& rows, int64_t row) const;
    bool MayMatch(const ColumnStatistics& statistics, int64_t rows) const;
  };

  static Result<std::shared_ptr<const RowFilter>> Make(const Snapshot& snapshot,
                                                       const arrow::Schema& schema,
                                                       const std::vector<Filter>& filters);
  /// Finds rows by their record keys, of which `keys` must outlive it.
  static std::shared_ptr<const RowFilter> ForKeys(std::vector<std::string_view> keys);

  const std::vector<Condition>& conditions() const { return conditions_; }
  /// Every record key that a matching row can have, if the filters tell.
  const std::optional<std::vector<std::string_view>>& keys() const { return keys_; }

  bool MayMatchPartition(const TableConfig& config, const std::string& partition) const;
  bool MayMatchFileGroup(const std::string& file_id) const;
  /// `rows` must have the conditions' columns.
  Result<BatchPtr> Apply(const BatchPtr& rows) const;

 private:
  Status DeriveKeys(const TableConfig& config);

  std::vector<Condition> conditions_;
  arrow::ArrayVector key_storage_;
  std::optional<std::vector<std::string_view>> keys_;
  std::optional<std::set<int32_t>> buckets_;
};

}  // namespace cowl
