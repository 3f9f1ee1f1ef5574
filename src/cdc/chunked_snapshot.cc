#include "cdc/chunked_snapshot.h"

#include <condition_variable>
#include <deque>
#include <thread>

namespace cowl {
namespace {

using OpenChunks = std::function<Result<std::unique_ptr<ChunkReader>>()>;

// Reads a table's chunks ahead on several threads, and gives them in order, so that one key says
// how far it has come. An empty key is reached at the end.
class ChunkedSnapshot {
 public:
  ChunkedSnapshot(OpenChunks open, ChunkBound after, int64_t chunk_rows, int connections)
      : open_(std::move(open)),
        chunk_rows_(chunk_rows),
        most_chunks_(connections + 2),
        unclaimed_(std::move(after)) {
    for (int i = 0; i < connections; ++i) {
      threads_.emplace_back([this] {
        ChunkReader* reader = nullptr;
        Result<bool> goes_on = true;
        while (goes_on.ok() && *goes_on) goes_on = Catching([&] { return ReadChunk(reader); });
        const std::lock_guard lock(mutex_);
        failure_ &= goes_on.status();
        changed_.notify_all();
      });
    }
  }

  ~ChunkedSnapshot() {
    {
      const std::lock_guard lock(mutex_);
      failure_ &= Status::Cancelled("interrupted");
      for (const auto& reader : readers_) reader->Interrupt();
    }
    changed_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  Result<SnapshotReader::Piece> Next() {
    if (threads_.empty() && chunks_.empty()) ARROW_RETURN_NOT_OK(ReadChunk(own_reader_));
    std::unique_lock lock(mutex_);
    const auto has_piece = [&] {
      return !chunks_.empty() && (chunks_.front().is_whole || !chunks_.front().blocks.empty());
    };
    changed_.wait_for(lock, std::chrono::milliseconds(50),
                      [&] { return has_piece() || !failure_.ok(); });
    SnapshotReader::Piece piece;
    if (!has_piece()) {
      ARROW_RETURN_NOT_OK(failure_);
      return piece;
    }
    Chunk& chunk = chunks_.front();
    if (chunk.blocks.empty()) {
      piece.reached = std::move(chunk.last);
      chunks_.pop_front();
    } else {
      piece.rows = std::move(chunk.blocks.front());
      chunk.blocks.pop_front();
      chunk.bytes -= piece.rows->MemoryBytes();
    }
    changed_.notify_all();
    return piece;
  }

 private:
  struct Chunk {
    ChunkBound last;
    std::deque<std::shared_ptr<RowBlock>> blocks;
    int64_t bytes = 0;
    bool is_whole = false;
  };

  Status Hold(Chunk& chunk, std::shared_ptr<RowBlock> block) {
    constexpr int64_t kMostChunkBytes = 3 * kMiB;
    std::unique_lock lock(mutex_);
    chunk.bytes += block->MemoryBytes();
    chunk.blocks.push_back(std::move(block));
    if (&chunk == &chunks_.front()) changed_.notify_all();
    changed_.wait(lock, [&] {
      return !failure_.ok() || chunk.bytes < kMostChunkBytes || own_reader_ != nullptr;
    });
    return failure_;
  }

  // Connects if `reader` is null. Returns false if no chunk was left.
  Result<bool> ReadChunk(ChunkReader*& reader) {
    std::unique_lock claim(claim_mutex_);
    if (!unclaimed_) return false;
    const ChunkBound after = *unclaimed_;
    std::unique_ptr<ChunkReader> made;
    if (reader == nullptr) ARROW_RETURN_NOT_OK(open_().Value(&made));
    std::unique_lock lock(mutex_);
    if (made) reader = readers_.emplace_back(std::move(made)).get();
    changed_.wait(lock, [&] { return !failure_.ok() || chunks_.size() < most_chunks_; });
    ARROW_RETURN_NOT_OK(failure_);
    lock.unlock();
    ARROW_ASSIGN_OR_RAISE(const ChunkBound last, reader->FindBound(after, chunk_rows_));
    unclaimed_ = last.empty() ? std::nullopt : std::optional(last);
    lock.lock();
    Chunk& chunk = chunks_.emplace_back(Chunk{last});
    lock.unlock();
    claim.unlock();
    ARROW_RETURN_NOT_OK(reader->Read(after, last, [&](std::shared_ptr<RowBlock> block) {
      return Hold(chunk, std::move(block));
    }));
    lock.lock();
    chunk.is_whole = true;
    changed_.notify_all();
    return true;
  }

  const OpenChunks open_;
  const int64_t chunk_rows_;
  const size_t most_chunks_;

  /// Held while a chunk's bounds are found.
  std::mutex claim_mutex_;
  std::optional<ChunkBound> unclaimed_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Chunk> chunks_;
  std::vector<std::unique_ptr<ChunkReader>> readers_;
  /// With no connections of other threads, Next reads each chunk whole through this one.
  ChunkReader* own_reader_ = nullptr;
  Status failure_;
  std::vector<std::thread> threads_;
};

}  // namespace

Status SnapshotReader::Read(const TableDescription& table, const SourceState& state,
                            const Take& take) {
  const DatabaseConfig& config = options_.config;
  const Context& context = *options_.context;
  const int64_t rate = options_.snapshot_rate;
  // Chunks are read ahead, so at a low rate they must be small.
  const int64_t chunk_rows =
      std::min(config.chunk_rows, rate > 0 ? std::max<int64_t>(rate / 4, 1) : INT64_MAX);
  const int connections =
      config.connections > 0 ? config.connections : std::min(context.threads, 4);
  ChunkedSnapshot snapshot([&] { return point_.OpenChunks(table, NamesOf(state.columns)); },
                           state.cursor, chunk_rows, context.defers_tasks ? 0 : connections);
  while (pacer_.Wait(is_stopping_) && !is_stopping_()) {
    ARROW_ASSIGN_OR_RAISE(const Piece piece, snapshot.Next());
    if (piece.reached && piece.reached->empty()) return Status::OK();
    ARROW_RETURN_NOT_OK(take(piece));
    if (piece.rows) pacer_.Count(piece.rows->rows());
  }
  return Status::Cancelled("interrupted");
}

}  // namespace cowl
