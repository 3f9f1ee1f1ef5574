#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "cowl/instant.h"
#include "format/commit_metadata.h"
#include "storage/location.h"
#include "table/config.h"
#include "table/upkeep_health.h"

namespace cowl {

constexpr const char* kPropertiesFile = ".hoodie/hoodie.properties";
constexpr const char* kPropertiesBackup = ".hoodie/hoodie.properties.backup";

struct ArchivedFiles;
struct LiveFiles;

/// A table's comment, and its columns' by their names.
struct TableComments {
  bool operator==(const TableComments&) const = default;

  std::string table;
  std::map<std::string, std::string> columns;
};

/// A job that commits to a table again and again. The layers above derive from it, to hold what
/// they keep between its commits.
class TableJob {
 public:
  virtual ~TableJob() = default;
};

/// Where a table lives and how the caller wants it handled. Thread-safe.
class TableStore {
 public:
  /// Touches no storage. A trailing glob, as Spark once needed, is dropped from the path.
  static Result<std::shared_ptr<TableStore>> Make(std::string_view path,
                                                  const TableOptions& options);

  /// The same table, for checking and repairing: a commit that cannot be read counts as empty.
  std::shared_ptr<const TableStore> ToleratingDamage() const;
  bool tolerates_damage() const { return tolerates_damage_; }

  const std::string& path() const { return path_; }
  /// For opening it again.
  const std::string& address() const { return address_; }
  const HadoopConfig& hadoop() const { return hadoop_; }
  std::string PathOf(std::string_view relative) const { return JoinPath(path_, relative); }
  Storage& storage() const { return *storage_; }
  Context& context() const { return runtime_->context(); }
  const std::shared_ptr<Runtime>& runtime() const { return runtime_; }
  const Properties& options() const { return options_; }

  Result<bool> Exists() const;
  /// Reads them afresh, since another writer may upgrade the table at any time.
  Result<Properties> ReadProperties() const;
  Result<TableConfig> ReadConfig() const;
  /// By Hudi's protocol, under which readers always find one whole version. Needs the table's lock.
  Status ReplaceProperties(Properties properties) const;
  /// Ends a replacement that its writer died in. Needs the table's lock.
  Status RepairProperties() const;

  /// Completed instants never change, so each is parsed once while it is active.
  Result<std::shared_ptr<const CommitMetadata>> ReadCommit(const Instant& instant,
                                                           const std::string& path) const;
  bool HasReadCommit(const Instant& instant) const;
  void ForgetCommitsBefore(const std::string& time) const;
  /// Completion times are kept for longer, which spares most visits to the archive.
  std::optional<std::string> KnownCompletion(const std::string& time) const;
  void RememberCompletion(const std::string& time, std::string completion) const;

  /// Null if there are none. They are forgotten with the commits before `until`.
  std::shared_ptr<const LiveFiles> KnownFiles(const std::string& partition) const;
  void RememberFiles(const std::string& partition, const std::string& until,
                     std::shared_ptr<const LiveFiles> files) const;

  /// Null unless they were read for a timeline that began there.
  std::shared_ptr<const ArchivedFiles> KnownArchivedFiles(const std::string& first_write) const;
  void RememberArchivedFiles(const std::string& first_write,
                             std::shared_ptr<const ArchivedFiles> files) const;

  bool IsKnownToLackDeletes(const std::string& log_path) const;
  void RememberLackOfDeletes(const std::string& log_path) const;

  /// Gives the number of buckets that the stored keys have shown, in place of the option.
  void InferBuckets(int count) const { inferred_buckets_ = count; }
  /// 0 unless InferBuckets has been called.
  int inferred_buckets() const { return inferred_buckets_; }

  /// The job counts as running until it is destroyed. Refuses a second one.
  Status AttachJob(const std::shared_ptr<TableJob>& job) const;
  /// Null unless a job is running. Only then is it worth remembering what a commit has learned.
  std::shared_ptr<TableJob> job() const;
  bool has_job() const;

  /// Those of its source, for a metastore. Returns whether they differ from the last.
  bool SetComments(const TableComments& comments) const;
  std::optional<TableComments> comments() const;

  UpkeepHealth& health() const { return health_; }

  /// The table's configuration as it was on opening.
  TableConfig opened;

 private:
  std::string path_;
  std::string address_;
  HadoopConfig hadoop_;
  std::shared_ptr<Storage> storage_;
  std::shared_ptr<Runtime> runtime_;
  Properties options_;
  bool tolerates_damage_ = false;

  mutable std::atomic<int> inferred_buckets_ = 0;
  mutable UpkeepHealth health_;

  mutable std::mutex mutex_;
  mutable std::weak_ptr<TableJob> job_;
  mutable std::optional<TableComments> comments_;
  mutable std::map<std::string, std::shared_ptr<const CommitMetadata>> commits_;
  mutable std::map<std::string, std::string> completions_;
  mutable std::set<std::string> logs_without_deletes_;
  mutable std::pair<std::string, std::shared_ptr<const ArchivedFiles>> archived_files_;
  mutable std::map<std::string, std::pair<std::string, std::shared_ptr<const LiveFiles>>> files_;
};

}  // namespace cowl
