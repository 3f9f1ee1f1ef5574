#include "write/transaction.h"

#include <arrow/api.h>

#include "format/meta_columns.h"
#include "read/log_reader.h"
#include "table/partition_path.h"
#include "write/change_log.h"
#include "write/evolution.h"
#include "write/file_tasks.h"
#include "write/key_lookup.h"
#include "write/operations.h"
#include "write/writability.h"

namespace cowl {
namespace {

// Input batches are cut to this, so that one of them never breaks the memory limit.
constexpr int64_t kBatchBytes = 4 * kMiB;
constexpr int64_t kBatchRows = 1 << 16;

// Rows are staged as they come; Commit then plans, runs the file tasks and publishes.
class TableTransaction : public Transaction {
 public:
  TableTransaction(std::shared_ptr<const Snapshot> snapshot, KeyGenerator generator, Share* share)
      : snapshot_(std::move(snapshot)),
        config_(snapshot_->config()),
        context_(snapshot_->store().context()),
        generator_(std::move(generator)),
        share_(share),
        schema_(share != nullptr ? share->schema : snapshot_->schema()),
        groups_(snapshot_, zones_),
        background_(context_) {}

  Status Write(Operation operation, arrow::RecordBatchReader& rows) override {
    return Guard([&] { return Stage(operation, rows); });
  }

  Status DropPartitions(const std::vector<std::string>& paths) override {
    return Guard([&]() -> Status {
      if (operation_ && operation_ != Operation::kOverwrite)
        return Status::Invalid("dropping partitions mixes only with an overwrite before it");
      if (config_.partition_fields.empty()) return Status::Invalid("the table has no partitions");
      for (const std::string& path : paths) {
        ARROW_RETURN_NOT_OK(CheckPartitionPath(path));
        footprint_.replaced_partitions.insert(path);
        if (operation_) zones_.AddPartition(path);
      }
      drops_partitions_ = !operation_;
      return Status::OK();
    });
  }

  Status Truncate() override {
    return Guard([&]() -> Status {
      if (config_.key_fields.empty() || drops_partitions_ || (operation_ && !Merges(*operation_)))
        return Status::Invalid("truncating needs a key, and mixes only with upserts and deletes");
      truncates_ = true;
      operation_ = Operation::kUpsert;
      lookup_.emplace(context_, PieceBytes());
      return Status::OK();
    });
  }

  Status Rebuild(const arrow::Schema& columns) override {
    ARROW_RETURN_NOT_OK(Guard([&]() -> Status {
      if (operation_) return Status::Invalid("a rebuild comes before any write");
      ARROW_ASSIGN_OR_RAISE(schema_, ReplaceSchema(*snapshot_, columns));
      old_columns_ = schema_.data->num_fields();
      footprint_.changes_schema_or_positions = true;
      return Status::OK();
    }));
    return Truncate();
  }

  void BeforePublishing(std::function<Status()> step) override { last_step_ = std::move(step); }

  void FindKeysAnywhere() override { is_global_ = true; }

  void SetPosition(const std::string& name, std::optional<std::string> expected,
                   std::string value) override {
    positions_[name] = {std::move(expected), std::move(value)};
    footprint_.changes_schema_or_positions = true;
  }

  Result<CommitResult> Commit() override {
    CommitResult result{.rows_received = rows_received_};
    ARROW_RETURN_NOT_OK(Guard([&] { return Publish(result); }));
    failure_ = Status::Invalid("the transaction has already committed");
    return result;
  }

 private:
  Status Guard(const std::function<Status()>& step) {
    if (!failure_.ok()) return failure_;
    failure_ = Catching(step);
    if (!failure_.ok()) {
      std::ignore = background_.Wait();
      sinks_.clear();
      commit_.reset();
    }
    return failure_;
  }

  Status Choose(Operation operation, const arrow::Schema& input) {
    const bool mixes = operation_ && Merges(*operation_) && Merges(operation) && lookup_;
    if (drops_partitions_ || (operation_ && operation != operation_ && !mixes)) {
      return Status::Invalid("only upserts and deletes can share a transaction");
    }
    if (!operation_ && LooksKeysUp(config_, operation)) lookup_.emplace(context_, PieceBytes());
    if (operation_ != Operation::kUpsert) operation_ = operation;
    if (operation == Operation::kDelete || share_ != nullptr) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(TableSchema evolved, EvolveSchema(snapshot_, schema_, input));
    if (evolved.avro == schema_.avro) return Status::OK();
    if (schema_is_fixed_) {
      return Status::Invalid("these rows change the schema; commit the earlier ones first");
    }
    footprint_.changes_schema_or_positions = true;
    schema_ = std::move(evolved);
    return Status::OK();
  }

