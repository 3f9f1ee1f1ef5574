#include "services/compaction.h"

#include "metadata/upkeep.h"
#include "services/effects.h"
#include "services/iceberg_sync.h"
#include "services/recovery.h"
#include "table/instant_time.h"
#include "write/file_tasks.h"

namespace cowl {
namespace {

using Slices = std::vector<FileSlice>;

bool IsWaitingCompaction(const TimelineEntry& entry) {
  return entry.instant.action == "compaction" && entry.instant.state == InstantState::kRequested;
}

// Before version 8 a write that is under way names its logs for the slices that the plan closes.
Status CheckCanPlan(const Snapshot& snapshot) {
  if (snapshot.config().has_completion_times) return Status::OK();
  for (const TimelineEntry& entry : snapshot.timeline().entries()) {
    if (!entry.is_pending() || entry.instant.action != "deltacommit") continue;
    return CommitConflict(snapshot.store().path() + ": the write " + entry.instant.time +
                          " must end before a compaction is planned; run it again");
  }
  return Status::OK();
}

Result<Slices> SlicesWithLogs(const Snapshot& snapshot, bool everywhere) {
  std::set<std::string> partitions;
  for (const TimelineEntry& commit : snapshot.commits()) {
    for (const WriteStat& stat : commit.metadata->stats) {
      if (stat.file_name.starts_with('.')) partitions.insert(stat.partition);
    }
  }
  if (everywhere) {
    ARROW_ASSIGN_OR_RAISE(const auto all, snapshot.Partitions());
    partitions.insert(all.begin(), all.end());
  }
  Slices found;
  for (const std::string& partition : partitions) {
    ARROW_ASSIGN_OR_RAISE(Slices slices, snapshot.Slices(partition));
    for (FileSlice& slice : slices) {
      if (!slice.logs.empty() && !slice.planned) found.push_back(std::move(slice));
    }
  }
  return found;
}

absl::Duration AgeOf(const Snapshot& snapshot, const std::string& time) {
  const absl::Time now = snapshot.store().context().Now();
  return now - ParseInstantTime(time, snapshot.timeline().zone()).value_or(now);
}

// A rewrite costs the whole base file, so it waits until the logs have paid for it, or are so many
// or so old that they weigh on readers.
bool IsWorthRewriting(const Snapshot& snapshot, const FileSlice& slice) {
  // Opening a log costs a reader about what this much of a base file does.
  constexpr int64_t kBytesLikeOneLog = 128 << 10;
  const int64_t base = slice.base ? slice.base->size : 0;
  const int64_t most_logs = snapshot.store().storage().kind() == Storage::kDisk
                                ? std::clamp<int64_t>(base / kBytesLikeOneLog, 256, 1000)
                                : 100;
  return (slice.bytes() - base) * 3 + 2 * kTinyGroupBytes >= base ||
         std::ssize(slice.logs) >= most_logs ||
         AgeOf(snapshot, slice.logs[0].Writer()) >=
             snapshot.config().upkeep.compaction.most_log_age;
}

Status RunCompaction(PendingCommit& commit) {
  ARROW_ASSIGN_OR_RAISE(const auto groups, CompactedGroups(*commit.snapshot(), commit.time()));
  ARROW_RETURN_NOT_OK(CompactGroups(commit, groups));
  return commit.Complete({.operation = "COMPACT"}).status();
}

}  // namespace

Result<Slices> DueCompaction(const Snapshot& snapshot, bool everywhere) {
  const CompactionConfig& config = snapshot.config().upkeep.compaction;
  if (!snapshot.config().merge_on_read || !config.plans || !CheckCanPlan(snapshot).ok()) {
    return Slices();
  }
  // Flink counts from the last completed compaction; from a pending one, plans would pile up.
  int64_t commits = 0;
  std::string last;
  for (const TimelineEntry& entry : snapshot.timeline().entries() | std::views::reverse) {
    const std::string& action = entry.instant.action;
    commits += entry.metadata && action == "deltacommit" ? 1 : 0;
    if (action == "compaction" && config.trigger != CompactionConfig::kCommitsSincePlan &&
        config.runs) {
      return Slices();
    }
    if (action != "commit" && action != "compaction") continue;
    last = entry.instant.time;
    break;
  }
  const bool by_count = commits >= config.commits;
  if (config.weighs_cost) {
    if (!by_count && !everywhere) return Slices();
    ARROW_ASSIGN_OR_RAISE(Slices slices, SlicesWithLogs(snapshot, everywhere));
    std::erase_if(slices, [&](const auto& slice) { return !IsWorthRewriting(snapshot, slice); });
    return slices;
  }
  std::string since = last.empty() ? snapshot.timeline().first_write() : last;
  if (last.empty() && everywhere) {
    // The last compaction is archived, and no later than the oldest log.
    ARROW_ASSIGN_OR_RAISE(const Slices slices, SlicesWithLogs(snapshot, everywhere));
    for (const FileSlice& slice : slices) since = std::min(since, slice.logs[0].Writer());
  }
  const bool by_time = AgeOf(snapshot, since) >= config.interval;
  bool due = by_count;
  if (config.trigger == CompactionConfig::kTime) due = by_time;
  if (config.trigger == CompactionConfig::kCommitsAndTime) due = by_count && by_time;
  if (config.trigger == CompactionConfig::kCommitsOrTime) due = by_count || by_time;
  return due ? SlicesWithLogs(snapshot, /*everywhere=*/true) : Slices();
}

Result<absl::Time> OldestLogTime(const Snapshot& snapshot) {
  absl::Time oldest = absl::InfiniteFuture();
  if (!snapshot.config().merge_on_read) return oldest;
  ARROW_ASSIGN_OR_RAISE(const Slices slices, snapshot.AllSlices());
  const absl::Time now = snapshot.store().context().Now();
  for (const FileSlice& slice : slices) {
    if (!slice.logs.empty())
      oldest = std::min(oldest, now - AgeOf(snapshot, slice.logs[0].Writer()));
  }
  return oldest;
}

Result<Slices> OverdueCompaction(const Snapshot& snapshot) {
  const CompactionConfig& config = snapshot.config().upkeep.compaction;
  if (!snapshot.config().merge_on_read || !config.plans || !CheckCanPlan(snapshot).ok())
    return Slices();
  ARROW_ASSIGN_OR_RAISE(Slices slices, SlicesWithLogs(snapshot, /*everywhere=*/true));
  std::erase_if(slices, [&](const FileSlice& slice) {
    return AgeOf(snapshot, slice.logs[0].Writer()) < config.most_log_age;
  });
  return slices;
}

Result<std::string> ScheduleCompaction(LockedTable& table, const Slices& slices) {
  if (slices.empty()) return "";
  ARROW_RETURN_NOT_OK(CheckCanPlan(*table.snapshot()));
  Json plan = {{"version", 2}, {"extraMetadata", Json::object()}};
  for (const FileSlice& slice : slices) plan["operations"].push_back(CompactionOperation(slice));
  ARROW_ASSIGN_OR_RAISE(const Instant requested,
                        table.Request("compaction", TimelineRecord::kCompactionPlan, plan));
  return requested.time;
}

bool HasWaitingCompaction(const Timeline& timeline) {
  return std::ranges::any_of(timeline.entries(), IsWaitingCompaction);
}

Result<std::unique_ptr<PendingCommit>> AdoptCompaction(
    const std::shared_ptr<const TableStore>& store) {
  ARROW_ASSIGN_OR_RAISE(LockedTable table, LockAndRecover(store));
  for (const TimelineEntry& entry : table.timeline().entries()) {
    if (!IsWaitingCompaction(entry)) continue;
    ARROW_ASSIGN_OR_RAISE(
        auto commit, PendingCommit::Adopt(table, entry.instant, /*keep_plan_on_failure=*/true));
    if (commit) return commit;
  }
  return nullptr;
}

Result<std::vector<GroupId>> CompactedGroups(const Snapshot& snapshot, const std::string& time) {
  ARROW_ASSIGN_OR_RAISE(const auto planned, snapshot.timeline().ReadPlannedGroups());
  std::vector<GroupId> groups;
  for (const auto& [group, plan] : planned) {
    if (plan.time == time && !snapshot.ReplacedAt(group)) groups.push_back(group);
  }
  return groups;
}

Status CompactGroups(PendingCommit& commit, const std::vector<GroupId>& groups) {
  const Snapshot& snapshot = *commit.snapshot();
  std::deque<GroupPlan> plans;
  std::optional<std::string> listed;
  Snapshot::Groups files;
  for (const GroupId& group : groups) {
    if (std::exchange(listed, group.first) != group.first) {
      ARROW_ASSIGN_OR_RAISE(files, snapshot.LiveGroups(group.first));
    }
    ARROW_ASSIGN_OR_RAISE(FileSlice slice,
                          snapshot.SliceOf(group, files[group.second], commit.time()));
    plans.push_back({std::move(slice)});
  }
  return RewriteGroups(commit, plans, "compacting");
}

Status RunCompactions(const std::shared_ptr<const TableStore>& store, Effects& effects) {
  for (bool more = true; more;) {
    ARROW_ASSIGN_OR_RAISE(const auto commit, AdoptCompaction(store));
    if (!commit) break;
    ARROW_RETURN_NOT_OK(Catching([&] { return RunCompaction(*commit); }));
    ReportWritten(commit->time(), commit->stats(), effects);
    more = std::ranges::count_if(commit->snapshot()->timeline().entries(), IsWaitingCompaction) > 1;
  }
  return Status::OK();
}

Result<Effects> Compact(const Table& table, const CompactOptions& options) {
  Effects effects;
  if (!options.plan_only) ARROW_RETURN_NOT_OK(RunCompactions(table.store(), effects));
  std::string time;
  {
    ARROW_ASSIGN_OR_RAISE(LockedTable locked, LockAndRecover(table.store()));
    ARROW_ASSIGN_OR_RAISE(const Slices slices, SlicesWithLogs(*locked.snapshot(), true));
    ARROW_ASSIGN_OR_RAISE(time, ScheduleCompaction(locked, slices));
    for (const FileSlice& slice : slices) {
      if (!options.plan_only) break;
      effects.push_back({"planned", time, JoinPath(slice.partition, slice.file_id)});
    }
  }
  if (!options.plan_only && !time.empty())
    ARROW_RETURN_NOT_OK(RunCompactions(table.store(), effects));
  if (!options.plan_only) KeepAnyView(table.store());
  if (options.plan_only || table.store()->opened.metadata.wanted.empty()) return effects;
  ARROW_ASSIGN_OR_RAISE(LockedTable locked, LockAndRecover(table.store()));
  ARROW_RETURN_NOT_OK(CompactMetadata(locked));
  return effects;
}

}  // namespace cowl
