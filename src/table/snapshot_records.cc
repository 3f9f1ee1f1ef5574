// Which files a snapshot must have: those that its commits record, and those that the record of
// the archived commits lists.
#include "table/snapshot.h"

namespace cowl {

Status Snapshot::ReadArchivedFiles() {
  const std::string& first_write = timeline_->first_write();
  archived_files_ = store_->KnownArchivedFiles(first_write);
  if (archived_files_) return Status::OK();
  Result<ArchivedFiles> read =
      timeline_->MayHaveArchive() ? ArchivedFiles::Read(*store_, first_write) : ArchivedFiles();
  if (!read.ok() && !read.status().IsInvalid()) return read.status();
  if (!read.ok()) store_->context().Notice(read.status().message());
  archived_files_ = std::make_shared<const ArchivedFiles>(std::move(read).ValueOr(ArchivedFiles()));
  store_->RememberArchivedFiles(first_write, archived_files_);
  return Status::OK();
}

void Snapshot::AddRecordedGroups(const std::string& partition, Groups& groups) const {
  if (const auto recorded = recorded_.find(partition); recorded != recorded_.end()) {
    for (const auto& [id, stats] : recorded->second) groups.try_emplace(id);
  }
  const auto archived = archived_files_->groups.find(partition);
  if (archived == archived_files_->groups.end()) return;
  for (const auto& [id, group] : archived->second) {
    if (!group.files.empty()) groups.try_emplace(id);
  }
}

void Snapshot::AddRecordedPartitions(std::set<std::string>& partitions) const {
  for (const auto& [partition, groups] : recorded_) partitions.insert(partition);
  for (const auto& [partition, groups] : archived_files_->groups) {
    const auto is_live = [&](const auto& group) {
      return !group.second.files.empty() && !replaced_.contains({partition, group.first});
    };
    if (std::ranges::any_of(groups, is_live)) partitions.insert(partition);
  }
}

std::vector<Snapshot::Recorded> Snapshot::RecordedOf(const GroupId& group) const {
  std::vector<Recorded> recorded;
  if (const ArchivedFiles::Group* archived = archived_files_->Find(group)) {
    for (const auto& [time, stat] : archived->files) {
      // A commit that the snapshot has speaks for itself.
      const bool is_known = std::ranges::binary_search(
          commits_, time, {}, [](const auto& commit) -> auto& { return commit.instant.time; });
      if (!is_known && IsVisible(time)) recorded.push_back({&time, &stat});
    }
  }
  if (const auto in = recorded_.find(group.first); in != recorded_.end()) {
    if (const auto own = in->second.find(group.second); own != in->second.end())
      recorded.insert(recorded.end(), own->second.begin(), own->second.end());
  }
  return recorded;
}

}  // namespace cowl
