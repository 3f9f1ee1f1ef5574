// A change is a difference between two snapshots, found a partition at a time among the file
// groups that differ. Rewritten rows keep their commit time, so they are not changes.

#include "read/changes.h"

#include <absl/strings/match.h>
#include <arrow/api.h>

#include "base/gather.h"
#include "base/key_table.h"

#include "format/meta_columns.h"
#include "read/projection.h"
#include "read/slice_reader.h"
#include "read/split.h"

namespace cowl {
namespace {

struct Side {
  std::shared_ptr<const Snapshot> snapshot;
  std::vector<FileSlice> slices;
};

// Reads the old keys; then the new rows, giving inserts and updates; then, if any old key is gone,
// the old rows, giving deletes. Past the memory limit each reader takes one shard of the keys.
class ChangeReader {
 public:
  ChangeReader(Side before, Side after, SchemaPtr output, ChangePart part, int shard, int shards)
      : before_(std::move(before)),
        after_(std::move(after)),
        output_(std::move(output)),
        part_(part),
        shard_(shard),
        shards_(shards) {
    const SchemaPtr& full = after_.snapshot->schema().full;
    arrow::FieldVector fields = {full->GetFieldByName(kRecordKey),
                                 full->GetFieldByName(kCommitTime)};
    for (const FieldPtr& field : output_->fields()) {
      if (field->name() != kOperation && field != fields[0] && field != fields[1]) {
        fields.push_back(field);
      }
    }
    columns_ = arrow::schema(fields);
  }

  Result<BatchPtr> Next() {
    while (phase_ != kDone) {
      const Side& side = phase_ == kNewRows ? after_ : before_;
      if (!reader_ && next_slice_ == side.slices.size()) {
        phase_ = static_cast<Phase>(phase_ + 1);
        next_slice_ = 0;
        fates_.resize(old_keys_.size());
        if (phase_ == kOldRows &&
            std::ranges::none_of(fates_, [&](Fate fate) { return Retracts(fate); }))
          phase_ = kDone;
        continue;
      }
      if (!reader_) {
        SchemaPtr columns = phase_ == kOldKeys ? arrow::schema({columns_->field(0)}) : columns_;
        if (OnlyMarks()) columns = arrow::schema({columns_->field(0), columns_->field(1)});
        ARROW_ASSIGN_OR_RAISE(
            reader_, SliceReader::Open(side.snapshot, side.slices[next_slice_++], {columns}));
      }
      ARROW_ASSIGN_OR_RAISE(const SliceBatch batch, reader_->Next());
      if (!batch.rows) {
        reader_.reset();
        continue;
      }
      ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, InShard(batch.rows));
      if (phase_ != kOldKeys) {
        ARROW_ASSIGN_OR_RAISE(BatchPtr changed, Classify(rows));
        if (OnlyMarks()) continue;
        return changed;
      }
      old_keys_.Insert(AsStrings(held_.emplace_back(rows->column(0))), nullptr, ids_);
    }
    return nullptr;
  }

 private:
  enum Phase { kOldKeys, kNewRows, kOldRows, kDone };
  enum Fate : uint8_t { kGone, kKept, kUpdated };

  bool Retracts(Fate fate) const {
    return part_ != ChangePart::kNewRows &&
           (fate == kGone || (fate == kUpdated && part_ == ChangePart::kOldRows));
  }

  bool OnlyMarks() const {
    return phase_ == kNewRows && (part_ == ChangePart::kDeletes || part_ == ChangePart::kOldRows);
  }

  Result<BatchPtr> InShard(const BatchPtr& rows) const {
    if (shards_ == 1) return rows;
    const arrow::StringArray& keys = AsStrings(rows->column(0));
    RowRuns runs;
    for (int32_t row = 0; row < keys.length(); ++row) {
      if (ShardOf(keys.GetView(row), shards_) == shard_) AddRow(runs, 0, row);
    }
    return Gather(rows, runs);
  }

