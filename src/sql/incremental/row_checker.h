#pragma once

#include "base/gather.h"
#include "sql/incremental/input_rows.h"

namespace cowl::incremental {

/// Another connection to a query's engine, in its time zone, for a thread of its own. It throws.
std::unique_ptr<duckdb::Connection> Connect(Engine& engine, const duckdb::Value& zone);
duckdb::Value ZoneOf(Engine& engine);

/// Tries a stream's rows in the steps of a query that keep nothing, while a fault can still be
/// blamed on its message, and gives their watermarks. It is for one thread at a time.
class RowChecker {
 public:
  RowChecker(const InputRows& input, std::unique_ptr<duckdb::Connection> connection);

  /// Returns each row's own watermark, or kNoTime. An error that IsRowFault is one row's.
  Result<std::vector<int64_t>> Check(const Changes& changes, int64_t arrival);

 private:
  /// Puts the watermarks of the runs' rows at their places in `all`.
  Status CheckRuns(const BatchPtr& rows, const RowRuns& runs, bool are_deleted, int64_t arrival,
                   std::vector<int64_t>& all);
  std::vector<int64_t> CheckChunk(Chunk& rows, bool are_deleted, int64_t arrival);
  void MapBelow(const Operator& step, Chunk& rows);

  const InputRows& input_;
  const std::unique_ptr<duckdb::Connection> connection_;
  /// Those of the stream's that it reads. Empty if there is nothing to check.
  std::vector<int> columns_;
};

}  // namespace cowl::incremental
