#pragma once

#include "cdc/capture_policy.h"

namespace cowl {

/// Reads tables one after another, each over several connections and at the options' rate.
class SnapshotReader {
 public:
  struct Piece {
    /// Null if no rows have come for a moment, or at a chunk's end.
    std::shared_ptr<RowBlock> rows;
    /// Set once all rows up to this key have been given.
    std::optional<ChunkBound> reached;
  };
  using Take = std::function<Status(const Piece&)>;

  SnapshotReader(const CaptureOptions& options, SnapshotPoint& point,
                 std::function<bool()> is_stopping)
      : options_(options), point_(point), is_stopping_(std::move(is_stopping)) {}

  SnapshotPoint& point() const { return point_; }

  /// Gives the state's columns, from its cursor on, in the order of the table's chunks.
  Status Read(const TableDescription& table, const SourceState& state, const Take& take);

 private:
  const CaptureOptions& options_;
  SnapshotPoint& point_;
  const std::function<bool()> is_stopping_;
  Pacer pacer_{*options_.context->clock, options_.snapshot_rate};
};

}  // namespace cowl
