#include "services/recovery.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "metadata/building.h"
#include "services/cleaning.h"
#include "services/clustering.h"
#include "services/iceberg_sync.h"
#include "services/undo.h"
#include "write/bucket_count.h"
#include "write/pending_commit.h"
#include "write/writability.h"

namespace cowl {
namespace {

bool IsTime(const std::string& name) { return std::ranges::all_of(name, absl::ascii_isdigit); }

// Compaction plans wait for whoever runs them, and so do Java's clustering plans.
Result<bool> IsAbandoned(const Snapshot& snapshot, const TimelineEntry& entry) {
  const Instant& instant = entry.instant;
  if (!entry.is_pending()) return false;
  if (!IsWrite(instant)) return instant.action != "indexing" && instant.action != "schemacommit";
  if (instant.action.ends_with("compaction") && instant.state == InstantState::kRequested) {
    return false;
  }
  ARROW_ASSIGN_OR_RAISE(const auto heartbeat, InspectHeartbeat(snapshot.store(), instant.time));
  if (heartbeat == Lease::kLive) return false;
  if (instant.action != "replacecommit" && instant.action != "clustering") return true;
  ARROW_ASSIGN_OR_RAISE(const Json plan, snapshot.timeline().ReadPlan(instant));
  return !IsOthersClustering(plan);
}

Status RollBackAbandoned(LockedTable& table, const Instant& write) {
  const TableStore& store = table.store();
  ARROW_ASSIGN_OR_RAISE(const auto heartbeat, InspectHeartbeat(store, write.time));
  // Markers are not synced, so they are complete only if their host has not restarted since.
  std::optional<std::vector<std::string>> partitions;
  if (heartbeat == Lease::kDiedHere) {
    ARROW_ASSIGN_OR_RAISE(const FilesByPartition marked, ListMarked(store, write.time));
    partitions.emplace();
    for (const auto& [partition, names] : marked) partitions->push_back(partition);
  }
  ARROW_ASSIGN_OR_RAISE(const Remains remains,
                        Remains::Find(*table.snapshot(), {write.time}, std::move(partitions)));
  ARROW_RETURN_NOT_OK(RollBack(table, write, remains, /*drop_plan=*/false));
  store.context().Notice(absl::StrCat(store.path(), ": rolled back the ", write.action, " ",
                                      write.time, ", whose writer had stopped"));
  return Status::OK();
}

// Drafts, and the markers and heartbeats of instants that nobody is running.
Result<std::vector<std::string>> FindLitter(const Snapshot& snapshot) {
  const TableStore& store = snapshot.store();
  std::vector<std::string> paths;
  for (const std::string& draft : snapshot.timeline().drafts()) {
    paths.push_back(store.PathOf(JoinPath(snapshot.config().timeline_folder, draft)));
  }
  for (const char* folder : {kMarkerFolder, kHeartbeatFolder}) {
    ARROW_ASSIGN_OR_RAISE(const auto names, store.storage().ListNames(store.PathOf(folder)));
    for (const std::string& name : names) {
      if (!IsTime(name)) continue;
      const TimelineEntry* write = snapshot.timeline().FindWrite(name);
      if (write != nullptr && write->instant.state == InstantState::kInflight) continue;
      ARROW_ASSIGN_OR_RAISE(const auto heartbeat, InspectHeartbeat(store, name));
      if (heartbeat != Lease::kLive) paths.push_back(store.PathOf(JoinPath(folder, name)));
    }
  }
  return paths;
}

Result<bool> NeedsRecovery(const Snapshot& snapshot) {
  for (const TimelineEntry& entry : snapshot.timeline().entries()) {
    ARROW_ASSIGN_OR_RAISE(const bool abandoned, IsAbandoned(snapshot, entry));
    if (abandoned) return true;
  }
  const TableStore& store = snapshot.store();
  ARROW_ASSIGN_OR_RAISE(const auto backup, store.storage().Stat(store.PathOf(kPropertiesBackup)));
  ARROW_ASSIGN_OR_RAISE(const auto litter, FindLitter(snapshot));
  return backup || !litter.empty() ? true : NeedsMetadataBuild(snapshot);
}

Status Recover(LockedTable& table, const Instant& instant) {
  if (IsWrite(instant)) return RollBackAbandoned(table, instant);
  if (instant.action == "clean") return FinishClean(table, instant);
  return instant.action == "savepoint" ? table.Remove(instant) : ResumeUndo(table, instant);
}

// A writer that is at work knows nothing of new indexes, so they wait for it.
Status BuildWantedMetadata(LockedTable& table) {
  ARROW_ASSIGN_OR_RAISE(const bool is_needed, NeedsMetadataBuild(*table.snapshot()));
  if (!is_needed) return Status::OK();
  const Status alone = CheckNoLiveWriter(*table.snapshot());
  if (!alone.ok()) return IsCommitConflict(alone) ? Status::OK() : alone;
  ARROW_RETURN_NOT_OK(BuildMetadata(table, IndexNames(table.snapshot()->config().metadata.wanted)));
  return table.Reload();
}

Status DeleteUnderLock(const std::shared_ptr<const TableStore>& store,
                       const std::function<Status(const Snapshot&, LockedTable*)>& work) {
  ARROW_ASSIGN_OR_RAISE(LockedTable table, LockAndRecover(store));
  const std::shared_ptr<const Snapshot> kept_past_reloads = table.snapshot();
  if (Status status = work(*kept_past_reloads, &table); !status.ok()) {
    // What it missed may have been taken by the lock's next holder.
    Status held = table.Confirm();
    return IsCommitConflict(held) ? held : status;
  }
  if (kept_past_reloads->config().metadata.wanted.empty()) return Status::OK();
  // Going back may have taken the metadata table away.
  ARROW_RETURN_NOT_OK(table.Reload());
  return BuildWantedMetadata(table);
}

}  // namespace

Result<LockedTable> LockAndRecover(const std::shared_ptr<const TableStore>& store, bool upgrading) {
  // Before the lock too, so that a table that is refused is not touched.
  ARROW_ASSIGN_OR_RAISE(const auto unlocked, Snapshot::Load(store));
  ARROW_RETURN_NOT_OK(CheckWritable(*unlocked, upgrading));
  ARROW_ASSIGN_OR_RAISE(LockedTable table, LockedTable::Acquire(store));
  if (!CheckSameFormat(*unlocked, *table.snapshot()).ok())
    ARROW_RETURN_NOT_OK(CheckWritable(*table.snapshot(), upgrading));
  ARROW_RETURN_NOT_OK(store->RepairProperties());
  // Rollbacks that have begun come first, as they settle some of the pending writes.
  for (const bool writes : {false, true}) {
    const std::vector<TimelineEntry> entries = table.timeline().entries();
    for (const TimelineEntry& entry : entries | std::views::reverse) {
      if (IsWrite(entry.instant) != writes) continue;
      ARROW_ASSIGN_OR_RAISE(const bool abandoned, IsAbandoned(*table.snapshot(), entry));
      if (!abandoned) continue;
      ARROW_RETURN_NOT_OK(Recover(table, entry.instant));
      ARROW_RETURN_NOT_OK(table.Reload());
    }
  }
  ARROW_ASSIGN_OR_RAISE(const auto litter, FindLitter(*table.snapshot()));
  for (const std::string& path : litter) ARROW_RETURN_NOT_OK(store->storage().DeleteTree(path));
  if (!upgrading) ARROW_RETURN_NOT_OK(BuildWantedMetadata(table));
  return table;
}

Result<std::shared_ptr<const Snapshot>> LoadForWriting(
    const std::shared_ptr<const TableStore>& store) {
  ARROW_ASSIGN_OR_RAISE(auto snapshot, Snapshot::Load(store));
  ARROW_RETURN_NOT_OK(CheckWritable(*snapshot));
  ARROW_RETURN_NOT_OK(CheckViewOptions(*snapshot));
  ARROW_ASSIGN_OR_RAISE(const int buckets, InferBucketCount(snapshot));
  if (buckets > 0) {
    store->InferBuckets(buckets);
    return LoadForWriting(store);
  }
  ARROW_ASSIGN_OR_RAISE(const bool needs_recovery, NeedsRecovery(*snapshot));
  if (!needs_recovery) return snapshot;
  ARROW_ASSIGN_OR_RAISE(const LockedTable table, LockAndRecover(store));
  return table.snapshot();
}

Status RunDeleting(const std::shared_ptr<const TableStore>& store, bool dry_run,
                   const std::function<Status(const Snapshot&, LockedTable*)>& work) {
  if (dry_run) {
    ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(store));
    ARROW_RETURN_NOT_OK(CheckWritable(*snapshot));
    return work(*snapshot, nullptr);
  }
  ARROW_RETURN_NOT_OK(DeleteUnderLock(store, work));
  KeepAnyView(store);
  return Status::OK();
}

Status CheckNoLiveWriter(const Snapshot& snapshot) {
  for (const TimelineEntry& entry : snapshot.timeline().entries()) {
    if (!entry.is_pending()) continue;
    const Instant& instant = entry.instant;
    ARROW_ASSIGN_OR_RAISE(const auto heartbeat, InspectHeartbeat(snapshot.store(), instant.time));
    if (heartbeat != Lease::kLive) continue;
    return CommitConflict(absl::StrCat(snapshot.store().path(), ": another writer is running the ",
                                       instant.action, " ", instant.time,
                                       "; stop it or wait, and run it again"));
  }
  return Status::OK();
}

}  // namespace cowl
