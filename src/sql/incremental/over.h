#pragma once

#include "sql/incremental/accumulator.h"
#include "sql/incremental/operator.h"

namespace cowl::incremental {

/// Window functions that have one PARTITION BY and one ORDER BY. The operators take the keys, then
/// a time if the rows come in the order of one, and then the row. They give the row and the
/// functions.
struct OverWindow {
  Types row;
  size_t keys = 0;
  /// Over the row's columns, from 0.
  duckdb::vector<BoundPtr> functions;
};

/// For any frames, in any order, and under retractions. It computes a changed partition again.
/// With a timing, the first key is the time at which the partition closes.
std::unique_ptr<StatefulOperator> MakeRecomputedOver(Flow& flow, OverWindow over, Timing timing);

/// How far back the frames of rows that come in order reach.
struct Reach {
  static constexpr int64_t kAll = INT64_MAX;

  int64_t rows = 0;
  int64_t micros = 0;
};

/// For rows in order, and frames that end with the row or its peers. It keeps the rows in reach.
std::unique_ptr<StatefulOperator> MakeSlidingOver(Flow& flow, OverWindow over, Reach reach,
                                                  Timing timing);

/// The same for frames that begin with the partition. It keeps only the accumulators, which refer
/// to the input's columns after the row.
std::unique_ptr<StatefulOperator> MakeRunningOver(Flow& flow, const Types& row, size_t keys,
                                                  std::vector<Accumulator> accumulators,
                                                  bool takes_peers);

}  // namespace cowl::incremental
