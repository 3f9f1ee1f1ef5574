#include "table/metadata_table.h"

#include <ranges>

#include "cowl/errors.h"
#include "table/java_text.h"

namespace cowl {

size_t IndexGroupOf(std::string_view key, size_t count) {
  return count == 1 ? 0 : std::abs(int64_t{JavaHash(key)}) % count;
}

TableConfig MetadataTable::ConfigFor(const TableConfig& table) {
  const std::string own = JoinPath(kMetadataFolder, ".hoodie");
  const bool is_new = table.has_completion_times;
  return {.version = table.version,
          .has_completion_times = is_new,
          .timeline_folder = is_new ? own + "/timeline" : own,
          .archive_folder = own + (is_new ? "/timeline/history" : "/archived"),
          .utc_timeline = table.utc_timeline};
}

Result<std::unique_ptr<MetadataTable>> MetadataTable::Open(const Snapshot& snapshot) {
  if (!snapshot.config().metadata.Has(kFilesIndex)) return nullptr;
  ARROW_ASSIGN_OR_RAISE(auto timeline,
                        Timeline::LoadNames(snapshot.shared_store(), ConfigFor(snapshot.config())));
  if (std::ranges::all_of(timeline->entries(), &TimelineEntry::is_pending)) return nullptr;
  return std::unique_ptr<MetadataTable>(new MetadataTable(snapshot, std::move(timeline)));
}

std::string MetadataTable::PathOf(const std::string& index) const {
  return snapshot_.store().PathOf(JoinPath(kMetadataFolder, index));
}

std::string MetadataTable::LatestCompaction() const {
  for (const TimelineEntry& entry : timeline_->entries() | std::views::reverse) {
    if (entry.metadata && entry.instant.action == "commit") return entry.instant.time;
  }
  return "";
}

Status MetadataTable::Blame(const Status& status, const std::string& path) const {
  if (status.ok() || IsUnavailable(status) || status.IsCancelled()) return status;
  if (status.IsIOError()) {
    // The file may have been cleaned since, which is no damage.
    const auto last = [](const Timeline& timeline) {
      const auto entries = timeline.entries() | std::views::reverse;
      return std::ranges::find_if_not(entries, &TimelineEntry::is_pending)->instant.time;
    };
    const auto now = Open(snapshot_);
    if (now.ok() && *now && last(*(*now)->timeline_) != last(*timeline_))
      return CommitConflict("another writer has changed the metadata table: " + status.message());
  }
  return status.WithMessage(path, ": ", status.message(), "; `cowl table index ",
                            snapshot_.store().address(), " --rebuild` makes it anew");
}

bool MetadataTable::Counts(const std::string& time) const {
  constexpr size_t kPlainTimeSize = 17;
  const Timeline& data = snapshot_.timeline();
  const bool is_pending = std::ranges::any_of(data.entries(), [&](const TimelineEntry& entry) {
    return entry.is_pending() && entry.instant.time == time && entry.instant.action != "savepoint";
  });
  // Before version 8, its own instants are the table's with a suffix.
  return timeline_->IsCommitted(time) && !is_pending &&
         (time.size() > kPlainTimeSize || time <= data.latest_time());
}

Status MetadataTable::ChooseSlice(IndexGroup& group) const {
  FileSlice& slice = group.slice;
  int unseen = 0;
  for (const DataFile& file : group.files) {
    if (file.is_log()) continue;
    if (timeline_->IsCommitted(file.instant)) slice.base = file;
    if (file.instant > timeline_->latest_time()) ++unseen;
  }
  if (unseen > 1) return CommitConflict(PathOf(slice.partition) + " was cleaned while it was read");
  slice.log_instant = slice.base ? slice.base->instant : group.files[0].instant;
  for (const DataFile& file : group.files) {
    if (!file.is_log()) continue;
    const TimelineEntry* commit = timeline_->FindWrite(file.instant);
    const bool ended_later =
        commit != nullptr && commit->instant.completion_time > slice.log_instant;
    if (file.instant < slice.log_instant && !ended_later) continue;
    if (file.instant == slice.log_instant) slice.last_log_version = file.log_version;
    if (!snapshot_.config().has_completion_times || timeline_->IsCommitted(file.instant))
      slice.logs.push_back(file);
  }
  return Status::OK();
}

Result<std::vector<IndexGroup>> MetadataTable::Groups(const std::string& index) const {
  ARROW_ASSIGN_OR_RAISE(auto listed, snapshot_.ListGroups(JoinPath(kMetadataFolder, index)));
  if (listed.empty()) return Blame(Status::Invalid("it has no files"), PathOf(index));
  std::vector<IndexGroup> groups;
  for (auto& [id, files] : listed)
    ARROW_RETURN_NOT_OK(ChooseSlice(groups.emplace_back(FileSlice{index, id}, std::move(files))));
  return groups;
}

Status MetadataTable::Read(const std::string& index, const Keys& keys, const Visit& visit) const {
  ARROW_ASSIGN_OR_RAISE(const auto groups, Groups(index));
  const bool are_dealt = keys.texts && !keys.are_prefixes;
  std::vector<std::vector<std::string>> dealt(groups.size());
  for (size_t i = 0; are_dealt && i < keys.texts->size(); ++i)
    dealt[IndexGroupOf((*keys.texts)[i], groups.size())].push_back((*keys.texts)[i]);
  for (size_t i = 0; i < groups.size(); ++i) {
    if (are_dealt && dealt[i].empty()) continue;
    const Keys own{std::move(dealt[i])};
    ARROW_RETURN_NOT_OK(ReadGroup(groups[i].slice, are_dealt ? own : keys, visit));
  }
  return Status::OK();
}

Result<FileTree> MetadataTable::ReadFiles() const {
  FileTree tree;
  std::set<std::string> partitions;
  ARROW_RETURN_NOT_OK(Read(kFilesIndex, {}, [&](std::string_view key, MetadataRecord& record) {
    for (const auto& [name, size] : record.files) {
      if (record.type == MetadataRecord::kPartitions) {
        tree[*partitions.insert(PartitionOfKey(name)).first];
      } else {
        tree[PartitionOfKey(std::string(key))].push_back({name, size});
      }
    }
    return Status::OK();
  }));
  std::erase_if(tree, [&](const auto& folder) { return !partitions.contains(folder.first); });
  return tree;
}

Result<bool> MetadataTable::IsCurrent() const {
  ARROW_ASSIGN_OR_RAISE(const auto now,
                        Timeline::Load(snapshot_.shared_store(), snapshot_.config()));
  const auto is_known = [this](const TimelineEntry& entry) {
    return !entry.metadata || entry.metadata->operation == "COMPACT" ||
           snapshot_.IsVisible(entry.instant.time);
  };
  const auto stands = [&](const TimelineEntry& entry) {
    return now->IsCommitted(entry.instant.time);
  };
  return std::ranges::all_of(now->entries(), is_known) &&
         std::ranges::all_of(snapshot_.commits(), stands);
}

}  // namespace cowl
