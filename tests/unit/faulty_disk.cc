#include "unit/faulty_disk.h"

#include <random>
#include <ranges>
#include <set>
#include <thread>

#include <arrow/io/interfaces.h>

#include "unit/support.h"

namespace cowl::testing {
namespace {

namespace fs = std::filesystem;
using enum FaultyDisk::Call;

class FaultyStream : public arrow::io::OutputStream {
 public:
  FaultyStream(FaultyDisk& disk, std::string path, std::shared_ptr<OutputStream> file)
      : disk_(disk), path_(std::move(path)), file_(std::move(file)) {}

  using OutputStream::Write;
  // Only the first write counts, as the later ones differ in nothing.
  Status Write(const void* data, int64_t size) override {
    if (std::exchange(begun_, true)) return file_->Write(data, size);
    return disk_.Run(kWrite, [&] { return file_->Write(data, size); });
  }
  Status Close() override {
    return disk_.Run(kWrite, [&] {
      disk_.NoteContent(path_, /*synced=*/true);
      return file_->Close();
    });
  }
  bool closed() const override { return file_->closed(); }
  Result<int64_t> Tell() const override { return file_->Tell(); }

 private:
  FaultyDisk& disk_;
  std::string path_;
  std::shared_ptr<OutputStream> file_;
  bool begun_ = false;
};

class FaultyStorage : public Storage {
 public:
  FaultyStorage(FaultyDisk& disk, std::shared_ptr<Storage> real)
      : disk_(disk), real_(std::move(real)) {}

  Result<std::vector<FileEntry>> List(const std::string& path) override {
    return Get(kRead, [&] { return real_->List(path); });
  }
  Result<std::vector<std::string>> ListNames(const std::string& path) override {
    return Get(kRead, [&] { return real_->ListNames(path); });
  }
  Result<std::optional<FileEntry>> Stat(const std::string& path) override {
    return Get(kRead, [&] { return real_->Stat(path); });
  }
  Result<std::shared_ptr<arrow::io::RandomAccessFile>> Open(const std::string& path) override {
    return Get(kRead, [&] { return real_->Open(path); });
  }
  Result<std::shared_ptr<arrow::io::RandomAccessFile>> OpenData(const std::string& path,
                                                                int64_t size) override {
    Prefetch(path, size);
    return Storage::OpenData(path, size);
  }
  void Prefetch(const std::string& path, int64_t size) override {
    if (size > 0) disk_.cached.insert(path);
  }
  Result<std::unique_ptr<StorageLock>> TryLock(const std::string& path) override {
    if (disk_.pauses()) return std::make_unique<StorageLock>();
    return Get(kRead, [&] { return real_->TryLock(path); });
  }
  Result<std::optional<bool>> IsClaimed(const std::string& path, const std::string& content,
                                        const std::string& host) override {
    return Get(kRead, [&] { return real_->IsClaimed(path, content, host); });
  }
  Kind kind() const override { return real_->kind(); }
  Result<std::optional<VersionedContent>> ReadVersion(const std::string& path) override {
    return Get(kRead, [&] { return real_->ReadVersion(path); });
  }
  Result<bool> ReplaceIfMatch(const std::string& path, std::string_view content,
                              const std::string& version) override {
    return Get(kWrite, [&] { return real_->ReplaceIfMatch(path, content, version); });
  }

  Result<std::shared_ptr<arrow::io::OutputStream>> Create(const std::string& path) override {
    EXPECT_FALSE(disk_.cached.contains(path)) << path << " is written again, and may be cached";
    ARROW_ASSIGN_OR_RAISE(auto file, Get(kWrite, [&] {
                            disk_.NoteCreating(path);
                            disk_.NoteContent(path, /*synced=*/false);
                            return real_->Create(path);
                          }));
    return std::make_shared<FaultyStream>(disk_, path, std::move(file));
  }
  Result<bool> CreateIfAbsent(const std::string& path, std::string_view content) override {
    return Get(kWrite, [&] {
      disk_.NoteCreating(path);
      Result<bool> created = real_->CreateIfAbsent(path, content);
      if (created == true) disk_.NoteSynced(ParentPath(path));
      return created;
    });
  }
  Result<std::unique_ptr<FileClaim>> Claim(const std::string& path,
                                           const std::string& host) override {
    return Get(kWrite, [&] {
      disk_.NoteCreating(path);
      disk_.NoteContent(path, /*synced=*/false);
      return real_->Claim(path, host);
    });
  }
  Status Replace(const std::string& path, std::string_view content) override {
    return disk_.Run(kWrite, [&] { return real_->Replace(path, content); });
  }
  Status Touch(const std::string& path) override { return Make(path, &Storage::Touch); }
  Status MakeFolder(const std::string& path) override { return Make(path, &Storage::MakeFolder); }
  Status SyncFolder(const std::string& path) override {
    return disk_.Run(kDelete, [&] {
      disk_.NoteSynced(path);
      return real_->SyncFolder(path);
    });
  }
  Status Delete(const std::string& path) override { return Remove(path, &Storage::Delete); }
  Status DeleteTree(const std::string& path) override { return Remove(path, &Storage::DeleteTree); }
  Status DeleteIfEmpty(const std::string& path) override {
    return disk_.Run(kDelete, [&] { return real_->DeleteIfEmpty(path); });
  }

