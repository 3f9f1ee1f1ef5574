// Savepoints, restore, rollback and repair: going back in a table's history.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "metadata/instants.h"
#include "services/check.h"
#include "services/effects.h"
#include "services/recovery.h"
#include "services/undo.h"
#include "table/archive.h"
#include "write/pending_commit.h"

namespace cowl {
namespace {

Status NoSuchWrite(const Snapshot& snapshot, const std::string& time) {
  if (time.empty()) return Status::Invalid(snapshot.store().path(), " has no commit");
  return Status::Invalid(snapshot.store().path(), " has no commit ", time,
                         " on its active timeline; `cowl table timeline` lists them");
}

Result<std::string> ChooseSavepoint(const Snapshot& snapshot, const std::string& time) {
  const std::set<std::string>& savepoints = snapshot.timeline().savepoints();
  if (savepoints.contains(time)) return time;
  if (time.empty() && !savepoints.empty()) return *savepoints.rbegin();
  return Status::Invalid(snapshot.store().path(), " has no savepoint", time.empty() ? "" : " ",
                         time,
                         savepoints.empty() ? "; `cowl table savepoint` makes one" : "; it has ",
                         absl::StrJoin(savepoints, ", "));
}

Result<std::vector<FileSlice>> SlicesAsOf(const Snapshot& snapshot, const std::string& time) {
  ARROW_ASSIGN_OR_RAISE(const auto then, snapshot.AsOf(time));
  return then->AllSlices();
}

// Newest first.
std::vector<Instant> WritesAfter(const Timeline& timeline, const std::string& time) {
  std::vector<Instant> writes;
  for (const TimelineEntry& entry : timeline.entries() | std::views::reverse) {
    if (entry.instant.time > time && IsWrite(entry.instant)) writes.push_back(entry.instant);
  }
  return writes;
}

// Whether the table can be taken back to just after the commit at `time`.
Status CheckCanReturnTo(const Snapshot& snapshot, const std::string& time) {
  ARROW_RETURN_NOT_OK(CheckNoLiveWriter(snapshot));
  const std::set<std::string>& savepoints = snapshot.timeline().savepoints();
  if (const auto later = savepoints.upper_bound(time); later != savepoints.end()) {
    return Status::Invalid(snapshot.store().path(), " has the savepoint ", *later, ", which would ",
                           "be undone; first remove it with `cowl table savepoint --delete`");
  }
  ARROW_ASSIGN_OR_RAISE(const auto archived, ReadArchive(snapshot.store(), snapshot.config(),
                                                         /*with_metadata=*/false, time));
  for (const TimelineEntry& entry : archived) {
    if (!IsWrite(entry.instant) || entry.instant.time <= time) continue;
    return Status::Invalid(snapshot.store().path(), " cannot be taken back that far, as commit ",
                           entry.instant.time,
                           " is archived; copy the rows with hudi_scan's as_of");
  }
  return time.empty() ? Status::OK() : SlicesAsOf(snapshot, time).status();
}

Result<Remains> FindAndReport(const Snapshot& snapshot, const std::vector<Instant>& targets,
                              Effects& effects) {
  std::set<std::string> times;
  for (const Instant& target : targets) {
    times.insert(target.time);
    effects.push_back({"undone", target.time, target.action});
  }
  ARROW_ASSIGN_OR_RAISE(Remains remains, Remains::Find(snapshot, times));
  ReportDeleted(remains.files, effects);
  return remains;
}

// The instant itself comes last, after the services that were built on it.
Result<std::vector<Instant>> ChooseRollback(const Snapshot& snapshot, std::string time) {
  const Timeline& timeline = snapshot.timeline();
  std::string latest;
  for (const TimelineEntry& commit : snapshot.commits()) {
    if (!commit.metadata->is_service()) latest = commit.instant.time;
  }
  if (time.empty()) time = latest;
  const TimelineEntry* target = timeline.FindWrite(time);
  if (target == nullptr) return NoSuchWrite(snapshot, time);
  if (target->is_pending() && target->instant.action != "compaction") {
    ARROW_RETURN_NOT_OK(CheckNoLiveWriter(snapshot));
    return std::vector{target->instant};
  }
  if (latest > time) {
    return Status::Invalid(snapshot.store().path(), ": only the latest commit, ", latest,
                           ", can be rolled back; repeat that, or restore a savepoint");
  }
  std::string previous;
  for (const TimelineEntry& commit : snapshot.commits()) {
    if (commit.instant.time < time) previous = commit.instant.time;
  }
  ARROW_RETURN_NOT_OK(CheckCanReturnTo(snapshot, previous));
  std::vector<Instant> targets = WritesAfter(timeline, time);
  targets.push_back(target->instant);
  return targets;
}

// The latest commit at which everything can be read. Unset if that is so now.
Result<std::optional<std::string>> LastWholeCommit(const Snapshot& latest) {
  const Timeline& timeline = latest.timeline();
  std::optional<std::string> first_bad;
  if (!timeline.damaged().empty()) first_bad = timeline.damaged().begin()->first;
  while (true) {
    std::string time;
    for (const TimelineEntry& commit : latest.commits()) {
      if (first_bad && commit.instant.time < *first_bad) time = commit.instant.time;
    }
    Result<std::shared_ptr<const Snapshot>> then = latest.AsOf(time);
    if ((first_bad && time.empty()) || then.status().IsInvalid()) {
      return Status::Invalid(latest.store().path(), " has no whole state left to go back to; ",
                             "restore the files that `cowl table check` names from a backup, ",
                             "or give up their rows with `cowl table repair --drop-damaged`");
    }
    ARROW_RETURN_NOT_OK(then);
    ARROW_ASSIGN_OR_RAISE(const auto damaged, FindDamagedGroups(*then));
    if (damaged.empty()) return first_bad ? std::optional(time) : std::nullopt;
    first_bad = time.empty() ? "9" : time;
    for (const DamagedGroup& group : damaged) first_bad = std::min(*first_bad, group.writer);
  }
}

Result<Effects> DropDamagedGroups(const Table& table, bool dry_run) {
  ARROW_ASSIGN_OR_RAISE(auto snapshot, Snapshot::Load(table.store()));
  ARROW_ASSIGN_OR_RAISE(const auto damaged, FindDamagedGroups(snapshot));
  Effects effects;
  CommitMetadata metadata{.operation = "INSERT_OVERWRITE"};
  for (const auto& [group, writer] : damaged) {
    metadata.replaced[group.first].push_back(group.second);
    effects.push_back({"dropped", writer, JoinPath(group.first, group.second)});
  }
  if (dry_run || damaged.empty()) return effects;
  {
    // An index would have to read the groups to forget their keys. The next write builds it anew.
    ARROW_ASSIGN_OR_RAISE(LockedTable locked, LockAndRecover(table.store(), /*upgrading=*/true));
    ARROW_RETURN_NOT_OK(SuspendMetadata(locked));
    ARROW_RETURN_NOT_OK(locked.Reload());
    if (locked.snapshot()->commits().back().instant.time != snapshot->commits().back().instant.time)
      return CommitConflict(table.path() + " was written to meanwhile; run it again");
    snapshot = locked.snapshot();
  }
  ARROW_ASSIGN_OR_RAISE(const auto commit, PendingCommit::Start(snapshot, "replacecommit"));
  ARROW_RETURN_NOT_OK(commit->Complete(std::move(metadata)));
  return effects;
}

}  // namespace

Result<Effects> Repair(const Table& table, const RepairOptions& options) {
  if (options.drop_damaged) return DropDamagedGroups(table, options.dry_run);
  Effects effects;
  const auto work = [&](const Snapshot& snapshot, LockedTable* locked) {
    ARROW_ASSIGN_OR_RAISE(const auto time, LastWholeCommit(snapshot));
    if (!time) return Status::OK();
    ARROW_RETURN_NOT_OK(CheckCanReturnTo(snapshot, *time));
    const std::vector<Instant> targets = WritesAfter(snapshot.timeline(), *time);
    ARROW_ASSIGN_OR_RAISE(const Remains remains, FindAndReport(snapshot, targets, effects));
    return locked != nullptr ? RestoreTo(*locked, *time, targets, remains) : Status::OK();
  };
  ARROW_RETURN_NOT_OK(RunDeleting(table.store()->ToleratingDamage(), options.dry_run, work));
  return effects;
}

Result<Effects> Savepoint(const Table& table, const std::string& instant) {
  ARROW_ASSIGN_OR_RAISE(LockedTable locked, LockAndRecover(table.store()));
  const Snapshot& snapshot = *locked.snapshot();
  const bool latest = instant.empty() && !snapshot.commits().empty();
  const std::string time = latest ? snapshot.commits().back().instant.time : instant;
  const TimelineEntry* commit = locked.timeline().FindWrite(time);
  if (commit == nullptr || commit->is_pending()) return NoSuchWrite(snapshot, time);
  Effects effects = {{"saved", time, "savepoint"}};
  if (locked.timeline().savepoints().contains(time)) return effects;
  for (const TimelineEntry& entry : locked.timeline().entries()) {
    if (entry.instant.time >= time || !entry.is_pending() || !IsWrite(entry.instant)) continue;
    return CommitConflict(absl::StrCat(table.path(), ": the earlier ", entry.instant.action, " ",
                                       entry.instant.time, " is pending, and would change what ",
                                       "the savepoint holds; run it again when that has ended"));
  }
  ARROW_ASSIGN_OR_RAISE(const auto slices, SlicesAsOf(snapshot, time));
  Json record = {{"savepointedBy", "cowl"},
                 {"savepointedAt", absl::ToUnixMillis(locked.store().context().Now())},
                 {"version", 1}};
  for (const FileSlice& slice : slices) {
    Json& partition = record["partitionMetadata"][slice.partition];
    partition["partitionPath"] = slice.partition;
    if (slice.base) partition["savepointDataFile"].push_back(slice.base->ToString());
    for (const DataFile& log : slice.logs) partition["savepointDataFile"].push_back(log.ToString());
  }
  Instant savepoint{.time = time, .action = "savepoint"};
  ARROW_RETURN_NOT_OK(locked.MarkInflight(savepoint));
  ARROW_RETURN_NOT_OK(locked.Complete(savepoint, TimelineRecord::kSavepoint, record));
  return effects;
}

Result<Effects> DeleteSavepoint(const Table& table, const std::string& instant,
                                const DeleteOptions& options) {
  Effects effects;
  const auto work = [&](const Snapshot& snapshot, LockedTable* locked) {
    ARROW_ASSIGN_OR_RAISE(const std::string time, ChooseSavepoint(snapshot, instant));
    effects.push_back({"deleted", time, "savepoint"});
    return locked != nullptr ? locked->Remove({.time = time, .action = "savepoint"}) : Status::OK();
  };
  ARROW_RETURN_NOT_OK(RunDeleting(table.store(), options.dry_run, work));
  return effects;
}

Result<Effects> Restore(const Table& table, const std::string& instant,
                        const DeleteOptions& options) {
  Effects effects;
  const auto work = [&](const Snapshot& snapshot, LockedTable* locked) {
    ARROW_ASSIGN_OR_RAISE(const std::string time, ChooseSavepoint(snapshot, instant));
    ARROW_RETURN_NOT_OK(CheckCanReturnTo(snapshot, time));
    const std::vector<Instant> targets = WritesAfter(snapshot.timeline(), time);
    ARROW_ASSIGN_OR_RAISE(const Remains remains, FindAndReport(snapshot, targets, effects));
    if (locked == nullptr || targets.empty()) return Status::OK();
    return RestoreTo(*locked, time, targets, remains);
  };
  ARROW_RETURN_NOT_OK(RunDeleting(table.store(), options.dry_run, work));
  return effects;
}

Result<Effects> Rollback(const Table& table, const std::string& instant,
                         const DeleteOptions& options) {
  Effects effects;
  ARROW_ASSIGN_OR_RAISE(const auto before, Snapshot::Load(table.store()));
  const auto work = [&](const Snapshot& snapshot, LockedTable* locked) {
    // Recovery has just done what was asked.
    const TimelineEntry* asked = before->timeline().FindWrite(instant);
    if (asked != nullptr && asked->is_pending() && !snapshot.timeline().FindWrite(instant) &&
        !snapshot.IsVisible(instant)) {
      effects.push_back({"undone", instant, asked->instant.action});
      return Status::OK();
    }
    ARROW_ASSIGN_OR_RAISE(const auto targets, ChooseRollback(snapshot, instant));
    for (const Instant& target : targets) {
      ARROW_ASSIGN_OR_RAISE(const Remains remains, FindAndReport(snapshot, {target}, effects));
      if (locked == nullptr) continue;
      ARROW_RETURN_NOT_OK(RollBack(*locked, target, remains, /*drop_plan=*/true));
    }
    return Status::OK();
  };
  ARROW_RETURN_NOT_OK(RunDeleting(table.store(), options.dry_run, work));
  return effects;
}

}  // namespace cowl
