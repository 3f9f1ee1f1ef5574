#pragma once

#include "base/status.h"
#include "cowl/scan.h"

namespace cowl {

struct TripsOptions {
  int64_t rows = 0;
  int64_t seed = 0;
  /// Batch 0 is all new keys. A later one has later times, and updates some of batch 0's keys.
  int64_t batch = 0;
  /// The rows of batch 0.
  int64_t base_rows = 0;
  double update_share = 0;
};

/// Taxi trips with the columns of Hudi's quickstart. The same options give the same rows.
Result<std::shared_ptr<Scan>> GenerateTrips(const TripsOptions& options);

}  // namespace cowl
