#pragma once

#include <deque>

#include "cdc/captured_table.h"
#include "mirror/config.h"

namespace cowl::mirror {

/// One table of the status file.
struct StoredProgress : StreamStatus::TableProgress {
  bool operator==(const StoredProgress&) const = default;
  /// Whether it comes closer to its source while its mirror runs.
  bool is_moving() const {
    return phase == "waiting" || phase == "snapshot" || phase == "streaming" || phase == "mending";
  }

  /// The table has all changes before this offset.
  uint64_t reached = 0;
  /// As in AuditRecord.
  ChunkBound audit_cursor;
};

Result<std::vector<StoredProgress>> ReadProgress(const MirrorStateDir& state_dir);
Status WriteProgress(const MirrorStateDir& state_dir, const std::vector<StoredProgress>& tables);
/// Gives the status file's tables the lag that those have.
Status StoreLag(const MirrorStateDir& state_dir,
                const std::vector<StreamStatus::TableProgress>& tables);
/// The named table's progress, which has no phase if the table is not among them.
StoredProgress ProgressOf(const std::vector<StoredProgress>& tables, const std::string& name);

/// Tells the job, and the lake's status file, how each table is doing. It is for the job's thread.
class ProgressBoard {
 public:
  ProgressBoard(const MirrorConfig& mirror, StreamJob& job) : mirror_(mirror), job_(job) {}

  /// Reads what the last run has stored.
  Status Load();
  AuditRecord AuditOf(const std::string& table) const;

  /// `end` is the offset of the log's end.
  void Show(const CapturedTables& tables, const LeftOut& left_out, const Database& database,
            uint64_t end);
  /// Writes what was last shown, unless the file has that already.
  Status Store();

 private:
  void NoteEnd(uint64_t end, uint64_t earliest);
  int64_t SecondsBehind(uint64_t offset) const;
  std::string PhaseOf(const CapturedTable& table) const;

  const MirrorConfig& mirror_;
  StreamJob& job_;
  /// When the log was first seen to have reached each offset.
  std::deque<std::pair<uint64_t, absl::Time>> ends_;
  std::vector<StoredProgress> earlier_;
  std::vector<StoredProgress> shown_;
  std::optional<std::vector<StoredProgress>> stored_;
};

}  // namespace cowl::mirror
