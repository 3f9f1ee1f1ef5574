#include "table/snapshot.h"

#include <algorithm>
#include <ranges>

#include <absl/container/flat_hash_map.h>

#include "table/instant_time.h"
#include "table/options.h"

namespace cowl {
int64_t FileSlice::bytes() const {
  int64_t total = base ? base->size : 0;
  for (const DataFile& log : logs) total += log.size;
  return total;
}

int64_t FileSlice::EstimateRows() const {
  constexpr int64_t kUsualRowBytes = 64;
  const auto rows = [](const DataFile& file) {
    return file.rows > 0 ? file.rows : file.size / kUsualRowBytes;
  };
  int64_t in_logs = 0;
  for (const DataFile& log : logs) in_logs += rows(log);
  return std::max(base ? rows(*base) : 0, in_logs);
}

int FileSlice::Parts() const {
  constexpr int64_t kPartBytes = 16 * kMiB;
  return logs.empty() ? static_cast<int>(1 + bytes() / kPartBytes) : 1;
}

Json CompactionOperation(const FileSlice& slice) {
  const double base_bytes = slice.base ? slice.base->size : 0;
  Json operation = {{"baseInstantTime", slice.base ? slice.base->instant : slice.logs[0].instant},
                    {"fileId", slice.file_id},
                    {"partitionPath", slice.partition},
                    {"metrics",
                     {{"TOTAL_LOG_FILES", static_cast<double>(slice.logs.size())},
                      {"TOTAL_LOG_FILES_SIZE", slice.bytes() - base_bytes},
                      {"TOTAL_IO_READ_MB", 1.0 * slice.bytes() / kMiB},
                      {"TOTAL_IO_WRITE_MB", base_bytes / kMiB},
                      {"TOTAL_IO_MB", (slice.bytes() + base_bytes) / kMiB}}}};
  if (slice.base) operation["dataFilePath"] = slice.base->ToString();
  for (const DataFile& log : slice.logs) operation["deltaFilePaths"].push_back(log.ToString());
  return operation;
}

Result<std::shared_ptr<const Snapshot>> Snapshot::Load(std::shared_ptr<const TableStore> store,
                                                       std::string_view as_of) {
  Snapshot start;
  start.store_ = std::move(store);
  ARROW_ASSIGN_OR_RAISE(start.config_, start.store_->ReadConfig());
  ARROW_ASSIGN_OR_RAISE(start.timeline_, Timeline::Load(start.store_, start.config_));
  if (!start.config_.has_completion_times) {
    // An upgrade may have moved the timeline in between.
    ARROW_ASSIGN_OR_RAISE(const TableConfig again, start.store_->ReadConfig());
    if (again.has_completion_times) return Load(start.store_, as_of);
  }
  return start.AsOf(as_of);
}

Snapshot Snapshot::Unresolved() const {
  Snapshot copy;
  copy.store_ = store_;
  copy.config_ = config_;
  copy.timeline_ = timeline_;
  copy.probing_ = probing_;
  copy.listing_ = listing_;
  return copy;
}

Result<std::shared_ptr<const Snapshot>> Snapshot::AsOf(std::string_view as_of,
                                                       const TableSchema* schema) const {
  auto snapshot = std::make_shared<Snapshot>(Unresolved());
  snapshot->as_of_ = as_of;
  if (!as_of.empty() && timeline_->FindWrite(as_of) == nullptr) {
    ARROW_ASSIGN_OR_RAISE(const std::string time, ParseTimeBound(as_of, timeline_->zone()));
    ARROW_ASSIGN_OR_RAISE(snapshot->as_of_, timeline_->InstantTimeAt(time));
  }
  ARROW_ASSIGN_OR_RAISE(auto archived, snapshot->NeededOfArchive());
  ARROW_RETURN_NOT_OK(snapshot->Resolve(std::move(archived)));
  if (schema != nullptr) snapshot->schema_ = *schema;
  return snapshot;
}

Result<std::shared_ptr<const Snapshot>> Snapshot::WithArchive() const {
  auto snapshot = std::make_shared<Snapshot>(Unresolved());
  snapshot->as_of_ = as_of_;
  ARROW_ASSIGN_OR_RAISE(const auto* archived, timeline_->Archived());
  ARROW_RETURN_NOT_OK(snapshot->Resolve(*archived));
  return snapshot;
}

Status Snapshot::Resolve(std::vector<TimelineEntry> archived) {
  std::vector<TimelineEntry> all = std::move(archived);
  all.insert(all.end(), timeline_->entries().begin(), timeline_->entries().end());
  std::erase_if(all, [](const TimelineEntry& entry) { return !entry.metadata; });
  std::ranges::stable_sort(all, {}, [](const TimelineEntry& entry) { return entry.instant.time; });
  std::ranges::copy_if(all, std::back_inserter(commits_), [this](const TimelineEntry& entry) {
    return as_of_.empty() || entry.instant.time <= as_of_;
  });
  for (const TimelineEntry& commit : commits_) {
    for (const auto& [partition, ids] : commit.metadata->replaced) {
      for (const std::string& id : ids) replaced_[{partition, id}] = commit.instant.time;
    }
    for (const WriteStat& stat : commit.metadata->stats) {
      if (!DataFileName::Parse(stat.file_name)) continue;
      recorded_[stat.partition][stat.file_id].push_back({&commit.instant.time, &stat});
    }
  }
  ARROW_RETURN_NOT_OK(ReadArchivedFiles());
  ARROW_ASSIGN_OR_RAISE(planned_, timeline_->ReadPlannedGroups());
  ARROW_ASSIGN_OR_RAISE(schema_,
                        ResolveSchema(*store_, config_, commits_.empty() ? all : commits_));
  if (commits_.size() == all.size()) return Status::OK();
  // Before its first commit a table is empty, unless the history that led up to that is lost.
  const bool starts_whole = std::ranges::all_of(all[0].metadata->stats, [&](const WriteStat& stat) {
    return stat.previous_commit == "null" || stat.previous_commit == all[0].instant.time;
  });
  const bool is_start = commits_.empty() && (starts_whole || as_of_.starts_with('0'));
  return is_start ? Status::OK() : CheckNotCleaned();
}

bool Snapshot::IsVisible(std::string_view time) const {
  return (as_of_.empty() || time <= as_of_) && timeline_->IsCommitted(time);
}

std::optional<std::string> Snapshot::ReplacedAt(const GroupId& group) const {
  const auto found = replaced_.find(group);
  return found == replaced_.end() ? std::nullopt : std::optional(found->second);
}

bool Snapshot::HasEarlierKeys() const {
  const std::string changed_after = config_.Get(option::kKeyChangedAfter);
  if (changed_after.empty()) return false;
  const auto is_rebuilt = [&](const TimelineEntry& commit) {
    return commit.instant.time > changed_after && !commit.metadata->is_service();
  };
  return std::ranges::none_of(commits_, is_rebuilt);
}

// Once its replacecommit is archived, Java may fill a marked group again.
bool Snapshot::IsReplaced(const GroupId& group, const std::vector<DataFile>& files) const {
  std::optional<std::string> time = ReplacedAt(group);
  // The marker that ends the group may have been lost.
  if (const ArchivedFiles::Group* old = archived_files_->Find(group);
      !time && old != nullptr && !old->replaced_at.empty() && IsVisible(old->replaced_at)) {
    time = old->replaced_at;
  }
  return time &&
         (timeline_->FindWrite(*time) != nullptr || files.empty() || files.back().instant < *time);
}

Result<FileSlice> Snapshot::SliceOf(const GroupId& group, std::vector<DataFile> files,
                                    const std::string& before) const {
  std::vector<Recorded> recorded = RecordedOf(group);
  std::set<std::string> later;
  for (const DataFile& file : files) {
    if (before.empty()) break;
    // From version 8 a log that was begun before a compaction may still follow it.
    const TimelineEntry* commit = file.is_log() ? timeline_->FindWrite(file.instant) : nullptr;
    if (file.instant >= before || (commit != nullptr && commit->instant.completion_time > before)) {
      later.insert(file.ToString());
    }
  }
  std::erase_if(recorded, [&](const Recorded& one) { return later.contains(one.stat->file_name); });
  std::erase_if(files, [&](const DataFile& file) {
    if (!later.empty() && later.contains(file.ToString())) return true;
    if (!archived_files_->undone.empty() && archived_files_->undone.contains(file.Writer()))
      return true;
    // Its writer may yet delete it, so it is not even opened.
    const std::string writer = file.is_log() ? file.TokenInstant() : "";
    return !writer.empty() && !IsVisible(writer) &&
           std::ranges::count(recorded, file.ToString(),
                              [](const Recorded& one) { return one.stat->file_name; }) == 0;
  });
  ARROW_ASSIGN_OR_RAISE(FileSlice slice, MakeSlice(group, files, recorded));
  ARROW_RETURN_NOT_OK(Verify(slice, recorded));
  return slice;
}

Result<std::vector<FileSlice>> Snapshot::Slices(const std::string& partition,
                                                bool names_damaged) const {
  ARROW_ASSIGN_OR_RAISE(Groups groups, LiveGroups(partition));
  std::vector<FileSlice> slices;
  for (auto& [id, files] : groups) {
    if (IsReplaced({partition, id}, files)) continue;
    Result<FileSlice> found = SliceOf({partition, id}, std::move(files));
    if (names_damaged && IsDamaged(found.status())) {
      slices.push_back({partition, id});
      continue;
    }
    ARROW_ASSIGN_OR_RAISE(FileSlice slice, std::move(found));
    if ((slice.base && !slice.base->marks_replaced()) || !slice.logs.empty())
      slices.push_back(std::move(slice));
  }
  if (!names_damaged) RememberFiles(partition, slices);
  return slices;
}

Result<std::vector<FileSlice>> Snapshot::AllSlices() const {
  ARROW_ASSIGN_OR_RAISE(const auto partitions, Partitions());
  std::vector<FileSlice> all;
  for (const std::string& partition : partitions) {
    ARROW_ASSIGN_OR_RAISE(auto slices, Slices(partition));
    std::ranges::move(slices, std::back_inserter(all));
  }
  return all;
}

Result<FileSlice> Snapshot::MakeSlice(const GroupId& group, const std::vector<DataFile>& files,
                                      const std::vector<Recorded>& recorded) const {
  FileSlice slice{group.first, group.second};
  // Where a retried task left a second file of the same instant, the commit names the right one.
  const auto is_recorded = [&](const DataFile& file) {
    return std::ranges::count(recorded, file.ToString(),
                              [](const Recorded& one) { return one.stat->file_name; }) > 0;
  };
  for (const DataFile& file : files) {
    if (file.is_log() || !IsVisible(file.instant)) continue;
    if (slice.base && slice.base->instant == file.instant && is_recorded(*slice.base)) continue;
    slice.base = file;
  }
  if (slice.base && slice.base->extension != "parquet") {
    return Status::NotImplemented(slice.base->path, ": Cowl reads only Parquet base files");
  }
  const std::string from = slice.base ? slice.base->instant : "";
  slice.log_instant = from;
  if (const auto plan = planned_.find(group); plan != planned_.end()) {
    slice.planned = plan->second;
    if (plan->second.action == "compaction") slice.log_instant = std::max(from, plan->second.time);
  }
  for (const DataFile& file : files) {
    if (!file.is_log()) continue;
    bool belongs = IsVisible(file.instant);
    if (!config_.has_completion_times) {
      // The name gives the slice, which a compaction opens as soon as it is planned.
      const TimelineEntry* opener = timeline_->FindWrite(file.instant);
      belongs |= opener != nullptr && opener->instant.action == "compaction";
      belongs &= file.instant >= from;
    } else if (belongs && file.instant < from) {
      ARROW_ASSIGN_OR_RAISE(const std::string completed, timeline_->CompletionTime(file.instant));
      belongs = completed >= from;
    }
    if (!belongs) continue;
    slice.logs.push_back(file);
    slice.log_instant = std::max(slice.log_instant, file.instant);
  }
  for (const DataFile& file : files) {
    if (file.instant != slice.log_instant) continue;
    slice.last_log_version = std::max(slice.last_log_version, file.log_version);
  }
  return slice;
}

Status Snapshot::Verify(FileSlice& slice, const std::vector<Recorded>& recorded) const {
  const std::string from = slice.base ? slice.base->instant : "";
  absl::flat_hash_map<std::string_view, DataFile*> logs;
  for (DataFile& log : slice.logs) logs[log.path] = &log;
  for (const auto& [time, stat] : recorded | std::views::reverse) {
    const DataFileName name = *DataFileName::Parse(stat->file_name);
    const std::string path = store_->PathOf(JoinPath(slice.partition, stat->file_name));
    const auto log = logs.find(path);
    DataFile* file = log != logs.end() ? log->second : nullptr;
    if (slice.base && slice.base->path == path) file = &*slice.base;
    if (file == nullptr) {
      // Flink may write a base file more than once in a commit, and keeps only the last.
      if (name.instant == from && !name.is_log()) continue;
      if (name.instant < from) {
        // From version 8 a log that was begun before a compaction may still follow it.
        const TimelineEntry* commit = name.is_log() ? timeline_->FindWrite(*time) : nullptr;
        if (commit == nullptr || commit->instant.completion_time < from) continue;
      }
      return MissingFile(path, *time);
    }
    if (!name.is_log() && file->rows > 0) continue;
    if (name.is_log()) file->committed.push_back({stat->log_offset, stat->bytes});
    file->rows += stat->rows;
    if (file->size < std::min(stat->file_size, stat->log_offset + stat->bytes)) {
      return Damaged(path, " is cut short: it has ", file->size, " bytes, and commit ", *time,
                     " wrote ", stat->file_size);
    }
  }
  return Status::OK();
}

}  // namespace cowl
