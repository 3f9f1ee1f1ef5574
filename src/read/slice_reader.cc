#include "read/slice_reader.h"

#include <arrow/api.h>

#include "base/gather.h"
#include "format/meta_columns.h"
#include "read/base_reader.h"
#include "read/merged_logs.h"
#include "read/sharded_merge.h"

namespace cowl {
namespace {

SchemaPtr WithColumns(const SchemaPtr& schema, const arrow::FieldVector& more) {
  arrow::FieldVector fields = schema->fields();
  for (const FieldPtr& field : more) {
    const auto same = [&](const FieldPtr& other) { return other->name() == field->name(); };
    if (std::ranges::none_of(fields, same)) fields.push_back(field);
  }
  return arrow::schema(fields);
}

// The base file's surviving rows come first, then those of the logs.
class MergingReader : public SliceReader {
 public:
  MergingReader(std::shared_ptr<const Snapshot> snapshot, FileSlice slice, SliceRequest request)
      : snapshot_(std::move(snapshot)), slice_(std::move(slice)), request_(std::move(request)) {
    request_.with_positions |= request_.with_history;
  }

  Status Open() {
    ARROW_ASSIGN_OR_RAISE(blocks_, FindLiveBlocks(*snapshot_, slice_));
    BaseRequest base{request_.columns, request_.filter.get(), false,
                     request_.part,    request_.parts,        request_.lossless};
    if (!blocks_.empty()) {
      ARROW_RETURN_NOT_OK(MergeLogs(base));
    }
    if (!slice_.base) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(auto file, BaseReader::OpenFile(*snapshot_, *slice_.base));
    base_rows_ = file->rows();
    has_retractions_ = file->schema()->GetFieldIndex(kOperation) >= 0;
    if (has_retractions_) {
      base.columns = WithColumns(base.columns, {arrow::field(kOperation, arrow::utf8())});
    }
    base_.emplace(*snapshot_, slice_, std::move(file), std::move(base));
    return Status::OK();
  }

  Result<SliceBatch> Next() override {
    while (ready_.empty() && (base_ || logs_ || second_pass_)) {
      ARROW_RETURN_NOT_OK(snapshot_->store().context().CheckCancelled());
      ARROW_RETURN_NOT_OK(base_ ? ReadBase() : ReadLogs());
    }
    if (ready_.empty()) return SliceBatch();
    SliceBatch batch = std::move(ready_.front());
    ready_.pop_front();
    return batch;
  }

 private:
  // Unset for a row that is gone.
  using Fate = std::optional<RowState>;

  void Track(SliceBatch& batch, int64_t position, int32_t count, RowState state) const {
    for (int32_t i = 0; request_.with_positions && i < count; ++i)
      batch.positions.push_back(position + i);
    if (request_.with_history) batch.states.insert(batch.states.end(), count, state);
  }

  // The requested columns are always the first ones.
  BatchPtr Project(const BatchPtr& rows) const {
    const auto first = rows->columns().begin();
    return arrow::RecordBatch::Make(
        request_.columns, rows->num_rows(),
        arrow::ArrayVector(first, first + request_.columns->num_fields()));
  }

  // `position` is that of the first row.
  Status Emit(const BatchPtr& rows, int64_t position, std::span<const Fate> fates) {
    RowRuns runs;
    SliceBatch batch;
    if (request_.with_positions) batch.positions.reserve(fates.size());
    for (int32_t row = 0, end = 0; row < fates.size(); row = end) {
      const Fate fate = fates[row];
      while (end < fates.size() && fates[end] == fate) ++end;
      if (!fate || (fate != RowState::kLive && !request_.with_history)) continue;
      runs.push_back({0, row, end - row});
      Track(batch, position + row, end - row, *fate);
    }
    if (runs.empty()) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(batch.rows, Gather(Project(rows), runs));
    ready_.push_back(std::move(batch));
    return Status::OK();
  }

  Status EmitCombined(const std::vector<MergedLogs::Stack>& stacks, const BatchPtr& base) {
    if (stacks.empty()) return Status::OK();
    SliceBatch& batch = ready_.emplace_back();
    for (const MergedLogs::Stack& stack : stacks) {
      Track(batch, base_rows_ + logs_->PositionOf(logs_->winners()[stack.key]), 1, RowState::kLive);
    }
    ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, logs_->Combine(stacks, base));
    batch.rows = Project(rows);
    return Status::OK();
  }

