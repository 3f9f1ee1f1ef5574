#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <arrow/result.h>
#include <arrow/type_fwd.h>

#include "cowl/table.h"

namespace cowl {

enum class QueryType {
  kSnapshot,
  kReadOptimized,  ///< Base files alone: changes still in log files are not seen.
};

/// A condition on a top-level column. Nulls fail every comparison; NaN is the greatest number.
struct Filter {
  enum Op { kIn, kLess, kLessEqual, kGreater, kGreaterEqual, kIsNull, kIsNotNull };

  std::string column;
  Op op = kIn;
  /// Any number of values for kIn, one for a comparison, none for the null tests.
  std::shared_ptr<arrow::Array> values;
};

struct ScanRequest {
  /// Unset means all columns.
  std::optional<std::vector<std::string>> columns;
  /// Rows must meet all of them.
  std::vector<Filter> filters;
  /// Filters only skip files and row groups, for a caller that applies them again itself.
  bool prune_only = false;
};

/// Opens one independent share of a scan. Tasks may run in any order, on any threads.
using ScanTask = std::function<arrow::Result<std::shared_ptr<arrow::RecordBatchReader>>()>;

/// A fixed view of a table: commits made after it are not seen. Thread-safe.
class Scan {
 public:
  /// `as_of` is an instant, or a date and time in the timeline's zone; empty means the latest.
  static arrow::Result<std::shared_ptr<Scan>> Make(const Table& table,
                                                   QueryType type = QueryType::kSnapshot,
                                                   const std::string& as_of = {});

  /// The net change of each key after `begin`, up to and including `end`, with a last column
  /// `_hoodie_operation` of `I`, `U` or `D`. `begin` may be `earliest`; an empty `end` is now.
  static arrow::Result<std::shared_ptr<Scan>> Changes(const Table& table, const std::string& begin,
                                                      const std::string& end = {});

  /// One of the parts that Split gave, in any process that has the same release.
  static arrow::Result<std::shared_ptr<Scan>> OfSplit(const Table& table, const std::string& split);

  virtual ~Scan() = default;

  /// The five meta columns, then the table's.
  virtual const std::shared_ptr<arrow::Schema>& schema() const = 0;

  virtual arrow::Result<int64_t> EstimateRows() const = 0;

  /// Two scans with the same version have the same rows, unless it is empty.
  virtual std::string version() const { return {}; }

  /// The tasks keep what they need alive.
  virtual arrow::Result<std::vector<ScanTask>> Plan(const ScanRequest& request = {}) const = 0;

  /// Its parts that may hold rows which meet the request, as text: a file slice each or, for
  /// changes, a partition.
  virtual arrow::Result<std::vector<std::string>> Split(const ScanRequest& request) const;

  /// Runs the tasks one after another as the reader is drained.
  arrow::Result<std::shared_ptr<arrow::RecordBatchReader>> Read(
      const ScanRequest& request = {}) const;
  /// Runs them on the runtime's threads. The result is outside its memory limit.
  arrow::Result<std::shared_ptr<arrow::Table>> ReadAll(const ScanRequest& request,
                                                       Runtime& runtime) const;
};

}  // namespace cowl
