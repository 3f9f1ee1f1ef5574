#include <arrow/api.h>

#include "base/periodic.h"
#include "services/compaction.h"
#include "services/distributed_plan.h"
#include "write/operations.h"
#include "write/transaction.h"

namespace cowl {
namespace {

struct PlannedTask {
  static Result<PlannedTask> Make(const Table& table, const std::string& plan, int task) {
    if (task < 0 || (int64_t{task} << kOrderTaskShift) >= kSharedMark)
      return Status::Invalid("a write can have at most ", kSharedMark >> kOrderTaskShift, " tasks");
    PlannedTask self;
    ARROW_ASSIGN_OR_RAISE(self.plan, DistributedPlan::Parse(plan));
    if (self.plan.inferred_buckets > 0)
      table.store()->inferred_buckets = self.plan.inferred_buckets;
    ARROW_ASSIGN_OR_RAISE(self.snapshot, Snapshot::Load(table.store()));
    self.schema = self.snapshot->schema();
    if (self.schema.avro == self.plan.schema) return self;
    ARROW_ASSIGN_OR_RAISE(self.schema, TableSchema::FromAvro(self.plan.schema));
    return self;
  }

  DistributedPlan plan;
  std::shared_ptr<const Snapshot> snapshot;
  TableSchema schema;
};

// Cuts sorted, routed rows into runs of one slot and the same marks, without the added columns.
class RoutedRuns : public arrow::RecordBatchReader {
 public:
  explicit RoutedRuns(arrow::RecordBatchReader& input) : input_(input) {}

  /// Moves on to the next run, once this one is drained. False at the end.
  Result<bool> NextRun() {
    const arrow::FieldVector fields = input_.schema()->fields();
    const int count = static_cast<int>(fields.size()) - 2;
    if (count < 0 || fields[count]->name() != kSlotColumn ||
        fields[count]->type()->id() != arrow::Type::INT32 ||
        fields[count + 1]->type()->id() != arrow::Type::INT64)
      return Status::Invalid("these rows have not been routed");
    schema_ = arrow::schema(arrow::FieldVector(fields.begin(), fields.begin() + count));
    ARROW_RETURN_NOT_OK(Load());
    if (batch_) run_ = RunOf(PlaceOf(row_));
    return batch_ != nullptr;
  }

  int32_t slot() const { return run_.first; }
  int64_t marks() const { return run_.second; }
  SchemaPtr schema() const override { return schema_; }

  Status ReadNext(BatchPtr* rows) override {
    *rows = nullptr;
    ARROW_RETURN_NOT_OK(Load());
    const int64_t first = row_;
    for (; batch_ && row_ < batch_->num_rows() && RunOf(PlaceOf(row_)) == run_; ++row_) {
      if (PlaceOf(row_) < last_)
        return Status::Invalid("routed rows must be sorted by ", kSlotColumn, " and ",
                               kOrderColumn);
      last_ = PlaceOf(row_);
    }
    if (row_ == first) return Status::OK();
    arrow::ArrayVector columns = batch_->Slice(first, row_ - first)->columns();
    columns.resize(schema_->num_fields());
    *rows = arrow::RecordBatch::Make(schema_, row_ - first, std::move(columns));
    return Status::OK();
  }

 private:
  using Place = std::pair<int32_t, int64_t>;

  static Place RunOf(Place place) {
    return {place.first, place.second & (kSharedMark | kEchoMark)};
  }

  Place PlaceOf(int64_t row) const { return {slots_[row], orders_[row]}; }

  Status Load() {
    while (!has_ended_ && (!batch_ || row_ == batch_->num_rows())) {
      ARROW_ASSIGN_OR_RAISE(batch_, input_.Next());
      row_ = 0;
      has_ended_ = !batch_;
      if (has_ended_) break;
      slots_ = batch_->column_data(schema_->num_fields())->GetValues<int32_t>(1);
      orders_ = batch_->column_data(schema_->num_fields() + 1)->GetValues<int64_t>(1);
    }
    return Status::OK();
  }

