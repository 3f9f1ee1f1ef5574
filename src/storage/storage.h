#pragma once

#include <functional>
#include <map>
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
  /// On disk a claim has this mark, since a power cut may leave it as empty as Java's lock.
  bool is_executable = false;
};

/// The entries of each folder, by its path from the root.
using FileTree = std::map<std::string, std::vector<FileEntry>>;

struct VersionedContent {
  std::string content;
  std::string version;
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

  /// What the file holds.
  std::string content;
};

/// What a table needs of a file system. Nothing is renamed or appended to, since object stores
/// cannot. Errors name their path. Calls that create a file make its folders. Thread-safe.
class Storage {
 public:
  enum Kind { kDisk, kHdfs, kObjectStore };

  virtual ~Storage() = default;
  virtual Kind kind() const = 0;

  /// Sorted by name; empty if the folder is missing.
  virtual Result<std::vector<FileEntry>> List(const std::string& folder) = 0;
  /// The same, for less.
  virtual Result<std::vector<std::string>> ListNames(const std::string& folder) = 0;
  /// All that is under a table's folder. What is in its `.hoodie` may be left out.
  virtual Result<FileTree> ListTree(const std::string& folder);
  virtual Result<std::optional<FileEntry>> Stat(const std::string& path) = 0;
  virtual Result<std::shared_ptr<arrow::io::RandomAccessFile>> Open(const std::string& path) = 0;
  /// The same for a file whose first `size` bytes never change, and may so come from a cache. A
  /// size of 0 is unknown.
  virtual Result<std::shared_ptr<arrow::io::RandomAccessFile>> OpenData(const std::string& path,
                                                                        int64_t size);
  /// Says that OpenData will follow.
  virtual void Prefetch(const std::string& /*path*/, int64_t /*size*/) {}
  virtual Result<std::string> Read(const std::string& path);
  virtual Result<std::optional<std::string>> ReadIfPresent(const std::string& path);

  /// A new file. Closing makes its content durable, and SyncFolder its name.
  virtual Result<std::shared_ptr<arrow::io::OutputStream>> Create(const std::string& path) = 0;
  /// An empty file, with no promise of durability.
  virtual Status Touch(const std::string& path) = 0;
  /// The file appears whole and durable, or not at all. False if it was already there.
  virtual Result<bool> CreateIfAbsent(const std::string& path, std::string_view content) = 0;

  /// The same, whatever was there.
  virtual Status Replace(const std::string& path, std::string_view content) = 0;
  /// The same, and only the file's owner may read it. In an object store, the bucket decides that.
  virtual Status ReplacePrivately(const std::string& path, std::string_view content) {
    return Replace(path, content);
  }
  /// These two are for object stores. False if the file has changed since that version.
  virtual Result<bool> ReplaceIfMatch(const std::string& path, std::string_view content,
                                      const std::string& version);
  virtual Result<std::optional<VersionedContent>> ReadVersion(const std::string& path);

  virtual Status MakeFolder(const std::string& folder) = 0;
  virtual Status SyncFolder(const std::string& folder) = 0;

  /// Deleting what is missing succeeds, as does DeleteIfEmpty on a folder that is not. It is
  /// durable after SyncFolder.
  virtual Status Delete(const std::string& path) = 0;
  virtual Status DeleteIfHolds(const std::string& path, const std::string& content);
  virtual Status DeleteIfEmpty(const std::string& folder) = 0;
  virtual Status DeleteTree(const std::string& folder) = 0;

  /// Null if another thread or process of this host holds the lock on `folder`.
  virtual Result<std::unique_ptr<StorageLock>> TryLock(const std::string& folder) = 0;
  /// The id of the process that holds it, or 0 if that cannot be told.
  virtual int HolderOf(const std::string& /*folder*/) { return 0; }

  /// Makes a file that appears whole, though not durably. Null if it was already there.
  virtual Result<std::unique_ptr<FileClaim>> Claim(const std::string& path,
                                                   const std::string& host) = 0;
  /// Whether the claim that wrote `content` lasts. Unset if it was not made on this host.
  virtual Result<std::optional<bool>> IsClaimed(const std::string& path, const std::string& content,
                                                const std::string& host) = 0;

  /// Calls `work`, which is to make requests, for 0 to `count` - 1: several at once if that pays.
  virtual Status Each(size_t count, const std::function<Status(size_t)>& work);
};

/// While it lives, CreateIfAbsent and Replace on this thread take effect only if `check` passes,
/// and no request is sent again unless it does. Where a file is first made as a draft, the check
/// comes after that, so whoever next takes the lease can stop the write by deleting the draft.
class LeaseGuard {
 public:
  explicit LeaseGuard(std::function<Status()> check);
  ~LeaseGuard();
  LeaseGuard(const LeaseGuard&) = delete;
  LeaseGuard& operator=(const LeaseGuard&) = delete;

  static Status Check();

 private:
  std::function<Status()> outer_;
};

/// What a process leaves beside a file if it dies in CreateIfAbsent or Claim.
inline bool IsDraftName(std::string_view name) {
  return name.starts_with('.') && name.ends_with(".cowl.tmp");
}

/// Java's listings pass over a name of this form.
std::string DraftBeside(const std::string& path, const std::string& number);

/// The parts of a URI: `scheme://authority/key`.
std::string_view AuthorityOf(std::string_view uri);
std::string_view KeyOf(std::string_view uri);

/// Joins with a slash, unless either side is empty.
std::string JoinPath(std::string_view folder, std::string_view name);
/// Empty for the root of a URI, and for a bare name.
std::string ParentPath(std::string_view path);

}  // namespace cowl
