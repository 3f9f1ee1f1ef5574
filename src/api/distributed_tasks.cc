#include <arrow/api.h>

#include "api/distributed_plan.h"
#include "base/periodic.h"
#include "services/compaction.h"
#include "write/write_task.h"

namespace cowl {
namespace {

struct PlannedTask {
  static Result<PlannedTask> Make(const Table& table, const std::string& plan, int task) {
    if (task < 0 || (int64_t{task} << kOrderTaskShift) >= kSharedMark)
      return Status::Invalid("a write can have at most ", kSharedMark >> kOrderTaskShift, " tasks");
    PlannedTask self;
    ARROW_ASSIGN_OR_RAISE(self.plan, DistributedPlan::Parse(plan));
    if (self.plan.inferred_buckets > 0) table.store()->InferBuckets(self.plan.inferred_buckets);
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
    return {place.first, place.second & (kSharedMark | kDuplicateMark)};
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

// Runs one WriteTask under the leader's commit, and adds what it wrote to the report.
Status RunWriteTask(const PlannedTask& planned, int32_t number, TaskReport& report,
                    const std::function<Status(WriteTask&)>& stage) {
  const DistributedPlan& plan = planned.plan;
  std::unique_ptr<PendingCommit> commit;
  const auto join = [&]() -> Result<PendingCommit*> {
    ARROW_ASSIGN_OR_RAISE(commit, PendingCommit::Join(planned.snapshot, plan.time));
    return commit.get();
  };
  const Slot slot = number < plan.slots ? Slot{number, plan.slots} : Slot();
  ARROW_ASSIGN_OR_RAISE(
      const auto task,
      WriteTask::Make(planned.snapshot, {slot, number, plan.routing != Routing::kNone}, join));
  task->SetSchema(planned.schema);
  ARROW_RETURN_NOT_OK(Catching([&] { return stage(*task); }));
  ARROW_ASSIGN_OR_RAISE(WriteTask::Outcome outcome, Catching([&] { return task->Finish(); }));
  report.tasks.push_back(number);
  report.rows += outcome.rows;
  std::ranges::copy(commit->stats(), std::back_inserter(report.stats));
  report.partitions.merge(outcome.partitions);
  return commit->Leave();
}

Status WriteSlots(const PlannedTask& task, arrow::RecordBatchReader& rows, TaskReport& report) {
  RoutedRuns runs(rows);
  ARROW_ASSIGN_OR_RAISE(bool more, runs.NextRun());
  const auto stage = [&](WriteTask& write) -> Status {
    for (const auto slot = runs.slot(); more && runs.slot() == slot;) {
      if ((runs.marks() & kSharedMark) != 0) write.LookInOtherSlots();
      ARROW_RETURN_NOT_OK(
          write.Stage(task.plan.operation, runs, (runs.marks() & kDuplicateMark) != 0));
      ARROW_ASSIGN_OR_RAISE(more, runs.NextRun());
    }
    return Status::OK();
  };
  while (more) {
    if (runs.slot() < 0 || runs.slot() >= task.plan.slots)
      return Status::Invalid("these rows were routed for another write");
    ARROW_RETURN_NOT_OK(RunWriteTask(task, runs.slot(), report, stage));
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
  ARROW_RETURN_NOT_OK(RunWriteTask(planned, task, report, [&](WriteTask& write) {
    return write.Stage(planned.plan.operation, rows);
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
  return TaskReport{.time = time, .tasks = {task}, .stats = commit->stats()}.ToString();
}

}  // namespace cowl
