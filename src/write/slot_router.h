#pragma once

#include "cowl/distributed.h"
#include "write/slot.h"

namespace cowl {

enum class Routing {
  kNone,   ///< Rows are written where they are.
  kByKey,  ///< Stored rows do not count, so it is enough that a key's rows meet.
  kByBucket,
  kByLookup,
};

/// A routed row's order, from the top: these marks, its task's number and its place in that task.
/// A key's rows in one slot all have the same marks.
constexpr int64_t kSharedMark = int64_t{1} << 61;  ///< Its key is in the groups of several slots.
constexpr int64_t kDuplicateMark = int64_t{1} << 62;  ///< Another slot adds it if it is new.
constexpr int kOrderTaskShift = 40;

struct RouteRequest {
  Routing routing;
  int32_t slots;
  int64_t task;
  bool deletes;
  /// The table's columns, with any that the write adds.
  SchemaPtr schema;
};

/// The rows, with kSlotColumn and kOrderColumn. One comes once for each slot that has its key.
Result<std::shared_ptr<arrow::RecordBatchReader>> RouteToSlots(
    std::shared_ptr<const Snapshot> snapshot, const RouteRequest& request,
    std::shared_ptr<arrow::RecordBatchReader> rows);

}  // namespace cowl
