#pragma once

#include "sql/incremental/operator.h"

namespace cowl::incremental {

/// The first rows of each key, by ROW_NUMBER, RANK or DENSE_RANK. It takes the keys, the values to
/// sort by and the row. It gives the row and, if asked, its rank.
struct TopRows {
  enum Rank { kRowNumber, kRank, kDenseRank };
  struct Order {
    bool descends;
    bool nulls_first;
  };

  Types input;
  /// With a timing, the first is the time at which the key closes.
  size_t keys = 0;
  Timing timing = Timing::kNone;
  std::vector<Order> orders;
  /// Of rows that sort alike, the earlier comes first unless this is set.
  bool prefers_later = false;
  Rank rank = kRowNumber;
  int64_t limit = 1;
  bool gives_rank = false;
  /// It must then keep the rows below the first too.
  bool takes_retractions = false;
};

std::unique_ptr<StatefulOperator> MakeTopRows(Flow& flow, TopRows top);

}  // namespace cowl::incremental