  // How many shards the logs' keys need to fit in `bytes`.
  int32_t CountShards(int64_t bytes) const {
    constexpr int64_t kKeyBytes = KeyTable::kEntryBytes + 72;
    const int64_t keys = FileSlice{.logs = slice_.logs}.EstimateRows();
    return by_column_ ? 1 : static_cast<int32_t>(1 + keys * kKeyBytes / bytes);
  }

  // Also says what the merge needs of the base file.
  Status MergeLogs(BaseRequest& base) {
    ARROW_ASSIGN_OR_RAISE(rule_, MergeRule::Make(*snapshot_));
    by_column_ = rule_->config().partial != MergeConfig::kWholeRows ||
                 std::ranges::any_of(blocks_, &LiveBlock::is_partial);
    // A skipped base row might have beaten a log row, or lent it columns.
    base.only_by_key = by_column_ || !rule_->ordering_columns().empty();
    // Past this thread's share of memory only keys are held, and the rows are read again.
    int64_t bytes = 0;
    for (const LiveBlock& live : blocks_) {
      bytes += live.block.content_size * (live.block.type == LogBlock::kAvro ? 1 : 4);
    }
    const Context& context = snapshot_->store().context();
    const double share =
        (request_.columns->num_fields() + 1.0) / snapshot_->schema().full->num_fields();
    const int64_t room = 1 + context.working_bytes / context.threads;
    const int32_t shards = CountShards(room);
    holds_rows_ = by_column_ || (shards == 1 && bytes * share < room);
    log_columns_ = holds_rows_ ? request_.columns : arrow::schema({});
    for (const auto& more : {rule_->columns(), rule_->flag_columns(),
                             arrow::FieldVector{arrow::field(kRecordKey, arrow::utf8())}}) {
      log_columns_ = WithColumns(log_columns_, more);
    }
    if (shards > 1) {
      BaseRequest keys = base;
      keys.columns = log_columns_;
      ARROW_ASSIGN_OR_RAISE(fates_,
                            MergeInShards(*snapshot_, slice_, *rule_, blocks_, keys, shards));
      second_pass_.emplace(*snapshot_, slice_, *rule_, blocks_, request_.columns);
      return Status::OK();
    }
    base.columns = by_column_ ? log_columns_ : WithColumns(request_.columns, rule_->columns());
    logs_.emplace(*rule_, by_column_);
    LogBatchReader reader(*snapshot_, slice_, *rule_, blocks_, log_columns_);
    while (true) {
      ARROW_RETURN_NOT_OK(context.CheckCancelled());
      ARROW_ASSIGN_OR_RAISE(LogBatch batch, reader.Next());
      if (!batch.rows) break;
      ARROW_RETURN_NOT_OK(logs_->Add(std::move(batch)));
    }
    settled_.resize(logs_->winners().size());
    return Status::OK();
  }

  Status ReadBase() {
    ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, base_->Next());
    if (!rows) {
      base_.reset();
      return Status::OK();
    }
    std::vector<Fate> fates(rows->num_rows(), RowState::kLive);
    if (!fates_.base.empty())
      std::copy_n(fates_.base.begin() + base_->position(), fates.size(), fates.begin());
    if (has_retractions_) {
      const ArrayPtr operations = rows->GetColumnByName(kOperation);
      for (int32_t row = 0; row < fates.size(); ++row) {
        if (fates[row] != RowState::kHidden && IsRetraction(AsStrings(operations).GetView(row)))
          fates[row].reset();
      }
    }
    std::vector<MergedLogs::Stack> stacks;
    if (logs_) ARROW_RETURN_NOT_OK(MeetLogs(*rows, fates, stacks));
    ARROW_RETURN_NOT_OK(Emit(rows, base_->position(), fates));
    return EmitCombined(stacks, rows);
  }

