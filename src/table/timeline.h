#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "table/table_store.h"

namespace cowl {

/// An instant with what it wrote. `metadata` is null unless it is a completed write.
struct TimelineEntry {
  Instant instant;
  std::shared_ptr<const CommitMetadata> metadata;

  bool is_pending() const { return instant.state != InstantState::kCompleted; }
};

/// A partition and a file id.
using GroupId = std::pair<std::string, std::string>;

/// Bare file names by partition.
using FilesByPartition = std::map<std::string, std::vector<std::string>>;

/// Whether the action writes data files: a commit of any kind, or a plan that becomes one.
bool IsWrite(const Instant& instant);

struct CleanPlan {
  /// Empty if the policy has none.
  std::string earliest_retained;
  std::string last_commit;
  std::string policy;
  FilesByPartition files;
};

/// The timeline at one moment. Thread-safe.
class Timeline {
 public:
  static Result<std::shared_ptr<const Timeline>> Load(
      const std::shared_ptr<const TableStore>& store, const TableConfig& config);

  /// For the table's metadata table: one listing, and commits with empty metadata.
  static Result<std::shared_ptr<const Timeline>> LoadNames(
      const std::shared_ptr<const TableStore>& store, const TableConfig& config);

  absl::TimeZone zone() const;
  /// The active instants, each in its furthest state, by requested time.
  const std::vector<TimelineEntry>& entries() const { return entries_; }
  /// The greatest requested or completion time.
  const std::string& latest_time() const { return latest_time_; }
  /// Writes before this time are archived. Empty if there has been none.
  const std::string& first_write() const { return first_write_; }
  /// Half-made files in the timeline's folder, by name.
  const std::vector<std::string>& drafts() const { return drafts_; }

  /// Why each commit could not be read, by time. Empty unless the store tolerates damage.
  const std::map<std::string, Status>& damaged() const { return damaged_; }
  /// False only if the first active write is known to be the table's first.
  bool MayHaveArchive() const;

  /// Adds what lets readers notice a lost commit, and place this one in real time.
  void Link(const std::string& time, Properties& extra) const;
  /// The instant time that stands for a time of day. They differ once a wrong clock has put the
  /// timeline ahead.
  Result<std::string> InstantTimeAt(const std::string& time_of_day) const;

  const std::set<std::string>& savepoints() const { return savepoints_; }

  /// The active write of this time, or null.
  const TimelineEntry* FindWrite(std::string_view time) const;
  /// Whether files and blocks of this time count: it is completed, or old enough to be archived.
  bool IsCommitted(std::string_view time) const;
  /// Whether a rollback or restore of it has begun, from when on it counts as pending.
  bool IsBeingUndone(std::string_view time) const { return undoing_.contains(time); }
  /// Of a committed write. Its requested time stands in where none is recorded.
  Result<std::string> CompletionTime(const std::string& time) const;

  /// The archived instants with their metadata, read on first use.
  Result<const std::vector<TimelineEntry>*> Archived() const;

  /// The archived writes before the active ones and up to `until`, as ReadArchivedWritesUntil gives
  /// them.
  Result<std::vector<TimelineEntry>> LatestArchivedWrites(
      const std::string& until, const std::function<bool(const CommitMetadata&)>& is_enough) const;

  /// The file groups in the plans of pending compactions and clusterings.
  Result<std::map<GroupId, Instant>> ReadPlannedGroups() const;

  /// An instant's files, from requested to completed.
  std::vector<Instant> FilesOf(const Instant& instant) const;
  std::string PathOf(const Instant& file) const;
  /// The content of one of an instant's Avro files.
  Result<Json> ReadAvro(const Instant& file) const;
  /// The content of its requested file; null if that is empty or gone.
  Result<Json> ReadPlan(const Instant& instant) const;
  Result<CleanPlan> ReadCleanPlan(const Instant& clean) const;
  /// Null if there is none.
  const TimelineEntry* LatestClean() const;
  /// Empty if there is none.
  Result<CleanPlan> ReadLatestCleanPlan() const;

 private:
  Status Read(const std::vector<std::string>& names);
  void NoteFiles(const std::vector<std::string>& names);
  Status HideUndone();
  Status FollowLinks();
  Status NoteAbsent(const std::string& time, const Instant& successor);
  /// Fails with `cause`, unless the store tolerates damage.
  Status NoteDamage(const std::string& time, const Status& cause);

  std::shared_ptr<const TableStore> store_;
  TableConfig config_;
  /// By time and, unless it is a write, action.
  std::map<std::pair<std::string, std::string>, std::vector<Instant>> files_;
  std::vector<std::string> drafts_;
  std::set<std::string> savepoints_;
  std::vector<TimelineEntry> entries_;
  std::set<std::string, std::less<>> undoing_;
  std::map<std::string, Status> damaged_;
  std::string latest_time_;
  std::string first_write_;

  mutable std::mutex mutex_;
  mutable std::optional<std::vector<TimelineEntry>> archived_;
};

}  // namespace cowl