 private:
  using Method = Status (Storage::*)(const std::string&);

  template <typename Function>
  auto Get(FaultyDisk::Call call, Function function) -> decltype(function()) {
    decltype(function()) result;
    ARROW_RETURN_NOT_OK(disk_.Run(call, [&] { return (result = function()).status(); }));
    return result;
  }

  Status Make(const std::string& path, Method method) {
    return disk_.Run(kWrite, [&] {
      disk_.NoteCreating(path);
      return (*real_.*method)(path);
    });
  }

  Status Remove(const std::string& path, Method method) {
    return disk_.Run(kDelete, [&] {
      disk_.NoteDeleting(path);
      return (*real_.*method)(path);
    });
  }

  FaultyDisk& disk_;
  std::shared_ptr<Storage> real_;
};

}  // namespace

std::shared_ptr<Runtime> FaultyDisk::MakeRuntime() {
  auto runtime = Must(Runtime::Make({.threads = 1}));
  runtime->context().wrap_storage = [this](std::shared_ptr<Storage> real) {
    return std::make_shared<FaultyStorage>(*this, std::move(real));
  };
  if (pauses()) runtime->context().host = "another host";
  return runtime;
}

Status FaultyDisk::Run(Call call, const std::function<Status()>& run) {
  if (pauses()) {
    const bool strikes = calls_left_-- == 0;
    if (strikes && fault_ == Fault::kPauseBefore) std::thread(meanwhile).join();
    Status status = run();
    if (strikes && fault_ == Fault::kPauseAfter) std::thread(meanwhile).join();
    return status;
  }
  const bool counts =
      fault_ == Fault::kError || (fault_ == Fault::kFull ? call == kWrite : call != kRead);
  const bool strikes = counts && calls_left_-- == 0;
  if (strikes && fault_ == Fault::kLostReply) ARROW_RETURN_NOT_OK(run());
  const bool lasts = fault_ >= Fault::kKill || (fault_ == Fault::kFull && counts);
  return strikes || (struck() && lasts) ? Status::IOError("an injected fault") : run();
}

void FaultyDisk::NoteCreating(const std::string& path) {
  if (!path.starts_with('/') || fs::exists(path)) return;
  NoteCreating(ParentPath(path));
  unsynced_.push_back({path});
}

void FaultyDisk::NoteDeleting(const std::string& path) {
  if (fs::is_regular_file(path))
    unsynced_.push_back({path, ReadFile(path), fs::status(path).permissions()});
  if (!fs::is_directory(path)) return;
  for (const auto& entry : fs::directory_iterator(path)) NoteDeleting(entry.path());
}

void FaultyDisk::NoteSynced(const std::string& folder) {
  std::erase_if(unsynced_, [&](const Change& change) { return ParentPath(change.path) == folder; });
}

void FaultyDisk::NoteContent(const std::string& path, bool synced) {
  std::erase(unsynced_content_, path);
  if (!synced) unsynced_content_.push_back(path);
}

void FaultyDisk::CutPower(int seed) {
  std::mt19937 random(seed);
  std::set<std::string> settled;  // A change that lasts keeps the earlier ones to its path.
  for (const Change& change : unsynced_ | std::views::reverse) {
    if (random() % 3 == 0) settled.insert(change.path);
    if (settled.contains(change.path)) continue;
    if (change.content) {
      fs::create_directories(ParentPath(change.path));
      std::ofstream(change.path, std::ios::binary) << *change.content;
      fs::permissions(change.path, change.permissions);
    } else {
      fs::remove_all(change.path);
    }
  }
  for (const std::string& path : unsynced_content_) {
    if (fs::exists(path)) fs::resize_file(path, random() % (1 + fs::file_size(path)));
  }
}

}  // namespace cowl::testing
