#include "storage/local_storage.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <mutex>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <arrow/buffer.h>
#include <arrow/io/file.h>

#include "base/descriptor.h"
#include "storage/presence.h"

namespace cowl {
namespace {

// A folder that is held open, for its flock.
struct FolderLock : StorageLock, Descriptor {
  using Descriptor::Descriptor;
};

class DurableFile : public arrow::io::OutputStream {
 public:
  DurableFile(int fd, std::string path) : file_(fd), path_(std::move(path)) {}

  using OutputStream::Write;
  Status Write(const void* data, int64_t size) override {
    const std::string_view bytes(static_cast<const char*>(data), size);
    ARROW_RETURN_NOT_OK(WriteAt(file_.fd, bytes, size_, path_));
    size_ += size;
    // Starts the disk early, so that little is left to wait for on closing.
    if (size_ - flushed_ >= kFlushBytes) {
      sync_file_range(file_.fd, flushed_, size_ - flushed_, SYNC_FILE_RANGE_WRITE);
      flushed_ = size_;
    }
    return Status::OK();
  }

  Status Close() override {
    const Descriptor file(std::exchange(file_.fd, -1));
    return file.fd < 0 || fsync(file.fd) == 0 ? Status::OK() : SystemFailure("write", path_);
  }

  bool closed() const override { return file_.fd < 0; }
  Result<int64_t> Tell() const override { return size_; }

 private:
  static constexpr int64_t kFlushBytes = 2 << 20;
  Descriptor file_;
  std::string path_;
  int64_t size_ = 0;
  int64_t flushed_ = 0;
};

class HeldFile : public FileClaim {
 public:
  explicit HeldFile(int fd) : file(fd) {}
  void Renew() override { futimens(file.fd, nullptr); }
  Descriptor file;
};

// False if the name is taken.
Result<bool> PublishDraft(const Status& written, const std::string& draft,
                          const std::string& path) {
  const int error = written.ok() && link(draft.c_str(), path.c_str()) != 0 ? errno : 0;
  unlink(draft.c_str());
  ARROW_RETURN_NOT_OK(written);
  // A draft is swept away only by the holder of a lock, who has therefore won the race.
  if (error != 0 && error != EEXIST && error != ENOENT) return SystemFailure("create", path, error);
  return error == 0;
}

class LocalStorage : public Storage {
 public:
  Kind kind() const override { return kDisk; }

  Result<std::vector<std::string>> ListNames(const std::string& folder) override {
    std::vector<std::string> names;
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
    if (!listing) {
      if (errno == ENOENT) return names;
      return SystemFailure("list", folder);
    }
    while (errno = 0, true) {
      const dirent* entry = readdir(listing.get());
      if (entry == nullptr) break;
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") names.emplace_back(name);
    }
    if (errno != 0) return SystemFailure("list", folder);
    std::ranges::sort(names);
    return names;
  }

  Result<std::vector<FileEntry>> List(const std::string& folder) override {
    ARROW_ASSIGN_OR_RAISE(auto names, ListNames(folder));
    std::vector<FileEntry> entries;
    for (std::string& name : names) {
      ARROW_ASSIGN_OR_RAISE(auto entry, Stat(JoinPath(folder, name)));
      if (entry) entries.emplace_back(*std::move(entry)).name = std::move(name);
    }
    return entries;
  }

  Result<std::optional<FileEntry>> Stat(const std::string& path) override {
    struct stat info;
    if (stat(path.c_str(), &info) == 0) {
      return FileEntry{path, info.st_size, S_ISDIR(info.st_mode),
                       absl::TimeFromTimespec(info.st_mtim), (info.st_mode & S_IXUSR) != 0};
    }
    if (errno == ENOENT || errno == ENOTDIR) return std::nullopt;
    return SystemFailure("read", path);
  }

  Result<std::shared_ptr<arrow::io::RandomAccessFile>> Open(const std::string& path) override {
    const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (fd < 0) return SystemFailure("open", path);
    return At(arrow::io::ReadableFile::Open(fd), path);
  }

  Result<std::shared_ptr<arrow::io::OutputStream>> Create(const std::string& path) override {
    ARROW_ASSIGN_OR_RAISE(const int fd, OpenNew(path, O_EXCL));
    return std::make_shared<DurableFile>(fd, path);
  }

  Status Touch(const std::string& path) override {
    ARROW_ASSIGN_OR_RAISE(const int fd, OpenNew(path, 0));
    close(fd);
    return Status::OK();
  }

  Result<bool> CreateIfAbsent(const std::string& path, std::string_view content) override {
    const std::string draft = DraftBeside(path, RandomToken());
    const Status status = WriteDraft(draft, path, content);
    ARROW_ASSIGN_OR_RAISE(const bool created, PublishDraft(status, draft, path));
    if (created) ARROW_RETURN_NOT_OK(SyncFolder(ParentPath(path)));
    return created;
  }

  Status Replace(const std::string& path, std::string_view content) override {
    return ReplaceWithMode(path, content, kUsualMode);
  }

  Status ReplacePrivately(const std::string& path, std::string_view content) override {
    return ReplaceWithMode(path, content, S_IRUSR | S_IWUSR);
  }

