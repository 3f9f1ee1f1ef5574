#include "read/sharded_merge.h"

#include <arrow/api.h>

#include "base/gather.h"
#include "format/meta_columns.h"
#include "read/merged_logs.h"

namespace cowl {
namespace {

// Adds the rows of one shard, and their positions. Returns the number of all the rows.
Result<int64_t> AddShard(LogReader& reader, const MergeRule& rule, int32_t shard, int32_t shards,
                         MergedLogs& logs, std::vector<int64_t>& positions) {
  for (int64_t first = 0;;) {
    ARROW_ASSIGN_OR_RAISE(const LogBatch all, reader.Next());
    if (!all.rows) return first;
    const bool deletes = !all.delete_flags.empty();
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr keys,
                          deletes ? all.rows->GetColumnByName(kRecordKey) : rule.Keys(*all.rows));
    LogBatch some;
    RowRuns runs;
    for (int32_t row = 0; row < keys->length(); ++row) {
      if (ShardOf(AsStrings(keys).GetView(row), shards) != shard) continue;
      AddRow(runs, 0, row);
      positions.push_back(first + row);
      if (deletes) some.delete_flags.push_back(all.delete_flags[row]);
    }
    first += keys->length();
    if (runs.empty()) continue;
    ARROW_ASSIGN_OR_RAISE(some.rows, Gather(all.rows, runs));
    ARROW_RETURN_NOT_OK(logs.Add(std::move(some)));
  }
}

// Decides the base rows that the logs meet, and marks the keys whose log versions lose.
Status MeetBase(BaseReader& base, const MergeRule& rule, const MergedLogs& logs, RowFates& fates,
                std::vector<bool>& lost) {
  std::vector<int32_t> ids;
  while (true) {
    ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, base.Next());
    if (!rows) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr keys, rule.Keys(*rows));
    ARROW_ASSIGN_OR_RAISE(const Ordering ordering, rule.Order(*rows));
    logs.keys().Find(AsStrings(keys), nullptr, ids);
    for (int64_t row = 0; row < rows->num_rows(); ++row) {
      if (ids[row] == KeyTable::kAbsent) continue;
      const Version logged = logs.VersionOf(logs.winners()[ids[row]]);
      if (LaterWins({ordering, row}, logged)) {
        fates[base.position() + row] =
            (logged.flags & kDeletes) != 0 ? std::optional(RowState::kHidden) : std::nullopt;
      } else {
        lost[ids[row]] = true;
      }
    }
  }
}

}  // namespace

Result<SliceFates> MergeInShards(const Snapshot& snapshot, const FileSlice& slice,
                                 const MergeRule& rule, const std::vector<LiveBlock>& blocks,
                                 const BaseRequest& keys, int32_t shards) {
  SliceFates fates;
  std::shared_ptr<ParquetFile> file;
  if (slice.base) {
    ARROW_ASSIGN_OR_RAISE(file, BaseReader::OpenFile(snapshot, *slice.base));
    fates.base.assign(file->rows(), RowState::kLive);
  }
  for (int32_t shard = 0; shard < shards; ++shard) {
    ARROW_RETURN_NOT_OK(snapshot.store().context().CheckCancelled());
    MergedLogs logs(rule, /*by_column=*/false);
    std::vector<int64_t> positions;
    LogReader reader(snapshot, slice, rule, blocks, keys.columns);
    ARROW_ASSIGN_OR_RAISE(const int64_t rows,
                          AddShard(reader, rule, shard, shards, logs, positions));
    fates.logs.resize(rows);
    std::vector<bool> lost(logs.winners().size());
    if (file) {
      BaseReader base(snapshot, slice, file, keys);
      ARROW_RETURN_NOT_OK(MeetBase(base, rule, logs, fates.base, lost));
    }
    for (size_t id = 0; id < lost.size(); ++id) {
      if (lost[id]) continue;
      const MergedLogs::Entry& winner = logs.winners()[id];
      fates.logs[positions[logs.PositionOf(winner)]] =
          StateOfSurvivor(logs.VersionOf(winner).flags);
    }
  }
  return fates;
}

}  // namespace cowl
