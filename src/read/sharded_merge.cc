#include "read/sharded_merge.h"

#include <numeric>

#include <arrow/api.h>

#include "base/shuffle.h"
#include "read/merged_logs.h"

namespace cowl {
namespace {

// The columns of a sharded batch. The ordering columns follow them.
constexpr int kKey = 0;
constexpr int kPosition = 1;
constexpr int kFlags = 2;

const int64_t* PositionsOf(const arrow::RecordBatch& versions) {
  return versions.column_data(kPosition)->GetValues<int64_t>(1);
}

// Holds, by shard, what decides between the versions of a key.
class VersionShards {
 public:
  VersionShards(Context& context, const MergeRule& rule, int32_t shards)
      : rule_(rule),
        shards_(shards),
        shuffle_(context, context.working_bytes / context.threads / 2) {
    // No table's column can have these names.
    arrow::FieldVector fields = {arrow::field("(key)", arrow::utf8()),
                                 arrow::field("(position)", arrow::int64()),
                                 arrow::field("(flags)", arrow::uint8())};
    for (const FieldPtr& field : rule.ordering_columns())
      fields.push_back(field->WithNullable(true));
    schema_ = arrow::schema(fields);
  }

  Status AddLogs(LogBatchReader& reader, RowFates& fates) {
    while (true) {
      ARROW_ASSIGN_OR_RAISE(const LogBatch batch, reader.Next());
      if (!batch.rows) return shuffle_.Spill();
      ARROW_ASSIGN_OR_RAISE(const ArrayPtr keys, batch.Keys(rule_));
      ARROW_ASSIGN_OR_RAISE(std::vector<uint8_t> flags, batch.Flags(rule_));
      ARROW_RETURN_NOT_OK(
          Add(*batch.rows, keys, static_cast<int64_t>(fates.size()), std::move(flags)));
      fates.resize(fates.size() + keys->length());
    }
  }

  Status AddBase(BaseReader& reader) {
    while (true) {
      ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, reader.Next());
      if (!rows) return shuffle_.Spill();
      ARROW_ASSIGN_OR_RAISE(const ArrayPtr keys, rule_.Keys(*rows));
      ARROW_RETURN_NOT_OK(
          Add(*rows, keys, reader.position(), std::vector<uint8_t>(keys->length())));
    }
  }

  Pieces Take(int32_t shard) { return shuffle_.Take(shard); }

 private:
  Status Add(const arrow::RecordBatch& rows, const ArrayPtr& keys, int64_t first,
             std::vector<uint8_t> flags) {
    std::vector<int64_t> positions(rows.num_rows());
    std::iota(positions.begin(), positions.end(), first);
    arrow::ArrayVector columns = {keys, ToArray(std::move(positions)), ToArray(std::move(flags))};
    for (const FieldPtr& field : rule_.ordering_columns())
      columns.push_back(rows.GetColumnByName(field->name()));
    std::vector<int32_t> targets(rows.num_rows());
    for (int64_t row = 0; row < rows.num_rows(); ++row)
      targets[row] = ShardOf(AsStrings(keys).GetView(row), shards_);
    return shuffle_.Add(arrow::RecordBatch::Make(schema_, rows.num_rows(), std::move(columns)),
                        targets);
  }

  const MergeRule& rule_;
  int32_t shards_;
  SchemaPtr schema_;
  Shuffle shuffle_;
};

// Decides the base rows that the logs meet, and marks the keys whose log versions lose.
Status MeetBase(const arrow::RecordBatch& base, const MergeRule& rule, const MergedLogs& logs,
                RowFates& fates, std::vector<bool>& lost) {
  ARROW_ASSIGN_OR_RAISE(const Ordering ordering, rule.Order(base));
  std::vector<int32_t> ids;
  logs.keys().Find(AsStrings(base.column(kKey)), nullptr, ids);
  const int64_t* positions = PositionsOf(base);
  for (const int32_t row : KeyTable::RowsFound(ids)) {
    const Version logged = logs.VersionOf(logs.winners()[ids[row]]);
    if (LaterWins({ordering, row}, logged)) {
      fates[positions[row]] =
          (logged.flags & kDeletes) != 0 ? std::optional(RowState::kHidden) : std::nullopt;
    } else {
      lost[ids[row]] = true;
    }
  }
  return Status::OK();
}

Status MergeShard(const Pieces& logged, const Pieces& based, const MergeRule& rule,
                  SliceFates& fates) {
  MergedLogs logs(rule, /*by_column=*/false);
  for (const Piece& piece : logged) {
    ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, piece.Load());
    const auto* flags = rows->column_data(kFlags)->GetValues<uint8_t>(1);
    ARROW_RETURN_NOT_OK(
        logs.Add({.rows = rows}, rows->column(kKey), {flags, flags + rows->num_rows()}));
  }
  std::vector<bool> lost(logs.winners().size());
  for (const Piece& piece : based) {
    ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, piece.Load());
    ARROW_RETURN_NOT_OK(MeetBase(*rows, rule, logs, fates.base, lost));
  }
  for (size_t id = 0; id < lost.size(); ++id) {
    if (lost[id]) continue;
    const MergedLogs::Entry& winner = logs.winners()[id];
    fates.logs[PositionsOf(*logs.chunks()[winner.chunk].rows)[winner.row]] =
        StateOfSurvivor(logs.VersionOf(winner).flags);
  }
  return Status::OK();
}

}  // namespace

Result<SliceFates> MergeInShards(const Snapshot& snapshot, const FileSlice& slice,
                                 const MergeRule& rule, const std::vector<LiveBlock>& blocks,
                                 const BaseRequest& keys, int32_t shards) {
  Context& context = snapshot.store().context();
  SliceFates fates;
  VersionShards logged(context, rule, shards);
  LogBatchReader reader(snapshot, slice, rule, blocks, keys.columns);
  ARROW_RETURN_NOT_OK(logged.AddLogs(reader, fates.logs));
  VersionShards based(context, rule, shards);
  if (slice.base) {
    ARROW_ASSIGN_OR_RAISE(auto file, BaseReader::OpenFile(snapshot, *slice.base));
    fates.base.assign(file->rows(), RowState::kLive);
    BaseReader base(snapshot, slice, std::move(file), keys);
    ARROW_RETURN_NOT_OK(based.AddBase(base));
  }
  for (int32_t shard = 0; shard < shards; ++shard) {
    ARROW_RETURN_NOT_OK(context.CheckCancelled());
    ARROW_RETURN_NOT_OK(MergeShard(logged.Take(shard), based.Take(shard), rule, fates));
  }
  return fates;
}

}  // namespace cowl
