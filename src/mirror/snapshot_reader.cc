#include "mirror/snapshot_reader.h"

namespace cowl::mirror {

Status SnapshotReader::Read(const Description& table, const SourceState& state,
                            const std::function<Status(const ChunkedSnapshot::Piece&)>& take) {
  std::vector<std::string> columns(state.columns.size());
  std::ranges::transform(state.columns, columns.begin(), &Column::name);
  const int64_t rate = plan_.options.snapshot_rate;
  // Chunks are read ahead, so at a low rate they must be small.
  const int64_t chunk_rows =
      std::min(plan_.config.chunk_rows, rate > 0 ? std::max<int64_t>(rate / 4, 1) : INT64_MAX);
  ChunkedSnapshot snapshot([&] { return cut_.Read(table, columns); }, 1, {0, state.cursor},
                           chunk_rows, plan_.config.connections);
  while (pacer_.Wait(is_stopping_)) {
    ARROW_ASSIGN_OR_RAISE(const ChunkedSnapshot::Piece piece, snapshot.Next());
    if (piece.reached && piece.reached->table > 0) return Status::OK();
    ARROW_RETURN_NOT_OK(take(piece));
    if (piece.rows) pacer_.Count(piece.rows->rows());
  }
  return Status::Cancelled("interrupted");
}

}  // namespace cowl::mirror
