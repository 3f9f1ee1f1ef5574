#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/time/time.h>
#include <arrow/io/type_fwd.h>

#include "base/status.h"

namespace cowl {

struct FileEntry {
  std::string name;
  int64_t size = 0;
  bool is_directory = false;
  absl::Time modified;
};

/// Held until destroyed, or until its process dies.
class StorageLock {
 public:
  virtual ~StorageLock() = default;
};

/// A file that this host can tell to be in use, until this is destroyed or its process dies.
class FileClaim {
 public:
  virtual ~FileClaim() = default;
  /// Sets the file's time to now.
  virtual void Renew() = 0;
};

/// What a table needs of a file system. Nothing is renamed or appended to, since object stores
/// cannot. Errors name their path. Calls that create a file make its folders. Thread-safe.
class Storage {
 public:
  virtual ~Storage() = default;

  /// Sorted by name; empty if the folder is missing.
  virtual Result<std::vector<FileEntry>> List(const std::string& folder) = 0;
  /// The same, for less.
  virtual Result<std::vector<std::string>> ListNames(const std::string& folder) = 0;
  virtual Result<std::optional<FileEntry>> Stat(const std::string& path) = 0;
  virtual Result<std::shared_ptr<arrow::io::RandomAccessFile>> Open(const std::string& path) = 0;

  /// A new file. Closing makes its content durable, and SyncFolder its name.
  virtual Result<std::shared_ptr<arrow::io::OutputStream>> Create(const std::string& path) = 0;
  /// An empty file, with no promise of durability.
  virtual Status Touch(const std::string& path) = 0;
  /// The file appears whole and durable, or not at all. False if it was already there.
  virtual Result<bool> CreateIfAbsent(const std::string& path, std::string_view content) = 0;

  /// The same, whatever was there.
  virtual Status Replace(const std::string& path, std::string_view content) = 0;
  virtual Status MakeFolder(const std::string& folder) = 0;
  virtual Status SyncFolder(const std::string& folder) = 0;

  /// Deleting what is missing succeeds, as does DeleteIfEmpty on a folder that is not. It is
  /// durable after SyncFolder.
  virtual Status Delete(const std::string& path) = 0;
  virtual Status DeleteIfEmpty(const std::string& folder) = 0;
  virtual Status DeleteTree(const std::string& folder) = 0;

  /// Waits until no other thread or process holds the lock on `folder`.
  virtual Result<std::unique_ptr<StorageLock>> Lock(const std::string& folder) = 0;

  /// Makes a file that appears whole, though not durably. Null if it was already there.
  virtual Result<std::unique_ptr<FileClaim>> Claim(const std::string& path,
                                                   std::string_view content) = 0;
  virtual Result<bool> IsClaimed(const std::string& path) = 0;

  Result<std::string> Read(const std::string& path);
  Result<std::optional<std::string>> ReadIfPresent(const std::string& path);
};

/// What a process leaves beside a file if it dies in CreateIfAbsent or Claim.
inline bool IsDraftName(std::string_view name) {
  return name.starts_with('.') && name.ends_with(".cowl.tmp");
}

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
