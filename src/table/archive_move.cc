#include "table/archive_move.h"

#include "format/avro_container.h"
#include "format/file_names.h"
#include "format/timeline_records.h"
#include "table/archive_writer.h"

namespace cowl {
namespace {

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

Status CopyToArchive(const TableStore& store, const TableConfig& config, const Timeline& timeline,
                     std::span<const Instant> instants) {
  Storage& storage = store.storage();
  std::vector<Json> records;
  std::vector<HistoryRow> rows;
  for (const Instant& instant : instants) {
    HistoryRow& row = rows.emplace_back(instant);
    for (const Instant& file : timeline.FilesOf(instant)) {
      const std::string path = timeline.PathOf(file);
      ARROW_ASSIGN_OR_RAISE(std::string content, storage.Read(path));
      if (!config.has_completion_times) {
        ARROW_ASSIGN_OR_RAISE(records.emplace_back(), At(ArchiveRecord(file, content), path));
      } else if (file.state != InstantState::kInflight) {
        (file.state == InstantState::kCompleted ? row.metadata : row.plan) = std::move(content);
      }
    }
  }
  const std::string folder = store.PathOf(config.archive_folder);
  ARROW_RETURN_NOT_OK(config.has_completion_times ? AppendHistory(storage, folder, std::move(rows))
                                                  : AppendArchiveLog(storage, folder, records));
  return storage.SyncFolder(ParentPath(folder));
}

// No instant may turn pending, and no write may go before an older one, even if power fails.
Status RemoveFromTimeline(const TableStore& store, const TableConfig& config,
                          const Timeline& timeline, std::span<const Instant> instants) {
  Storage& storage = store.storage();
  for (const Instant& instant : instants) {
    for (const Instant& file : timeline.FilesOf(instant)) {
      if (file.state == InstantState::kCompleted) continue;
      ARROW_RETURN_NOT_OK(storage.Delete(timeline.PathOf(file)));
    }
  }
  for (const Instant& instant : instants) {
    if (IsWrite(instant) || &instant == instants.data())
      ARROW_RETURN_NOT_OK(storage.SyncFolder(store.PathOf(config.timeline_folder)));
    ARROW_RETURN_NOT_OK(storage.Delete(timeline.PathOf(instant)));
  }
  return storage.SyncFolder(store.PathOf(config.timeline_folder));
}

}  // namespace

Status MoveToArchive(const TableStore& store, const TableConfig& config, const Timeline& timeline,
                     std::span<const Instant> instants) {
  constexpr size_t kInstantsAtOnce = 200;
  while (!instants.empty()) {
    const auto some = instants.first(std::min(instants.size(), kInstantsAtOnce));
    ARROW_RETURN_NOT_OK(CopyToArchive(store, config, timeline, some));
    ARROW_RETURN_NOT_OK(RemoveFromTimeline(store, config, timeline, some));
    instants = instants.subspan(some.size());
  }
  return Status::OK();
}

}  // namespace cowl
