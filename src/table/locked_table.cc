#include "table/locked_table.h"

#include <ranges>

#include "table/instant_time.h"

namespace cowl {

Result<LockedTable> LockedTable::Acquire(std::shared_ptr<const TableStore> store) {
  ARROW_ASSIGN_OR_RAISE(TableLock lock, TableLock::Acquire(*store));
  LockedTable table(std::move(store), std::move(lock));
  ARROW_RETURN_NOT_OK(table.Reload());
  Storage& storage = table.store().storage();
  if (table.timeline().drafts().empty() || storage.kind() == Storage::kObjectStore) return table;
  // A holder that lost the lock may be about to publish one.
  const std::string folder = table.store().PathOf(table.snapshot()->config().timeline_folder);
  for (const std::string& draft : table.timeline().drafts())
    ARROW_RETURN_NOT_OK(storage.Delete(JoinPath(folder, draft)));
  ARROW_RETURN_NOT_OK(table.Reload());
  return table;
}

Status LockedTable::Reload() { return Snapshot::Load(store_).Value(&snapshot_); }

std::string LockedTable::NextTime(const std::string& after) {
  last_drawn_ = NextInstantTime(store_->context().Now(), timeline().zone(),
                                std::max({last_drawn_, timeline().latest_time(), after}));
  return last_drawn_;
}

Instant LockedTable::CompletedForm(Instant pending) {
  if (pending.action == "compaction") pending.action = "commit";
  if (pending.action == "clustering") pending.action = "replacecommit";
  pending.state = InstantState::kCompleted;
  if (snapshot_->config().has_completion_times) pending.completion_time = NextTime();
  return pending;
}

Status LockedTable::Put(const Instant& file, std::string_view content) {
  // Nothing rests on a write's having begun, and a late one is rolled back like any other.
  const bool begins_write = file.state == InstantState::kRequested && content.empty();
  return Put(timeline().PathOf(file), content,
             /*decides=*/!begins_write && file.state != InstantState::kInflight);
}

Status LockedTable::Put(const std::string& path, std::string_view content, bool decides) {
  ARROW_ASSIGN_OR_RAISE(const bool created,
                        lock_.Create(store_->storage(), path, content, decides));
  return created ? Status::OK() : CommitConflict("another writer made " + path + "; run it again");
}

Result<Instant> LockedTable::Request(const std::string& action, TimelineRecord record,
                                     const Json& plan) {
  Instant instant{.time = NextTime(), .action = action};
  ARROW_ASSIGN_OR_RAISE(const std::string content, EncodeRecord(record, plan));
  ARROW_RETURN_NOT_OK(Put(instant, content));
  return instant;
}

Status LockedTable::MarkInflight(Instant& instant) {
  if (instant.state == InstantState::kInflight) return Status::OK();
  instant.state = InstantState::kInflight;
  return Put(instant, "");
}

Status LockedTable::Complete(const Instant& pending, TimelineRecord record, const Json& metadata) {
  ARROW_ASSIGN_OR_RAISE(const std::string content, EncodeRecord(record, metadata));
  return Put(CompletedForm(pending), content);
}

Status LockedTable::Remove(const Instant& instant) {
  const std::vector<Instant> files = timeline().FilesOf(instant);
  for (const Instant& file : files | std::views::reverse) {
    ARROW_RETURN_NOT_OK(store_->storage().Delete(timeline().PathOf(file)));
  }
  return SyncTimeline();
}

Status LockedTable::SyncTimeline() {
  return store_->storage().SyncFolder(store_->PathOf(snapshot_->config().timeline_folder));
}

Status AddChangeLogs(const Snapshot& snapshot, const std::string& partition,
                     const std::function<bool(const DataFileName&)>& choose,
                     FilesByPartition& files) {
  if (!snapshot.config().logs_changes) return Status::OK();
  const TableStore& store = snapshot.store();
  ARROW_ASSIGN_OR_RAISE(const auto names, store.storage().ListNames(store.PathOf(partition)));
  for (const std::string& name : names) {
    if (!name.ends_with(kChangeLogSuffix)) continue;
    const auto log = DataFileName::Parse(name.substr(0, name.size() - kChangeLogSuffix.size()));
    if (log && choose(*log)) files[partition].push_back(name);
  }
  return Status::OK();
}

Status DeleteDataFiles(const TableStore& store, const FilesByPartition& files) {
  Storage& storage = store.storage();
  for (const auto& [partition, names] : files) {
    const std::string folder = store.PathOf(partition);
    ARROW_RETURN_NOT_OK(storage.Each(
        names.size(), [&](size_t i) { return storage.Delete(JoinPath(folder, names[i])); }));
    if (Status synced = storage.SyncFolder(folder); !synced.ok()) {
      ARROW_ASSIGN_OR_RAISE(const auto found, storage.Stat(folder));
      if (found) return synced;
    }
    for (std::string above = partition; !above.empty(); above = ParentPath(above)) {
      std::ignore = storage.DeleteIfEmpty(store.PathOf(above));
    }
  }
  return Status::OK();
}

// A writer that has begun a file there meanwhile marks the partition again when it commits.
Status TidyPartitions(const TableStore& store, const FilesByPartition& files) {
  FilesByPartition litter;
  for (const auto& [partition, deleted] : files) {
    ARROW_ASSIGN_OR_RAISE(auto names, store.storage().ListNames(store.PathOf(partition)));
    const bool is_empty =
        !partition.empty() && std::ranges::all_of(names, [](const std::string& name) {
          return name == kPartitionMetadataFile || name.ends_with(".crc") || IsDraftName(name);
        });
    if (!is_empty) std::erase_if(names, std::not_fn(IsDraftName));
    if (!names.empty()) litter[partition] = std::move(names);
  }
  return DeleteDataFiles(store, litter);
}

}  // namespace cowl
