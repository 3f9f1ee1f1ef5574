#include "write/write_task.h"

#include <arrow/api.h>

#include "base/assert.h"
#include "format/meta_columns.h"

#include "write/change_log.h"
#include "write/value_limit.h"
#include "write/writability.h"

namespace cowl {
namespace {

// Input batches are cut to this, so that one of them never breaks the memory limit.
constexpr int64_t kBatchBytes = 4 * kMiB;
constexpr int64_t kBatchRows = 1 << 16;
// Each open file holds a bloom filter of up to two megabytes.
constexpr size_t kMostOpenFiles = 8;

}  // namespace

WriteTask::WriteTask(std::shared_ptr<const Snapshot> snapshot, KeyGenerator generator,
                     Assignment assignment, OpenCommit open_commit)
    : snapshot_(std::move(snapshot)),
      config_(snapshot_->config()),
      context_(snapshot_->store().context()),
      generator_(std::move(generator)),
      assignment_(assignment),
      open_commit_(std::move(open_commit)) {}

Result<std::unique_ptr<WriteTask>> WriteTask::Make(std::shared_ptr<const Snapshot> snapshot,
                                                   Assignment assignment, OpenCommit open_commit) {
  ARROW_ASSIGN_OR_RAISE(KeyGenerator generator, ChooseKeyGenerator(snapshot));
  return std::unique_ptr<WriteTask>(
      new WriteTask(std::move(snapshot), std::move(generator), assignment, std::move(open_commit)));
}

void WriteTask::SetSchema(TableSchema schema, bool is_rebuilt) {
  COWL_ASSERT(!has_stored_rows_);
  schema_ = std::move(schema);
  if (is_rebuilt) old_columns_ = schema_.data->num_fields();
}

void WriteTask::Truncate() {
  truncates_ = true;
  operation_ = Operation::kUpsert;
  lookup_.emplace(context_, PieceBytes());
  partial_.reset();
}

bool WriteTask::CanStage(Operation operation) const {
  return !operation_ || operation == operation_ ||
         (Merges(*operation_) && Merges(operation) && lookup_);
}

Status WriteTask::Stage(Operation operation, arrow::RecordBatchReader& rows, bool are_duplicates) {
  COWL_ASSERT(CanStage(operation));
  const bool first = !operation_;
  const bool deleting = operation == Operation::kDelete;
  if (first && LooksKeysUp(config_, operation)) lookup_.emplace(context_, PieceBytes());
  if (operation_ != Operation::kUpsert) operation_ = operation;
  ARROW_ASSIGN_OR_RAISE(
      const RowPreparer preparer,
      RowPreparer::Make(generator_, schema_.data, old_columns_, *rows.schema(), deleting));
  if (!preparer.knows_partitions() != deletes_anywhere_ && !is_global_) {
    if (!first)
      return Status::Invalid("deletes without partition columns need their own transaction");
    deletes_anywhere_ = true;
  }
  const bool is_partial = config_.merge.partial != MergeConfig::kWholeRows && Merges(operation) &&
                          !config_.key_fields.empty();
  if (is_partial && assignment_.slot.count > 1)
    return Status::NotImplemented(
        "partial updates cannot be written by several tasks; use one process");
  int64_t done = 0;
  for (const auto& next : rows) {
    ARROW_ASSIGN_OR_RAISE(const BatchPtr batch, next);
    ARROW_RETURN_NOT_OK(CheckValueSizes(context_, *batch));
    const int64_t row_bytes = 1 + RowBytes(*batch) / std::max<int64_t>(batch->num_rows(), 1);
    const int64_t step = std::clamp<int64_t>(2 * kBatchBytes / row_bytes, 1, kBatchRows);
    for (int64_t offset = 0; offset < batch->num_rows(); offset += step) {
      ARROW_RETURN_NOT_OK(context_.CheckCancelled());
      const BatchPtr slice = batch->Slice(offset, step);
      Result<PreparedRows> prepared = preparer.Prepare(*slice, partition_buckets_);
      if (const auto row = RowOfError(prepared.status()))
        return AtRow(prepared.status(), done + *row);
      ARROW_RETURN_NOT_OK(prepared);
      if (lookup_ && !prepared->keys) ARROW_RETURN_NOT_OK(GenerateKeys(*prepared));
      if (are_duplicates) {
        for (uint8_t& flags : prepared->flags) flags |= kDuplicate;
      }
      if (is_partial && !partial_) partial_.emplace(snapshot_, schema_.data);
      has_stored_rows_ |= is_partial;
      ARROW_RETURN_NOT_OK(is_partial ? partial_->Add(*prepared) : StageRows(*prepared, deleting));
      done += slice->num_rows();
      if (!are_duplicates) rows_ += slice->num_rows();
    }
  }
  return Status::OK();
}

Status WriteTask::StageWholeRows() {
  ARROW_ASSIGN_OR_RAISE(
      const RowPreparer preparer,
      RowPreparer::Make(generator_, schema_.data, old_columns_, *schema_.data, /*deleting=*/false));
  const auto take_rows = [&](const arrow::RecordBatch& rows) {
    ARROW_ASSIGN_OR_RAISE(const PreparedRows prepared, preparer.Prepare(rows, partition_buckets_));
    return StageRows(prepared, /*deleting=*/false);
  };
  const Status status = partial_->Finish(
      partition_buckets_, is_global_, truncates_,
      {[this](const PreparedRows& rows) { return StageRows(rows, /*deleting=*/true); }, take_rows});
  partial_.reset();
  return status;
}

// For rows that follow deletes in a table without a key. Others get theirs as they are written.
Status WriteTask::GenerateKeys(PreparedRows& rows) {
  ARROW_RETURN_NOT_OK(Start());
  rows.keys = Stamper(*writing_).Stamp(rows.data).seqnos;
  return Status::OK();
}

Status WriteTask::StageRows(const PreparedRows& rows, bool deleting) {
  BatchPtr stored = deleting ? nullptr : rows.data;
  has_stored_rows_ |= !deleting;
  if (stored && rows.keys && KeyColumnOf(generator_.config(), schema_) < 0) {
    ARROW_ASSIGN_OR_RAISE(stored, stored->AddColumn(stored->num_columns(), kRecordKey, rows.keys));
  }
  if (lookup_) return lookup_->Stage(rows, stored);
  std::vector<int32_t> targets;
  targets.reserve(rows.partition_buckets.size());
  for (size_t row = 0; row < rows.partition_buckets.size(); ++row) {
    if (rows.flags[row] != 0) {
      return Status::Invalid("a row has ", kIsDeleted, "=true or the table's delete marker, which ",
                             "takes an upsert on a table with a key");
    }
    targets.push_back(PartitionBucketTarget(rows.partition_buckets[row]));
  }
  if (Routed().WouldFill(*stored)) ARROW_RETURN_NOT_OK(WriteAhead());
  return Routed().Add(stored, targets);
}

int64_t WriteTask::PieceBytes() const { return std::min(2 * kMiB, config_.max_file_bytes / 32); }

Shuffle& WriteTask::Routed() {
  // Without a lookup, one generation of rows is encoded while the next is read.
  const int64_t all = context_.working_bytes;
  const int64_t budget = lookup_ ? all * 70 / 100 : std::min(all * 45 / 100, 256 * kMiB);
  if (!routed_) routed_.emplace(context_, budget, PieceBytes());
  return *routed_;
}

// Writes out the partition buckets that have a row group's worth, and spills the rest.
Status WriteTask::WriteAhead() {
  ARROW_RETURN_NOT_OK(Start());
  size_t added = 0;
  std::vector<int32_t> slow_partition_buckets;
  for (int32_t partition_bucket = 0; partition_bucket < partition_buckets_.size();
       ++partition_bucket) {
    if (routed_->BytesOf(PartitionBucketTarget(partition_bucket)) < writing_->RowGroupBytes() / 4) {
      slow_partition_buckets.push_back(partition_bucket);
      continue;
    }
    for (auto& task : AppendTasks(*writing_, SinkOf(partition_bucket),
                                  routed_->Take(PartitionBucketTarget(partition_bucket)))) {
      background_.Add(std::move(task));
      ++added;
    }
  }
  // The last generation must leave memory, but no thread need idle while it does.
  ARROW_RETURN_NOT_OK(background_.WaitForAllBut(added));
  for (const int32_t partition_bucket : slow_partition_buckets) {
    if (sinks_.contains(partition_bucket) && sinks_.size() > kMostOpenFiles)
      background_.Add(
          [sink = sinks_.extract(partition_bucket).mapped()] { return sink->Finish(); });
  }
  return routed_->Spill();
}

const std::shared_ptr<BaseSink>& WriteTask::SinkOf(int32_t partition_bucket) {
  std::shared_ptr<BaseSink>& sink = sinks_[partition_bucket];
  if (!sink) {
    sink = BaseSink::ForNewGroups(
        *writing_, partition_buckets_.partitions()[partition_buckets_[partition_bucket].partition],
        partition_buckets_[partition_bucket].bucket);
  }
  return sink;
}

Status WriteTask::Start() {
  if (writing_) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(PendingCommit* const commit, open_commit_());
  ARROW_ASSIGN_OR_RAISE(BaseFileLayout layout, LayoutOf(*snapshot_, schema_));
  // The stored keys may be spelled otherwise than the table's properties say.
  layout.key_column = KeyColumnOf(generator_.config(), schema_);
  writing_.emplace(snapshot_, *commit, std::move(layout), schema_.data);
  writing_->Confine(assignment_.slot, assignment_.number);
  return Status::OK();
}

// Loads the groups that rows may go to or come out of.
Status WriteTask::LoadGroups(const JoinRules& rules) {
  const auto touched = static_cast<int32_t>(partition_buckets_.partitions().size());
  if (touched == 0 || truncates_ || operation_ == Operation::kOverwriteTable) return Status::OK();
  if (lookup_ && rules.global) {
    ARROW_ASSIGN_OR_RAISE(const auto all, snapshot_->Partitions());
    for (const std::string& path : all) partition_buckets_.AddPartition(path);
  }
  for (int32_t partition = Replaces() ? touched : 0;
       partition < partition_buckets_.partitions().size(); ++partition) {
    ARROW_RETURN_NOT_OK(groups_.LoadPartition(partition));
  }
  for (int32_t id = 0; id < groups_.size() && config_.index != IndexType::kBucket; ++id) {
    if (!groups_[id].slice.file_id.starts_with("0000") ||
        !BucketOfFileId(groups_[id].slice.file_id))
      continue;
    return Status::Invalid(snapshot_->store().path(),
                           " has a bucket index that it does not record; ", "give ", option::kIndex,
                           "=BUCKET and its ", option::kBuckets);
  }
  for (int32_t id = 0; id < groups_.size(); ++id) {
    GroupPlan& group = groups_[id];
    group.is_foreign =
        Slot::OfGroup(config_, group.slice, assignment_.slot.count) != assignment_.slot.index;
    group.blind = group.is_foreign && !looks_in_other_slots_;
  }
  return lookup_ && config_.index == IndexType::kBucket ? ChooseBlindGroups(rules) : Status::OK();
}

// A bucket needs no lookup if it gets no rows, or if its log can take them as they are.
Status WriteTask::ChooseBlindGroups(const JoinRules& rules) {
  if (rules.global) return Status::OK();
  for (int32_t id = 0; id < groups_.size(); ++id) groups_[id].blind = true;
  for (int32_t partition_bucket = 0; partition_bucket < partition_buckets_.size();
       ++partition_bucket) {
    const int32_t id = groups_.OfBucket(partition_buckets_[partition_bucket]);
    if (id < 0) continue;
    GroupPlan& group = groups_[id];
    group.blind = config_.merge_on_read && rules.duplicates == DuplicatePolicy::kKeep;
    if (!group.blind || config_.merge.ordering.empty()) continue;
    // Java's releases disagree on late deletes, and on late rows that follow a delete.
    ARROW_ASSIGN_OR_RAISE(const bool has_deletes, HoldsOffLateEvents(*snapshot_, group.slice));
    group.blind = !has_deletes && !lookup_->has_deletes();
  }
  return Status::OK();
}

Status WriteTask::WriteFiles() {
  const bool inserts = operation_ == Operation::kInsert || operation_ == Operation::kBulkInsert;
  const JoinRules rules{.global = is_global_ || deletes_anywhere_,
                        .incoming_wins = Replaces(),
                        .duplicates = inserts ? config_.duplicates : DuplicatePolicy::kKeep};
  ARROW_RETURN_NOT_OK(LoadGroups(rules));
  // Under a log, a deleted row's values would show through the nulls of its key's next row.
  const bool hides_rows =
      lookup_ && lookup_->has_deletes() && config_.merge.partial != MergeConfig::kWholeRows;
  for (int32_t id = 0; hides_rows && id < groups_.size(); ++id) {
    groups_[id].blind = false;
    groups_[id].needs_rewrite = true;
  }
  if (lookup_) ARROW_RETURN_NOT_OK(lookup_->Route(groups_, rules, Routed()));
  lookup_.reset();
  ARROW_RETURN_NOT_OK(background_.Wait());

  for (int32_t id = 0; id < groups_.size(); ++id) groups_[id].rows = Routed().Take(GroupTarget(id));
  Tasks tasks;
  const auto add = [&](Tasks more) { std::ranges::move(more, std::back_inserter(tasks)); };
  const bool fills = operation_ != Operation::kBulkInsert || config_.index == IndexType::kBucket;
  for (int32_t partition_bucket = 0; partition_bucket < partition_buckets_.size();
       ++partition_bucket) {
    Pieces rows = Routed().Take(PartitionBucketTarget(partition_bucket));
    if (fills && !sinks_.contains(partition_bucket))
      ARROW_RETURN_NOT_OK(FillGroups(groups_, partition_buckets_[partition_bucket], rows));
    if (rows.empty() && !sinks_.contains(partition_bucket)) continue;
    add(ThenFinish(AppendTasks(*writing_, SinkOf(partition_bucket), std::move(rows)),
                   SinkOf(partition_bucket)));
  }
  for (int32_t id = 0; id < groups_.size(); ++id) {
    if (!groups_[id].is_foreign) {
      add(GroupTasks(*writing_, groups_[id]));
    } else if (!assignment_.is_routed && !groups_[id].rows.empty()) {
      return Status::NotImplemented(
          "a key of these rows was deleted from ", groups_[id].slice.file_id,
          " and not compacted away, so it takes an upsert to add it again");
    }
  }
  ARROW_RETURN_NOT_OK(RunTasks(context_, "writing files", std::move(tasks)));
  return config_.logs_changes ? LogChanges() : Status::OK();
}

Status WriteTask::LogChanges() {
  std::map<GroupId, const GroupPlan*> plans;
  for (int32_t id = 0; id < groups_.size(); ++id)
    plans[{groups_[id].slice.partition, groups_[id].slice.file_id}] = &groups_[id];
  for (WriteStat& stat : writing_->commit.stats()) {
    const auto plan = plans.find({stat.partition, stat.file_id});
    if (stat.log_version == 0 && plan != plans.end())
      ARROW_RETURN_NOT_OK(WriteChangeLog(*writing_, *plan->second, stat));
  }
  return Status::OK();
}

Result<WriteTask::Outcome> WriteTask::Finish() {
  if (partial_) ARROW_RETURN_NOT_OK(StageWholeRows());
  const std::vector<std::string>& touched = partition_buckets_.partitions();
  Outcome outcome{{touched.begin(), touched.end()}, rows_, lookup_.has_value()};
  ARROW_RETURN_NOT_OK(Start());
  ARROW_RETURN_NOT_OK(WriteFiles());
  return outcome;
}

}  // namespace cowl