  Result<BatchPtr> Classify(const BatchPtr& rows) {
    old_keys_.Find(AsStrings(rows->column(0)), nullptr, ids_);
    const arrow::StringArray& times = AsStrings(rows->column(1));
    RowRuns runs;
    TextColumn operations;
    for (int32_t row = 0; row < rows->num_rows(); ++row) {
      const int32_t id = ids_[row];
      if (phase_ == kOldRows) {
        if (id == KeyTable::kAbsent || !Retracts(fates_[id])) continue;
        operations.Add(fates_[id] == kGone ? "D" : "-U");
      } else if (id == KeyTable::kAbsent) {
        operations.Add("I");
      } else {
        fates_[id] = times.GetView(row) <= before_.snapshot->as_of() ? kKept : kUpdated;
        if (fates_[id] == kKept) continue;
        operations.Add("U");
      }
      AddRow(runs, 0, row);
    }
    ARROW_ASSIGN_OR_RAISE(const BatchPtr changed, Gather(rows, runs));
    return changed->AddColumn(changed->num_columns(), kOperation, operations.Finish());
  }

  Side before_;
  Side after_;
  SchemaPtr output_;
  SchemaPtr columns_;
  ChangePart part_;
  int shard_;
  int shards_;

  Phase phase_ = kOldKeys;
  size_t next_slice_ = 0;
  std::unique_ptr<SliceReader> reader_;
  arrow::ArrayVector held_;
  KeyTable old_keys_;
  std::vector<Fate> fates_;
  std::vector<int32_t> ids_;
};

class ChangeScan : public Scan {
 public:
  ChangeScan(std::shared_ptr<const Snapshot> before, std::shared_ptr<const Snapshot> after,
             ChangePart part, std::optional<std::string> only)
      : before_(std::move(before)), after_(std::move(after)), part_(part), only_(std::move(only)) {
    arrow::FieldVector fields = after_->schema().full->fields();
    fields.push_back(arrow::field(kOperation, arrow::utf8()));
    schema_ = arrow::schema(fields);
  }

  const SchemaPtr& schema() const override { return schema_; }

  Result<int64_t> EstimateRows() const override {
    int64_t rows = 0;
    for (const TimelineEntry& entry : after_->timeline().entries()) {
      const std::string& time = entry.instant.time;
      if (!entry.metadata || !after_->IsVisible(time) || before_->IsVisible(time)) continue;
      for (const WriteStat& stat : entry.metadata->stats) {
        rows += stat.inserts + stat.updates + stat.deletes;
      }
    }
    return rows;
  }

  Result<std::vector<ScanTask>> Plan(const ScanRequest& request) const override {
    ARROW_ASSIGN_OR_RAISE(const auto projection, Projection::Make(*after_, schema_, request));
    std::vector<ScanTask> tasks;
    ARROW_RETURN_NOT_OK(VisitChanged(
        *projection.filter, [&](const std::string&, const Side& before, const Side& after) {
          const int shards = CountShards(before.slices);
          for (int shard = 0; shard < shards; ++shard) {
            tasks.emplace_back([=, part = part_] {
              auto reader = std::make_shared<ChangeReader>(before, after, projection.read, part,
                                                           shard, shards);
              return projection.Stream([reader] { return reader->Next(); });
            });
          }
        }));
    return tasks;
  }

  Result<std::vector<std::string>> Split(const ScanRequest& request) const override {
    ARROW_ASSIGN_OR_RAISE(const auto projection, Projection::Make(*after_, schema_, request));
    std::vector<std::string> splits;
    ARROW_RETURN_NOT_OK(VisitChanged(
        *projection.filter, [&](const std::string& partition, const Side&, const Side&) {
          splits.push_back(
              ScanSplit{ScanSplit::MomentOf(*after_), before_->as_of(), {partition}}.ToString());
        }));
    return splits;
  }

