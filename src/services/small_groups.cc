#include "services/small_groups.h"

#include "services/clustering.h"
#include "table/positions.h"
#include "write/file_tasks.h"
#include "write/operations.h"

namespace cowl {
namespace {

std::set<std::string> PartitionsWithNewFiles(const Snapshot& snapshot) {
  std::set<std::string> partitions;
  const CommitMetadata& latest = *snapshot.commits().back().metadata;
  // A bulk insert asks for its files to be left as they are.
  if (!IsCowlsCommit(latest) || (latest.operation != "UPSERT" && latest.operation != "INSERT"))
    return partitions;
  for (const WriteStat& stat : latest.stats) {
    if (stat.log_version == 0 && stat.rows > 0 && stat.rows == stat.inserts)
      partitions.insert(stat.partition);
  }
  return partitions;
}

WriteStat NextVersionOf(const FileSlice& slice) {
  return {.partition = slice.partition,
          .file_id = slice.file_id,
          .previous_commit = slice.base ? slice.base->instant : slice.log_instant};
}

Status MoveRows(PendingCommit& commit, const std::vector<std::vector<FileSlice>>& merges) {
  const Snapshot& snapshot = *commit.snapshot();
  ARROW_ASSIGN_OR_RAISE(BaseFileLayout layout, LayoutOf(snapshot, snapshot.schema()));
  WriteContext context{commit.snapshot(), commit, std::move(layout), snapshot.schema().data};
  Tasks tasks;
  for (const std::vector<FileSlice>& slices : merges) {
    tasks.emplace_back([&] {
      for (const FileSlice& slice : std::span(slices).first(slices.size() - 1))
        ARROW_RETURN_NOT_OK(BaseSink::ForGroup(context, NextVersionOf(slice))->Finish());
      return MergeSlices(context, slices, {},
                         *BaseSink::ForGroup(context, NextVersionOf(slices.back())));
    });
  }
  ARROW_RETURN_NOT_OK(RunTasks(snapshot.store().context(), "merging", std::move(tasks)));
  // A clustering counts its rows as inserts, by which the record index learns their new place.
  for (WriteStat& stat : commit.stats()) stat.inserts = stat.rows;
  return commit.Complete({.operation = "CLUSTER"}).status();
}

}  // namespace

std::vector<FileSlice> ChooseSmallGroups(const TableConfig& config, std::vector<FileSlice> slices) {
  constexpr size_t kFewestFiles = 8;
  constexpr int64_t kLeastGrowth = 4;
  std::erase_if(slices, [&](const FileSlice& slice) {
    return slice.planned || IsEmptied(slice) || slice.bytes() >= config.small_file_bytes;
  });
  std::ranges::sort(slices, {}, &FileSlice::bytes);
  size_t chosen = 0;
  int64_t total = 0;
  for (size_t count = 1; count <= slices.size(); ++count) {
    const int64_t largest = slices[count - 1].bytes();
    total += largest;
    if (total > config.max_file_bytes) break;
    const bool is_worth_it = count >= kFewestFiles || total >= config.max_file_bytes / 2;
    if (is_worth_it && total >= kLeastGrowth * largest) chosen = count;
  }
  slices.resize(chosen);
  return slices;
}

Result<bool> MergeSmallGroups(const std::shared_ptr<const Snapshot>& snapshot) {
  const TableConfig& config = snapshot->config();
  // A write that is under way would have to start again.
  const auto is_writing = [](const TimelineEntry& entry) {
    return entry.is_pending() && IsWrite(entry.instant) && entry.instant.action != "compaction";
  };
  if (!FillsOnlyTinyGroups(*snapshot) || config.upkeep.clustering.every_commits > 0 ||
      snapshot->commits().empty() ||
      std::ranges::any_of(snapshot->timeline().entries(), is_writing))
    return false;
  std::vector<std::vector<FileSlice>> merges;
  for (const std::string& partition : PartitionsWithNewFiles(*snapshot)) {
    ARROW_ASSIGN_OR_RAISE(std::vector<FileSlice> slices, snapshot->Slices(partition));
    // A rewrite would forget the deletes that hold off late events, before compaction means to.
    std::vector<FileSlice> movable;
    for (FileSlice& slice : slices) {
      ARROW_ASSIGN_OR_RAISE(const bool holds_off, HoldsOffLateEvents(*snapshot, slice));
      if (!holds_off) movable.push_back(std::move(slice));
    }
    slices = ChooseSmallGroups(config, std::move(movable));
    if (!slices.empty()) merges.push_back(std::move(slices));
  }
  if (merges.empty()) return false;
  ARROW_ASSIGN_OR_RAISE(const auto commit,
                        PendingCommit::Start(snapshot, ActionOf(config, /*replaces=*/false)));
  const Status status = Catching([&] { return MoveRows(*commit, merges); });
  // Another writer came first, and the next commit tries again.
  if (!IsCommitConflict(status)) ARROW_RETURN_NOT_OK(status);
  return true;
}

}  // namespace cowl
