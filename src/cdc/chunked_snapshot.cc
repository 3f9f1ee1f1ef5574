#include "cdc/chunked_snapshot.h"

namespace cowl {

ChunkedSnapshot::ChunkedSnapshot(MakeReader make_reader, int tables, Cursor from,
                                 int64_t chunk_rows, int connections)
    : make_reader_(std::move(make_reader)),
      tables_(tables),
      chunk_rows_(chunk_rows),
      most_chunks_(connections + 2),
      unclaimed_(std::move(from)) {
  for (int i = 0; i < connections; ++i) {
    threads_.emplace_back([this] {
      const Status status = Catching([&] { return Work(); });
      const std::lock_guard lock(mutex_);
      failure_ &= status;
      changed_.notify_all();
    });
  }
}

ChunkedSnapshot::~ChunkedSnapshot() {
  {
    const std::lock_guard lock(mutex_);
    failure_ &= Status::Cancelled("interrupted");
    for (const auto& reader : readers_) reader->Interrupt();
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

Status ChunkedSnapshot::Hold(Chunk& chunk, std::shared_ptr<RowBlock> block) {
  constexpr int64_t kMostChunkBytes = 3 * kMiB;
  std::unique_lock lock(mutex_);
  chunk.bytes += block->MemoryBytes();
  chunk.blocks.push_back(std::move(block));
  if (&chunk == &chunks_.front()) changed_.notify_all();
  changed_.wait(lock, [&] { return !failure_.ok() || chunk.bytes < kMostChunkBytes; });
  return failure_;
}

Status ChunkedSnapshot::Work() {
  ChunkReader* reader = nullptr;
  while (true) {
    std::unique_lock claim(claim_mutex_);
    const Cursor start = unclaimed_;
    if (start.table >= tables_) return Status::OK();
    std::unique_ptr<ChunkReader> made;
    if (reader == nullptr) {
      ARROW_ASSIGN_OR_RAISE(made, make_reader_());
    }
    std::unique_lock lock(mutex_);
    if (made) reader = readers_.emplace_back(std::move(made)).get();
    changed_.wait(lock, [&] { return !failure_.ok() || chunks_.size() < most_chunks_; });
    ARROW_RETURN_NOT_OK(failure_);
    lock.unlock();
    ARROW_ASSIGN_OR_RAISE(const ChunkBound last,
                          reader->FindBound(start.table, start.after, chunk_rows_));
    unclaimed_ = {start.table + (last.empty() ? 1 : 0), last};
    lock.lock();
    Chunk& chunk = chunks_.emplace_back(Chunk{unclaimed_});
    lock.unlock();
    claim.unlock();
    ARROW_RETURN_NOT_OK(reader->Read(
        start.table, start.after, last,
        [&](std::shared_ptr<RowBlock> block) { return Hold(chunk, std::move(block)); }));
    lock.lock();
    chunk.is_whole = true;
    changed_.notify_all();
  }
}

Result<ChunkedSnapshot::Piece> ChunkedSnapshot::Next() {
  std::unique_lock lock(mutex_);
  const auto has_piece = [&] {
    return !chunks_.empty() && (chunks_.front().is_whole || !chunks_.front().blocks.empty());
  };
  changed_.wait_for(lock, std::chrono::milliseconds(50),
                    [&] { return has_piece() || !failure_.ok(); });
  Piece piece;
  if (!has_piece()) {
    ARROW_RETURN_NOT_OK(failure_);
    return piece;
  }
  Chunk& chunk = chunks_.front();
  if (chunk.blocks.empty()) {
    piece.reached = std::move(chunk.end);
    chunks_.pop_front();
  } else {
    piece.rows = std::move(chunk.blocks.front());
    chunk.blocks.pop_front();
    chunk.bytes -= piece.rows->MemoryBytes();
  }
  changed_.notify_all();
  return piece;
}

}  // namespace cowl
