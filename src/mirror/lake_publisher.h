#pragma once

#include "cdc/captured_table.h"
#include "mirror/config.h"

namespace cowl::mirror {

/// Keeps the files by which `cowl sql --catalog` reads a lake up to date. It is for the job's
/// thread.
class LakePublisher {
 public:
  explicit LakePublisher(const MirrorConfig& mirror) : mirror_(mirror) {}

  /// As CapturePolicy::NoteTransaction.
  Status NoteTransaction(const CapturedTables& tables, const std::set<std::string>& in_step);
  /// Asks the database about once a minute, and when it has other tables.
  Status NoteComments(Database& database, const Groups& groups);
  /// Gives the latest comments to the tables' Hive sync.
  void ShareComments(const CapturedTables& tables) const;

 private:
  /// Writes the file, unless it is known to hold that.
  Status Load(const char* file, Json& stored) const;
  Status Store(const char* file, Json tables, Json& stored) const;

  const MirrorConfig& mirror_;
  Json manifest_;
  Json comments_;
  Groups commented_;
  absl::Time next_comments_;
};

}  // namespace cowl::mirror
