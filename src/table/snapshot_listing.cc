// Finding a table's partitions and their files. On remote storage a folder costs a request, so a
// snapshot that needs them all asks the metadata table, or else lists the whole table once.
#include <ranges>

#include "cowl/errors.h"
#include "table/metadata_table.h"
#include "table/snapshot.h"

namespace cowl {
namespace {

constexpr int kMaxPartitionDepth = 64;

// On local disk a file's size costs a call, and most of a folder may be an hour of old versions. So
// only the files that no visible base file has superseded are kept, and measured.
Status MeasureCurrent(const Snapshot& snapshot, std::vector<DataFile>& files) {
  std::string from;
  for (const DataFile& file : files) {
    if (!file.is_log() && snapshot.IsVisible(file.instant)) from = file.instant;
  }
  for (DataFile& file : std::exchange(files, {})) {
    if (file.instant < from) {
      if (!file.is_log() || !snapshot.config().has_completion_times) continue;
      ARROW_ASSIGN_OR_RAISE(const auto completed, snapshot.timeline().CompletionTime(file.instant));
      if (completed < from) continue;
    }
    ARROW_ASSIGN_OR_RAISE(const auto entry, snapshot.store().storage().Stat(file.path));
    if (!entry || entry->is_directory) continue;
    file.size = entry->size;
    files.push_back(std::move(file));
  }
  return Status::OK();
}

// The entries of a local folder, of which logs have only their names.
Result<std::vector<FileEntry>> ListWithoutSizes(Storage& storage, const std::string& folder) {
  ARROW_ASSIGN_OR_RAISE(auto names, storage.ListNames(folder));
  std::vector<FileEntry> entries;
  for (std::string& name : names) {
    std::optional<FileEntry> entry = FileEntry();

    if (!name.starts_with('.') || !DataFileName::Parse(name)) {
      ARROW_ASSIGN_OR_RAISE(entry, storage.Stat(JoinPath(folder, name)));
    }
    if (entry) entries.emplace_back(*std::move(entry)).name = std::move(name);
  }
  return entries;
}

}  // namespace

Result<const FileTree*> Snapshot::Tree(bool lists) const {
  const std::lock_guard lock(listing_->mutex);
  if (!listing_->tree && lists && store_->storage().kind() != Storage::kDisk) {
    ARROW_ASSIGN_OR_RAISE(listing_->tree, store_->storage().ListTree(store_->path()));
  }
  return listing_->tree ? &*listing_->tree : nullptr;
}

Result<const FileTree*> Snapshot::IndexedTree(bool reads) const {
  const Storage::Kind kind = store_->storage().kind();
  // There Java appends to logs, and so outgrows the sizes that it has recorded.
  const bool logs_grow =
      kind == Storage::kHdfs && config_.merge_on_read && config_.checks_each_block;
  const std::lock_guard lock(listing_->mutex);
  if (!listing_->indexed && reads && kind != Storage::kDisk && !logs_grow) {
    ARROW_ASSIGN_OR_RAISE(const auto metadata, MetadataTable::Open(*this));
    Result<FileTree> tree = metadata ? metadata->ReadFiles() : FileTree();
    if (IsUnavailable(tree.status()) || tree.status().IsCancelled()) return tree.status();
    if (!tree.ok()) store_->context().Notice("an index is passed over: " + tree.status().message());
    listing_->indexed = std::move(tree).ValueOr(FileTree());
  }
  return listing_->indexed && !listing_->indexed->empty() ? &*listing_->indexed : nullptr;
}

Result<std::vector<std::string>> Snapshot::IndexedOrListedPartitions() const {
  ARROW_ASSIGN_OR_RAISE(const FileTree* tree, IndexedTree(/*reads=*/true));
  if (tree == nullptr) return ListPartitions();
  std::set<std::string> found;
  for (const auto& [partition, entries] : *tree) found.insert(partition);
  AddRecordedPartitions(found);
  return std::vector(found.begin(), found.end());
}

Result<Snapshot::Groups> Snapshot::IndexedOrListedGroups(const std::string& partition) const {
  if (store_->storage().kind() == Storage::kDisk) {
    ARROW_ASSIGN_OR_RAISE(Groups groups, ListOldGroups(partition, /*before=*/"9"));
    for (auto& [id, files] : groups) ARROW_RETURN_NOT_OK(MeasureCurrent(*this, files));
    AddRecordedGroups(partition, groups);
    return groups;
  }

  ARROW_ASSIGN_OR_RAISE(const FileTree* tree, IndexedTree(/*reads=*/false));
  if (tree == nullptr || !tree->contains(partition))
    return GroupsAmong(partition, EntriesOf(partition));
  const std::vector<FileEntry>& entries = tree->at(partition);
  if (const auto recorded = recorded_.find(partition); recorded != recorded_.end()) {
    // A writer may have passed the metadata table over.
    for (const auto& [id, stats] : recorded->second) {
      for (const Recorded& one : stats | std::views::reverse) {
        if (replaced_.contains({partition, id})) break;
        if (!std::ranges::binary_search(entries, one.stat->file_name, {}, &FileEntry::name))
          return GroupsAmong(partition, EntriesOf(partition));
        if (one.stat->file_name.ends_with(".parquet")) break;
      }
    }
  }
  return GroupsAmong(partition, entries);
}

Result<std::vector<FileEntry>> Snapshot::EntriesOf(const std::string& folder) const {
  constexpr int kFewFolders = 16;
  ARROW_ASSIGN_OR_RAISE(const FileTree* tree,
                        Tree(listing_->wants_all && ++listing_->folders > kFewFolders));
  if (tree == nullptr) return store_->storage().List(store_->PathOf(folder));
  const auto found = tree->find(folder);
  return found == tree->end() ? std::vector<FileEntry>() : found->second;
}

Result<std::vector<std::string>> Snapshot::ListPartitions(bool unmarked) const {
  ARROW_RETURN_NOT_OK(Tree(/*lists=*/true));
  std::set<std::string> found;
  ARROW_RETURN_NOT_OK(FindPartitions("", 0, unmarked, found));
  AddRecordedPartitions(found);
  return std::vector(found.begin(), found.end());
}

Status Snapshot::FindPartitions(const std::string& folder, int depth, bool unmarked,
                                std::set<std::string>& found) const {
  if (depth > kMaxPartitionDepth) {
    return Status::Invalid(store_->PathOf(folder), " is over ", kMaxPartitionDepth,
                           " folders deep");
  }
  // A job, like Java, stops at a partition's marker, which spares it the listing of its files.
  if (store_->has_job() && depth > 0 && store_->storage().kind() == Storage::kDisk) {
    ARROW_ASSIGN_OR_RAISE(
        const auto marker,
        store_->storage().Stat(store_->PathOf(JoinPath(folder, kPartitionMetadataFile))));
    ARROW_ASSIGN_OR_RAISE(const auto table,
                          store_->storage().Stat(store_->PathOf(JoinPath(folder, ".hoodie"))));
    if (marker && !table) found.insert(folder);
    if (marker || table) return Status::OK();
  }
  ARROW_ASSIGN_OR_RAISE(const auto entries,
                        store_->storage().kind() == Storage::kDisk
                            ? ListWithoutSizes(store_->storage(), store_->PathOf(folder))
                            : EntriesOf(folder));
  // Another table kept inside this one's folder is no part of it.
  if (depth > 0 && std::ranges::count(entries, ".hoodie", &FileEntry::name) > 0)
    return Status::OK();
  for (const FileEntry& entry : entries) {
    if (entry.name.starts_with(kPartitionMetadataFile) ||
        (unmarked && DataFileName::Parse(entry.name))) {
      found.insert(folder);
    }
    if (!entry.is_directory || entry.name == ".hoodie" || entry.name == "lost+found") continue;
    ARROW_RETURN_NOT_OK(FindPartitions(JoinPath(folder, entry.name), depth + 1, unmarked, found));
  }
  return Status::OK();
}

void Snapshot::SortVersions(std::vector<DataFile>& files) {
  std::ranges::sort(files, {}, [](const DataFile& file) {
    return std::tie(file.instant, file.log_version, file.write_token);
  });
}

Result<Snapshot::Groups> Snapshot::ListOldGroups(const std::string& partition,
                                                 const std::string& before) const {
  const std::string folder = store_->PathOf(partition);
  std::vector<std::string> names;
  if (store_->storage().kind() == Storage::kDisk) {
    ARROW_ASSIGN_OR_RAISE(names, store_->storage().ListNames(folder));
  } else {
    ARROW_ASSIGN_OR_RAISE(const auto entries, EntriesOf(partition));
    std::ranges::transform(entries, std::back_inserter(names), &FileEntry::name);
  }
  Groups groups;
  for (const std::string& entry : names) {
    const std::optional<DataFileName> name = DataFileName::Parse(entry);
    if (name && name->instant < before)
      groups[name->file_id].push_back({*name, JoinPath(folder, entry)});
  }
  for (auto& [id, files] : groups) SortVersions(files);
  return groups;
}

Result<Snapshot::Groups> Snapshot::ListGroups(const std::string& partition) const {
  return GroupsAmong(partition, store_->storage().List(store_->PathOf(partition)));
}

Result<Snapshot::Groups> Snapshot::GroupsAmong(
    const std::string& partition, const Result<std::vector<FileEntry>>& entries) const {
  ARROW_RETURN_NOT_OK(entries);
  const std::string folder = store_->PathOf(partition);
  Groups groups;
  for (const FileEntry& entry : *entries) {
    const std::optional<DataFileName> name = DataFileName::Parse(entry.name);
    if (!name || entry.is_directory) continue;
    groups[name->file_id].push_back({*name, JoinPath(folder, entry.name), entry.size});
  }
  for (auto& [id, files] : groups) SortVersions(files);
  AddRecordedGroups(partition, groups);
  return groups;
}

}  // namespace cowl
