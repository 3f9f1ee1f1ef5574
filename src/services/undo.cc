#include "services/undo.h"

#include <arrow/io/interfaces.h>

#include "format/timeline_records.h"
#include "metadata/instants.h"
#include "metadata/update.h"

namespace cowl {
namespace {

using Times = std::set<std::string>;

// The logs of one slice from before version 8, in order.
Status FindBlocks(const Snapshot& snapshot, const std::string& partition,
                  std::span<const DataFile> logs, const Times& times, Remains& remains) {
  Times uncancelled;
  for (const DataFile& log : logs) {
    const std::string writer = log.TokenInstant();
    if (!writer.empty() && !times.contains(writer)) continue;
    ARROW_ASSIGN_OR_RAISE(const auto input, snapshot.store().storage().Open(log.path));
    ARROW_ASSIGN_OR_RAISE(const LogIndex index, At(IndexLogFile(*input), log.path));
    const auto is_undone = [&](const LogBlock& block) {
      return times.contains(block.Get(LogBlock::kInstantTime));
    };
    if ((!writer.empty() || times.contains(log.instant)) &&
        std::ranges::all_of(index.blocks, is_undone)) {
      remains.files[partition].push_back(log.ToString());
      continue;
    }
    for (const LogBlock& block : index.blocks) {
      if (is_undone(block)) uncancelled.insert(block.Get(LogBlock::kInstantTime));
      if (block.type == LogBlock::kCommand)
        uncancelled.erase(block.Get(LogBlock::kTargetInstantTime));
    }
  }
  DataFileName next = logs.back();
  next.write_token = "1-0-1";
  for (const std::string& target : uncancelled) {
    ++next.log_version;
    remains.cancellations.push_back({partition, next, target});
  }
  return Status::OK();
}

Status FindInGroup(const Snapshot& snapshot, const std::string& partition,
                   const std::vector<DataFile>& files, const Times& times, Remains& remains) {
  const TableConfig& config = snapshot.config();
  std::map<std::string, std::vector<DataFile>> shared_logs;
  for (const DataFile& file : files) {
    if (times.contains(file.instant) && (!file.is_log() || config.has_completion_times)) {
      remains.files[partition].push_back(file.ToString());
    } else if (file.is_log() && config.checks_each_block) {
      shared_logs[file.instant].push_back(file);
    }
  }
  for (const auto& [instant, logs] : shared_logs) {
    ARROW_RETURN_NOT_OK(FindBlocks(snapshot, partition, logs, times, remains));
  }
  return Status::OK();
}

Json InstantInfo(const Instant& instant) {
  return {{"commitTime", instant.time}, {"action", instant.action}};
}

Json RollbackRecord(const TableStore& store, const std::string& time, const Instant& target,
                    const FilesByPartition& files) {
  Json record = {{"startRollbackTime", time},
                 {"commitsRollback", Json::array({target.time})},
                 {"instantsRollback", Json::array({InstantInfo(target)})},
                 {"version", 1}};
  int count = 0;
  for (const auto& [partition, names] : files) {
    Json& entry = record["partitionMetadata"][partition];
    entry["partitionPath"] = partition;
    for (const std::string& name : names) {
      entry["successDeleteFiles"].push_back(store.PathOf(JoinPath(partition, name)));
      ++count;
    }
  }
  record["totalFilesDeleted"] = count;
  return record;
}

// An instant's last file goes after its data, which would otherwise come to count as committed.
Status Erase(LockedTable& table, Instant& undo, const std::vector<Instant>& targets,
             const Remains& remains, bool keep_plans) {
  const TableStore& store = table.store();
  Storage& storage = store.storage();
  const auto delete_state = [&](InstantState state) {
    for (const Instant& target : targets) {
      for (const Instant& file : table.timeline().FilesOf(target)) {
        if (file.state == state) ARROW_RETURN_NOT_OK(storage.Delete(table.timeline().PathOf(file)));
      }
    }
    return table.SyncTimeline();
  };
  // The remains must have been listed under the lock, as a compaction may since have run again.
  ARROW_RETURN_NOT_OK(undo.state == InstantState::kInflight ? table.Confirm()
                                                            : table.MarkInflight(undo));
  ARROW_RETURN_NOT_OK(delete_state(InstantState::kCompleted));
  for (const Instant& target : targets) ARROW_RETURN_NOT_OK(ForgetInMetadata(table, target.time));
  ARROW_RETURN_NOT_OK(remains.Remove(table, undo.time));
  for (const Instant& target : targets) {
    ARROW_RETURN_NOT_OK(storage.DeleteTree(store.PathOf(JoinPath(kMarkerFolder, target.time))));
    ARROW_RETURN_NOT_OK(storage.Delete(store.PathOf(JoinPath(kHeartbeatFolder, target.time))));
  }
  ARROW_RETURN_NOT_OK(delete_state(InstantState::kInflight));
  return keep_plans ? Status::OK() : delete_state(InstantState::kRequested);
}

Status SuspendUnlessForgettable(LockedTable& table, const std::vector<Instant>& targets) {
  for (const Instant& target : targets) {
    ARROW_ASSIGN_OR_RAISE(const bool can_forget, CanForgetInMetadata(table, target));
    if (!can_forget) return SuspendMetadata(table);
  }
  return Status::OK();
}

Status FinishRollback(LockedTable& table, Instant rollback, const Instant& target,
                      const Remains& remains, bool drop_plan) {
  const bool keep_plan = !drop_plan && target.action.ends_with("compaction");
  ARROW_RETURN_NOT_OK(Erase(table, rollback, {target}, remains, keep_plan));
  return table.Complete(rollback, TimelineRecord::kRollback,
                        RollbackRecord(table.store(), rollback.time, target, remains.files));
}

Status FinishRestore(LockedTable& table, Instant restore, const std::vector<Instant>& targets,
                     const Remains& remains) {
  ARROW_RETURN_NOT_OK(Erase(table, restore, targets, remains, /*keep_plans=*/false));
  std::map<std::string, FilesByPartition> by_writer;
  for (const auto& [partition, names] : remains.files) {
    for (const std::string& name : names) {
      const auto file = DataFileName::Parse(name);
      if (file) by_writer[file->Writer()][partition].push_back(name);
    }
  }
  Json record = {{"startRestoreTime", restore.time}, {"version", 1}};
  for (const Instant& target : targets) {
    record["instantsToRollback"].push_back(target.time);
    record["restoreInstantInfo"].push_back(InstantInfo(target));
    record["hoodieRestoreMetadata"][target.time].push_back(
        RollbackRecord(table.store(), restore.time, target, by_writer[target.time]));
  }
  return table.Complete(restore, TimelineRecord::kRestore, record);
}

}  // namespace

Result<Remains> Remains::Find(const Snapshot& snapshot, const Times& times,
                              std::optional<std::vector<std::string>> partitions) {
  if (!partitions) {
    ARROW_ASSIGN_OR_RAISE(partitions, snapshot.ListPartitions(/*unmarked=*/true));
  }
  Remains remains;
  for (const std::string& partition : *partitions) {
    ARROW_ASSIGN_OR_RAISE(const auto groups, snapshot.ListGroups(partition));
    for (const auto& [id, files] : groups) {
      ARROW_RETURN_NOT_OK(FindInGroup(snapshot, partition, files, times, remains));
    }
    const auto is_undone = [&](const DataFileName& log) { return times.contains(log.instant); };
    ARROW_RETURN_NOT_OK(AddChangeLogs(snapshot, partition, is_undone, remains.files));
  }
  return remains;
}

Status Remains::Remove(LockedTable& table, const std::string& undo_time) const {
  const TableStore& store = table.store();
  // It would not list the new logs.
  if (!cancellations.empty()) ARROW_RETURN_NOT_OK(SuspendMetadata(table));
  for (const auto& [partition, log, target] : cancellations) {
    const LogBlock::Header header = {{LogBlock::kInstantTime, undo_time},
                                     {LogBlock::kTargetInstantTime, target},
                                     {LogBlock::kCommandType, "0"}};
    ARROW_ASSIGN_OR_RAISE(const std::string block, EncodeLogBlock(LogBlock::kCommand, header, ""));
    const std::string path = store.PathOf(JoinPath(partition, log.ToString()));
    ARROW_ASSIGN_OR_RAISE(const bool created, store.storage().CreateIfAbsent(path, block));
    if (!created) return CommitConflict("another writer made " + path + "; run it again");
  }
  ARROW_RETURN_NOT_OK(DeleteDataFiles(store, files));
  return TidyPartitions(store, files);
}

Status RollBack(LockedTable& table, const Instant& target, const Remains& remains, bool drop_plan) {
  drop_plan |= target.state == InstantState::kCompleted;
  ARROW_RETURN_NOT_OK(SuspendUnlessForgettable(table, {target}));
  Json plan = {{"instantToRollback", InstantInfo(target)},
               {"RollbackRequests", Json::array()},
               {"version", 1},
               {kUndoesCommitField, drop_plan}};
  for (const auto& [partition, names] : remains.files) {
    Json request = {{"partitionPath", partition},
                    {"fileId", ""},
                    {"latestBaseInstant", ""},
                    {"logBlocksToBeDeleted", Json::object()}};
    for (const std::string& name : names) {
      request["filesToBeDeleted"].push_back(table.store().PathOf(JoinPath(partition, name)));
    }
    plan["RollbackRequests"].push_back(std::move(request));
  }
  ARROW_ASSIGN_OR_RAISE(const Instant rollback,
                        table.Request("rollback", TimelineRecord::kRollbackPlan, plan));
  return FinishRollback(table, rollback, target, remains, drop_plan);
}

Status RestoreTo(LockedTable& table, const std::string& savepoint,
                 const std::vector<Instant>& targets, const Remains& remains) {
  ARROW_RETURN_NOT_OK(SuspendUnlessForgettable(table, targets));
  Json plan = {{"version", 2}, {"savepointToRestoreTimestamp", savepoint}};
  for (const Instant& target : targets) plan["instantsToRollback"].push_back(InstantInfo(target));
  ARROW_ASSIGN_OR_RAISE(const Instant restore,
                        table.Request("restore", TimelineRecord::kRestorePlan, plan));
  return FinishRestore(table, restore, targets, remains);
}

Status ResumeUndo(LockedTable& table, const Instant& undo) {
  const Timeline& timeline = table.timeline();
  ARROW_ASSIGN_OR_RAISE(const Json plan, timeline.ReadPlan(undo));
  const bool restores = undo.action == "restore";
  std::vector<Instant> targets;
  Times times;
  for (const Json& info : restores ? Member(plan, "instantsToRollback")
                                   : Json::array({Member(plan, "instantToRollback")})) {
    const Instant target{.time = TextOf(Member(info, "commitTime")),
                         .action = TextOf(Member(info, "action"))};
    // A plan that cannot be read has no target, and Java's may name one that has since completed.
    const bool stands = timeline.IsCommitted(target.time) && !timeline.IsBeingUndone(target.time);
    if (!IsWrite(target) || target.time.empty() || stands) continue;
    targets.push_back(target);
    // Without its instant, its files are gone already.
    if (timeline.FindWrite(target.time) != nullptr) times.insert(target.time);
  }
  if (targets.empty()) return table.Remove(undo);
  ARROW_ASSIGN_OR_RAISE(const Remains remains, Remains::Find(*table.snapshot(), times));
  // Java may have begun to restore its metadata table too.
  if (restores) ARROW_RETURN_NOT_OK(SuspendMetadata(table));
  if (restores) return FinishRestore(table, undo, targets, remains);
  return FinishRollback(table, undo, targets[0], remains, Member(plan, kUndoesCommitField) == true);
}

}  // namespace cowl
