#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "cdc/database.h"

namespace cowl {

/// Reads a database's tables over several connections, and gives their chunks in order, so that one
/// key says how far it has come.
class ChunkedSnapshot {
 public:
  /// The tables before this one are done, and its rows up to `after`.
  struct Cursor {
    int table = 0;
    ChunkBound after;
  };

  struct Piece {
    /// Null if none has come yet, or at a chunk's end.
    std::shared_ptr<RowBlock> rows;
    std::optional<Cursor> reached;
  };

  /// Thread-safe.
  using MakeReader = std::function<Result<std::unique_ptr<ChunkReader>>()>;

  ChunkedSnapshot(MakeReader make_reader, int tables, Cursor from, int64_t chunk_rows,
                  int connections);
  ~ChunkedSnapshot();

  /// Waits only briefly. It is over once it has reached a table past the last.
  Result<Piece> Next();

 private:
  struct Chunk {
    Cursor end;
    std::deque<std::shared_ptr<RowBlock>> blocks;
    int64_t bytes = 0;
    bool is_whole = false;
  };

  Status Work();
  Status Hold(Chunk& chunk, std::shared_ptr<RowBlock> block);

  const MakeReader make_reader_;
  const int tables_;
  const int64_t chunk_rows_;
  const size_t most_chunks_;

  /// Held while a chunk's bounds are found.
  std::mutex claim_mutex_;
  Cursor unclaimed_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Chunk> chunks_;
  std::vector<std::unique_ptr<ChunkReader>> readers_;
  Status failure_;
  std::vector<std::thread> threads_;
};

}  // namespace cowl
