#include "write/partial_updates.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "base/key_table.h"
#include "format/meta_columns.h"
#include "read/slice_reader.h"

namespace cowl {
namespace {

constexpr int32_t kPartialShards = 256;

// Merges the rows of some keys, all of which fit in memory.
class ColumnMerger {
 public:
  ColumnMerger(const MergeRule& rule, SchemaPtr columns, const PartitionBuckets& places,
               bool is_global)
      : rule_(rule), columns_(std::move(columns)), places_(places), is_global_(is_global) {}

  Status AddIncoming(const BatchPtr& rows) {
    const int width = columns_->num_fields();
    ARROW_ASSIGN_OR_RAISE(const int32_t batch, Keep(rows));
    const auto* buckets = rows->column_data(width + 1)->GetValues<int32_t>(1);
    const auto* flags = rows->column_data(width + 2)->GetValues<uint8_t>(1);
    for (int32_t row = 0; row < rows->num_rows(); ++row) {
      const PartitionBucket& place = places_[buckets[row]];
      const std::string& partition = places_.partitions()[place.partition];
      const std::string_view key = AsStrings(rows->column(width)).GetView(row);
      const auto [entry, is_new] = numbers_.emplace(IdentityOf(key, partition), keys_.size());
      if (is_new) keys_.push_back({key});
      buckets_.emplace(partition, place.bucket);
      Key& state = keys_[entry->second];
      const Cell cell{batch, row, flags[row]};
      if ((cell.flags & kDeletes) == 0) {
        Merge(state.row, RowOf(cell));
        continue;
      }
      AddRow(deletes_, batch, row);
      if (state.row && !Beats(state.row->version, cell)) continue;
      state.row.reset();
      state.deletes.push_back(cell);
    }
    return Status::OK();
  }

  Status AddStored(const std::shared_ptr<const Snapshot>& snapshot) {
    std::vector<std::string_view> wanted;
    for (const Key& key : keys_) {
      if (key.row) wanted.push_back(key.text);
    }
    if (wanted.empty()) return Status::OK();
    std::ranges::sort(wanted);
    SliceRequest request{.filter = RowFilter::ForKeys(std::move(wanted)), .lossless = true};
    ARROW_ASSIGN_OR_RAISE(
        request.columns,
        columns_->AddField(columns_->num_fields(), arrow::field(kRecordKey, arrow::utf8())));
    ARROW_ASSIGN_OR_RAISE(const auto partitions,
                          is_global_ ? snapshot->Partitions() : places_.partitions());
    const bool has_buckets = snapshot->config().index == IndexType::kBucket;
    for (const std::string& partition : partitions) {
      ARROW_ASSIGN_OR_RAISE(const auto slices, snapshot->Slices(partition));
      for (const FileSlice& slice : slices) {
        if (has_buckets && !is_global_ &&
            !buckets_.contains({partition, BucketOfFileId(slice.file_id).value_or(0)}))
          continue;
        ARROW_RETURN_NOT_OK(VisitSlice(snapshot, slice, request, [&](const SliceBatch& batch) {
          return MergeStored(batch.rows, partition);
        }));
      }
    }
    return Status::OK();
  }

  Status Give(const PartialUpdates::Takers& takers) const {
    const int width = columns_->num_fields();
    if (!deletes_.empty()) {
      ARROW_ASSIGN_OR_RAISE(
          const BatchPtr rows,
          Gather(batches_[0]->schema(),
                 {batches_.begin(), batches_.begin() + deletes_.back().batch + 1}, deletes_));
      const auto* buckets = rows->column_data(width + 1)->GetValues<int32_t>(1);
      const auto* flags = rows->column_data(width + 2)->GetValues<uint8_t>(1);
      PreparedRows deletes{.keys = rows->column(width),
                           .partition_buckets = {buckets, buckets + rows->num_rows()},
                           .flags = {flags, flags + rows->num_rows()}};
      for (const FieldPtr& field : rule_.ordering_columns()) {
        ARROW_ASSIGN_OR_RAISE(deletes.ordering.emplace_back(), ValuesAt(*rows, field->name()));
      }
      ARROW_RETURN_NOT_OK(takers.take_deletes(deletes));
    }
    arrow::ArrayVector columns;
    for (int column = 0; column < width; ++column) {
      RowRuns runs;
      for (const Key& key : keys_) {
        if (key.row) AddRow(runs, key.row->cells[column].batch, key.row->cells[column].row);
      }
      if (runs.empty()) return Status::OK();
      arrow::ArrayVector sources;
      for (const BatchPtr& batch : batches_) sources.push_back(batch->column(column));
      ARROW_ASSIGN_OR_RAISE(columns.emplace_back(),
                            Gather(columns_->field(column)->type(), sources, runs));
    }
    return takers.take_rows(*arrow::RecordBatch::Make(columns_, columns[0]->length(), columns));
  }

 private:
  struct Cell {
    int32_t batch;
    int32_t row;
    uint8_t flags = 0;
  };
  /// `version` is the row that has won, and `cells` say which row gives each column.
  struct MergedRow {
    Cell version;
    std::vector<Cell> cells;
  };
  struct Key {
    std::string_view text;
    std::optional<MergedRow> row;
    std::vector<Cell> deletes;
  };

