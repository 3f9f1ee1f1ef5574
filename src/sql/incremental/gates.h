#pragma once

#include "sql/incremental/operator.h"

// The operators that hold rows until a time has passed.
namespace cowl::incremental {

/// Holds each row until the time in its last column has passed, and then gives the rows that have
/// not been retracted, in the order of their times and arrivals. A row with no time is only sorted.
/// `partner` may be another operator whose watermark it waits for too.
std::unique_ptr<StatefulOperator> MakeGate(Flow& flow, Types types, Timing timing,
                                           Operator* partner = nullptr);

/// Flink's rule for an OVER window with a bounded frame: a row is late only if a row of its key has
/// been given whose time is no less. It takes `keys` columns, and in the last a time, which it
/// makes the time at which the row is due. With a range, Flink's timers for forgetting a key count
/// as rows, and the column before the last becomes a number that changes whenever the key is
/// forgotten.
std::unique_ptr<StatefulOperator> MakeKeyedLateFilter(Flow& flow, Types types, size_t keys,
                                                      int64_t range_micros);

/// Takes `keys` columns, a time and values. Gives the values of each row whose time no earlier row
/// of its key has passed.
std::unique_ptr<StatefulOperator> MakeRisingRows(Flow& flow, Types types, size_t keys);

/// Takes `keys` columns, a time and values. Gives the values of each session that has closed, with
/// its first time and its last.
std::unique_ptr<StatefulOperator> MakeSessions(Flow& flow, Types types, size_t keys,
                                               int64_t gap_micros, Timing timing);

}  // namespace cowl::incremental
