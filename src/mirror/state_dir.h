#pragma once

#include "catalog/lake_manifest.h"
#include "format/json.h"
#include "format/properties.h"
#include "mirror/hiding.h"
#include "storage/lease.h"
#include "storage/location.h"

namespace cowl::mirror {

/// How the mirror last ran, for the commands that work beside it. It has no secret.
struct Settings {
  std::string tables;
  /// The pipeline file's patterns of tables.
  std::string patterns;
  bool has_config = false;
  /// Its first tables have their positions, or wait for their snapshots.
  bool has_started = false;
  bool owns_publication = true;
  bool is_lenient = false;
  std::vector<std::string> text_columns;
  Properties source_options;
  Hiding hiding;
  /// The folders that it has ever been given for its rejects.
  std::set<std::string> reject_paths;
  /// A mirror keeps the defaults of the release that made it. The first's have `lenient` for a
  /// pipeline file, text for open decimals and money, no shard in a key, and no column that grows.
  int edition = 1;
};

/// A table that has no changes is not committed to, so this says how far such a table has come.
struct MirrorCheckpoint {
  Settings settings;
  /// Each table's EntryOf, by the table's name.
  Json tables = Json::object();
};

/// A mirror's own folder in a lake. Thread-safe.
class MirrorStateDir {
 public:
  /// A request's file, by the table that is to be read anew.
  using Requests = std::multimap<std::string, std::string>;

  MirrorStateDir() = default;
  MirrorStateDir(Location lake, std::string name, Context& context)
      : lake_(std::move(lake)), name_(std::move(name)), context_(&context) {}

  const Location& lake() const { return lake_; }
  /// The URL's scheme and database.
  const std::string& name() const { return name_; }

  /// Unset if no mirror has run.
  Result<std::optional<MirrorCheckpoint>> ReadCheckpoint() const;
  Status WriteCheckpoint(const MirrorCheckpoint& checkpoint) const;

  /// Null if there is none.
  Result<Json> ReadStatus() const { return ReadJson("status.json"); }
  Status WriteStatus(const Json& status) const { return WriteJson("status.json", status); }
  /// Null if there is no such file.
  Result<Json> ReadJson(std::string_view file) const;
  Status WriteJson(std::string_view file, const Json& json) const;

  /// For whatever moves the tables' positions. A conflict if another process keeps it.
  Result<std::unique_ptr<Lease>> Lock() const;
  /// Says that the lock's holder follows the log.
  Result<std::unique_ptr<Lease>> MarkRunning() const;
  Result<bool> IsRunning() const;

  Result<std::string> RequestResync(const std::string& table) const;
  Result<Requests> ListRequests() const;
  Status RemoveRequest(const std::string& file) const;

 private:
  std::string PathOf(std::string_view file) const;

  Location lake_;
  std::string name_;
  Context* context_ = nullptr;
};

}  // namespace cowl::mirror
