#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "format/file_names.h"
#include "format/log_block.h"
#include "table/table_schema.h"

namespace cowl {

struct DataFile : DataFileName {
  /// The full path.
  std::string path;
  int64_t size = 0;
  /// As its commits record them, or 0 once those are archived.
  int64_t rows = 0;
  /// The parts of a log file that its commits record having written.
  std::vector<ByteRange> committed;
};

/// What a file group holds in a snapshot: at most one base file, and the logs that follow it.
struct FileSlice {
  std::string partition;
  std::string file_id;
  std::optional<DataFile> base;
  std::vector<DataFile> logs;

  /// A compaction or clustering that is to rewrite it.
  std::optional<Instant> planned;

  /// Before version 8: the instant that a new log file is named with, and its last version.
  std::string log_instant;
  int last_log_version = 0;

  int64_t bytes() const;
  int64_t EstimateRows() const;
  /// How many tasks share the work of reading it.
  int Parts() const;
};

/// A table as of one instant. Thread-safe.
class Snapshot {
 public:
  /// `as_of` is as the user typed it; empty means the latest.
  static Result<std::shared_ptr<const Snapshot>> Load(std::shared_ptr<const TableStore> store,
                                                      std::string_view as_of = {});
  /// Another moment of the same listing of the timeline, read under `schema` if one is given.
  Result<std::shared_ptr<const Snapshot>> AsOf(std::string_view as_of,
                                               const TableSchema* schema = nullptr) const;

  const TableStore& store() const { return *store_; }
  const std::shared_ptr<const TableStore>& shared_store() const { return store_; }
  const TableConfig& config() const { return config_; }
  const Timeline& timeline() const { return *timeline_; }
  const TableSchema& schema() const { return schema_; }
  /// An instant time, or empty for the latest.
  const std::string& as_of() const { return as_of_; }

  /// Whether what was written at this time is part of the snapshot.
  bool IsVisible(std::string_view time) const;

  Result<std::vector<std::string>> Partitions() const;
  /// Fails if a file that a commit recorded is missing or has another size.
  Result<std::vector<FileSlice>> Slices(const std::string& partition) const;
  Result<std::vector<FileSlice>> AllSlices() const;

 private:
  struct Recorded {
    const std::string* time;
    const WriteStat* stat;
  };

  Status Resolve();
  Status CheckNotCleaned() const;
  Status FindPartitions(const std::string& folder, int depth, std::set<std::string>& found) const;
  Result<FileSlice> MakeSlice(const std::string& partition, std::vector<DataFile> files) const;
  Status Verify(FileSlice& slice, const std::vector<Recorded>& recorded) const;
  Status MissingFile(const std::string& path, const std::string& time) const;

  std::shared_ptr<const TableStore> store_;
  TableConfig config_;
  std::shared_ptr<const Timeline> timeline_;
  std::string as_of_;
  /// Set while looking for the earliest readable instant, so that failing does not look again.
  bool probing_ = false;

  std::vector<TimelineEntry> commits_;
  TableSchema schema_;
  std::set<GroupId> replaced_;
  std::map<GroupId, Instant> planned_;
  /// By partition and file id.
  std::map<std::string, std::map<std::string, std::vector<Recorded>>> recorded_;
};

}  // namespace cowl
