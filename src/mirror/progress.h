#pragma once

#include <deque>

#include "mirror/tracked_table.h"
#include "stream/stream_job.h"

namespace cowl::mirror {

/// One table of the status file.
struct StoredProgress : StreamStatus::TableProgress {
  bool operator==(const StoredProgress&) const = default;
  /// While its mirror runs, it comes closer to its source.
  bool is_moving() const {
    return phase == "waiting" || phase == "snapshot" || phase == "streaming";
  }

  /// It has all changes before this offset.
  uint64_t reached = 0;
};

Result<std::vector<StoredProgress>> ReadProgress(const Home& home);
Status WriteProgress(const Home& home, const std::vector<StoredProgress>& tables);
/// It has no phase if it is not among them.
StoredProgress ProgressOf(const std::vector<StoredProgress>& tables, const std::string& name);

/// Tells the job, and the lake's status file, how each table is doing. For the mirror's own thread,
/// but for NoteLoaded.
class ProgressBoard {
 public:
  ProgressBoard(const Plan& plan, StreamJob& job) : plan_(plan), job_(job) {}

  void NoteLoaded(const std::string& table, int64_t rows);
  void NoteCommits(const std::string& table, int64_t count, const CommitResult& last,
                   const Parcel& sum, absl::Duration took);

  /// `end` and `read` are the log's end and the follower's offset.
  void Show(const TrackedTables& tables, const Upstream& upstream, uint64_t end, uint64_t read);
  /// What was last shown, unless the file has that already.
  Status Store();

  LeftOut left_out;

 private:
  void NoteEnd(uint64_t end, uint64_t earliest);
  int64_t SecondsBehind(uint64_t offset) const;

  const Plan& plan_;
  StreamJob& job_;
  /// When the log was first seen to have reached each offset.
  std::deque<std::pair<uint64_t, absl::Time>> ends_;
  std::vector<StoredProgress> shown_;
  std::optional<std::vector<StoredProgress>> stored_;

  std::mutex mutex_;
  std::map<std::string, int64_t> loaded_;
};

}  // namespace cowl::mirror
