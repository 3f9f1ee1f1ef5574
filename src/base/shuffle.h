#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/context.h"
#include "base/gather.h"
#include "base/spill_file.h"

namespace cowl {

/// Some rows of one target, in memory or spilled. Any thread may load it.
class Piece {
 public:
  Result<BatchPtr> Load() const;

  int64_t rows = 0;
  int64_t bytes = 0;

 private:
  friend class Shuffle;

  SchemaPtr schema_;
  arrow::RecordBatchVector batches_;
  RowRuns runs_;
  std::shared_ptr<SpillFile> file_;
  int64_t offset_ = 0;
  int64_t stored_bytes_ = 0;
  /// Which of the spilled rows it has; empty for all.
  std::vector<bool> kept_;
};

using Pieces = std::vector<Piece>;

/// Sorts rows into numbered targets, keeping their order, within a memory budget. Rows are not
/// copied until they are loaded or spilled. For one thread at a time.
class Shuffle {
 public:
  Shuffle(Context& context, int64_t budget_bytes, int64_t piece_bytes = 2 * kMiB)
      : context_(context), budget_bytes_(budget_bytes), piece_bytes_(piece_bytes) {}

  /// Rows whose target is negative are dropped. Spills if that fills the budget.
  Status Add(const BatchPtr& rows, std::span<const int32_t> targets);
  Status Add(const BatchPtr& rows, int32_t target);
  /// Takes another shuffle's piece. If its rows stay together they are not read or spilled again.
  Status Add(Piece piece, std::span<const int32_t> targets);

  /// Whether adding these rows would spill.
  bool WouldFill(const arrow::RecordBatch& rows) const;
  int32_t targets() const { return static_cast<int32_t>(targets_.size()); }
  int64_t BytesOf(int32_t target) const;

  /// Removes a target's rows. Their memory still counts until the next spill.
  Pieces Take(int32_t target);
  Status Spill();

 private:
  struct Target {
    Pieces pieces;
    /// None before this one is in memory.
    size_t first_held = 0;
  };

  Pieces& PiecesOf(int32_t target);
  void Place(const BatchPtr& rows, int32_t first, std::span<const int32_t> targets,
             int64_t row_bytes);
  Status Hold(int64_t bytes);

  Context& context_;
  int64_t budget_bytes_;
  int64_t piece_bytes_;
  int64_t held_bytes_ = 0;
  std::vector<Target> targets_;
  std::shared_ptr<SpillFile> file_;
};

}  // namespace cowl
