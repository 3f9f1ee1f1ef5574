#pragma once

#include <atomic>
#include <list>
#include <mutex>

#include "base/context.h"
#include "storage/remote_file.h"
#include "storage/server_watch.h"
#include "storage/storage.h"

namespace cowl {

/// What HDFS and S3 share: retries, reading, and claims. Its paths are whole URIs.
class RemoteStorage : public Storage, public std::enable_shared_from_this<RemoteStorage> {
 public:
  Result<std::vector<std::string>> ListNames(const std::string& folder) override;
  Result<std::shared_ptr<arrow::io::RandomAccessFile>> Open(const std::string& path) override;
  Result<std::shared_ptr<arrow::io::RandomAccessFile>> OpenData(const std::string& path,
                                                                int64_t size) override;
  void Prefetch(const std::string& path, int64_t size) override;
  Result<std::string> Read(const std::string& path) override;
  Result<std::optional<std::string>> ReadIfPresent(const std::string& path) override;

  /// What a server has confirmed is durable.
  Status SyncFolder(const std::string&) override { return Status::OK(); }
  Status Delete(const std::string& path) override;
  Status DeleteIfHolds(const std::string& path, const std::string& content) override;

  Result<std::unique_ptr<StorageLock>> TryLock(const std::string& folder) override;
  int HolderOf(const std::string& folder) override;
  Result<std::unique_ptr<FileClaim>> Claim(const std::string& path,
                                           const std::string& host) override;
  Result<std::optional<bool>> IsClaimed(const std::string& path, const std::string& content,
                                        const std::string& host) override;

  Status Each(size_t count, const std::function<Status(size_t)>& work) override;

  /// Sets a claimed file's time to now, if it still holds this.
  virtual Status Renew(const std::string& path, const std::string& content) = 0;

  /// Calls `attempt` again, with back-off, while it gives Unavailable.
  template <typename Attempt>
  auto Retrying(const Attempt& attempt) -> decltype(attempt()) {
    decltype(attempt()) result;
    Retry([&] { return arrow::ToStatus(result = attempt()); });
    return result;
  }

 protected:
  explicit RemoteStorage(const Context& context) : watch_(context.is_stopping) {}

  /// These two make one attempt. A size of -1 is the whole file; one that is missing is unset.
  virtual Result<std::optional<std::string>> TryRead(const std::string& path, int64_t offset,
                                                     int64_t size) = 0;
  virtual Status TryDelete(const std::string& path) = 0;

  virtual Result<bool> CreateClaim(const std::string& path, const std::string& content,
                                   const std::string& /*host*/) {
    return CreateIfAbsent(path, content);
  }

  /// Without the scheme and the host, which have several spellings.
  virtual std::string LockName(const std::string& folder) const {
    return std::string(KeyOf(folder));
  }

  /// For the destructor of a subclass, as they use it.
  void AwaitPrefetches() { tails_.clear(); }

  ServerWatch watch_;

 private:
  struct Tail {
    std::string path;
    int64_t file_size;
    FutureBytes bytes;
  };

  void Retry(const std::function<Status()>& attempt);
  Result<BufferPtr> ReadRange(const std::string& path, int64_t offset, int64_t size);
  Result<BufferPtr> ReadTail(const std::string& path, int64_t size);
  FutureBytes TailOf(const std::string& path, int64_t size, std::launch policy);
  std::shared_ptr<arrow::io::RandomAccessFile> FileOf(const std::string& path, int64_t size,
                                                      BufferPtr tail);

  /// The ends of the data files that were last opened, latest first: footers, and whole small logs.
  std::list<Tail> tails_;
  std::mutex tails_mutex_;
};

}  // namespace cowl
