#pragma once

#include <optional>
#include <set>

#include "cowl/scan.h"
#include "sql/engine/engine.h"
#include "sql/engine/joined_table.h"
#include "stream/transform.h"

namespace cowl {

/// The table function that stands for a stream. Its last column numbers the rows.
constexpr const char* kStreamFunction = "cowl_stream";
constexpr const char* kStreamRow = "__cowl_row";

SchemaPtr WithRowNumbers(const arrow::Schema& schema);

/// A query of one stream, run on a batch at a time. That is exact only if each result row comes
/// from one row of the stream, so it may project, filter, unnest, and join to tables that are not
/// streams. Any other is NotImplemented, and left to a query that keeps state.
class StreamQuery {
 public:
  /// The stream function must give the scan that `offer` was last called with.
  static Result<std::unique_ptr<StreamQuery>> Make(
      std::shared_ptr<Engine> engine, std::string sql, const SchemaPtr& input,
      std::function<void(std::shared_ptr<Scan>)> offer);

  const SchemaPtr& schema() const { return schema_; }
  /// Its LIMIT, which is for the caller to apply.
  std::optional<int64_t> limit() const { return limit_; }
  bool keeps_every_row() const { return keeps_every_row_; }
  /// As in Transform, with columns by their places.
  std::optional<std::set<int>> SourcesOf(int column) const;
  bool AreCopies(const std::vector<int>& columns) const;
  Result<Transform::Output> Apply(const BatchPtr& rows);
  Result<BatchPtr> ApplyToAll(const BatchPtr& rows, const std::vector<int>& columns);

  struct Origin {
    std::set<int> sources;
    /// It is its one source, unchanged.
    bool is_copy = false;
  };

 private:
  /// With `only`, no row is dropped or repeated, and other columns are null.
  Result<Transform::Output> Run(const BatchPtr& rows, const std::vector<int>* only);
  Result<BatchPtr> Copy(const BatchPtr& rows, const std::vector<int>& columns) const;

  std::shared_ptr<Engine> engine_;
  std::string sql_;
  std::function<void(std::shared_ptr<Scan>)> offer_;

  SchemaPtr schema_;
  std::vector<std::optional<Origin>> origins_;
  bool keeps_every_row_ = true;
  std::optional<int64_t> limit_;
  /// By the index of their scans in the plan.
  std::map<uint64_t, JoinedTable> joined_;
};

}  // namespace cowl