  Status Stage(Operation operation, arrow::RecordBatchReader& reader) {
    const bool first = !operation_;
    const bool deleting = operation == Operation::kDelete;
    ARROW_RETURN_NOT_OK(Choose(operation, *reader.schema()));
    ARROW_ASSIGN_OR_RAISE(
        const RowPreparer preparer,
        RowPreparer::Make(generator_, schema_.data, old_columns_, *reader.schema(), deleting));
    if (!preparer.knows_partitions() != deletes_anywhere_ && !is_global_) {
      if (!first)
        return Status::Invalid("deletes without partition columns need their own transaction");
      deletes_anywhere_ = true;
    }
    int64_t done = 0;
    for (const auto& next : reader) {
      ARROW_ASSIGN_OR_RAISE(const BatchPtr batch, next);
      const int64_t row_bytes = 1 + RowBytes(*batch) / std::max<int64_t>(batch->num_rows(), 1);
      const int64_t step = std::clamp<int64_t>(2 * kBatchBytes / row_bytes, 1, kBatchRows);
      for (int64_t offset = 0; offset < batch->num_rows(); offset += step) {
        ARROW_RETURN_NOT_OK(context_.CheckCancelled());
        const BatchPtr slice = batch->Slice(offset, step);
        Result<PreparedRows> rows = preparer.Prepare(*slice, zones_);
        if (const auto row = RowOfError(rows.status())) return AtRow(rows.status(), done + *row);
        ARROW_RETURN_NOT_OK(rows);
        if (lookup_ && !rows->keys) ARROW_RETURN_NOT_OK(GenerateKeys(*rows));
        if (share_ != nullptr && share_->echoes) {
          for (uint8_t& flags : rows->flags) flags |= kEcho;
        }
        ARROW_RETURN_NOT_OK(StageRows(*rows, deleting));
        done += slice->num_rows();
        rows_received_ += slice->num_rows();
      }
    }
    return Status::OK();
  }

  // For rows that follow deletes in a table without a key. Others get theirs as they are written.
  Status GenerateKeys(PreparedRows& rows) {
    ARROW_RETURN_NOT_OK(Start());
    rows.keys = Stamper(*writing_).Stamp(rows.data).seqnos;
    return Status::OK();
  }

  Status StageRows(const PreparedRows& rows, bool deleting) {
    BatchPtr stored = deleting ? nullptr : rows.data;
    schema_is_fixed_ |= !deleting;
    if (stored && rows.keys && KeyColumnOf(generator_.config(), schema_) < 0) {
      ARROW_ASSIGN_OR_RAISE(stored,
                            stored->AddColumn(stored->num_columns(), kRecordKey, rows.keys));
    }
    if (lookup_) return lookup_->Stage(rows, stored);
    std::vector<int32_t> targets;
    targets.reserve(rows.zones.size());
    for (size_t row = 0; row < rows.zones.size(); ++row) {
      if (rows.flags[row] != 0) {
        return Status::Invalid("a row has ", kIsDeleted,
                               "=true or the table's delete marker, which ",
                               "takes an upsert on a table with a key");
      }
      targets.push_back(ZoneTarget(rows.zones[row]));
    }
    if (Routed().WouldFill(*stored)) ARROW_RETURN_NOT_OK(WriteAhead());
    return Routed().Add(stored, targets);
  }

  int64_t PieceBytes() const { return std::min(2 * kMiB, config_.max_file_bytes / 32); }

  Shuffle& Routed() {
    // Without a lookup, one generation of rows is encoded while the next is read.
    const int64_t all = context_.working_bytes;
    const int64_t budget = lookup_ ? all * 70 / 100 : std::min(all * 45 / 100, 256 * kMiB);
    if (!routed_) routed_.emplace(context_, budget, PieceBytes());
    return *routed_;
  }

  // Writes out the zones that have a row group's worth, and spills the rest.
  Status WriteAhead() {
    ARROW_RETURN_NOT_OK(Start());
    size_t added = 0;
    std::vector<int32_t> slow_zones;
    for (int32_t zone = 0; zone < zones_.size(); ++zone) {
      if (routed_->BytesOf(ZoneTarget(zone)) < writing_->RowGroupBytes() / 4) {
        slow_zones.push_back(zone);
        continue;
      }
      for (auto& task : AppendTasks(*writing_, SinkOf(zone), routed_->Take(ZoneTarget(zone)))) {
        background_.Add(std::move(task));
        ++added;
      }
    }
    // The last generation must leave memory, but no thread need idle while it does.
    ARROW_RETURN_NOT_OK(background_.WaitForAllBut(added));
    for (const int32_t zone : slow_zones) {
      if (sinks_.contains(zone) && sinks_.size() > kMostOpenFiles)
        background_.Add([sink = sinks_.extract(zone).mapped()] { return sink->Finish(); });
    }
    return routed_->Spill();
  }

