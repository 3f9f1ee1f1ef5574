#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "table/table_store.h"

namespace cowl {

/// An instant with what it wrote. `metadata` is null unless it is a completed write.
struct TimelineEntry {
  Instant instant;
  std::shared_ptr<const CommitMetadata> metadata;
};

/// A partition and a file id.
using GroupId = std::pair<std::string, std::string>;

/// Whether the action writes data files: a commit of any kind, or a plan that becomes one.
bool IsWrite(const Instant& instant);

/// The timeline as one listing found it. Thread-safe.
class Timeline {
 public:
  static Result<std::shared_ptr<const Timeline>> Load(std::shared_ptr<const TableStore> store,
                                                      const TableConfig& config);

  absl::TimeZone zone() const;
  /// The active instants, each in its furthest state, by requested time.
  const std::vector<TimelineEntry>& entries() const { return entries_; }
  /// The greatest requested or completion time.
  const std::string& latest_time() const { return latest_time_; }

  /// The active write of this time, or null.
  const TimelineEntry* FindWrite(std::string_view time) const;
  /// Whether files and blocks of this time count: it is completed, or old enough to be archived.
  bool IsCommitted(std::string_view time) const;
  /// Of a committed write. Its requested time stands in where none is recorded.
  Result<std::string> CompletionTime(const std::string& time) const;

  /// The archived instants, read on first use. Their metadata is read only if asked for.
  Result<const std::vector<TimelineEntry>*> Archived(bool with_metadata) const;

  /// The file groups in the plans of pending compactions and clusterings.
  Result<std::map<GroupId, Instant>> ReadPlannedGroups() const;

  /// The content of one of an instant's Avro files.
  Result<Json> ReadAvro(const Instant& instant) const;

 private:
  std::shared_ptr<const TableStore> store_;
  TableConfig config_;
  std::vector<TimelineEntry> entries_;
  std::string latest_time_;
  std::string first_write_;

  mutable std::mutex mutex_;
  mutable std::optional<std::vector<TimelineEntry>> archived_[2];
};

}  // namespace cowl