 private:
  Status VisitChanged(
      const RowFilter& filter,
      const std::function<void(const std::string&, const Side&, const Side&)>& visit) const {
    std::set<std::string> all;
    for (const auto& snapshot : {after_, before_}) {
      ARROW_ASSIGN_OR_RAISE(const auto partitions,
                            only_ ? std::vector{*only_} : snapshot->Partitions());
      all.insert(partitions.begin(), partitions.end());
    }
    for (const std::string& partition : all) {
      if (!filter.MayMatchPartition(after_->config(), partition)) continue;
      Side before{before_};
      Side after{after_};
      ARROW_ASSIGN_OR_RAISE(before.slices, before_->Slices(partition));
      ARROW_ASSIGN_OR_RAISE(after.slices, after_->Slices(partition));
      DropUnchanged(before.slices, after.slices);
      const bool adds = part_ == ChangePart::kAll || part_ == ChangePart::kNewRows;
      if (!before.slices.empty() || (adds && !after.slices.empty()))
        visit(partition, before, after);
    }
    ARROW_RETURN_NOT_OK(before_->CheckNotOvertaken());
    return after_->CheckNotOvertaken();
  }

  void DropUnchanged(std::vector<FileSlice>& before, std::vector<FileSlice>& after) const {
    std::map<std::string, const FileSlice*> old;
    for (const FileSlice& slice : before) old[slice.file_id] = &slice;
    std::set<std::string> same;
    for (const FileSlice& slice : after) {
      const auto found = old.find(slice.file_id);
      if (found == old.end() || found->second->bytes() != slice.bytes()) continue;
      if (!slice.logs.empty() && !after_->config().has_completion_times && MayShareLogs(slice))
        continue;
      const auto base = [](const FileSlice& of) { return of.base ? of.base->path : ""; };
      if (base(*found->second) == base(slice)) same.insert(slice.file_id);
    }
    for (std::vector<FileSlice>* side : {&before, &after}) {
      std::erase_if(*side, [&](const FileSlice& slice) { return same.contains(slice.file_id); });
    }
  }

  // Before version 8 a log's name does not tell which commits wrote to it, but the active ones do.
  bool MayShareLogs(const FileSlice& slice) const {
    if (before_->as_of() < after_->timeline().first_write()) return true;
    return std::ranges::any_of(after_->commits(), [&](const TimelineEntry& commit) {
      return commit.instant.time > before_->as_of() &&
             std::ranges::count(commit.metadata->stats, slice.file_id, &WriteStat::file_id) > 0;
    });
  }

  int CountShards(const std::vector<FileSlice>& before) const {
    constexpr int64_t kKeyBytes = KeyTable::kEntryBytes + 44;
    int64_t keys = 0;
    for (const FileSlice& slice : before) keys += slice.EstimateRows();
    const Context& context = after_->store().context();
    return static_cast<int>(1 + keys * kKeyBytes * context.threads / context.working_bytes);
  }

  std::shared_ptr<const Snapshot> before_;
  std::shared_ptr<const Snapshot> after_;
  ChangePart part_;
  std::optional<std::string> only_;
  SchemaPtr schema_;
};

}  // namespace

Result<std::shared_ptr<Scan>> Scan::Changes(const Table& table, const std::string& begin,
                                            const std::string& end) {
  return ScanChanges(table, begin, end, ChangePart::kAll);
}

Result<std::shared_ptr<Scan>> ScanChanges(const Table& table, const std::string& begin,
                                          const std::string& end, ChangePart part,
                                          std::optional<std::string> partition,
                                          const TableSchema* schema) {
  const bool to_latest = end.empty() || absl::EqualsIgnoreCase(end, "latest");
  ARROW_ASSIGN_OR_RAISE(auto after, Snapshot::Load(table.store(), to_latest ? "" : end));
  if (schema != nullptr && !schema->full->Equals(*after->schema().full)) {
    ARROW_ASSIGN_OR_RAISE(after, after->AsOf(after->as_of(), schema));
  }
  if (!after->config().has_meta_values) {
    return Status::NotImplemented(table.path(), " has hoodie.populate.meta.fields=false, so its ",
                                  "rows do not record when they changed");
  }
  const bool from_start = begin.empty() || absl::EqualsIgnoreCase(begin, "earliest");
  ARROW_ASSIGN_OR_RAISE(auto before, after->AsOf(from_start ? "0" : begin, &after->schema()));
  if (!to_latest && before->as_of() > after->as_of()) {
    return Status::Invalid("the range of changes begins at ", before->as_of(), ", after its end, ",
                           after->as_of());
  }
  return std::make_shared<ChangeScan>(std::move(before), std::move(after), part,
                                      std::move(partition));
}

}  // namespace cowl
