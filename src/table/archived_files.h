#pragma once

#include "table/timeline.h"

namespace cowl {

constexpr const char* kArchivedFilesFile = ".hoodie/cowl/archived-files";

/// What the archived commits have left live, so that a loss is noticed without reading the archive.
/// Each archival replaces it. Its size follows the table's files, and not its age.
struct ArchivedFiles {
  struct File {
    /// The commit that wrote it.
    std::string time;
    /// Only the name, and the bytes that were written.
    WriteStat stat;
  };
  struct Group {
    std::vector<File> files;
    /// Set instead, until cleaning has taken the group's files.
    std::string replaced_at;
  };

  /// Empty if there is none, or if another engine has archived commits that it does not cover,
  /// since those may have removed files rightly. Fails if it is damaged.
  static Result<ArchivedFiles> Read(const TableStore& store, const std::string& first_write);
  Status Write(const TableStore& store) const;

  void Add(const std::string& time, const WriteStat& stat);
  /// Commits must be given oldest first.
  void Apply(const TimelineEntry& commit);
  /// Null if it has no such group.
  const Group* Find(const GroupId& group) const;

  /// It covers the commits before this time. Empty if it covers none.
  std::string until;
  /// By partition and file id.
  std::map<std::string, std::map<std::string, Group>> groups;
  /// The latest writes that were rolled back. A writer that was paused may yet add files of theirs.
  std::set<std::string> undone;
};

}  // namespace cowl
