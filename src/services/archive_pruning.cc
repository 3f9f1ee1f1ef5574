#include "services/archive_pruning.h"

#include "table/archive_writer.h"
#include "table/positions.h"

namespace cowl {
namespace {

// What the table's folders hold.
class StoredFiles {
 public:
  Status List(const Snapshot& snapshot) {
    ARROW_ASSIGN_OR_RAISE(const auto partitions, snapshot.ListPartitions(/*unmarked=*/true));
    for (const std::string& partition : partitions) {
      ARROW_ASSIGN_OR_RAISE(const auto groups, snapshot.ListOldGroups(partition, /*before=*/"9"));
      for (const DataFile& file : groups | std::views::values | std::views::join) {
        writers_.insert(file.instant);
        if (!file.is_log() && snapshot.IsVisible(file.instant))
          latest_bases_[{partition, file.file_id}] = file.instant;
      }
    }
    return Status::OK();
  }

  bool HasFileOf(const Instant& instant) const { return writers_.contains(instant.time); }

  bool IsSuperseded(const Instant& instant, const WriteStat& stat) const {
    const auto base = latest_bases_.find({stat.partition, stat.file_id});
    return base != latest_bases_.end() && base->second > instant.completion_time;
  }

 private:
  std::set<std::string> writers_;
  std::map<GroupId, std::string> latest_bases_;
};

}  // namespace

Status PruneArchive(LockedTable& table) {
  // The lock is held meanwhile, so a long history is pruned over several archivals.
  constexpr int64_t kMostFiles = 8;
  const Snapshot& snapshot = *table.snapshot();
  if (!snapshot.config().has_completion_times) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const CleanPlan clean, table.timeline().ReadLatestCleanPlan());
  Storage& storage = table.store().storage();
  const std::string folder = table.store().PathOf(snapshot.config().archive_folder);
  ARROW_ASSIGN_OR_RAISE(const HistoryManifest manifest, HistoryManifest::Read(storage, folder));
  // The latest file may yet be merged with the next.
  const std::span files =
      std::span(manifest.files).first(std::max<size_t>(manifest.files.size(), 1) - 1);
  const auto in_reach = std::ranges::find_if(files, [&](const FileEntry& file) {
    return HistoryManifest::LastTimeIn(file.name) >= clean.earliest_retained;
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
    const auto is_superseded = [&](const WriteStat& stat) {
      return stored.IsSuperseded(row.instant, stat);
    };
    if (kept.empty() || row.instant.action == "replacecommit" || stored.HasFileOf(row.instant) ||
        !std::ranges::all_of(commit.stats, is_superseded))
      kept.push_back(std::move(row));
    return Status::OK();
  };
  for (const FileEntry& file : pruned) {
    const std::string path = JoinPath(folder, file.name);
    ARROW_RETURN_NOT_OK(At(ReadHistoryFile(storage, path, /*with_content=*/true, visit), path));
  }
  if (with_positions) kept.push_back(*std::move(with_positions));
  return ReplaceHistory(storage, folder, manifest, pruned, std::move(kept));
}

}  // namespace cowl
