#include "services/archival.h"

#include "cowl/services.h"
#include "format/avro_container.h"
#include "services/recovery.h"
#include "services/undo.h"
#include "table/archive_writer.h"

namespace cowl {
namespace {

// Once it is archived, nothing says that the groups it replaced are dead.
Result<bool> HasUncleanedFiles(const Snapshot& snapshot, const CommitMetadata& commit) {
  for (const auto& [partition, ids] : commit.replaced) {
    ARROW_ASSIGN_OR_RAISE(auto groups, snapshot.ListGroups(partition));
    if (std::ranges::any_of(ids, [&](const std::string& id) { return !groups[id].empty(); })) {
      return true;
    }
  }
  return false;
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
  return remains.Remove(table.store(), table.NextTime());
}

// The field of an archive's record that holds a timeline file's content, or null.
const char* ContentField(const Instant& file) {
  const bool completed = file.state == InstantState::kCompleted;
  const bool requested = file.state == InstantState::kRequested;
  if (file.action == "clean") return completed ? "hoodieCleanMetadata" : "hoodieCleanerPlan";
  if (file.action == "rollback") return completed ? "hoodieRollbackMetadata" : nullptr;
  if (file.action.ends_with("compaction")) return "hoodieCompactionPlan";
  if (file.action != "replacecommit") return "hoodieCommitMetadata";
  if (completed) return "hoodieReplaceCommitMetadata";
  return requested ? "hoodieRequestedReplaceMetadata" : "HoodieInflightReplaceMetadata";
}

Result<Json> ArchiveRecord(const Instant& file, const std::string& content) {
  Json record = {{"commitTime", file.time},
                 {"actionType", file.action},
                 {"actionState", StateName(file.state)},
                 {"stateTransitionTime", file.time},
                 {"version", 1}};
  if (const char* field = ContentField(file); field != nullptr && !content.empty()) {
    ARROW_ASSIGN_OR_RAISE(
        record[field], IsAvroContainer(content) ? ReadAvroContainer(content) : ParseJson(content));
  }
  return record;
}

Status CopyToArchive(const LockedTable& table, std::span<const Instant> instants) {
  const TableConfig& config = table.snapshot()->config();
  Storage& storage = table.store().storage();
  std::vector<Json> records;
  std::vector<HistoryRow> rows;
  for (const Instant& instant : instants) {
    HistoryRow& row = rows.emplace_back(instant);
    for (const Instant& file : table.timeline().FilesOf(instant)) {
      const std::string path = table.timeline().PathOf(file);
      ARROW_ASSIGN_OR_RAISE(std::string content, storage.Read(path));
      if (!config.has_completion_times) {
        ARROW_ASSIGN_OR_RAISE(records.emplace_back(), At(ArchiveRecord(file, content), path));
      } else if (file.state != InstantState::kInflight) {
        (file.state == InstantState::kCompleted ? row.metadata : row.plan) = std::move(content);
      }
    }
  }
  const std::string folder = table.store().PathOf(config.archive_folder);
  ARROW_RETURN_NOT_OK(config.has_completion_times ? AppendHistory(storage, folder, std::move(rows))
                                                  : AppendArchiveLog(storage, folder, records));
  return storage.SyncFolder(ParentPath(folder));
}

// No instant may turn pending, and no write may go before an older one, even if power fails.
Status RemoveFromTimeline(LockedTable& table, std::span<const Instant> instants) {
  Storage& storage = table.store().storage();
  for (const Instant& instant : instants) {
    for (const Instant& file : table.timeline().FilesOf(instant)) {
      if (file.state == InstantState::kCompleted) continue;
      ARROW_RETURN_NOT_OK(storage.Delete(table.timeline().PathOf(file)));
    }
  }
  for (const Instant& instant : instants) {
    if (IsWrite(instant) || &instant == instants.data()) ARROW_RETURN_NOT_OK(table.SyncTimeline());
    ARROW_RETURN_NOT_OK(storage.Delete(table.timeline().PathOf(instant)));
  }
  return table.SyncTimeline();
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
      ARROW_ASSIGN_OR_RAISE(const bool uncleaned, HasUncleanedFiles(snapshot, *entry.metadata));
      if (uncleaned) break;
      ++commits;
    }
    // Java cannot archive a restore. The latest clean says how far back the table can be read.
    if (entry.metadata || instant.action == "rollback" ||
        (instant.action == "clean" && &entry != timeline.LatestClean())) {
      instants.push_back(instant);
    }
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

Status RunArchival(LockedTable& table, const std::vector<Instant>& instants,
                   std::set<std::string> writers) {
  constexpr size_t kInstantsAtOnce = 200;
  if (instants.empty()) return Status::OK();
  ARROW_RETURN_NOT_OK(RemoveStrays(table, instants.back().time, std::move(writers)));
  for (std::span rest(instants); !rest.empty();) {
    const auto some = rest.first(std::min(rest.size(), kInstantsAtOnce));
    ARROW_RETURN_NOT_OK(CopyToArchive(table, some));
    ARROW_RETURN_NOT_OK(RemoveFromTimeline(table, some));
    rest = rest.subspan(some.size());
  }
  return Status::OK();
}

Result<Effects> Archive(const Table& table, const DeleteOptions& options) {
  Effects effects;
  const auto work = [&](const Snapshot& snapshot, LockedTable* locked) {
    ARROW_ASSIGN_OR_RAISE(const auto instants, PlanArchival(snapshot, /*when_due=*/false));
    for (const Instant& instant : instants) {
      effects.push_back({"archived", instant.time, instant.action});
    }
    if (locked == nullptr) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(auto writers, ListRecentWriters(snapshot));
    return RunArchival(*locked, instants, std::move(writers));
  };
  ARROW_RETURN_NOT_OK(RunDeleting(table.store(), options.dry_run, work));
  return effects;
}

}  // namespace cowl
