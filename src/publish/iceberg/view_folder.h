#pragma once

#include "table/locked_table.h"

// A table's `metadata` folder. Beside Iceberg's `vN.metadata.json` and `version-hint.text`, each of
// the view's files is named `cowl-N-<random>.<kind>` for the version that wrote it. No name ends in
// `.parquet`, so that a reader which goes by that finds only the table's base files.
namespace cowl::iceberg {

/// Whether the table's properties say that it has a view.
bool HasView(const TableConfig& config);

/// The view's latest metadata file.
struct ViewVersion {
  /// Refuses a folder that holds another program's Iceberg table.
  static Result<ViewVersion> Read(const TableStore& store);

  /// 0 if there is none.
  int64_t number = 0;
  std::string path;
  /// Null if there is none, or if it is damaged.
  Json metadata;
};

/// The table property that names the file of what Cowl remembers of a version.
constexpr const char* kStateProperty = "cowl.state";
/// These two are in a snapshot's summary: the latest Hudi commit that it shows, and the time from
/// which on it needs the files that commits supersede.
constexpr const char* kShownInstant = "hudi.instant";
constexpr const char* kNeededSince = "hudi.needed-since";

/// Files that were superseded at this time or later are needed by a snapshot of the view. It is
/// later than any instant if there is no view.
Result<std::string> NeededSince(const Snapshot& snapshot);

/// Reads a file that NewFiles::PutState wrote.
Result<Json> ReadState(const TableStore& store, const std::string& name);

/// The files of one try at a version. They are deleted with it, unless it has been published.
/// Thread-safe.
class NewFiles {
 public:
  NewFiles(const TableStore& store, int64_t version) : store_(store), version_(version) {}
  ~NewFiles();

  /// The path for another file, which is then counted among them.
  std::string AddPath(std::string_view kind);
  /// These two give the file's path.
  Result<std::string> Put(std::string_view kind, std::string_view content);
  Result<std::string> PutState(const Json& state);

  /// Makes the metadata the view's next version. It is a conflict if another has come first.
  Status Publish(LockedTable& table, const Json& metadata);

 private:
  const TableStore& store_;
  const int64_t version_;
  std::mutex mutex_;
  std::vector<std::string> paths_;
};

/// The name of one of the view's own files, or empty for any other path.
std::string OwnNameOf(const std::string& path);

/// Makes `version-hint.text` name the latest version, which a kill may have kept it from.
Status MendHint(const std::shared_ptr<const TableStore>& store, int64_t version);

/// Deletes the files of versions up to `latest` but those that are `kept`, and the metadata files
/// before `earliest`.
Status Sweep(const TableStore& store, int64_t earliest, int64_t latest,
             const std::set<std::string>& kept);

/// Records in the table's properties that it has a view; or deletes the view, and that record.
Status SetHasView(const std::shared_ptr<const TableStore>& store, bool has_view);

}  // namespace cowl::iceberg
