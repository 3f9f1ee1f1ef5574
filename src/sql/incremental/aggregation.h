#pragma once

#include "sql/incremental/accumulator.h"
#include "sql/incremental/operator.h"

namespace cowl::incremental {

/// GROUP BY, or DISTINCT if it has no aggregates. It takes the keys and then the arguments, and
/// gives the keys and then the aggregates.
struct Aggregation {
  Types input;
  /// With a timing, the first is the time at which the group closes, and only then is it given.
  size_t keys = 0;
  Timing timing = Timing::kNone;
  bool takes_retractions = false;
  /// With no keys, it has its row even if it has been given none.
  bool is_total = false;
  std::vector<Accumulator> accumulators;
  /// One for each kRecomputed, over the last `recomputed_columns` of the input, from 0.
  duckdb::vector<BoundPtr> recomputed;
  size_t recomputed_columns = 0;
};

std::unique_ptr<StatefulOperator> MakeAggregation(Flow& flow, Aggregation aggregation);

}  // namespace cowl::incremental
