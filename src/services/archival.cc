#include "services/archival.h"

#include "cowl/services.h"
#include "metadata/upkeep.h"
#include "services/archive_pruning.h"
#include "services/cleaning.h"
#include "services/recovery.h"
#include "services/replaced_groups.h"
#include "services/undo.h"
#include "table/archive.h"
#include "table/archive_move.h"

namespace cowl {
namespace {

bool CanBeArchived(const TimelineEntry& entry) {
  return entry.metadata || entry.instant.action == "rollback" || entry.instant.action == "clean";
}

// Once the commits around it are archived, a file that no commit wrote counts as committed.
Status RemoveStrays(LockedTable& table, const std::string& last_archived,
                    std::set<std::string> times) {
  const Snapshot& snapshot = *table.snapshot();
  const Timeline& timeline = table.timeline();
  std::string boundary;
  for (const TimelineEntry& entry : timeline.entries() | std::views::reverse) {
    const std::string& time = entry.instant.time;
    if (time <= last_archived) break;
    if (IsWrite(entry.instant) && !timeline.savepoints().contains(time)) boundary = time;
  }
  std::erase_if(times, [&](const std::string& time) {
    return time <= timeline.first_write() || time >= boundary ||
           timeline.FindWrite(time) != nullptr;
  });
  if (times.empty()) return Status::OK();
  // An archival by Java that died may have left holes in the active timeline.
  ARROW_ASSIGN_OR_RAISE(const auto archived, ReadArchive(table.store(), snapshot.config(),
                                                         /*with_metadata=*/false, *times.begin()));
  for (const TimelineEntry& entry : archived) times.erase(entry.instant.time);
  ARROW_ASSIGN_OR_RAISE(const auto partitions, snapshot.ListPartitions(/*unmarked=*/true));
  ARROW_ASSIGN_OR_RAISE(const Remains remains, Remains::Find(snapshot, times, partitions));
  for (const std::string& time : times) {
    table.store().context().Notice(table.store().path() + ": removing the files named for " + time +
                                   ", which was never committed");
  }
  return remains.Remove(table, table.NextTime());
}

// Java looks in the archive only for times before the first active instant of any kind. One that
// stayed behind would hide the completion times after it, and Java would then read superseded logs
// as the latest. What Java cannot archive is only a record, and is removed. The latest clean must
// stay active, so a new one takes its place.
Status ClearStragglers(LockedTable& table, std::vector<Instant>& instants) {
  const TableConfig& config = table.snapshot()->config();
  if (!config.merge_on_read || !config.has_completion_times) return Status::OK();
  for (const TimelineEntry& entry : table.timeline().entries()) {
    if (entry.instant.time > instants.back().time) break;
    if (CanBeArchived(entry)) continue;
    // The completed file goes last, so that the instant never turns pending.
    for (const Instant& file : table.timeline().FilesOf(entry.instant)) {
      ARROW_RETURN_NOT_OK(table.store().storage().Delete(table.timeline().PathOf(file)));
      ARROW_RETURN_NOT_OK(table.SyncTimeline());
    }
  }
  const TimelineEntry* clean = table.timeline().LatestClean();
  if (clean == nullptr || clean->instant.time > instants.back().time) return Status::OK();
  const Instant straggler = clean->instant;
  ARROW_RETURN_NOT_OK(RestateLatestClean(table));
  instants.insert(std::ranges::upper_bound(instants, straggler.time, {}, &Instant::time),
                  straggler);
  return table.Reload();
}

// A table that has no record yet gets one from the files that are there.
Result<ArchivedFiles> ArchivedFilesSoFar(const Snapshot& snapshot) {
  const Timeline& timeline = snapshot.timeline();
  if (!timeline.MayHaveArchive()) return ArchivedFiles();
  Result<ArchivedFiles> stored = ArchivedFiles::Read(snapshot.store(), timeline.first_write());
  if (stored.ok() ? stored->until == timeline.first_write() : !stored.status().IsInvalid())
    return stored;
  ArchivedFiles found;
  ARROW_ASSIGN_OR_RAISE(const auto slices, snapshot.AllSlices());
  for (FileSlice slice : slices) {
    if (slice.base) slice.logs.insert(slice.logs.begin(), *slice.base);
    for (const DataFile& file : slice.logs) {
      // Java's logs of version 6 may hold the remains of failed writes, so no bytes are vouched
      // for.
      if (file.Writer() < timeline.first_write()) {
        found.Add(
            file.Writer(),
            {.partition = slice.partition, .file_id = slice.file_id, .file_name = file.ToString()});
      }
    }
  }
  return found;
}

// The record is written before the commits go, and is of use whether or not they do.
Status RecordArchivedFiles(const Snapshot& snapshot, const std::vector<Instant>& instants) {
  constexpr size_t kMostUndone = 256;
  const Timeline& timeline = snapshot.timeline();
  ARROW_ASSIGN_OR_RAISE(ArchivedFiles record, ArchivedFilesSoFar(snapshot));
  std::string until;
  for (const TimelineEntry& entry : timeline.entries()) {
    const Instant& instant = entry.instant;
    if (instant.action == "rollback" && !entry.is_pending()) {
      ARROW_ASSIGN_OR_RAISE(const Json rollback, timeline.ReadAvro(instant));
      for (const Json& time : Member(rollback, "commitsRollback")) {
        if (TextOf(time) > timeline.first_write()) record.undone.insert(TextOf(time));
      }
    }
    if (!IsWrite(instant)) continue;
    if (instant.time > instants.back().time) {
      if (until.empty()) until = instant.time;
    } else if (entry.metadata && instant.time >= timeline.first_write()) {
      record.Apply(entry);
    }
  }
  record.until = until;
  // A compaction that was rolled back is run again under the same time.
  std::erase_if(record.undone, [&](const std::string& time) { return timeline.FindWrite(time); });
  while (record.undone.size() > kMostUndone) record.undone.erase(record.undone.begin());
  ARROW_ASSIGN_OR_RAISE(const CleanPlan clean, timeline.ReadLatestCleanPlan());
  for (auto& [partition, groups] : record.groups) {
    std::erase_if(groups, [&](const auto& group) {
      return group.second.files.empty() && group.second.replaced_at <= clean.earliest_retained;
    });
  }
  return record.Write(snapshot.store());
}

}  // namespace

Result<std::vector<Instant>> PlanArchival(const Snapshot& snapshot, bool when_due) {
  const ArchivalConfig& config = snapshot.config().upkeep.archival;
  const Timeline& timeline = snapshot.timeline();
  const auto total = static_cast<int64_t>(snapshot.commits().size());
  std::vector<Instant> instants;
  if (total <= (when_due ? config.max_commits : config.min_commits)) return instants;
  int64_t commits = 0;
  for (const TimelineEntry& entry : timeline.entries()) {
    const Instant& instant = entry.instant;
    if (entry.is_pending() || timeline.savepoints().contains(instant.time)) break;
    if (entry.metadata) {
      if (total - commits == config.min_commits) break;
      // Markers are worth their files only once the timeline has grown long.
      if (total - commits <= 2 * config.max_commits || !CanMarkReplacedGroups(snapshot.config())) {
        ARROW_ASSIGN_OR_RAISE(const auto unmarked, UnmarkedGroups(snapshot, entry));
        if (!unmarked.empty()) break;
      }
      ++commits;
    }
    // The latest clean says how far back the table can be read.
    if (CanBeArchived(entry) && &entry != timeline.LatestClean()) instants.push_back(instant);
  }
  if (commits == 0 || (when_due && commits < config.max_commits - config.min_commits)) {
    instants.clear();
  }
  return instants;
}

Result<std::set<std::string>> ListRecentWriters(const Snapshot& snapshot) {
  ARROW_ASSIGN_OR_RAISE(const auto partitions, snapshot.ListPartitions(/*unmarked=*/true));
  std::set<std::string> times;
  for (const std::string& partition : partitions) {
    ARROW_ASSIGN_OR_RAISE(const auto groups, snapshot.ListOldGroups(partition, /*before=*/"9"));
    for (const DataFile& file : groups | std::views::values | std::views::join) {
      if (file.Writer() > snapshot.timeline().first_write()) times.insert(file.Writer());
    }
  }
  return times;
}

Status RunArchival(LockedTable& table, std::vector<Instant>& instants,
                   std::set<std::string> writers) {
  if (!instants.empty()) ARROW_RETURN_NOT_OK(KeepToCompacted(table, instants));
  if (instants.empty()) return Status::OK();
  const LeaseGuard guard([&] { return table.Confirm(); });
  for (const Instant& instant : instants) {
    if (IsWrite(instant))
      ARROW_RETURN_NOT_OK(
          MarkReplacedGroups(*table.snapshot(), *table.timeline().FindWrite(instant.time)));
  }
  ARROW_RETURN_NOT_OK(ClearStragglers(table, instants));
  ARROW_RETURN_NOT_OK(RemoveStrays(table, instants.back().time, std::move(writers)));
  ARROW_RETURN_NOT_OK(RecordArchivedFiles(*table.snapshot(), instants));
  ARROW_RETURN_NOT_OK(
      MoveToArchive(table.store(), table.snapshot()->config(), table.timeline(), instants));
  ARROW_RETURN_NOT_OK(ArchiveMetadata(table, instants.back().time));
  return PruneArchive(table);
}

Result<Effects> Archive(const Table& table, const DeleteOptions& options) {
  Effects effects;
  const auto work = [&](const Snapshot& snapshot, LockedTable* locked) {
    ARROW_ASSIGN_OR_RAISE(auto instants, PlanArchival(snapshot, /*when_due=*/false));
    if (locked != nullptr) {
      ARROW_ASSIGN_OR_RAISE(auto writers, ListRecentWriters(snapshot));
      ARROW_RETURN_NOT_OK(RunArchival(*locked, instants, std::move(writers)));
    }
    for (const Instant& instant : instants) {
      effects.push_back({"archived", instant.time, instant.action});
    }
    return Status::OK();
  };
  ARROW_RETURN_NOT_OK(RunDeleting(table.store(), options.dry_run, work));
  return effects;
}

}  // namespace cowl