  arrow::RecordBatchReader& input_;
  SchemaPtr schema_;
  BatchPtr batch_;
  const int32_t* slots_ = nullptr;
  const int64_t* orders_ = nullptr;
  int64_t row_ = 0;
  bool has_ended_ = false;
  Place run_;
  Place last_;
};

Status WriteShare(const PlannedTask& task, int32_t number, TaskReport& report,
                  const std::function<Status(Transaction&, Share&)>& stage) {
  const DistributedPlan& plan = task.plan;
  Share share{.time = plan.time,
              .schema = task.schema,
              .number = number,
              .is_routed = plan.routing != Routing::kNone};
  if (number < plan.slots) share.slot = {number, plan.slots};
  share.looks_everywhere = !share.is_routed;
  ARROW_ASSIGN_OR_RAISE(const auto write, BeginWrite(task.snapshot, &share));
  ARROW_RETURN_NOT_OK(stage(*write, share));
  ARROW_RETURN_NOT_OK(write->Commit());
  report.shares.push_back(number);
  std::ranges::move(share.stats, std::back_inserter(report.stats));
  report.partitions.insert(share.partitions.begin(), share.partitions.end());
  return Status::OK();
}

// Counts the rows that pass in the report, unless they are echoes.
Status WriteCounted(Transaction& write, const PlannedTask& task, arrow::RecordBatchReader& rows,
                    bool echoes, TaskReport& report) {
  const auto next = [&] {
    Result<BatchPtr> batch = rows.Next();
    if (!echoes && batch.ok() && *batch) report.rows += (*batch)->num_rows();
    return batch;
  };
  ARROW_ASSIGN_OR_RAISE(const auto counted, arrow::RecordBatchReader::MakeFromIterator(
                                                arrow::MakeFunctionIterator(next), rows.schema()));
  return write.Write(task.plan.operation, *counted);
}

Status WriteSlots(const PlannedTask& task, arrow::RecordBatchReader& rows, TaskReport& report) {
  RoutedRuns runs(rows);
  ARROW_ASSIGN_OR_RAISE(bool more, runs.NextRun());
  const auto stage = [&](Transaction& write, Share& share) -> Status {
    while (more && runs.slot() == share.slot.index) {
      share.looks_everywhere |= (runs.marks() & kSharedMark) != 0;
      share.echoes = (runs.marks() & kEchoMark) != 0;
      ARROW_RETURN_NOT_OK(WriteCounted(write, task, runs, share.echoes, report));
      ARROW_ASSIGN_OR_RAISE(more, runs.NextRun());
    }
    return Status::OK();
  };
  while (more) {
    if (runs.slot() < 0 || runs.slot() >= task.plan.slots)
      return Status::Invalid("these rows were routed for another write");
    ARROW_RETURN_NOT_OK(WriteShare(task, runs.slot(), report, stage));
  }
  return Status::OK();
}

}  // namespace

Result<std::shared_ptr<arrow::RecordBatchReader>> RouteRows(
    const Table& table, const std::string& plan, int task,
    std::shared_ptr<arrow::RecordBatchReader> rows) {
  ARROW_ASSIGN_OR_RAISE(const PlannedTask planned, PlannedTask::Make(table, plan, task));
  if (planned.plan.routing == Routing::kNone) return Status::Invalid("this write needs no routing");
  return RouteToSlots(planned.snapshot,
                      {planned.plan.routing, planned.plan.slots, task,
                       planned.plan.operation == Operation::kDelete, planned.schema.data},
                      std::move(rows));
}

Result<std::string> WriteRows(const Table& table, const std::string& plan, int task,
                              arrow::RecordBatchReader& rows) {
  ARROW_ASSIGN_OR_RAISE(const PlannedTask planned, PlannedTask::Make(table, plan, task));
  TaskReport report{.time = planned.plan.time};
  if (planned.plan.routing != Routing::kNone) {
    ARROW_RETURN_NOT_OK(WriteSlots(planned, rows, report));
    return report.ToString();
  }
  const TableStore& store = *table.store();
  const std::string heartbeat = store.PathOf(JoinPath(kHeartbeatFolder, report.time));
  const auto beat = [&] {
    if (planned.plan.slots == 0 &&
        store.storage().ReadIfPresent(heartbeat).ValueOr(std::nullopt) == "")
      std::ignore = store.storage().Replace(heartbeat, "");
  };
  beat();
  const Periodic renewer(kRenewalPeriod, beat);
  ARROW_RETURN_NOT_OK(WriteShare(planned, task, report, [&](Transaction& write, Share&) {
    return WriteCounted(write, planned, rows, /*echoes=*/false, report);
  }));
  return report.ToString();
}

Result<std::string> CompactGroup(const Table& table, const std::string& plan, int task) {
  ARROW_ASSIGN_OR_RAISE(const PlannedTask planned, PlannedTask::Make(table, plan, task));
  const std::string& time = planned.plan.time;
  ARROW_ASSIGN_OR_RAISE(const auto commit, PendingCommit::Join(planned.snapshot, time));
  ARROW_ASSIGN_OR_RAISE(const auto groups, CompactedGroups(*planned.snapshot, time));
  if (groups.size() != planned.plan.slots || planned.schema.avro != planned.snapshot->schema().avro)
    return CommitConflict(table.path() + ": the table has changed under the compaction " + time +
                          "; run it again");
  if (task >= groups.size())
    return Status::Invalid("the compaction has ", groups.size(), " groups");
  ARROW_RETURN_NOT_OK(Catching([&] { return CompactGroups(*commit, {groups[task]}); }));
  ARROW_RETURN_NOT_OK(commit->Leave());
  return TaskReport{.time = time, .shares = {task}, .stats = commit->stats()}.ToString();
}

}  // namespace cowl
