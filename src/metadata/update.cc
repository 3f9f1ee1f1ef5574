#include "metadata/update.h"

#include <arrow/type.h>

#include "metadata/index_files.h"
#include "metadata/instants.h"
#include "metadata/record_index.h"
#include "metadata/upkeep.h"

namespace cowl {
namespace {

Status WriteIndexLogs(const MetadataTable& metadata, const std::string& index,
                      const std::string& time, IndexChanges& changes,
                      std::vector<WriteStat>& stats) {
  if (changes.size() == 0) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const auto groups, metadata.Groups(index));
  std::unique_ptr<IndexFileWriter> log;
  size_t current = 0;
  const auto finish = [&] {
    return log ? log->Finish().Value(&stats.emplace_back()) : Status::OK();
  };
  ARROW_RETURN_NOT_OK(
      changes.Drain(groups.size(), [&](size_t group, std::string_view key, std::string_view value) {
        if (std::exchange(current, group) != group || !log) {
          ARROW_RETURN_NOT_OK(finish());
          ARROW_ASSIGN_OR_RAISE(log, IndexFileWriter::Make(metadata.snapshot(), groups[group].slice,
                                                           time, /*is_log=*/true));
        }
        return log->Add(key, value);
      }));
  return finish();
}

// Both schemas are taken as Avro gives them, since a history's types may be spelled otherwise.
Result<bool> RetypesAColumn(const TableSchema& before, const TableSchema& after) {
  if (before.avro.empty()) return false;
  ARROW_ASSIGN_OR_RAISE(const TableSchema stored, TableSchema::FromAvro(before.avro));
  return std::ranges::any_of(stored.data->fields(), [&](const FieldPtr& column) {
    const FieldPtr now = after.data->GetFieldByName(column->name());
    return now && !arrow::is_nested(now->type()->id()) && !now->type()->Equals(column->type());
  });
}

}  // namespace

MetadataUpdate::MetadataUpdate(std::shared_ptr<const Snapshot> snapshot, std::string time)
    : snapshot_(std::move(snapshot)), time_(std::move(time)) {
  for (const std::string& index : snapshot_->config().metadata.ready)
    changes_.try_emplace(index, snapshot_->store().context(), snapshot_->config().version);
}

Result<std::unique_ptr<MetadataUpdate>> MetadataUpdate::ForCommit(
    std::shared_ptr<const Snapshot> snapshot, const std::string& time,
    const CommitMetadata& commit) {
  if (!snapshot->config().metadata.Has(kFilesIndex)) return nullptr;
  std::unique_ptr<MetadataUpdate> self(new MetadataUpdate(std::move(snapshot), time));
  IndexChanges& files = self->changes_.at(kFilesIndex);
  MetadataRecord partitions{MetadataRecord::kPartitions};
  std::map<std::string, MetadataRecord> added;
  for (const WriteStat& stat : commit.stats) {
    partitions.files[PartitionKey(stat.partition)] = 0;
    MetadataRecord& record =
        added.try_emplace(stat.partition, MetadataRecord::kFiles).first->second;
    record.files[stat.file_name] = stat.file_size;
    if (!stat.change_log.empty()) record.files[stat.change_log] = stat.change_log_size;
  }
  ARROW_RETURN_NOT_OK(files.Put(kAllPartitionsKey, partitions));
  for (const auto& [partition, record] : added)
    ARROW_RETURN_NOT_OK(files.Put(PartitionKey(partition), record));
  if (self->changes_.contains(kRecordIndex))
    ARROW_RETURN_NOT_OK(
        IndexCommit(self->snapshot_, time, commit, self->changes_.at(kRecordIndex)));
  ARROW_RETURN_NOT_OK(self->MeasureFiles(commit));
  return self;
}

