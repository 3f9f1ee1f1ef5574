#include "metadata/upkeep.h"

#include <ranges>

#include "base/tasks.h"
#include "metadata/index_files.h"
#include "metadata/instants.h"
#include "table/archive_move.h"
#include "table/instant_time.h"

namespace cowl {
namespace {

bool IsPendingIn(const Timeline& timeline, const std::string& time) {
  return std::ranges::any_of(timeline.entries(), [&](const TimelineEntry& entry) {
    return entry.is_pending() && entry.instant.time == time;
  });
}

// No write can come to have it: it is Java's suffixed time, or one at which the table completed
// something. Empty if there is none just now.
std::string MetadataCompactionTime(const MetadataTable& metadata) {
  const Timeline& data = metadata.snapshot().timeline();
  std::string last_commit;
  for (const TimelineEntry& entry : metadata.timeline().entries()) {
    // It may yet be undone.
    if (IsPendingIn(data, entry.instant.time)) return "";
    if (entry.metadata && entry.instant.action == "deltacommit") last_commit = entry.instant.time;
  }
  const bool is_suffixed = !metadata.snapshot().config().has_completion_times;
  std::string time = is_suffixed ? last_commit + "001" : "";
  for (const TimelineEntry& entry : data.entries()) {
    if (is_suffixed && entry.is_pending() && entry.instant.time < time) return "";
    if (!is_suffixed) time = std::max(time, entry.instant.completion_time);
  }
  const auto is_earlier = [&](const TimelineEntry& entry) {
    return !entry.metadata || std::max(entry.instant.time, entry.instant.completion_time) < time;
  };
  return std::ranges::all_of(metadata.timeline().entries(), is_earlier) ? time : "";
}

Json MetadataCompactionPlan(const std::vector<IndexGroup>& groups) {
  Json plan = {{"version", 2}, {"extraMetadata", Json::object()}};
  for (const IndexGroup& group : groups)
    plan["operations"].push_back(CompactionOperation(group.slice));
  return plan;
}

Result<WriteStat> CompactIndexGroup(const MetadataTable& metadata, const FileSlice& slice,
                                    const std::string& time) {
  const Snapshot& snapshot = metadata.snapshot();
  ARROW_ASSIGN_OR_RAISE(const auto file,
                        IndexFileWriter::Make(snapshot, slice, time, /*is_log=*/false));
  ARROW_RETURN_NOT_OK(
      metadata.ReadGroup(slice, {}, [&](std::string_view key, MetadataRecord& record) {
        if (record.type == MetadataRecord::kFiles && record.files.empty()) return Status::OK();
        return file->Add(key, EncodeMetadataRecord(record, snapshot.config().version));
      }));
  return file->Finish();
}

// With the new one, a group keeps three slices, for readers under way, and each savepoint's, for
// Java's restore.
std::vector<std::string> OldIndexFiles(const MetadataTable& metadata, const IndexGroup& group) {
  const std::set<std::string>& savepoints = metadata.snapshot().timeline().savepoints();
  std::vector<std::string> bases = {""};
  for (const DataFile& file : group.files) {
    if (!file.is_log()) bases.push_back(file.instant);
  }
  std::vector<std::string> old;
  for (const DataFile& file : group.files) {
    const TimelineEntry* commit =
        file.is_log() ? metadata.timeline().FindWrite(file.instant) : nullptr;
    const std::string& time =
        commit != nullptr ? std::max(file.instant, commit->instant.completion_time) : file.instant;
    const auto next = std::ranges::upper_bound(bases, time);
    if (bases.end() - next < 2) continue;
    const auto savepoint = savepoints.lower_bound(*std::prev(next));
    if (savepoint == savepoints.end() || *savepoint >= *next) old.push_back(file.ToString());
  }
  return old;
}

}  // namespace

bool IsCompactedIn(const MetadataTable& metadata, const Instant& commit) {
  return std::max(commit.time, commit.completion_time) <= metadata.LatestCompaction();
}

Result<bool> IsMetadataCompactionDue(const Snapshot& snapshot) {
  ARROW_ASSIGN_OR_RAISE(const auto metadata, MetadataTable::Open(snapshot));
  if (!metadata) return false;
  const auto commits =
      std::ranges::count_if(metadata->timeline().entries(), [&](const auto& entry) {
        return entry.metadata && !IsCompactedIn(*metadata, entry.instant) &&
               entry.instant.action == "deltacommit";
      });
  return commits >= snapshot.config().metadata.compaction_commits;
}

Status CompactMetadata(LockedTable& table) {
  CommitMetadata commit{.operation = "COMPACT"};
  ARROW_ASSIGN_OR_RAISE(const auto metadata, OpenMetadataForWriting(table));
  Instant instant{.time = metadata ? MetadataCompactionTime(*metadata) : "",
                  .action = "compaction"};
  if (instant.time.empty()) return Status::OK();
  for (const TimelineEntry& entry : metadata->timeline().entries()) {
    if (!entry.is_pending() || !IsWrite(entry.instant)) continue;
    ARROW_ASSIGN_OR_RAISE(const bool is_erased,
                          EraseMetadataInstant(table, *metadata, entry.instant));
    if (!is_erased) ARROW_RETURN_NOT_OK(SuspendMetadata(table));
    return CompactMetadata(table);
  }
  std::vector<IndexGroup> groups;
  for (const std::string& index : table.snapshot()->config().metadata.ready) {
    ARROW_ASSIGN_OR_RAISE(const auto all, metadata->Groups(index));
    std::ranges::copy_if(all, std::back_inserter(groups),
                         [](const IndexGroup& group) { return !group.slice.logs.empty(); });
  }
  if (groups.empty()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const std::string plan, EncodeRecord(TimelineRecord::kCompactionPlan,
                                                             MetadataCompactionPlan(groups)));
  ARROW_RETURN_NOT_OK(BeginMetadataInstant(table, instant, plan));
  Context& context = table.store().context();
  commit.stats.resize(groups.size());
  ARROW_RETURN_NOT_OK(ParallelFor(context, "", groups.size(), [&](size_t i) {
    return CompactIndexGroup(*metadata, groups[i].slice, instant.time).Value(&commit.stats[i]);
  }));
  instant.completion_time = NextInstantTime(context.Now(), table.timeline().zone(), instant.time);
  ARROW_RETURN_NOT_OK(CompleteMetadataInstant(table, instant, commit));

  FilesByPartition old;
  for (const IndexGroup& group : groups) {
    for (std::string& name : OldIndexFiles(*metadata, group))
      old[JoinPath(kMetadataFolder, group.slice.partition)].push_back(std::move(name));
  }
  return DeleteDataFiles(table.store(), old);
}

Status KeepToCompacted(LockedTable& table, std::vector<Instant>& instants) {
  for (const bool has_compacted : {false, true}) {
    ARROW_ASSIGN_OR_RAISE(const auto metadata, MetadataTable::Open(*table.snapshot()));
    if (!metadata) break;
    const auto first = std::ranges::find_if(instants, [&](const Instant& instant) {
      const TimelineEntry* own = metadata->timeline().FindWrite(instant.time);
      return own != nullptr && !IsCompactedIn(*metadata, own->instant);
    });
    if (first == instants.end()) break;
    if (has_compacted) instants.erase(first, instants.end());
    if (!has_compacted) ARROW_RETURN_NOT_OK(CompactMetadata(table));
  }
  return Status::OK();
}

Status ArchiveMetadata(LockedTable& table, const std::string& last) {
  ARROW_ASSIGN_OR_RAISE(const auto metadata, MetadataTable::Open(*table.snapshot()));
  if (!metadata) return Status::OK();
  std::vector<Instant> instants;
  for (const TimelineEntry& entry : metadata->timeline().entries()) {
    const Instant& instant = entry.instant;
    if (instant.time > last || instant.time >= metadata->LatestCompaction()) break;
    if (IsWrite(instant) && (entry.is_pending() || (instant.action == "deltacommit" &&
                                                    !IsCompactedIn(*metadata, instant))))
      break;
    if (!entry.is_pending() && instant.action != "restore") instants.push_back(instant);
  }
  return MoveToArchive(table.store(), MetadataTable::ConfigFor(table.snapshot()->config()),
                       metadata->timeline(), instants);
}

}  // namespace cowl