  std::string IdentityOf(std::string_view key, const std::string& partition) const {
    return is_global_ ? std::string(key) : absl::StrCat(partition, "\n", key);
  }

  Result<int32_t> Keep(const BatchPtr& rows) {
    ARROW_ASSIGN_OR_RAISE(orderings_.emplace_back(), rule_.Order(*rows));
    batches_.push_back(rows);
    return static_cast<int32_t>(batches_.size()) - 1;
  }

  MergedRow RowOf(const Cell& cell) const {
    return {cell, std::vector(columns_->num_fields(), cell)};
  }

  bool Beats(const Cell& earlier, const Cell& later) const {
    return LaterWins({orderings_[earlier.batch], earlier.row, earlier.flags},
                     {orderings_[later.batch], later.row, later.flags});
  }

  void Merge(std::optional<MergedRow>& earlier, MergedRow later) const {
    if (earlier && !Beats(earlier->version, later.version)) std::swap(*earlier, later);
    for (int column = 0; earlier && column < columns_->num_fields(); ++column) {
      Cell& cell = later.cells[column];
      if (rule_.GivesWay(*columns_->field(column), *batches_[cell.batch]->column(column), cell.row))
        cell = earlier->cells[column];
    }
    earlier = std::move(later);
  }

  Status MergeStored(const BatchPtr& all, const std::string& partition) {
    RowRuns found;
    std::vector<size_t> numbers;
    const ArrayPtr texts = all->column(columns_->num_fields());
    for (int32_t row = 0; row < all->num_rows(); ++row) {
      const auto number = numbers_.find(IdentityOf(AsStrings(texts).GetView(row), partition));
      if (number == numbers_.end() || !keys_[number->second].row) continue;
      AddRow(found, 0, row);
      numbers.push_back(number->second);
    }
    if (found.empty()) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, Gather(all, found));
    ARROW_ASSIGN_OR_RAISE(const int32_t batch, Keep(rows));
    for (int32_t row = 0; row < numbers.size(); ++row) {
      Key& key = keys_[numbers[row]];
      const Cell stored{batch, row};
      if (!key.row ||
          std::ranges::any_of(key.deletes, [&](const Cell& one) { return Beats(stored, one); }))
        continue;
      MergedRow incoming = *std::exchange(key.row, RowOf(stored));
      Merge(key.row, std::move(incoming));
    }
    return Status::OK();
  }

  const MergeRule& rule_;
  const SchemaPtr columns_;
  const PartitionBuckets& places_;
  const bool is_global_;
  arrow::RecordBatchVector batches_;
  std::deque<Ordering> orderings_;
  absl::flat_hash_map<std::string, size_t> numbers_;
  std::vector<Key> keys_;
  std::set<std::pair<std::string, int32_t>> buckets_;
  RowRuns deletes_;
};

}  // namespace

PartialUpdates::PartialUpdates(std::shared_ptr<const Snapshot> snapshot, SchemaPtr columns)
    : snapshot_(std::move(snapshot)),
      columns_(std::move(columns)),
      held_(snapshot_->store().context(), snapshot_->store().context().working_bytes / 4) {}

Status PartialUpdates::Add(const PreparedRows& rows) {
  const int64_t count = rows.keys->length();
  arrow::FieldVector fields;
  arrow::ArrayVector columns;
  for (const FieldPtr& field : columns_->fields()) {
    const ArrayPtr given = rows.data->GetColumnByName(field->name());
    fields.push_back(field->WithNullable(true));
    ARROW_ASSIGN_OR_RAISE(columns.emplace_back(),
                          given ? given : arrow::MakeArrayOfNull(field->type(), count));
  }
  for (const ArrayPtr& column : {rows.keys, ToArray(rows.partition_buckets), ToArray(rows.flags)}) {
    fields.push_back(arrow::field("", column->type()));
    columns.push_back(column);
  }
  std::vector<int32_t> shards(count);
  for (int64_t row = 0; row < count; ++row)
    shards[row] = ShardOf(AsStrings(rows.keys).GetView(row), kPartialShards);
  return held_.Add(
      arrow::RecordBatch::Make(arrow::schema(std::move(fields)), count, std::move(columns)),
      shards);
}

Status PartialUpdates::Finish(const PartitionBuckets& places, bool is_global, bool replaces,
                              const Takers& takers) {
  ARROW_ASSIGN_OR_RAISE(const MergeRule rule, MergeRule::Make(*snapshot_));
  const int64_t row_bytes = 200 + int64_t{12} * columns_->num_fields();
  const int64_t budget = snapshot_->store().context().working_bytes / 4;
  for (int32_t shard = 0; shard < held_.targets();) {
    ColumnMerger merger(rule, columns_, places, is_global);
    for (int64_t bytes = 0; shard < held_.targets() && bytes < budget; ++shard) {
      for (const Piece& piece : held_.Take(shard)) {
        ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, piece.Load());
        ARROW_RETURN_NOT_OK(merger.AddIncoming(rows));
        bytes += 3 * piece.bytes + piece.rows * row_bytes;
      }
    }
    if (!replaces) ARROW_RETURN_NOT_OK(merger.AddStored(snapshot_));
    ARROW_RETURN_NOT_OK(merger.Give(takers));
  }
  return Status::OK();
}

}  // namespace cowl
