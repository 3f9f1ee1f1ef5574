#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "base/background_task.h"
#include "cdc/capture_policy.h"

namespace cowl {

/// Reads a table's sources as they are at present, in short bursts on another thread. Between two
/// bursts it holds no lock and no snapshot on the server.
class PresentReader {
 public:
  struct Source {
    TableDescription table;
    std::vector<std::string> columns;
  };
  struct Request {
    std::vector<Source> sources;
    /// These are for one source whose key is of integers. It begins past `after`, and ends with the
    /// chunk that reaches `most_rows`, or passes the key `until` if that is given.
    ChunkBound after;
    int64_t most_rows = INT64_MAX;
    std::vector<int64_t> until;
  };
  /// What a reading has covered, once it has ended.
  struct Coverage {
    /// Empty if it has reached the end.
    ChunkBound last;
    std::vector<int64_t> after_key;
    std::vector<int64_t> last_key;
    /// The log's offset past all that it has seen.
    uint64_t log_end = 0;
  };

  /// `server` is as in LogPosition, or empty. Offsets would mean nothing on another server.
  PresentReader(CaptureOptions options, const std::string& server);
  ~PresentReader() { Abandon(); }

  /// Begins a new reading, on the connection of the last.
  void Begin(Request request);
  /// Starts a burst, if none is under way.
  void Resume();
  bool is_reading() const { return task_.is_started(); }

  /// Hands over the rows that have come. Returns the time that the burst has taken, once it is
  /// over.
  Result<std::optional<absl::Duration>> Poll(const ChunkReader::Take& take);

  /// Unset until the reading has ended. It is not for during a burst.
  const std::optional<Coverage>& coverage() const { return coverage_; }

 private:
  void Abandon();
  Status ReadBurst();
  /// Returns whether the reading has ended.
  Result<bool> ReadChunk();
  Status Hold(std::shared_ptr<RowBlock> rows);
  std::vector<int64_t> NumbersOf(const ChunkBound& bound) const;

  CaptureOptions options_;
  std::atomic<bool> is_abandoned_ = false;

  // These are the burst's while it runs.
  Request request_;
  std::unique_ptr<Database> database_;
  std::unique_ptr<ChunkSource> chunks_;
  size_t source_ = 0;
  ChunkBound cursor_;
  int64_t rows_ = 0;
  std::optional<Coverage> coverage_;
  absl::Duration took_;

  std::mutex mutex_;
  std::condition_variable taken_;
  std::unique_ptr<ChunkReader> reader_;
  std::deque<std::shared_ptr<RowBlock>> blocks_;
  int64_t block_bytes_ = 0;

  BackgroundTask task_;
};

}  // namespace cowl