  // Settles the base rows whose keys the logs have.
  Status MeetLogs(const arrow::RecordBatch& rows, std::vector<Fate>& fates,
                  std::vector<MergedLogs::Stack>& stacks) {
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr keys, rule_->Keys(rows));
    ARROW_ASSIGN_OR_RAISE(const Ordering ordering, rule_->Order(rows));
    logs_->keys().Find(AsStrings(keys), nullptr, ids_);
    const std::vector<int32_t> met = KeyTable::RowsFound(ids_);
    for (const int32_t row : met) __builtin_prefetch(&logs_->winners()[ids_[row]]);
    for (const int32_t row : met) {
      const Version logged = logs_->VersionOf(logs_->winners()[ids_[row]]);
      logged.ordering.Prefetch(logged.row);
    }
    for (const int32_t row : met) {
      const int32_t id = ids_[row];
      const Version logged = logs_->VersionOf(logs_->winners()[id]);
      const bool log_wins = LaterWins({ordering, row}, logged);
      const bool deletes = (logged.flags & kDeletes) != 0;
      const bool combines = by_column_ && !deletes && fates[row].has_value() &&
                            (log_wins || rule_->config().partial != MergeConfig::kWholeRows);
      if (combines) stacks.push_back({id, row, !log_wins});
      if (combines || !log_wins) settled_[id] = true;
      if (combines || log_wins) fates[row] = log_wins && deletes ? RowState::kHidden : Fate();
    }
    return Status::OK();
  }

  void FindLogSurvivors() {
    fates_.logs.resize(logs_->rows());
    for (int32_t id = 0; id < settled_.size(); ++id) {
      if (settled_[id]) continue;
      const MergedLogs::Entry& entry = logs_->winners()[id];
      const uint8_t flags = logs_->VersionOf(entry).flags;
      if (entry.beaten >= 0) {
        stacked_.push_back({id});
      } else {
        fates_.logs[logs_->PositionOf(entry)] = StateOfSurvivor(flags);
      }
    }
    if (!holds_rows_) second_pass_.emplace(*snapshot_, slice_, *rule_, blocks_, request_.columns);
  }

  Status ReadLogs() {
    if (logs_ && fates_.logs.empty()) FindLogSurvivors();
    if (log_position_ == fates_.logs.size()) {
      ARROW_RETURN_NOT_OK(EmitCombined(stacked_, nullptr));
      logs_.reset();
      second_pass_.reset();
      return Status::OK();
    }
    BatchPtr rows;
    if (holds_rows_) {
      rows = logs_->chunks()[next_chunk_++].rows;
    } else {
      ARROW_ASSIGN_OR_RAISE(const LogBatch batch, second_pass_->Next());
      rows = batch.rows;
    }
    if (!rows || log_position_ + rows->num_rows() > fates_.logs.size()) {
      return Status::IOError(slice_.logs[0].path, " changed while it was being read");
    }
    const int64_t first = std::exchange(log_position_, log_position_ + rows->num_rows());
    return Emit(rows, base_rows_ + first, std::span(fates_.logs).subspan(first, rows->num_rows()));
  }

  std::shared_ptr<const Snapshot> snapshot_;
  FileSlice slice_;
  SliceRequest request_;
  std::deque<SliceBatch> ready_;

  std::optional<BaseReader> base_;
  int64_t base_rows_ = 0;
  bool has_retractions_ = false;
  std::vector<int32_t> ids_;

  std::vector<LiveBlock> blocks_;
  std::optional<MergeRule> rule_;
  bool by_column_ = false;
  bool holds_rows_ = true;
  SchemaPtr log_columns_;
  std::optional<MergedLogs> logs_;
  /// By key: it lost to a base row, or has been combined with one.
  std::vector<bool> settled_;

  /// The base rows' are known ahead only if the keys were merged in shards.
  SliceFates fates_;
  std::vector<MergedLogs::Stack> stacked_;
  std::optional<LogBatchReader> second_pass_;
  size_t next_chunk_ = 0;
  int64_t log_position_ = 0;
};

}  // namespace

Result<std::unique_ptr<SliceReader>> SliceReader::Open(std::shared_ptr<const Snapshot> snapshot,
                                                       FileSlice slice, SliceRequest request) {
  auto reader =
      std::make_unique<MergingReader>(std::move(snapshot), std::move(slice), std::move(request));
  ARROW_RETURN_NOT_OK(reader->Open());
  return reader;
}

Status VisitSlice(std::shared_ptr<const Snapshot> snapshot, FileSlice slice, SliceRequest request,
                  const std::function<Status(const SliceBatch&)>& visit) {
  ARROW_ASSIGN_OR_RAISE(const auto reader, SliceReader::Open(std::move(snapshot), std::move(slice),
                                                             std::move(request)));
  while (true) {
    ARROW_ASSIGN_OR_RAISE(const SliceBatch batch, reader->Next());
    if (!batch.rows) return Status::OK();
    ARROW_RETURN_NOT_OK(visit(batch));
  }
}

}  // namespace cowl
