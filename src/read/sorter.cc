#include "read/sorter.h"

#include <arrow/api.h>

namespace cowl {

Status Sorter::Add(const BatchPtr& rows) {
  constexpr int64_t kSamplesPerRange = 64;
  unsampled_bytes_ += RowBytes(*rows);
  RowRuns picked(unsampled_bytes_ * kSamplesPerRange / share_bytes_);
  // A single row would pin all of the batch's memory.
  if (picked.size() > 1 && rows->num_rows() > 0) {
    for (RowRun& run : picked) run = {0, static_cast<int32_t>(random_() % rows->num_rows()), 1};
    ARROW_ASSIGN_OR_RAISE(samples_.emplace_back(), Gather(rows, picked));
    unsampled_bytes_ = 0;
  }
  return rows_.Add(rows, 0);
}

Ordering Sorter::OrderOf(const arrow::RecordBatch& rows) const {
  arrow::ArrayVector keys;
  for (const int column : columns_) keys.push_back(rows.column(column));
  return Ordering(keys);
}

// One run a row.
RowRuns Sorter::Sort(const arrow::RecordBatchVector& batches) const {
  std::vector<Ordering> orders;
  RowRuns runs;
  for (int32_t batch = 0; batch < batches.size(); ++batch) {
    orders.push_back(OrderOf(*batches[batch]));
    for (int32_t row = 0; row < batches[batch]->num_rows(); ++row) runs.push_back({batch, row, 1});
  }
  std::ranges::sort(runs, [&](const RowRun& a, const RowRun& b) {
    return orders[a.batch].Compare(a.row, orders[b.batch], b.row) < 0;
  });
  return runs;
}

Status Sorter::DrainRange(Pieces pieces,
                          const std::function<Status(const BatchPtr&)>& visit) const {
  arrow::RecordBatchVector batches;
  int64_t bytes = 1;
  for (Piece& piece : pieces) {
    bytes += piece.bytes;
    ARROW_ASSIGN_OR_RAISE(batches.emplace_back(), std::exchange(piece, {}).Load());
  }
  const RowRuns runs = Sort(batches);
  const size_t step = 1 + runs.size() * 2 * kMiB / bytes;
  for (size_t first = 0; first < runs.size(); first += step) {
    ARROW_RETURN_NOT_OK(context_.CheckCancelled());
    const auto some = std::span(runs).subspan(first, std::min(step, runs.size() - first));
    ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, Gather(batches[0]->schema(), batches, some));
    ARROW_RETURN_NOT_OK(visit(rows));
  }
  return Status::OK();
}

Result<BatchPtr> Sorter::TakeSplitters(int64_t ranges) {
  const arrow::RecordBatchVector samples = std::exchange(samples_, {});
  const RowRuns sorted = Sort(samples);
  RowRuns picked;
  for (int64_t i = 1; i < ranges; ++i) picked.push_back(sorted[i * sorted.size() / ranges]);
  return Gather(samples[0]->schema(), samples, picked);
}

Status Sorter::Drain(const std::function<Status(const BatchPtr&)>& visit) {
  const int64_t ranges = 1 + rows_.BytesOf(0) / share_bytes_;
  Pieces pieces = rows_.Take(0);
  if (ranges == 1) return DrainRange(std::move(pieces), visit);

  ARROW_ASSIGN_OR_RAISE(const BatchPtr splitters, TakeSplitters(ranges));
  const Ordering bounds = OrderOf(*splitters);

  Shuffle parted(context_, share_bytes_);
  for (Piece& piece : pieces) {
    ARROW_RETURN_NOT_OK(context_.CheckCancelled());
    ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, std::exchange(piece, {}).Load());
    const Ordering order = OrderOf(*rows);
    std::vector<int32_t> targets(rows->num_rows());
    for (int64_t row = 0; row < rows->num_rows(); ++row) {
      const auto numbers = std::views::iota(int64_t{0}, ranges - 1);
      const auto is_below = [&](int64_t bound) { return bounds.Compare(bound, order, row) <= 0; };
      targets[row] = std::ranges::partition_point(numbers, is_below) - numbers.begin();
    }
    ARROW_RETURN_NOT_OK(parted.Add(rows, targets));
  }
  for (int32_t range = 0; range < ranges; ++range) {
    ARROW_RETURN_NOT_OK(DrainRange(parted.Take(range), visit));
  }
  return Status::OK();
}

}  // namespace cowl
