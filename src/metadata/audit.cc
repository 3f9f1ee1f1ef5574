#include "metadata/audit.h"

#include <absl/hash/hash.h>
#include <absl/strings/str_cat.h>
#include <arrow/type.h>

#include "cowl/errors.h"
#include "format/meta_columns.h"
#include "metadata/column_stats.h"
#include "metadata/record_index.h"
#include "table/metadata_table.h"

namespace cowl {
namespace {

class Auditor {
 public:
  Auditor(const std::shared_ptr<const Snapshot>& snapshot, const MetadataTable& metadata,
          const std::vector<FileSlice>& slices)
      : snapshot_(snapshot), metadata_(metadata), slices_(slices) {}

  Result<AuditFindings> Run() {
    for (const auto& [index, audit] : {std::pair(kFilesIndex, &Auditor::AuditFiles),
                                       {kColumnStatsIndex, &Auditor::AuditStatistics},
                                       {kRecordIndex, &Auditor::AuditKeys}}) {
      if (!snapshot_->config().metadata.Has(index)) continue;
      const Status status = (this->*audit)();
      if (status.IsCancelled() || IsUnavailable(status) || IsCommitConflict(status)) return status;
      if (!status.ok()) findings_.emplace_back(metadata_.PathOf(index), status.message());
    }
    return findings_;
  }

 private:
  void Add(const std::string& relative, const auto&... words) {
    findings_.emplace_back(snapshot_->store().PathOf(relative),
                           absl::StrCat(words..., "; `cowl table index --rebuild` mends that"));
  }

  // The files that give it rows. Before version 8, logs of failed writes are in no index.
  Result<std::set<std::string>> FilesWithRows(const FileSlice& slice) const {
    std::set<std::string> names;
    if (slice.base) names.insert(slice.base->ToString());
    ARROW_ASSIGN_OR_RAISE(const auto blocks, FindLiveBlocks(*snapshot_, slice));
    for (const LiveBlock& block : blocks) names.insert(block.file->ToString());
    return names;
  }

  Status AuditFiles() {
    ARROW_ASSIGN_OR_RAISE(const FileTree tree, metadata_.ReadFiles());
    std::map<GroupId, std::vector<DataFile>> indexed;
    for (const auto& [partition, entries] : tree) {
      ARROW_ASSIGN_OR_RAISE(auto groups, snapshot_->GroupsAmong(partition, entries));
      for (auto& [id, files] : groups) {
        if (!snapshot_->ReplacedAt({partition, id})) indexed[{partition, id}] = std::move(files);
      }
    }
    for (const FileSlice& slice : slices_) {
      const GroupId group(slice.partition, slice.file_id);
      ARROW_ASSIGN_OR_RAISE(const auto wanted, FilesWithRows(slice));
      const Result<FileSlice> found = snapshot_->SliceOf(group, std::move(indexed[group]));
      if (IsCommitConflict(found.status())) return found.status();
      if (!found.ok() || FilesWithRows(*found) != wanted)
        Add(JoinPath(group.first, group.second), "its files are not those that `files` lists");
      indexed.erase(group);
    }
    for (const auto& [group, files] : indexed) {
      const Result<FileSlice> found = snapshot_->SliceOf(group, files);
      if (found.ok() && !StoredFilesOf(*found).empty())
        Add(JoinPath(group.first, group.second), "`files` lists it, and it is not there");
    }
    return snapshot_->CheckNotOvertaken();
  }

  Result<std::map<std::string, ColumnRange, std::less<>>> ReadRanges(const char* index) const {
    std::map<std::string, ColumnRange, std::less<>> ranges;
    if (!snapshot_->config().metadata.Has(index)) return ranges;
    ARROW_RETURN_NOT_OK(
        metadata_.Read(index, {}, [&](std::string_view key, MetadataRecord& record) {
          ranges.emplace(key, std::move(record.range));
          return Status::OK();
        }));
    return ranges;
  }

  Status AuditStatistics() {
    ARROW_ASSIGN_OR_RAISE(const auto definitions, IndexDefinitions::Read(*snapshot_));
    ARROW_ASSIGN_OR_RAISE(const auto of_files, ReadRanges(kColumnStatsIndex));
    ARROW_ASSIGN_OR_RAISE(const auto of_partitions, ReadRanges(kPartitionStatsIndex));
    // Statistics go by a column's name.
    if (snapshot_->schema().history) return Status::OK();
    const StatsTaker taker(snapshot_, definitions);
    const auto fails = [](const auto& stored, const std::string& key, const ColumnRange& range) {
      const auto found = stored.find(key);
      return found != stored.end() && !found->second.Covers(range);
    };
    for (const FileSlice& slice : slices_) {
      for (const StoredFile& stored : StoredFilesOf(slice)) {
        // A shared log may also hold blocks that were rolled back.
        if (stored.file.is_log() && snapshot_->config().checks_each_block &&
            stored.file.TokenInstant().empty())
          continue;
        ARROW_ASSIGN_OR_RAISE(const ColumnRanges ranges, taker.Measure(stored));
        for (const ColumnRange& range : ranges) {
          // Times of version 1 are in any unit, and a file's name is not always what it holds.
          const TypePtr type = snapshot_->schema().full->GetFieldByName(range.column)->type();
          if (!range.BoundsAs(type) || range.column == kFileName) continue;
          if (fails(of_files, ColumnStatsKey(range.column, slice.partition, range.file), range) ||
              fails(of_partitions, PartitionStatsKey(range.column, slice.partition), range))
            Add(JoinPath(slice.partition, range.file), "the statistics of `", range.column,
                "` leave out some of its values, so queries would miss rows");
        }
      }
    }
    return Status::OK();
  }

  Status AuditKeys() {
    // Sums of hashes, which need no order.
    const absl::Hash<std::string_view> hash;
    std::map<GroupId, size_t> sums;
    ARROW_RETURN_NOT_OK(
        metadata_.Read(kRecordIndex, {}, [&](std::string_view key, MetadataRecord& record) {
          sums[{record.partition, record.file_id}] += hash(key);
          return Status::OK();
        }));
    ARROW_ASSIGN_OR_RAISE(const bool is_current, metadata_.IsCurrent());
    if (!is_current || !snapshot_->config().has_meta_values) {
      snapshot_->store().context().Notice(
          "the record index is not checked, as the table is being written or stores no keys");
      return Status::OK();
    }
    for (const FileSlice& slice : slices_) {
      size_t& sum = sums[{slice.partition, slice.file_id}];
      ARROW_RETURN_NOT_OK(VisitKeys(snapshot_, slice, [&](std::string_view key) {
        sum -= hash(key);
        return Status::OK();
      }));
    }
    for (const auto& [group, sum] : sums) {
      if (sum != 0)
        Add(JoinPath(group.first, group.second), "its keys are not those that the record index ",
            "gives it, so an upsert could add a key again; unless keys repeat in the table");
    }
    return Status::OK();
  }

  const std::shared_ptr<const Snapshot>& snapshot_;
  const MetadataTable& metadata_;
  const std::vector<FileSlice>& slices_;
  AuditFindings findings_;
};

}  // namespace

Result<AuditFindings> AuditMetadata(const std::shared_ptr<const Snapshot>& snapshot,
                                    const std::vector<FileSlice>& slices) {
  ARROW_ASSIGN_OR_RAISE(const auto metadata, MetadataTable::Open(*snapshot));
  // One that is missing misleads nobody, and the next write builds it.
  return metadata ? Auditor(snapshot, *metadata, slices).Run() : AuditFindings();
}

}  // namespace cowl