  Result<std::unique_ptr<FileClaim>> Claim(const std::string& path,
                                           const std::string& host) override {
    // One name a claimant, so that drafts of those that died do not pile up.
    const std::string draft = DraftBeside(path, std::to_string(std::hash<std::string>()(host)));
    unlink(draft.c_str());
    ARROW_ASSIGN_OR_RAISE(const int fd, OpenNew(draft, O_EXCL, kUsualMode | S_IXUSR));
    auto claim = std::make_unique<HeldFile>(fd);
    claim->content = host;
    const Status status =
        flock(fd, LOCK_EX) == 0 ? WriteAt(fd, host, 0, path) : SystemFailure("lock", path);
    ARROW_ASSIGN_OR_RAISE(const bool created, PublishDraft(status, draft, path));
    return created ? std::move(claim) : nullptr;
  }

  Result<std::optional<bool>> IsClaimed(const std::string& path, const std::string& content,
                                        const std::string& host) override {
    if (content != host) return std::nullopt;
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (file.fd >= 0 && flock(file.fd, LOCK_SH | LOCK_NB) == 0) return false;
    if (errno == EWOULDBLOCK || errno == ENOENT) return errno == EWOULDBLOCK;
    return SystemFailure("lock", path);
  }

  Status MakeFolder(const std::string& folder) override {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    return error ? SystemFailure("create", folder, error.value()) : Status::OK();
  }

  Status SyncFolder(const std::string& folder) override {
    const Descriptor handle(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    return handle.fd >= 0 && fsync(handle.fd) == 0 ? Status::OK() : SystemFailure("sync", folder);
  }

  Status Delete(const std::string& path) override {
    // Hadoop keeps a checksum beside a local file, and fails on one that outlives it.
    const std::string checksum =
        absl::StrCat(ParentPath(path), "/.", path.substr(path.rfind('/') + 1), ".crc");
    unlink(checksum.c_str());
    return unlink(path.c_str()) == 0 || errno == ENOENT ? Status::OK()
                                                        : SystemFailure("delete", path);
  }

  Status DeleteIfEmpty(const std::string& folder) override {
    if (rmdir(folder.c_str()) == 0 || errno == ENOENT || errno == ENOTEMPTY) return Status::OK();
    return SystemFailure("delete", folder);
  }

  Status DeleteTree(const std::string& folder) override {
    std::error_code error;
    std::filesystem::remove_all(folder, error);
    return error ? SystemFailure("delete", folder, error.value()) : Status::OK();
  }

  Result<std::unique_ptr<StorageLock>> TryLock(const std::string& folder) override {
    auto handle = std::make_unique<FolderLock>(open(folder.c_str(), O_RDONLY | O_CLOEXEC));
    if (handle->fd < 0) return SystemFailure("lock", folder);
    if (flock(handle->fd, LOCK_EX | LOCK_NB) == 0) return handle;
    if (errno == EWOULDBLOCK) return nullptr;
    return SystemFailure("lock", folder);
  }

  // A line is such as `1: FLOCK ADVISORY WRITE 4711 08:01:5678 0 EOF`, with the inode last.
  int HolderOf(const std::string& folder) override {
    struct stat info;
    if (stat(folder.c_str(), &info) != 0) return 0;
    std::ifstream locks("/proc/locks");
    for (std::string line; std::getline(locks, line);) {
      const std::vector<std::string> words = absl::StrSplit(line, ' ', absl::SkipEmpty());
      int process = 0;
      if (words.size() > 5 && words[1] == "FLOCK" &&
          words[5].ends_with(absl::StrCat(":", info.st_ino)) &&
          absl::SimpleAtoi(words[4], &process)) {
        return process;
      }
    }
    return 0;
  }

 private:
  /// The process's umask narrows it.
  static constexpr mode_t kUsualMode = 0666;

  Status ReplaceWithMode(const std::string& path, std::string_view content, mode_t mode) {
    const std::string draft = DraftBeside(path, RandomToken());
    Status status = WriteDraft(draft, path, content, mode);
    if (status.ok() && rename(draft.c_str(), path.c_str()) != 0)
      status = SystemFailure("write", path);
    unlink(draft.c_str());
    return status.ok() ? SyncFolder(ParentPath(path)) : status;
  }

  Status WriteDraft(const std::string& draft, const std::string& path, std::string_view content,
                    mode_t mode = kUsualMode) {
    ARROW_ASSIGN_OR_RAISE(const int fd, OpenNew(draft, O_EXCL, mode));
    DurableFile file(fd, path);
    ARROW_RETURN_NOT_OK(file.Write(content.data(), static_cast<int64_t>(content.size())));
    ARROW_RETURN_NOT_OK(file.Close());
    return LeaseGuard::Check();
  }

  Result<int> OpenNew(const std::string& path, int flags, mode_t mode = kUsualMode) {
    // A writer that gives up may remove an empty folder just after we made it.
    for (int attempt = 0;; ++attempt) {
      const int fd = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | flags, mode);
      if (fd >= 0) return fd;
      if (errno != ENOENT || attempt == 3) return SystemFailure("create", path);
      ARROW_RETURN_NOT_OK(MakeFolder(ParentPath(path)));
    }
  }
};

}  // namespace

std::shared_ptr<Storage> MakeLocalStorage() { return std::make_shared<LocalStorage>(); }

}  // namespace cowl