  const std::shared_ptr<BaseSink>& SinkOf(int32_t zone) {
    std::shared_ptr<BaseSink>& sink = sinks_[zone];
    if (!sink) {
      sink = BaseSink::ForNewGroups(*writing_, zones_.partitions()[zones_[zone].partition],
                                    zones_[zone].bucket);
    }
    return sink;
  }

  bool Replaces() const {
    return truncates_ || drops_partitions_ || (operation_ && Overwrites(*operation_));
  }

  Status Start() {
    if (commit_) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(commit_,
                          share_ != nullptr
                              ? PendingCommit::Join(snapshot_, share_->time)
                              : PendingCommit::Start(snapshot_, ActionOf(config_, Replaces())));
    ARROW_ASSIGN_OR_RAISE(BaseFileLayout layout, LayoutOf(generator_.config(), schema_));
    writing_.emplace(snapshot_, *commit_, std::move(layout), schema_.data);
    if (share_ != nullptr) writing_->Confine(share_->slot, share_->number);
    return Status::OK();
  }

  // Loads the groups that rows may go to or come out of.
  Status LoadGroups(const JoinRules& rules) {
    const auto touched = static_cast<int32_t>(zones_.partitions().size());
    if (touched == 0 || footprint_.replaces_table) return Status::OK();
    if (lookup_ && rules.global) {
      ARROW_ASSIGN_OR_RAISE(const auto all, snapshot_->Partitions());
      for (const std::string& path : all) zones_.AddPartition(path);
    }
    for (int32_t partition = Replaces() ? touched : 0; partition < zones_.partitions().size();
         ++partition) {
      ARROW_RETURN_NOT_OK(groups_.LoadPartition(partition));
    }
    for (int32_t id = 0; id < groups_.size() && config_.index != IndexType::kBucket; ++id) {
      if (!groups_[id].slice.file_id.starts_with("0000") ||
          !BucketOfFileId(groups_[id].slice.file_id))
        continue;
      return Status::Invalid(snapshot_->store().path(),
                             " has a bucket index that it does not record; ", "give ",
                             option::kIndex, "=BUCKET and its ", option::kBuckets);
    }
    for (int32_t id = 0; share_ != nullptr && id < groups_.size(); ++id) {
      GroupPlan& group = groups_[id];
      group.is_foreign =
          Slot::OfGroup(config_, group.slice, share_->slot.count) != share_->slot.index;
      group.blind = group.is_foreign && !share_->looks_everywhere;
    }
    return lookup_ && config_.index == IndexType::kBucket ? ChooseBlindGroups(rules) : Status::OK();
  }

  // A bucket needs no lookup if it gets no rows, or if its log can take them as they are.
  Status ChooseBlindGroups(const JoinRules& rules) {
    if (rules.global) return Status::OK();
    for (int32_t id = 0; id < groups_.size(); ++id) groups_[id].blind = true;
    for (int32_t zone = 0; zone < zones_.size(); ++zone) {
      const int32_t id = groups_.OfBucket(zones_[zone]);
      if (id < 0) continue;
      GroupPlan& group = groups_[id];
      group.blind = config_.merge_on_read && rules.duplicates == DuplicatePolicy::kKeep;
      if (!group.blind || config_.merge.ordering.empty()) continue;
      // Java's releases disagree on late deletes, and on late rows that follow a delete.
      ARROW_ASSIGN_OR_RAISE(const bool has_deletes, HasDeletes(*snapshot_, group.slice));
      group.blind = !has_deletes && !lookup_->has_deletes();
    }
    return Status::OK();
  }

