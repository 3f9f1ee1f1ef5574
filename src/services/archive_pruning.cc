#include "services/archive_pruning.h"

#include "table/archive_writer.h"
#include "table/positions.h"

namespace cowl {
namespace {

// The lock is held meanwhile, so a long history is pruned over several archivals.
constexpr int64_t kMostFiles = 8;

// What the table's folders hold.
class StoredFiles {
 public:
  Status List(const Snapshot& snapshot) {
    ARROW_ASSIGN_OR_RAISE(const auto partitions, snapshot.ListPartitions(/*unmarked=*/true));
    for (const std::string& partition : partitions) {
      ARROW_ASSIGN_OR_RAISE(const auto groups, snapshot.ListOldGroups(partition, /*before=*/"9"));
      for (const DataFile& file : groups | std::views::values | std::views::join) {
        writers_.insert(file.Writer());
        if (!file.is_log() && snapshot.IsVisible(file.instant))
          latest_bases_[{partition, file.file_id}] = file.instant;
      }
    }
    return Status::OK();
  }

  bool Need(const Instant& instant, const CommitMetadata& commit) const {
    const auto is_superseded = [&](const WriteStat& stat) {
      const auto base = latest_bases_.find({stat.partition, stat.file_id});
      return base != latest_bases_.end() &&
             base->second > std::max(instant.time, instant.completion_time);
    };
    return instant.action == "replacecommit" || writers_.contains(instant.time) ||
           !std::ranges::all_of(commit.stats, is_superseded);
  }

 private:
  std::set<std::string> writers_;
  std::map<GroupId, std::string> latest_bases_;
};

// The oldest logs of layout 1 that are worth pruning, and whose writes are all before `reach`.
Result<ArchiveLogs> ChooseLogs(Storage& storage, const std::string& folder,
                               const std::string& reach) {
  ARROW_ASSIGN_OR_RAISE(const auto listing, storage.List(folder));
  ArchiveLogs all = ArchiveLogsAmong(listing);
  // The latest logs may yet be merged with the next, up to a full one's size.
  for (int64_t bytes = 0; !all.empty() && bytes <= kFullArchiveLogBytes; all.erase(all.begin()))
    bytes += all.begin()->second.size;
  ArchiveLogs chosen;
  int64_t bytes = 0;
  for (const auto& [number, file] : all | std::views::reverse) {
    if (IsPrunedArchiveLog(file)) {
      // What the last pruning kept is looked at again, unless that is a full log.
      if (file.size < kFullArchiveLogBytes) chosen.emplace(number, file);
      if (file.size >= kFullArchiveLogBytes && bytes == 0) chosen.clear();
      continue;
    }
    std::string last_write;
    ARROW_RETURN_NOT_OK(VisitArchiveLog(storage, JoinPath(folder, file.name),
                                        [&](const TimelineEntry& entry, const Json&) {
                                          if (entry.metadata) last_write = entry.instant.time;
                                          return last_write.empty();
                                        }));
    if (last_write >= reach || bytes >= kMostFiles * kFullArchiveLogBytes) break;
    chosen.emplace(number, file);
    bytes += file.size;
  }
  return bytes < kFullArchiveLogBytes ? ArchiveLogs() : std::move(chosen);
}

Status PruneLogs(const Snapshot& snapshot, const std::string& folder, const std::string& reach) {
  Storage& storage = snapshot.store().storage();
  ARROW_ASSIGN_OR_RAISE(const ArchiveLogs logs, ChooseLogs(storage, folder, reach));
  if (logs.empty()) return Status::OK();
  StoredFiles stored;
  ARROW_RETURN_NOT_OK(stored.List(snapshot));
  std::map<std::string, Json> kept;
  std::pair<std::string, Json> first;
  bool has_positions = false;
  const auto visit = [&](const TimelineEntry& entry, const Json& record) {
    if (!entry.metadata) return true;
    first = {entry.instant.time, record};
    const bool has_latest_positions = !has_positions && IsCowlsCommit(*entry.metadata);
    has_positions |= has_latest_positions;
    if (has_latest_positions || stored.Need(entry.instant, *entry.metadata)) kept.insert(first);
    return true;
  };
  for (const auto& [number, file] : logs)
    ARROW_RETURN_NOT_OK(VisitArchiveLog(storage, JoinPath(folder, file.name), visit));
  if (!first.first.empty()) kept.insert(first);
  const auto records = std::views::values(kept);
  return ReplaceArchiveLogs(storage, folder, logs, {records.begin(), records.end()});
}

Status PruneHistory(const Snapshot& snapshot, const std::string& folder, const std::string& reach) {
  Storage& storage = snapshot.store().storage();
  ARROW_ASSIGN_OR_RAISE(const HistoryManifest manifest, HistoryManifest::Read(storage, folder));
  // The latest file may yet be merged with the next.
  const std::span files =
      std::span(manifest.files).first(std::max<size_t>(manifest.files.size(), 1) - 1);
  const auto in_reach = std::ranges::find_if(files, [&](const FileEntry& file) {
    return HistoryManifest::LastTimeIn(file.name) >= reach;
  });
  const auto unpruned = std::find_if_not(files.begin(), in_reach, IsPrunedHistory);
  int64_t bytes = 0;
  for (const FileEntry& file : std::span(unpruned, in_reach)) bytes += file.size;
  if (bytes < 2 * kFullHistoryBytes) return Status::OK();
  // What the last pruning kept is looked at again, unless that is a full file.
  const bool again = unpruned != files.begin() && (unpruned - 1)->size < kFullHistoryBytes;
  const std::span pruned(unpruned - (again ? 1 : 0),
                         unpruned + std::min<int64_t>(in_reach - unpruned, kMostFiles));

  StoredFiles stored;
  ARROW_RETURN_NOT_OK(stored.List(snapshot));
  std::vector<HistoryRow> kept;
  std::optional<HistoryRow> with_positions;
  const auto visit = [&](HistoryRow row) -> Status {
    if (!IsWrite(row.instant)) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const CommitMetadata commit, CommitMetadata::Parse(row.metadata));
    if (IsCowlsCommit(commit)) with_positions = row;
    if (kept.empty() || stored.Need(row.instant, commit)) kept.push_back(std::move(row));
    return Status::OK();
  };
  for (const FileEntry& file : pruned) {
    const std::string path = JoinPath(folder, file.name);
    ARROW_RETURN_NOT_OK(At(ReadHistoryFile(storage, path, /*with_content=*/true, visit), path));
  }
  if (with_positions) kept.push_back(*std::move(with_positions));
  return ReplaceHistory(storage, folder, manifest, pruned, std::move(kept));
}

}  // namespace

Status PruneArchive(LockedTable& table) {
  const Snapshot& snapshot = *table.snapshot();
  ARROW_ASSIGN_OR_RAISE(const CleanPlan clean, table.timeline().ReadLatestCleanPlan());
  if (clean.earliest_retained.empty()) return Status::OK();
  const std::string folder = table.store().PathOf(snapshot.config().archive_folder);
  return snapshot.config().has_completion_times
             ? PruneHistory(snapshot, folder, clean.earliest_retained)
             : PruneLogs(snapshot, folder, clean.earliest_retained);
}

}  // namespace cowl
