#include "services/cleaning.h"

#include "metadata/update.h"
#include "publish/iceberg/view_folder.h"
#include "services/effects.h"
#include "services/full_disk.h"
#include "services/iceberg_sync.h"
#include "services/recovery.h"
#include "table/archive.h"
#include "table/instant_time.h"
#include "table/partition_path.h"

namespace cowl {
namespace {

constexpr const char* kEndOfTime = "9";

std::vector<std::string> BaseTimes(const Snapshot& snapshot, const std::vector<DataFile>& files) {
  std::vector<std::string> times;
  for (const DataFile& file : files) {
    if (!file.is_log() && snapshot.IsVisible(file.instant)) times.push_back(file.instant);
  }
  times.erase(std::ranges::unique(times).begin(), times.end());
  return times;
}

// As RetainedSince for one group, under the policy that counts its versions.
std::string VersionsRetainedSince(const Snapshot& snapshot, const std::vector<DataFile>& files) {
  const std::vector<std::string> bases = BaseTimes(snapshot, files);
  const int64_t versions = snapshot.config().upkeep.cleaning.versions;
  if (bases.size() < versions) return "";
  return versions == 1 ? kEndOfTime : bases[bases.size() - versions + 1];
}

Result<std::vector<std::string>> SupersedingPartitions(const Snapshot& snapshot,
                                                       const std::string& before) {
  ARROW_ASSIGN_OR_RAISE(const CleanPlan last, snapshot.timeline().ReadLatestCleanPlan());
  std::set<std::string> partitions;
  for (const TimelineEntry& commit : snapshot.commits()) {
    if (commit.instant.time >= before) break;
    for (const auto& [partition, ids] : commit.metadata->replaced) partitions.insert(partition);
    if (commit.instant.time < last.earliest_retained) continue;
    for (const WriteStat& stat : commit.metadata->stats) {
      if (stat.log_version == 0 && stat.previous_commit != "null")
        partitions.insert(stat.partition);
    }
  }
  return std::vector(partitions.begin(), partitions.end());
}

Status CarryOut(LockedTable& table, Instant clean, const CleanPlan& plan) {
  ARROW_RETURN_NOT_OK(table.MarkInflight(clean));
  ARROW_RETURN_NOT_OK(DeleteDataFiles(table.store(), plan.files));
  ARROW_RETURN_NOT_OK(TidyPartitions(table.store(), plan.files));
  ARROW_RETURN_NOT_OK(MetadataUpdate::PublishClean(table, clean.time, plan.files));
  Json record = {{"startCleanTime", clean.time},
                 {"earliestCommitToRetain", plan.earliest_retained},
                 {"lastCompletedCommitTimestamp", plan.last_commit},
                 {"version", 2}};
  size_t count = 0;
  for (const auto& [partition, names] : plan.files) {
    record["partitionMetadata"][partition] = {{"partitionPath", partition},
                                              {"policy", plan.policy},
                                              {"deletePathPatterns", names},
                                              {"successDeleteFiles", names},
                                              {"isPartitionDeleted", false}};
    count += names.size();
  }
  record["totalFilesDeleted"] = count;
  return table.Complete(clean, TimelineRecord::kClean, record);
}

Status RequestAndCarryOut(LockedTable& table, CleanPlan plan) {
  const Snapshot& snapshot = *table.snapshot();
  // Readers trust the latest clean to speak for the archived ones.
  ARROW_ASSIGN_OR_RAISE(const CleanPlan last, table.timeline().ReadLatestCleanPlan());
  plan.last_commit = snapshot.commits().back().instant.time;
  plan.earliest_retained = std::max(plan.earliest_retained, last.earliest_retained);
  plan.policy = snapshot.config().upkeep.cleaning.policy;
  const TimelineEntry* earliest = table.timeline().FindWrite(plan.earliest_retained);
  Json record = {{"earliestInstantToRetain",
                  {{"timestamp", plan.earliest_retained},
                   {"action", earliest != nullptr ? earliest->instant.action : "commit"},
                   {"state", "COMPLETED"}}},
                 {"lastCompletedCommitTimestamp", plan.last_commit},
                 {"policy", plan.policy},
                 {"filesToBeDeletedPerPartition", Json::object()},
                 {"partitionsToBeDeleted", Json::array()},
                 {"version", 2}};
  for (const auto& [partition, names] : plan.files) {
    for (const std::string& name : names) {
      record["filePathsToBeDeletedPerPartition"][partition].push_back(
          {{"filePath", table.store().PathOf(JoinPath(partition, name))},
           {"isBootstrapBaseFile", false}});
    }
  }
  ARROW_ASSIGN_OR_RAISE(const Instant clean,
                        table.Request("clean", TimelineRecord::kCleanPlan, record));
  return CarryOut(table, clean, plan);
}

}  // namespace

Result<std::string> RetainedSince(const Snapshot& snapshot, bool shortens_history) {
  const CleaningConfig& config = snapshot.config().upkeep.cleaning;
  if (config.versions > 0) return kEndOfTime;
  std::set<std::string> times;
  for (const TimelineEntry& commit : snapshot.commits()) times.insert(commit.instant.time);
  if (times.size() < config.commits) {
    ARROW_ASSIGN_OR_RAISE(const auto archived, ReadArchive(snapshot.store(), snapshot.config(),
                                                           /*with_metadata=*/false));
    for (const TimelineEntry& entry : archived) {
      if (IsWrite(entry.instant)) times.insert(entry.instant.time);
    }
  }
  if (times.size() < config.commits) return "";
  const std::string& by_count = *std::prev(times.end(), config.commits);
  if (config.window == absl::ZeroDuration() ||
      (shortens_history && config.policy == "KEEP_LATEST_COMMITS"))
    return by_count;
  const absl::Time start = snapshot.store().context().Now() - config.window;
  const Timeline& timeline = snapshot.timeline();
  ARROW_ASSIGN_OR_RAISE(const std::string by_time,
                        timeline.InstantTimeAt(FormatInstantTime(std::max(start, absl::UnixEpoch()),
                                                                 timeline.zone())));
  return config.commits == 1 ? by_time : std::min(by_count, by_time);
}

Result<std::vector<OldFile>> FindOldFiles(const Snapshot& snapshot, const GroupId& group,
                                          const std::vector<DataFile>& files,
                                          const std::string& before) {
  const std::vector<std::string> bases = BaseTimes(snapshot, files);
  const std::string replaced = snapshot.ReplacedAt(group).value_or(kEndOfTime);
  const auto superseded_after = [&](const std::string& time) {
    const auto next = std::ranges::upper_bound(bases, time);
    return next == bases.end() ? replaced : std::min(*next, replaced);
  };
  std::vector<OldFile> found;
  for (const DataFile& file : files) {
    // A marker goes last, or a crash could bring the older files back to life.
    std::string until =
        file.marks_replaced() && files.size() == 1 ? file.instant : superseded_after(file.instant);
    if (until >= before || !snapshot.IsVisible(file.instant)) continue;
    if (file.is_log() && snapshot.config().has_completion_times) {
      ARROW_ASSIGN_OR_RAISE(const auto written, snapshot.timeline().CompletionTime(file.instant));
      until = superseded_after(written);
      if (until >= before) continue;
    }
    if (before != kEndOfTime) {
      // Readers went on using the file for as long as its successor was being written.
      ARROW_ASSIGN_OR_RAISE(const auto unused, snapshot.timeline().CompletionTime(until));
      if (unused >= before) continue;
    }
    found.push_back({file, std::move(until)});
  }
  return found;
}

std::string SavepointOf(const Timeline& timeline, const OldFile& old) {
  const auto savepoint = timeline.savepoints().lower_bound(old.file.instant);
  return savepoint != timeline.savepoints().end() && *savepoint < old.until ? *savepoint : "";
}

void AddToPlan(const std::string& partition, const OldFile& old, CleanPlan& plan) {
  plan.files[partition].push_back(old.file.ToString());
  plan.earliest_retained = std::max(plan.earliest_retained, old.until);
}

Result<CleanPlan> PlanClean(const Snapshot& snapshot, bool everywhere, bool shortens_history) {
  const CleaningConfig& config = snapshot.config().upkeep.cleaning;
  ARROW_ASSIGN_OR_RAISE(const std::string since, RetainedSince(snapshot, shortens_history));
  ARROW_ASSIGN_OR_RAISE(const auto partitions, everywhere ? snapshot.ListPartitions()
                                                          : SupersedingPartitions(snapshot, since));
  CleanPlan plan;
  // It is read only if there is something to clean.
  std::optional<std::string> viewed_since;
  for (const std::string& partition : partitions) {
    ARROW_ASSIGN_OR_RAISE(const auto groups, snapshot.ListOldGroups(partition, since));
    for (const auto& [id, files] : groups) {
      const GroupId group(partition, id);
      if (snapshot.IsPlanned(group)) continue;
      const bool by_versions = config.versions > 0 && !snapshot.ReplacedAt(group);
      ARROW_ASSIGN_OR_RAISE(
          const auto old_files,
          FindOldFiles(snapshot, group, files,
                       by_versions ? VersionsRetainedSince(snapshot, files) : since));
      for (const OldFile& old : old_files) {
        if (!viewed_since) {
          ARROW_ASSIGN_OR_RAISE(viewed_since, iceberg::NeededSince(snapshot));
        }
        if (SavepointOf(snapshot.timeline(), old).empty() && old.until < *viewed_since)
          AddToPlan(partition, old, plan);
      }
    }
    if (!plan.files.contains(partition)) continue;
    std::set<std::pair<std::string, std::string>> versions;
    for (const std::string& name : plan.files[partition]) {
      const auto file = DataFileName::Parse(name);
      if (file && !file->is_log()) versions.emplace(file->file_id, file->instant);
    }
    const auto goes = [&](const DataFileName& log) {
      return versions.contains({log.file_id, log.instant});
    };
    ARROW_RETURN_NOT_OK(AddChangeLogs(snapshot, partition, goes, plan.files));
  }
  return plan;
}

Status RunClean(LockedTable& table, CleanPlan plan) {
  return plan.files.empty() ? Status::OK() : RequestAndCarryOut(table, std::move(plan));
}

Status RestateLatestClean(LockedTable& table) { return RequestAndCarryOut(table, {}); }

Status FinishClean(LockedTable& table, const Instant& clean) {
  ARROW_ASSIGN_OR_RAISE(const CleanPlan plan, table.timeline().ReadCleanPlan(clean));
  for (const auto& [partition, names] : plan.files) {
    if (!partition.empty()) ARROW_RETURN_NOT_OK(At(CheckPartitionPath(partition), clean.time));
  }
  return plan.files.empty() ? table.Remove(clean) : CarryOut(table, clean, plan);
}

Result<Effects> Clean(const Table& table, const DeleteOptions& options) {
  Effects effects;
  const auto work = [&](const Snapshot& snapshot, LockedTable* locked) {
    ARROW_ASSIGN_OR_RAISE(CleanPlan plan, PlanClean(snapshot, /*everywhere=*/true));
    ReportDeleted(plan.files, effects);
    return locked != nullptr ? RunClean(*locked, std::move(plan)) : Status::OK();
  };
  if (!options.dry_run) KeepAnyView(table.store(), ViewHistory::kAsCleaning);
  const Status status = RunDeleting(table.store(), options.dry_run, work);
  if (IsDiskFull(status)) {
    ARROW_ASSIGN_OR_RAISE(const auto deleted,
                          CleanFullDisk(table.store(), /*shortens_history=*/false));
    effects.clear();
    ReportDeleted(deleted, effects);
    return effects;
  }
  ARROW_RETURN_NOT_OK(status);
  return effects;
}

}  // namespace cowl
