#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/io/type_fwd.h>

#include "base/status.h"

namespace cowl {

struct FileEntry {
  std::string name;
  int64_t size = 0;
  bool is_directory = false;
};

/// Held until destroyed, or until its process dies.
class StorageLock {
 public:
  virtual ~StorageLock() = default;
};

/// What a table needs of a file system. Nothing is renamed or appended to, since object stores
/// cannot. Errors name their path. Calls that create a file make its folders. Thread-safe.
class Storage {
 public:
  virtual ~Storage() = default;

  /// Sorted by name; empty if the folder is missing.
  virtual Result<std::vector<FileEntry>> List(const std::string& folder) = 0;
  virtual Result<std::optional<FileEntry>> Stat(const std::string& path) = 0;
  virtual Result<std::shared_ptr<arrow::io::RandomAccessFile>> Open(const std::string& path) = 0;

  /// A new file. Closing makes its content durable, and SyncFolder its name.
  virtual Result<std::shared_ptr<arrow::io::OutputStream>> Create(const std::string& path) = 0;
  /// An empty file, with no promise of durability.
  virtual Status Touch(const std::string& path) = 0;
  /// The file appears whole and durable, or not at all. False if it was already there.
  virtual Result<bool> CreateIfAbsent(const std::string& path, std::string_view content) = 0;

  virtual Status MakeFolder(const std::string& folder) = 0;
  virtual Status SyncFolder(const std::string& folder) = 0;

  /// Deleting what is missing succeeds, as does DeleteIfEmpty on a folder that is not.
  virtual Status Delete(const std::string& path) = 0;
  virtual Status DeleteIfEmpty(const std::string& folder) = 0;
  virtual Status DeleteTree(const std::string& folder) = 0;

  /// Waits until no other thread or process holds the lock on `folder`.
  virtual Result<std::unique_ptr<StorageLock>> Lock(const std::string& folder) = 0;

  Result<std::string> Read(const std::string& path);
};

struct Location {
  std::shared_ptr<Storage> storage;
  /// Absolute, with no trailing slash.
  std::string path;
};

/// Takes a path or a `file:` URI.
Result<Location> Locate(std::string_view path);

/// Joins with a slash, unless either side is empty.
std::string JoinPath(std::string_view folder, std::string_view name);
std::string ParentPath(std::string_view path);

}  // namespace cowl
