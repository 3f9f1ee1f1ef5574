#pragma once

#include "sql/incremental/operator.h"

namespace cowl::incremental {

/// A join of two streams. Each side gives the keys and then its row. The result has both rows or,
/// for the last three kinds, the left one; kMark adds whether that has a partner.
struct StreamJoin {
  enum Kind { kInner, kLeft, kRight, kFull, kSingle, kSemi, kAnti, kMark };

  bool gives_pairs() const { return kind < kSemi; }

  Kind kind = kInner;
  std::array<Types, 2> rows;
  /// For each key, whether its nulls match each other.
  std::vector<bool> matches_nulls;
  /// Over both rows; may be null.
  BoundPtr condition;
  /// With a timing, each row ends with the time up to which it is needed.
  Timing timing = Timing::kNone;
};

std::unique_ptr<StatefulOperator> MakeJoin(Flow& flow, StreamJoin join);

/// Gives each left row with the version that its key had at its time, or with nulls, and then with
/// whether there was one. Each side gives the keys, its row and a time. The left rows have waited
/// for both watermarks in `gate`. A right row that has no positive weight deletes its key.
std::unique_ptr<StatefulOperator> MakeTemporalJoin(Flow& flow, size_t keys,
                                                   const std::array<Types, 2>& rows,
                                                   const StatefulOperator& gate,
                                                   bool takes_retractions);

}  // namespace cowl::incremental