Status MetadataUpdate::MeasureFiles(const CommitMetadata& commit) {
  const auto file_stats = changes_.find(kColumnStatsIndex);
  if (file_stats == changes_.end() && !changes_.contains(kPartitionStatsIndex)) return Status::OK();
  std::shared_ptr<const Snapshot> evolved = snapshot_;
  std::shared_ptr<const Snapshot> of_earlier_files = snapshot_;
  bool retypes = false;
  const std::string avro = GetOr(commit.extra, "schema");
  if (!avro.empty() && avro != snapshot_->schema().avro) {
    ARROW_ASSIGN_OR_RAISE(TableSchema schema, TableSchema::FromAvro(avro));
    ARROW_ASSIGN_OR_RAISE(evolved, snapshot_->AsOf("", &schema));
    ARROW_ASSIGN_OR_RAISE(retypes, RetypesAColumn(snapshot_->schema(), schema));
    // The commit's files have its own names for the columns, and earlier files may have others.
    schema.history = snapshot_->schema().history;
    ARROW_ASSIGN_OR_RAISE(of_earlier_files, snapshot_->AsOf("", &schema));
  }
  ARROW_ASSIGN_OR_RAISE(const auto definitions, IndexDefinitions::Read(*snapshot_));
  stats_.emplace(std::move(of_earlier_files), definitions);
  std::vector<StoredFile> files;
  files.reserve(commit.stats.size());
  for (const WriteStat& stat : commit.stats)
    files.push_back(StoredFileOf(snapshot_->store(), stat));
  ARROW_ASSIGN_OR_RAISE(
      sums_, StatsTaker(std::move(evolved), definitions)
                 .MeasureAll(files, file_stats == changes_.end() ? nullptr : &file_stats->second));
  replaced_ = commit.replaced;
  // Java fails on a partition's statistics of a former type, so every partition is measured again.
  if (retypes && changes_.contains(kPartitionStatsIndex)) {
    ARROW_ASSIGN_OR_RAISE(const auto partitions, snapshot_->ListPartitions());
    for (const std::string& partition : partitions) replaced_[partition];
  }
  for (const auto& [partition, ids] : replaced_) sums_[partition];
  if (commit.is_service() || !changes_.contains(kPartitionStatsIndex)) sums_.clear();
  return Status::OK();
}

// A partition's statistics are widened where they can be, since that holds in whatever order
// writers complete.
Status MetadataUpdate::UpdatePartitionStats(const LockedTable& table,
                                            const MetadataTable& metadata) {
  if (sums_.empty() || !stats_) return Status::OK();
  std::vector<std::string> keys;
  for (const auto& [partition, ranges] : sums_) {
    for (const ColumnRange& range : ranges)
      keys.push_back(PartitionStatsKey(range.column, partition));
  }
  std::ranges::sort(keys);
  std::map<std::string, ColumnRange, std::less<>> stored;
  ARROW_RETURN_NOT_OK(metadata.Read(kPartitionStatsIndex, {std::move(keys)},
                                    [&](std::string_view key, MetadataRecord& record) {
                                      stored.emplace(key, std::move(record.range));
                                      return Status::OK();
                                    }));
  for (const auto& [partition, ranges] : sums_) {
    size_t found = 0;
    size_t alike = 0;
    for (const ColumnRange& range : ranges) {
      const auto earlier = stored.find(PartitionStatsKey(range.column, partition));
      found += earlier != stored.end() ? 1 : 0;
      alike += earlier != stored.end() && earlier->second.IsAlike(range) ? 1 : 0;
    }
    const bool widens = !replaced_.contains(partition) && (found == 0 || alike == ranges.size());
    ARROW_RETURN_NOT_OK(widens ? PutPartitionStats(partition, ranges, /*is_tight=*/false,
                                                   changes_.at(kPartitionStatsIndex))
                               : Remeasure(*table.snapshot(), partition, ranges));
  }
  return Status::OK();
}

