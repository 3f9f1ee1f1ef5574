#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "format/file_names.h"
#include "format/log_block.h"
#include "table/archived_files.h"
#include "table/table_schema.h"

namespace cowl {

struct DataFile : DataFileName {
  /// The write token of the marker that services/replaced_groups.h describes.
  static constexpr const char* kReplacedToken = "0-0-999998";
  bool marks_replaced() const { return write_token == kReplacedToken; }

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

/// Its entry in a compaction's plan.
Json CompactionOperation(const FileSlice& slice);

/// A table as of one instant. Thread-safe.
class Snapshot {
 public:
  /// `as_of` is as the user typed it; empty means the latest.
  static Result<std::shared_ptr<const Snapshot>> Load(std::shared_ptr<const TableStore> store,
                                                      std::string_view as_of = {});
  /// Another moment of the same listing of the timeline, read under `schema` if one is given.
  Result<std::shared_ptr<const Snapshot>> AsOf(std::string_view as_of,
                                               const TableSchema* schema = nullptr) const;

  /// The same, knowing the files of archived commits too, and so missing none that is lost.
  Result<std::shared_ptr<const Snapshot>> WithArchive() const;

  const TableStore& store() const { return *store_; }
  const std::shared_ptr<const TableStore>& shared_store() const { return store_; }
  const TableConfig& config() const { return config_; }
  const Timeline& timeline() const { return *timeline_; }
  const TableSchema& schema() const { return schema_; }
  /// An instant time, or empty for the latest.
  const std::string& as_of() const { return as_of_; }

  /// The completed writes that are part of it, oldest first; the archived ones only if it needs
  /// them.
  const std::vector<TimelineEntry>& commits() const { return commits_; }

  /// Whether its rows' record keys are of other columns than the table's key is now.
  bool HasEarlierKeys() const;

  /// Whether what was written at this time is part of the snapshot.
  bool IsVisible(std::string_view time) const;

  /// When the group was replaced, if it has been.
  std::optional<std::string> ReplacedAt(const GroupId& group) const;

  /// Whether a pending compaction or clustering is to rewrite it.
  bool IsPlanned(const GroupId& group) const { return planned_.contains(group); }

  /// With `unmarked`, every folder that holds data files, as a failed write's may be.
  Result<std::vector<std::string>> ListPartitions(bool unmarked = false) const;
  /// At least those that have slices. A running job gets them without listing.
  Result<std::vector<std::string>> Partitions() const;
  /// Fails if a file that a commit recorded is missing or has another size. With `names_damaged`,
  /// such a group is given without its files.
  Result<std::vector<FileSlice>> Slices(const std::string& partition,
                                        bool names_damaged = false) const;
  Result<std::vector<FileSlice>> AllSlices() const;

  /// Every version of every group, committed or not, by file id and then oldest first.
  using Groups = std::map<std::string, std::vector<DataFile>>;
  Result<Groups> ListGroups(const std::string& partition) const;
  Result<Groups> GroupsAmong(const std::string& partition,
                             const Result<std::vector<FileEntry>>& entries) const;
  /// A folder's entries, as of any listing of the whole table that it has made.
  Result<std::vector<FileEntry>> EntriesOf(const std::string& folder) const;
  /// As ListGroups, but only the files that are named for a time before `before`, and without
  /// sizes.
  Result<Groups> ListOldGroups(const std::string& partition, const std::string& before) const;
  /// At least the files of the groups' slices. A running job gets them without listing.
  Result<Groups> LiveGroups(const std::string& partition) const;
  /// A group's slice or, if `before` is given, the one that a compaction of that time merges.
  Result<FileSlice> SliceOf(const GroupId& group, std::vector<DataFile> files,
                            const std::string& before = {}) const;

  /// Whether cleaning or a rollback has since taken files that this snapshot needs. A listing made
  /// before the answer is complete if the answer is no.
  Result<bool> IsOvertaken(const Timeline& now) const;
  /// If it is, fails with the earliest instant still readable.
  Status CheckNotOvertaken() const;
  Result<std::shared_ptr<arrow::io::RandomAccessFile>> Open(const DataFile& file) const;
  /// Says that Open will follow.
  void Prefetch(const DataFile& file) const { store_->storage().Prefetch(file.path, file.size); }

 private:
  struct Recorded {
    const std::string* time;
    const WriteStat* stat;
  };

  /// Shared by the snapshots of one timeline, which it is later than.
  struct Listing {
    std::mutex mutex;
    std::optional<FileTree> tree;
    /// What the metadata table lists; empty if it is of no use.
    std::optional<FileTree> indexed;
    std::atomic<bool> wants_all = false;
    std::atomic<int> folders = 0;
  };

  Snapshot Unresolved() const;
  /// `archived` are the archived instants that it is to know of.
  Status Resolve(std::vector<TimelineEntry> archived);
  /// Null on local disk, and until a call `lists` it.
  Result<const FileTree*> Tree(bool lists) const;
  /// The same, by the metadata table.
  Result<const FileTree*> IndexedTree(bool reads) const;
  Result<std::vector<std::string>> IndexedOrListedPartitions() const;
  Result<Groups> IndexedOrListedGroups(const std::string& partition) const;
  Status FindPartitions(const std::string& folder, int depth, bool unmarked,
                        std::set<std::string>& found) const;
  bool IsReplaced(const GroupId& group, const std::vector<DataFile>& files) const;
  /// Gives an empty group for each that a commit has recorded, so that its loss is noticed.
  void AddRecordedGroups(const std::string& partition, Groups& groups) const;
  void AddRecordedPartitions(std::set<std::string>& partitions) const;
  std::vector<Recorded> RecordedOf(const GroupId& group) const;
  Status ReadArchivedFiles();
  Result<FileSlice> MakeSlice(const GroupId& group, const std::vector<DataFile>& files,
                              const std::vector<Recorded>& recorded) const;
  Status Verify(FileSlice& slice, const std::vector<Recorded>& recorded) const;

  static void SortVersions(std::vector<DataFile>& files);
  bool CanRememberFiles() const;
  /// Null unless what the job remembers under that name, with the commits since, is complete.
  std::shared_ptr<const LiveFiles> Recall(const std::string& name) const;
  void Remember(const std::string& name, Groups groups) const;
  void RememberFiles(const std::string& partition, const std::vector<FileSlice>& slices) const;

  Result<bool> MayBeCleaned() const;
  Result<std::vector<TimelineEntry>> NeededOfArchive() const;
  Status CheckNotCleaned() const;
  Result<bool> NeedsAny(const FilesByPartition& deleted) const;
  /// Empty if there is none after that time.
  Result<std::string> EarliestReadable(const std::string& after) const;
  Status MissingFile(const std::string& path, const std::string& time) const;

  std::shared_ptr<const TableStore> store_;
  TableConfig config_;
  std::shared_ptr<const Timeline> timeline_;
  std::shared_ptr<Listing> listing_ = std::make_shared<Listing>();
  std::string as_of_;
  /// Set while looking for the earliest readable instant, so that failing does not look again.
  bool probing_ = false;

  std::vector<TimelineEntry> commits_;
  TableSchema schema_;
  std::map<GroupId, std::string> replaced_;
  std::map<GroupId, Instant> planned_;
  std::shared_ptr<const ArchivedFiles> archived_files_;
  /// By partition and file id.
  std::map<std::string, std::map<std::string, std::vector<Recorded>>> recorded_;
};

}  // namespace cowl
