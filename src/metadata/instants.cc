#include "metadata/instants.h"

#include <ranges>

#include <absl/strings/str_join.h>

namespace cowl {
namespace {

std::string PathOfMetadataInstant(const LockedTable& table, const Instant& file) {
  const TableConfig config = MetadataTable::ConfigFor(table.snapshot()->config());
  return table.store().PathOf(JoinPath(config.timeline_folder, InstantFileName(file)));
}

// Adds the file to `doomed` if it is all that instant's. False if it is only partly so.
Result<bool> ClaimIndexFile(const Snapshot& snapshot, const DataFile& file, const std::string& time,
                            std::vector<std::string>& doomed) {
  bool is_own = (file.is_log() ? file.Writer() : file.instant) == time;
  if (file.is_log() && !snapshot.config().has_completion_times) {
    if (file.instant == time) return false;
    if (file.TokenInstant().empty()) {
      ARROW_ASSIGN_OR_RAISE(const auto input, snapshot.store().storage().Open(file.path));
      ARROW_ASSIGN_OR_RAISE(const LogIndex index, At(IndexLogFile(*input), file.path));
      const auto count = std::ranges::count_if(index.blocks, [&](const LogBlock& block) {
        return block.Get(LogBlock::kInstantTime) == time;
      });
      is_own = count > 0;
      if (is_own && count < std::ssize(index.blocks)) return false;
    }
  }
  if (is_own) doomed.push_back(file.ToString());
  return true;
}

}  // namespace

Status BeginMetadataInstant(LockedTable& table, const Instant& instant, std::string_view plan) {
  ARROW_RETURN_NOT_OK(table.Put(PathOfMetadataInstant(table, instant), plan));
  const Instant inflight{
      .time = instant.time, .action = instant.action, .state = InstantState::kInflight};
  return table.store().storage().Touch(PathOfMetadataInstant(table, inflight));
}

Status CompleteMetadataInstant(LockedTable& table, Instant instant, CommitMetadata commit) {
  const TableStore& store = table.store();
  const TableConfig& config = table.snapshot()->config();
  std::set<std::string> indexes;
  for (const WriteStat& stat : commit.stats) indexes.insert(stat.partition);
  for (const std::string& index : indexes)
    ARROW_RETURN_NOT_OK(store.storage().SyncFolder(store.PathOf(JoinPath(kMetadataFolder, index))));
  instant.state = InstantState::kCompleted;
  if (instant.action == "compaction") instant.action = "commit";
  if (!config.has_completion_times) instant.completion_time.clear();
  commit.extra["schema"] = MetadataSchema(config.version, /*with_meta_fields=*/false);
  ARROW_ASSIGN_OR_RAISE(const std::string content,
                        commit.Serialize(config.has_completion_times, /*is_replace=*/false));
  return table.Put(PathOfMetadataInstant(table, instant), content);
}

Result<bool> EraseMetadataInstant(LockedTable& table, const MetadataTable& metadata,
                                  const Instant& instant) {
  FilesByPartition doomed;
  for (const std::string& index : table.snapshot()->config().metadata.ready) {
    const std::string folder = JoinPath(kMetadataFolder, index);
    ARROW_ASSIGN_OR_RAISE(const auto groups, table.snapshot()->ListGroups(folder));
    for (const DataFile& file : groups | std::views::values | std::views::join) {
      ARROW_ASSIGN_OR_RAISE(const bool can_go,
                            ClaimIndexFile(*table.snapshot(), file, instant.time, doomed[folder]));
      if (!can_go) return false;
    }
  }
  Storage& storage = table.store().storage();
  const Timeline& timeline = metadata.timeline();
  const std::string folder = ParentPath(timeline.PathOf(instant));
  if (instant.state == InstantState::kCompleted) {
    ARROW_RETURN_NOT_OK(storage.Delete(timeline.PathOf(instant)));
    ARROW_RETURN_NOT_OK(storage.SyncFolder(folder));
  }
  ARROW_RETURN_NOT_OK(DeleteDataFiles(table.store(), doomed));
  const std::vector<Instant> files = timeline.FilesOf(instant);
  for (const Instant& file : files | std::views::reverse)
    ARROW_RETURN_NOT_OK(storage.Delete(timeline.PathOf(file)));
  ARROW_RETURN_NOT_OK(storage.SyncFolder(folder));
  return true;
}

Result<std::unique_ptr<MetadataTable>> OpenMetadataForWriting(LockedTable& table,
                                                              const std::string& time) {
  if (!table.snapshot()->config().metadata.Has(kFilesIndex)) return nullptr;
  ARROW_ASSIGN_OR_RAISE(auto metadata, MetadataTable::Open(*table.snapshot()));
  bool is_sound = metadata != nullptr;
  bool has_changed = false;
  for (size_t i = 0; is_sound && i < metadata->timeline().entries().size(); ++i) {
    const Instant& instant = metadata->timeline().entries()[i].instant;
    // Only a pending compaction has that name.
    if (!instant.action.ends_with("compaction") && (instant.time != time || !IsWrite(instant)))
      continue;
    ARROW_ASSIGN_OR_RAISE(is_sound, EraseMetadataInstant(table, *metadata, instant));
    has_changed = true;
  }
  if (is_sound) return has_changed ? MetadataTable::Open(*table.snapshot()) : std::move(metadata);
  ARROW_RETURN_NOT_OK(SuspendMetadata(table));
  return nullptr;
}

Status SuspendMetadata(LockedTable& table) {
  const TableStore& store = table.store();
  if (table.snapshot()->config().metadata.ready.empty()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(Properties properties, store.ReadProperties());
  IndexNames pending = IndexesUnder(properties, kPendingIndexes);
  pending.merge(IndexesUnder(properties, kReadyIndexes));
  properties[kPendingIndexes] = absl::StrJoin(pending, ",");
  properties[kReadyIndexes] = "";
  ARROW_RETURN_NOT_OK(store.ReplaceProperties(std::move(properties)));
  return store.storage().DeleteTree(store.PathOf(kMetadataFolder));
}

}  // namespace cowl
