// A commit whose files are written by tasks in other processes. They may write only while its gate
// file is there, and one that finds it gone removes what it wrote.
#include <random>

#include <absl/strings/str_cat.h>

#include "write/pending_commit.h"

namespace cowl {
namespace {

constexpr const char* kGateFile = "cowl-tasks";

Status AddMarked(Storage& storage, const std::string& markers, const std::string& partition,
                 FilesByPartition& files) {
  ARROW_ASSIGN_OR_RAISE(const auto entries, storage.List(JoinPath(markers, partition)));
  for (const FileEntry& entry : entries) {
    if (entry.is_directory) {
      ARROW_RETURN_NOT_OK(AddMarked(storage, markers, JoinPath(partition, entry.name), files));
    } else if (const size_t end = entry.name.rfind(".marker."); end != std::string::npos) {
      files[partition].push_back(entry.name.substr(0, end));
    }
  }
  return Status::OK();
}

}  // namespace

Result<FilesByPartition> ListMarked(const TableStore& store, const std::string& time) {
  FilesByPartition files;
  ARROW_RETURN_NOT_OK(
      AddMarked(store.storage(), store.PathOf(JoinPath(kMarkerFolder, time)), "", files));
  return files;
}

Result<std::unique_ptr<PendingCommit>> PendingCommit::Join(
    const std::shared_ptr<const Snapshot>& snapshot, const std::string& time) {
  std::unique_ptr<PendingCommit> self(new PendingCommit());
  self->snapshot_ = snapshot;
  self->instant_.time = time;
  self->attempt_ = std::uniform_int_distribution<int32_t>(1)(*snapshot->store().context().random);
  ARROW_RETURN_NOT_OK(self->CheckOpenToTasks());
  return self;
}

Result<std::unique_ptr<PendingCommit>> PendingCommit::Resume(LockedTable& table,
                                                             const std::string& time) {
  const TableStore& store = table.store();
  const TimelineEntry* entry = table.timeline().FindWrite(time);
  if (entry == nullptr || !entry->is_pending() || table.timeline().IsBeingUndone(time)) {
    return CommitConflict(
        absl::StrCat(store.path(), ": the write ", time, " is no longer pending"));
  }
  ARROW_RETURN_NOT_OK(
      store.storage().DeleteIfHolds(store.PathOf(JoinPath(kHeartbeatFolder, time)), ""));
  std::unique_ptr<PendingCommit> self(new PendingCommit());
  self->snapshot_ = table.snapshot();
  ARROW_ASSIGN_OR_RAISE(self->heartbeat_, StartHeartbeat(store, time));
  if (!self->heartbeat_) return CommitConflict("another process has taken up the write " + time);
  self->instant_ = entry->instant;
  self->has_tasks_ = true;
  return self;
}

Status PendingCommit::OpenToTasks() {
  has_tasks_ = true;
  return snapshot_->store().storage().Touch(JoinPath(MarkerFolder(), kGateFile));
}

Status PendingCommit::CheckOpenToTasks() const {
  const TableStore& store = snapshot_->store();
  ARROW_ASSIGN_OR_RAISE(const auto gate, store.storage().Stat(JoinPath(MarkerFolder(), kGateFile)));
  if (gate) return Status::OK();
  return CommitConflict(
      absl::StrCat(store.path(), ": the write ", time(),
                   " has ended or been rolled back, or this host does not share its storage"));
}

Status PendingCommit::Detach() {
  // Under the lock, or a rival could find it without a heartbeat.
  const TableStore& store = snapshot_->store();
  ARROW_ASSIGN_OR_RAISE(const auto lock, TableLock::Acquire(store));
  heartbeat_.reset();
  ARROW_RETURN_NOT_OK(store.storage().Touch(store.PathOf(JoinPath(kHeartbeatFolder, time()))));
  keep_files_ = true;
  return Status::OK();
}

Status PendingCommit::Leave() {
  const TableStore& store = snapshot_->store();
  for (const auto& [partition, names] : created_) {
    ARROW_RETURN_NOT_OK(store.storage().SyncFolder(store.PathOf(partition)));
  }
  ARROW_RETURN_NOT_OK(CheckOpenToTasks());
  keep_files_ = true;
  return Status::OK();
}

Status PendingCommit::CloseToTasks() {
  const TableStore& store = snapshot_->store();
  ARROW_RETURN_NOT_OK(store.storage().Delete(JoinPath(MarkerFolder(), kGateFile)));
  ARROW_ASSIGN_OR_RAISE(const FilesByPartition marked, ListMarked(store, time()));
  std::set<std::pair<std::string, std::string>> wanted;
  for (const WriteStat& stat : stats_) {
    wanted.emplace(stat.partition, stat.file_name);
    if (!stat.change_log.empty()) wanted.emplace(stat.partition, stat.change_log);
  }
  created_.clear();
  FilesByPartition strays;
  for (const auto& [partition, names] : marked) {
    for (const std::string& name : names) {
      (wanted.erase({partition, name}) > 0 ? created_ : strays)[partition].push_back(name);
    }
  }
  ARROW_RETURN_NOT_OK(DeleteDataFiles(store, strays));
  if (wanted.empty()) return Status::OK();
  return CommitConflict(
      absl::StrCat(store.path(), ": a task's file ", wanted.begin()->second,
                   " is not this write's, or another writer has rolled the write back"));
}

}  // namespace cowl
