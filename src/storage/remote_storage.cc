#include "storage/remote_storage.h"

#include <thread>

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <arrow/buffer.h>

#include "base/pacing.h"
#include "storage/presence.h"

namespace cowl {
namespace {

constexpr int64_t kTailBytes = 256 << 10;

class RemoteClaim : public FileClaim {
 public:
  RemoteClaim(std::shared_ptr<RemoteStorage> storage, std::string path,
              std::unique_ptr<Presence> presence)
      : storage_(std::move(storage)), path_(std::move(path)), presence_(std::move(presence)) {
    content = presence_->name();
  }

  void Renew() override { std::ignore = storage_->Renew(path_, content); }

 private:
  std::shared_ptr<RemoteStorage> storage_;
  std::string path_;
  std::unique_ptr<Presence> presence_;
};

Status NoSuchFile(const std::string& path) {
  return Status::IOError("cannot open ", path, ": No such file or directory");
}

}  // namespace

void RemoteStorage::Retry(const std::function<Status()>& attempt) {
  // Long enough for a name node's failover.
  constexpr absl::Duration kPatience = absl::Seconds(90);
  constexpr absl::Duration kPatienceAtFirst = absl::Seconds(1);
  Backoff backoff(absl::Milliseconds(20), absl::Seconds(3));
  const absl::Time start = absl::Now();
  while (IsUnavailable(attempt())) {
    if (absl::Now() - start > (watch_.has_answered() ? kPatience : kPatienceAtFirst)) return;
    if (!backoff.Wait([&] { return watch_.GivesUpAfter(absl::Now() - start); })) return;
    if (!LeaseGuard::Check().ok()) return;
  }
}

Status RemoteStorage::Each(size_t count, const std::function<Status(size_t)>& work) {
  constexpr size_t kAtOnce = 16;
  std::atomic<size_t> next = 0;
  const auto run = [&] {
    for (size_t i = next++; i < count; i = next++) {
      if (Status status = work(i); !status.ok()) {
        next = count;
        return status;
      }
    }
    return Status::OK();
  };
  std::vector<std::future<Status>> others(std::clamp<size_t>(count, 1, kAtOnce) - 1);
  for (auto& other : others) other = std::async(std::launch::async, run);
  Status status = run();
  for (auto& other : others) status &= other.get();
  return status;
}

Result<std::vector<std::string>> RemoteStorage::ListNames(const std::string& folder) {
  ARROW_ASSIGN_OR_RAISE(const auto entries, List(folder));
  std::vector<std::string> names(entries.size());
  std::ranges::transform(entries, names.begin(), &FileEntry::name);
  return names;
}

Result<std::optional<std::string>> RemoteStorage::ReadIfPresent(const std::string& path) {
  return Retrying([&] { return TryRead(path, 0, -1); });
}

Result<std::string> RemoteStorage::Read(const std::string& path) {
  ARROW_ASSIGN_OR_RAISE(auto content, ReadIfPresent(path));
  if (!content) return NoSuchFile(path);
  return *std::move(content);
}

Result<BufferPtr> RemoteStorage::ReadRange(const std::string& path, int64_t offset, int64_t size) {
  if (size == 0) return arrow::Buffer::FromString("");
  ARROW_ASSIGN_OR_RAISE(auto bytes, Retrying([&] { return TryRead(path, offset, size); }));
  if (!bytes) return CommitConflict(path + " was deleted while it was being read; run it again");
  if (bytes->size() != size) return Status::IOError(path, " changed while it was being read");
  return arrow::Buffer::FromString(*std::move(bytes));
}

Result<BufferPtr> RemoteStorage::ReadTail(const std::string& path, int64_t size) {
  return ReadRange(path, size - std::min(size, kTailBytes), std::min(size, kTailBytes));
}

FutureBytes RemoteStorage::TailOf(const std::string& path, int64_t size, std::launch policy) {
  constexpr int64_t kMostBytes = 8 << 20;
  constexpr int64_t kEntryBytes = 8 << 10;
  // Ahead of the lock, as ending one may wait for its request.
  std::list<Tail> dropped;
  const std::lock_guard lock(tails_mutex_);
  const auto found = std::ranges::find_if(
      tails_, [&](const Tail& tail) { return tail.file_size == size && tail.path == path; });
  if (found != tails_.end()) {
    tails_.splice(tails_.begin(), tails_, found);
    return found->bytes;
  }
  tails_.push_front({path, size, std::async(policy, &RemoteStorage::ReadTail, this, path, size)});
  int64_t bytes = 0;
  const auto first_over = std::ranges::find_if(tails_, [&](const Tail& tail) {
    return (bytes += std::clamp(tail.file_size, kEntryBytes, kTailBytes)) > kMostBytes;
  });
  dropped.splice(dropped.end(), tails_, first_over, tails_.end());
  return tails_.front().bytes;
}

void RemoteStorage::Prefetch(const std::string& path, int64_t size) {
  if (size > 0) TailOf(path, size, std::launch::async);
}

std::shared_ptr<arrow::io::RandomAccessFile> RemoteStorage::FileOf(const std::string& path,
                                                                   int64_t size, BufferPtr tail) {
  return MakeRemoteFile(size, std::move(tail),
                        [self = shared_from_this(), path](int64_t offset, int64_t length) {
                          return self->ReadRange(path, offset, length);
                        });
}

Result<std::shared_ptr<arrow::io::RandomAccessFile>> RemoteStorage::OpenData(
    const std::string& path, int64_t size) {
  if (size == 0) return Open(path);
  Result<BufferPtr> tail = TailOf(path, size, std::launch::deferred).get();
  if (tail.ok()) return FileOf(path, size, *std::move(tail));
  const std::lock_guard lock(tails_mutex_);
  std::erase_if(tails_, [&](const Tail& failed) { return failed.path == path; });
  return tail.status();
}

Result<std::shared_ptr<arrow::io::RandomAccessFile>> RemoteStorage::Open(const std::string& path) {
  ARROW_ASSIGN_OR_RAISE(const auto file, Stat(path));
  if (!file || file->is_directory) return NoSuchFile(path);
  ARROW_ASSIGN_OR_RAISE(BufferPtr tail, ReadTail(path, file->size));
  return FileOf(path, file->size, std::move(tail));
}

Status RemoteStorage::Delete(const std::string& path) {
  return Retrying([&] { return TryDelete(path); });
}

// After a lost reply the file may be another's already, so each attempt looks first.
Status RemoteStorage::DeleteIfHolds(const std::string& path, const std::string& content) {
  return Retrying([&] {
    ARROW_ASSIGN_OR_RAISE(const auto found, TryRead(path, 0, -1));
    return found == content ? TryDelete(path) : Status::OK();
  });
}

Result<std::unique_ptr<StorageLock>> RemoteStorage::TryLock(const std::string& folder) {
  return TryLockOnThisHost(LockName(folder));
}

int RemoteStorage::HolderOf(const std::string& folder) {
  return HolderOnThisHost(LockName(folder));
}

Result<std::unique_ptr<FileClaim>> RemoteStorage::Claim(const std::string& path,
                                                        const std::string& host) {
  ARROW_ASSIGN_OR_RAISE(auto presence, Presence::Make(host));
  ARROW_ASSIGN_OR_RAISE(const bool created, CreateClaim(path, presence->name(), host));
  if (!created) return nullptr;
  return std::make_unique<RemoteClaim>(shared_from_this(), path, std::move(presence));
}

Result<std::optional<bool>> RemoteStorage::IsClaimed(const std::string&, const std::string& content,
                                                     const std::string& host) {
  return Presence::IsAlive(content, host);
}

}  // namespace cowl
