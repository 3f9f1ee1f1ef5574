#include "metadata/record_index.h"

#include <arrow/api.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/tasks.h"
#include "format/meta_columns.h"
#include "read/slice_reader.h"
#include "read/stored_file.h"
#include "table/instant_time.h"

namespace cowl {
namespace {

SchemaPtr OnlyKeys() { return arrow::schema({arrow::field(kRecordKey, arrow::utf8())}); }

std::string EncodeLocation(const Snapshot& snapshot, const GroupId& group,
                           const std::string& time) {
  const absl::Time at = ParseInstantTime(time, snapshot.timeline().zone()).value_or(absl::Time());
  return EncodeMetadataRecord({.type = MetadataRecord::kRecordIndex,
                               .partition = group.first,
                               .file_id = group.second,
                               .millis = absl::ToUnixMillis(at)},
                              snapshot.config().version);
}

// The keys that a group had, as hashes wide enough never to collide.
class FormerKeys {
 public:
  Status Read(const std::shared_ptr<const Snapshot>& snapshot, const FileSlice& slice) {
    ARROW_RETURN_NOT_OK(VisitKeys(snapshot, slice, [this](std::string_view key) {
      hashes_.push_back(WideHash(key));
      return Status::OK();
    }));
    std::ranges::sort(hashes_);
    hashes_.erase(std::ranges::unique(hashes_).begin(), hashes_.end());
    stays_.resize(hashes_.size());
    return Status::OK();
  }

  /// Returns whether it is among them.
  bool NoteStaying(std::string_view key) {
    const size_t place = Find(key);
    return place < hashes_.size() && (stays_[place] = true);
  }
  bool Stays(std::string_view key) const { return stays_[Find(key)]; }
  bool all_stay() const { return std::ranges::count(stays_, false) == 0; }
  bool Has(std::string_view key) const { return Find(key) < hashes_.size(); }

 private:
  using Hash = std::pair<uint64_t, uint64_t>;

  static Hash WideHash(std::string_view key) {
    const XXH128_hash_t hash = XXH3_128bits(key.data(), key.size());
    return {hash.high64, hash.low64};
  }

  size_t Find(std::string_view key) const {
    const auto found = std::ranges::equal_range(hashes_, WideHash(key));
    return found.empty() ? hashes_.size() : found.begin() - hashes_.begin();
  }

  std::vector<Hash> hashes_;
  std::vector<bool> stays_;
};

// A writer leaves out the rows and deletes that lose, so a log's all take effect.
Status IndexNewFile(const std::shared_ptr<const Snapshot>& snapshot, const std::string& location,
                    const StoredFile& stored, const FileSlice* before, IndexChanges& changes) {
  FormerKeys former;
  if (before != nullptr) ARROW_RETURN_NOT_OK(former.Read(snapshot, *before));
  const auto visit = [&](const LogBatch& batch) {
    const bool deletes = !batch.delete_flags.empty();
    for (const auto value : AsStrings(batch.rows->columns()[0])) {
      const std::string_view key = value.value_or("");
      if (deletes ? former.Has(key) : !former.NoteStaying(key))
        ARROW_RETURN_NOT_OK(deletes ? changes.Remove(key) : changes.Add(key, location));
    }
    return Status::OK();
  };
  ARROW_RETURN_NOT_OK(VisitStoredFile(snapshot, stored, OnlyKeys(), /*with_deletes=*/true, visit));
  if (before == nullptr || stored.file.is_log() || former.all_stay()) return Status::OK();
  return VisitKeys(snapshot, *before, [&](std::string_view key) {
    return former.Stays(key) ? Status::OK() : changes.Remove(key);
  });
}

}  // namespace

Status VisitKeys(const std::shared_ptr<const Snapshot>& snapshot, const FileSlice& slice,
                 const std::function<Status(std::string_view)>& visit) {
  return VisitSlice(snapshot, slice, {OnlyKeys()}, [&](const SliceBatch& batch) {
    for (const auto key : AsStrings(batch.rows->columns()[0]))
      ARROW_RETURN_NOT_OK(visit(key.value_or("")));
    return Status::OK();
  });
}

Status IndexSlices(const std::shared_ptr<const Snapshot>& snapshot,
                   const std::vector<FileSlice>& slices, IndexChanges& changes) {
  return ParallelFor(snapshot->store().context(), "indexing keys", slices.size(), [&](size_t i) {
    const FileSlice& slice = slices[i];
    const std::string location = EncodeLocation(*snapshot, {slice.partition, slice.file_id},
                                                StoredFilesOf(slice)[0].file.instant);
    return VisitKeys(snapshot, slice,
                     [&](std::string_view key) { return changes.Add(key, location); });
  });
}

Status IndexCommit(const std::shared_ptr<const Snapshot>& snapshot, const std::string& time,
                   const CommitMetadata& commit, IndexChanges& changes) {
  if (commit.operation == "COMPACT") return Status::OK();
  // A bucket's log takes rows unseen, and counts them all as updates.
  const bool counts_inserts = snapshot->config().index != IndexType::kBucket;
  std::vector<WriteStat> stats;
  std::set<std::string> partitions;
  for (const WriteStat& stat : commit.stats) {
    if (counts_inserts && stat.inserts == 0 && stat.deletes == 0) continue;
    stats.push_back(stat);
    if (stat.previous_commit != "null") partitions.insert(stat.partition);
  }
  for (const auto& [partition, ids] : commit.replaced) partitions.insert(partition);
  std::map<GroupId, FileSlice> before;
  for (const std::string& partition : partitions) {
    ARROW_ASSIGN_OR_RAISE(const auto slices, snapshot->Slices(partition));
    for (const FileSlice& slice : slices) before[{partition, slice.file_id}] = slice;
  }

  TaskGroup tasks(snapshot->store().context());
  for (const WriteStat& stat : stats) {
    tasks.Add([&] {
      const auto old = before.find({stat.partition, stat.file_id});
      return IndexNewFile(snapshot, EncodeLocation(*snapshot, {stat.partition, stat.file_id}, time),
                          StoredFileOf(snapshot->store(), stat),
                          old == before.end() ? nullptr : &old->second, changes);
    });
  }
  // A clustering puts each of its keys anew.
  for (const auto& [partition, ids] : commit.replaced) {
    for (const std::string& id : ids) {
      if (commit.is_service()) break;
      tasks.Add([&, slice = &before.at({partition, id})] {
        return VisitKeys(snapshot, *slice, std::bind_front(&IndexChanges::Remove, &changes));
      });
    }
  }
  return tasks.Wait();
}

}  // namespace cowl