  Status WriteFiles() {
    const bool inserts = operation_ == Operation::kInsert || operation_ == Operation::kBulkInsert;
    const JoinRules rules{.global = is_global_ || deletes_anywhere_,
                          .incoming_wins = Replaces(),
                          .duplicates = inserts ? config_.duplicates : DuplicatePolicy::kKeep};
    ARROW_RETURN_NOT_OK(LoadGroups(rules));
    if (lookup_) ARROW_RETURN_NOT_OK(lookup_->Route(groups_, rules, Routed()));
    footprint_.relies_on_absence = lookup_.has_value();
    lookup_.reset();
    ARROW_RETURN_NOT_OK(background_.Wait());

    for (int32_t id = 0; id < groups_.size(); ++id)
      groups_[id].rows = Routed().Take(GroupTarget(id));
    Tasks tasks;
    const auto add = [&](Tasks more) { std::ranges::move(more, std::back_inserter(tasks)); };
    const bool fills = operation_ != Operation::kBulkInsert || config_.index == IndexType::kBucket;
    for (int32_t zone = 0; zone < zones_.size(); ++zone) {
      Pieces rows = Routed().Take(ZoneTarget(zone));
      if (fills && !sinks_.contains(zone))
        ARROW_RETURN_NOT_OK(FillGroups(groups_, zones_[zone], rows));
      if (rows.empty() && !sinks_.contains(zone)) continue;
      add(ThenFinish(AppendTasks(*writing_, SinkOf(zone), std::move(rows)), SinkOf(zone)));
    }
    for (int32_t id = 0; id < groups_.size(); ++id) {
      if (!groups_[id].is_foreign) {
        add(GroupTasks(*writing_, groups_[id]));
      } else if (!share_->is_routed && !groups_[id].rows.empty()) {
        return Status::NotImplemented(
            "a key of these rows was deleted from ", groups_[id].slice.file_id,
            " and not compacted away, so it takes an upsert to add it again");
      }
    }
    ARROW_RETURN_NOT_OK(RunTasks(context_, "writing files", std::move(tasks)));
    return config_.logs_changes ? LogChanges() : Status::OK();
  }

  Status LogChanges() {
    std::map<GroupId, const GroupPlan*> plans;
    for (int32_t id = 0; id < groups_.size(); ++id)
      plans[{groups_[id].slice.partition, groups_[id].slice.file_id}] = &groups_[id];
    for (WriteStat& stat : commit_->stats()) {
      const auto plan = plans.find({stat.partition, stat.file_id});
      if (stat.log_version == 0 && plan != plans.end())
        ARROW_RETURN_NOT_OK(WriteChangeLog(*writing_, *plan->second, stat));
    }
    return Status::OK();
  }

  Status Publish(CommitResult& result) {
    CommitMetadata metadata;
    const Operation operation =
        truncates_ ? Operation::kOverwriteTable : operation_.value_or(Operation::kUpsert);
    metadata.operation = drops_partitions_ ? "DELETE_PARTITION" : OperationName(operation);
    metadata.extra["schema"] = schema_.avro;
    footprint_.replaces_table = operation == Operation::kOverwriteTable;
    const std::vector<std::string> touched = zones_.partitions();
    if (Replaces() && share_ == nullptr) {
      footprint_.replaced_partitions.insert(touched.begin(), touched.end());
      ARROW_RETURN_NOT_OK(ListReplaced(*snapshot_, drops_partitions_, footprint_, metadata));
    }
    ARROW_RETURN_NOT_OK(Start());
    ARROW_RETURN_NOT_OK(WriteFiles());
    if (share_ != nullptr) {
      share_->stats = commit_->stats();
      share_->partitions = touched;
      return commit_->Leave();
    }
    ARROW_ASSIGN_OR_RAISE(
        result.instant, commit_->Complete(std::move(metadata), footprint_, positions_, last_step_));
    AddCounts(commit_->stats(), result);
    return Status::OK();
  }

  // Each holds a bloom filter of up to two megabytes.
  static constexpr size_t kMostOpenFiles = 8;

  std::shared_ptr<const Snapshot> snapshot_;
  const TableConfig& config_;
  Context& context_;
  KeyGenerator generator_;
  Share* share_;
  Status failure_;

  std::optional<Operation> operation_;
  bool drops_partitions_ = false;
  bool truncates_ = false;
  bool is_global_ = config_.index == IndexType::kGlobal;
  bool deletes_anywhere_ = false;
  TableSchema schema_;
  int old_columns_ = snapshot_->schema().data->num_fields();
  bool schema_is_fixed_ = false;
  std::map<std::string, PositionChange> positions_;
  std::function<Status()> last_step_;
  Footprint footprint_;
  int64_t rows_received_ = 0;

  Zones zones_;
  GroupPlans groups_;
  std::optional<KeyLookup> lookup_;
  std::optional<Shuffle> routed_;

  // In this order, so that tasks end and files close before the commit removes them.
  std::unique_ptr<PendingCommit> commit_;
  std::optional<WriteContext> writing_;
  std::map<int32_t, std::shared_ptr<BaseSink>> sinks_;
  TaskGroup background_;
};

}  // namespace

Result<std::unique_ptr<Transaction>> BeginWrite(std::shared_ptr<const Snapshot> snapshot,
                                                Share* share) {
  ARROW_ASSIGN_OR_RAISE(KeyGenerator generator, ChooseKeyGenerator(snapshot));
  return std::make_unique<TableTransaction>(std::move(snapshot), std::move(generator), share);
}

}  // namespace cowl