Status MetadataUpdate::Remeasure(const Snapshot& now, const std::string& partition,
                                 ColumnRanges ranges) {
  ARROW_ASSIGN_OR_RAISE(const auto slices, now.Slices(partition));
  const std::set<std::string> gone(replaced_[partition].begin(), replaced_[partition].end());
  std::vector<StoredFile> kept;
  for (const FileSlice& slice : slices) {
    if (!gone.contains(slice.file_id))
      std::ranges::move(StoredFilesOf(slice), std::back_inserter(kept));
  }
  ARROW_ASSIGN_OR_RAISE(auto sums, stats_->MeasureAll(kept, nullptr));
  AddRanges(ranges, sums[partition]);
  IndexChanges& changes = changes_.at(kPartitionStatsIndex);
  if (!ranges.empty()) return PutPartitionStats(partition, ranges, /*is_tight=*/true, changes);
  for (const FieldPtr& column : stats_->columns())
    ARROW_RETURN_NOT_OK(changes.Remove(PartitionStatsKey(column->name(), partition)));
  return Status::OK();
}

Status MetadataUpdate::Publish(LockedTable& table) {
  ARROW_ASSIGN_OR_RAISE(const auto metadata, OpenMetadataForWriting(table, time_));
  if (!metadata) return Status::OK();
  ARROW_RETURN_NOT_OK(UpdatePartitionStats(table, *metadata));
  Instant instant{.time = time_, .action = "deltacommit"};
  ARROW_RETURN_NOT_OK(BeginMetadataInstant(table, instant));
  CommitMetadata commit{.operation = "UPSERT_PREPPED"};
  for (auto& [index, changes] : changes_)
    ARROW_RETURN_NOT_OK(WriteIndexLogs(*metadata, index, time_, changes, commit.stats));
  if (table.snapshot()->config().has_completion_times)
    instant.completion_time = table.NextTime(metadata->timeline().latest_time());
  return CompleteMetadataInstant(table, instant, std::move(commit));
}

Status MetadataUpdate::PublishClean(LockedTable& table, const std::string& time,
                                    const FilesByPartition& files) {
  const Snapshot& snapshot = *table.snapshot();
  if (!snapshot.config().metadata.Has(kFilesIndex)) return Status::OK();
  MetadataUpdate update(table.snapshot(), time);
  arrow::FieldVector columns;
  if (update.changes_.contains(kColumnStatsIndex)) {
    ARROW_ASSIGN_OR_RAISE(const auto definitions, IndexDefinitions::Read(snapshot));
    columns = definitions.StatsColumns(snapshot.schema());
  }
  // Logs apply in the order of their times, so an earlier write could not bring a partition back.
  const bool is_alone = std::ranges::none_of(table.timeline().entries(), [](const auto& entry) {
    return entry.is_pending() && IsWrite(entry.instant);
  });
  MetadataRecord partitions{MetadataRecord::kPartitions};
  for (const auto& [partition, names] : files) {
    MetadataRecord record{MetadataRecord::kFiles};
    for (const std::string& name : names) {
      record.files[name] = MetadataRecord::kDeletedFile;
      for (const FieldPtr& column : columns) {
        ARROW_RETURN_NOT_OK(update.changes_.at(kColumnStatsIndex)
                                .Remove(ColumnStatsKey(column->name(), partition, name)));
      }
    }
    ARROW_RETURN_NOT_OK(update.changes_.at(kFilesIndex).Put(PartitionKey(partition), record));
    ARROW_ASSIGN_OR_RAISE(const auto left,
                          table.store().storage().ListNames(table.store().PathOf(partition)));
    if (is_alone && left.empty()) partitions.files[partition] = MetadataRecord::kDeletedFile;
  }
  ARROW_RETURN_NOT_OK(update.changes_.at(kFilesIndex).Put(kAllPartitionsKey, partitions));
  return update.Publish(table);
}

Result<bool> CanForgetInMetadata(const LockedTable& table, const Instant& write) {
  ARROW_ASSIGN_OR_RAISE(const auto metadata, MetadataTable::Open(*table.snapshot()));
  if (!metadata) return true;
  const TimelineEntry* own = metadata->timeline().FindWrite(write.time);
  return own == nullptr ? write.state != InstantState::kCompleted
                        : own->is_pending() || !IsCompactedIn(*metadata, own->instant);
}

Status ForgetInMetadata(LockedTable& table, const std::string& time) {
  return OpenMetadataForWriting(table, time).status();
}

}  // namespace cowl
