// A folder holds every file version of the retained history, so listing it for each commit would
// cost a job more the faster it commits. It remembers the live files, and adds what commits record.
#include <ranges>

#include "table/positions.h"
#include "table/snapshot.h"

namespace cowl {

/// Those of a partition that are part of a slice, as one snapshot saw them.
struct LiveFiles {
  Snapshot::Groups groups;
  /// The snapshot's active commits, oldest first.
  std::vector<std::string> commits;
  /// Its earliest pending write, or else its last commit.
  std::string settled_until;
};

bool Snapshot::CanRememberFiles() const {
  return store_->has_job() && as_of_.empty() && !commits_.empty();
}

std::shared_ptr<const LiveFiles> Snapshot::Recall(const std::string& name) const {
  std::shared_ptr<const LiveFiles> known = CanRememberFiles() ? store_->KnownFiles(name) : nullptr;
  // Nothing that it saw has been undone, and nothing that it missed has been archived.
  const auto is_visible = [&](const std::string& time) { return IsVisible(time); };
  if (!known || known->settled_until < timeline_->first_write() ||
      !std::ranges::all_of(known->commits, is_visible)) {
    return nullptr;
  }
  // Other writers may record files that they then replace.
  for (const TimelineEntry& commit : commits_) {
    if (!IsCowlsCommit(*commit.metadata) &&
        !std::ranges::binary_search(known->commits, commit.instant.time))
      return nullptr;
  }
  return known;
}

Result<std::vector<std::string>> Snapshot::Partitions() const {
  // No partition is named so. Its groups stand for the partitions.
  constexpr const char* kAll = "/";
  listing_->wants_all = true;
  Groups all;
  if (const std::shared_ptr<const LiveFiles> known = Recall(kAll)) {
    all = known->groups;
    for (const auto& [partition, groups] : recorded_) all.try_emplace(partition);
  } else {
    ARROW_ASSIGN_OR_RAISE(const auto listed, IndexedOrListedPartitions());
    for (const std::string& partition : listed) all.try_emplace(partition);
  }
  const auto names = std::views::keys(all);
  std::vector<std::string> partitions(names.begin(), names.end());
  if (CanRememberFiles()) Remember(kAll, std::move(all));
  return partitions;
}

Result<Snapshot::Groups> Snapshot::LiveGroups(const std::string& partition) const {
  const std::shared_ptr<const LiveFiles> known = Recall(partition);
  if (!known) return IndexedOrListedGroups(partition);
  Groups groups = known->groups;
  const auto recorded = recorded_.find(partition);
  if (recorded == recorded_.end()) return groups;
  const std::string folder = store_->PathOf(partition);
  for (const auto& [id, stats] : recorded->second) {
    std::vector<DataFile>& files = groups[id];
    for (const auto& [time, stat] : stats) {
      if (std::ranges::binary_search(known->commits, *time)) continue;
      const std::optional<DataFileName> name = DataFileName::Parse(stat->file_name);
      if (!name) return ListGroups(partition);
      files.push_back({*name, JoinPath(folder, stat->file_name), stat->file_size});
    }
    SortVersions(files);
  }
  return groups;
}

void Snapshot::Remember(const std::string& name, Groups groups) const {
  auto live = std::make_shared<LiveFiles>(std::move(groups));
  for (const TimelineEntry& commit : commits_) live->commits.push_back(commit.instant.time);
  live->settled_until = live->commits.back();
  for (const TimelineEntry& entry : timeline_->entries()) {
    if (entry.is_pending() && IsWrite(entry.instant))
      live->settled_until = std::min(live->settled_until, entry.instant.time);
  }
  const std::string until = live->settled_until;
  store_->RememberFiles(name, until, std::move(live));
}

void Snapshot::RememberFiles(const std::string& partition,
                             const std::vector<FileSlice>& slices) const {
  if (!CanRememberFiles()) return;
  Groups groups;
  for (const FileSlice& slice : slices) {
    // Before version 8 Java's logs grow, and its rollbacks add logs that no commit records.
    const auto is_javas = [](const DataFile& log) { return log.TokenInstant().empty(); };
    if (!config_.has_completion_times && std::ranges::any_of(slice.logs, is_javas)) return;
    std::vector<DataFile>& files = groups[slice.file_id] = slice.logs;
    if (slice.base) files.push_back(*slice.base);
    for (DataFile& file : files)
      file = {static_cast<const DataFileName&>(file), file.path, file.size};
    SortVersions(files);
  }
  Remember(partition, std::move(groups));
}

}  // namespace cowl
