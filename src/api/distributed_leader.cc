#include <arrow/type.h>

#include "api/distributed_plan.h"
#include "publish/hive/hive_sync.h"
#include "read/stored_file.h"
#include "services/compaction.h"
#include "services/recovery.h"
#include "services/repeated_keys.h"
#include "services/upkeep.h"
#include "write/evolution.h"
#include "write/operations.h"
#include "write/row_preparer.h"
#include "write/writability.h"

namespace cowl {
namespace {

class Leader : public DistributedWrite {
 public:
  Leader(std::unique_ptr<PendingCommit> commit, DistributedPlan plan, bool compacts = false)
      : commit_(std::move(commit)),
        plan_(std::move(plan)),
        text_(plan_.ToString()),
        compacts_(compacts) {}

  const std::string& plan() const override { return text_; }
  bool needs_routing() const override { return plan_.routing != Routing::kNone; }
  int slots() const override { return plan_.slots; }

  void SetPosition(const std::string& name, std::optional<std::string> expected,
                   std::string value) override {
    positions_[name] = {std::move(expected), std::move(value)};
  }

  Result<CommitResult> Commit(const std::vector<std::string>& reports) override {
    if (!commit_) return Status::Invalid("the write has already ended");
    const auto store = commit_->snapshot()->shared_store();
    Result<CommitResult> result = Catching([&] { return Publish(reports); });
    commit_.reset();
    if (result.ok()) KeepUp(store, /*compacts=*/false);
    return result;
  }

 private:
  Result<CommitResult> Publish(const std::vector<std::string>& reports) {
    const Snapshot& snapshot = *commit_->snapshot();
    int64_t rows = 0;
    std::set<int64_t> tasks;
    std::set<std::string> partitions;
    for (const std::string& text : reports) {
      ARROW_ASSIGN_OR_RAISE(TaskReport report, TaskReport::Parse(text));
      for (const int64_t task : report.tasks) {
        if (report.time == plan_.time && tasks.insert(task).second) continue;
        return Status::Invalid("a report is of another write, or two tasks have written one slot");
      }
      rows += report.rows;
      partitions.merge(report.partitions);
      for (WriteStat& stat : report.stats) commit_->AddStat(std::move(stat));
    }
    if (compacts_ && tasks.size() != plan_.slots)
      return Status::Invalid("a group of the compaction has no report");
    ARROW_RETURN_NOT_OK(commit_->CloseToTasks());
    if (!compacts_ && !needs_routing() && tasks.size() > 1 &&
        LooksKeysUp(snapshot.config(), plan_.operation))
      ARROW_RETURN_NOT_OK(RefuseKeysOfSeveralTasks());

    if (compacts_) {
      ARROW_ASSIGN_OR_RAISE(Instant instant, commit_->Complete({.operation = "COMPACT"}));
      return ResultOf(*commit_, std::move(instant));
    }
    return PublishWrite(*commit_, {.operation = plan_.operation,
                                   .schema = plan_.schema,
                                   .rows = rows,
                                   .footprint = FootprintOf(std::move(partitions)),
                                   .positions = positions_});
  }

  // A task merges only the rows that it sees, and without routing it writes only new file groups.
  Status RefuseKeysOfSeveralTasks() const {
    const auto& snapshot = commit_->snapshot();
    std::map<std::string, CountedSlices> scopes;
    for (const WriteStat& stat : commit_->stats()) {
      scopes[plan_.is_global ? "" : stat.partition].Add(
          {stat.partition, stat.file_id, StoredFileOf(snapshot->store(), stat).file}, stat.rows);
    }
    for (const auto& [partition, scope] : scopes) {
      if (scope.slices.size() < 2) continue;
      ARROW_ASSIGN_OR_RAISE(const RepeatedKeys repeated, FindRepeatedKeys(snapshot, scope));
      if (repeated.rows == 0) continue;
      return Status::Invalid(
          "the key ", *repeated.examples.begin(),
          " is in the rows of several tasks, which a data source cannot merge; "
          "nothing was written, so use cowl.spark.write, or repartition by the key");
    }
    return Status::OK();
  }

  Footprint FootprintOf(std::set<std::string> partitions) const {
    Footprint footprint{
        .relies_on_absence = LooksKeysUp(commit_->snapshot()->config(), plan_.operation),
        .changes_schema_or_positions = plan_.changes_schema};
    // Each task has seen the table at a moment of its own, and all must have found a key in one
    // place.
    const bool has_searched = plan_.routing == Routing::kByLookup;
    if (has_searched || Overwrites(plan_.operation))
      footprint.replaced_partitions = std::move(partitions);
    footprint.replaces_table = has_searched && plan_.is_global;
    return footprint;
  }

  std::unique_ptr<PendingCommit> commit_;
  DistributedPlan plan_;
  std::string text_;
  bool compacts_;
  std::map<std::string, PositionChange> positions_;
};

Result<Routing> ChooseRouting(const TableConfig& config, const DistributedPlan& plan) {
  if (!LooksKeysUp(config, plan.operation)) return Routing::kNone;
  if (plan.operation == Operation::kOverwrite && plan.is_global &&
      !config.partition_fields.empty()) {
    return Status::NotImplemented(
        "a table with a global index cannot have partitions overwritten on a cluster; overwrite "
        "the whole table, upsert, or do it in one process");
  }
  const bool has_buckets = config.index == IndexType::kBucket;
  if (plan.slots == 0) {
    if (!has_buckets && !Merges(plan.operation)) return Routing::kNone;
    return Status::NotImplemented(
        has_buckets ? "a write to buckets" : "an upsert or a delete",
        " needs a shuffle, which a data source cannot ask for; use cowl.spark.write");
  }
  if (has_buckets && !plan.is_global) return Routing::kByBucket;
  return Overwrites(plan.operation) ? Routing::kByKey : Routing::kByLookup;
}

// Refuses all that can be known to be wrong before the first row.
Result<std::unique_ptr<PendingCommit>> OpenSharedCommit(const Table& table,
                                                        const arrow::Schema& input,
                                                        DistributedPlan& plan) {
  const auto& store = table.store();
  if (HiveSync::IsOn(*store)) ARROW_RETURN_NOT_OK(HiveSync::Make(store));
  ARROW_ASSIGN_OR_RAISE(const auto snapshot, LoadForWriting(store));
  ARROW_ASSIGN_OR_RAISE(const KeyGenerator generator, ChooseKeyGenerator(snapshot));
  const TableConfig& config = snapshot->config();
  const TableSchema& before = snapshot->schema();
  const bool deletes = plan.operation == Operation::kDelete;
  ARROW_ASSIGN_OR_RAISE(const TableSchema schema,
                        deletes ? before : EvolveSchema(snapshot, before, input));
  ARROW_ASSIGN_OR_RAISE(
      const RowPreparer preparer,
      RowPreparer::Make(generator, schema.data, before.data->num_fields(), input, deletes));
  plan.schema = schema.avro;
  plan.changes_schema = schema.avro != before.avro;
  plan.inferred_buckets = store->inferred_buckets();
  plan.is_global = config.index == IndexType::kGlobal || !preparer.knows_partitions();
  ARROW_ASSIGN_OR_RAISE(plan.routing, ChooseRouting(config, plan));
  if (plan.slots == 0) plan.schema_before = before.avro;

  ARROW_ASSIGN_OR_RAISE(
      auto commit, PendingCommit::Start(snapshot, ActionOf(config, Overwrites(plan.operation))));
  plan.time = commit->time();
  ARROW_RETURN_NOT_OK(commit->OpenToTasks());
  return commit;
}

// The table as the write first saw it is not to be had, so any rival counts if its rows could.
Status CheckRivals(const Snapshot& now, const DistributedPlan& plan) {
  const auto is_later = [&](const TimelineEntry& commit) {
    return commit.instant.time > plan.time && !commit.metadata->is_service();
  };
  const bool has_rivals = std::ranges::any_of(now.commits(), is_later) ||
                          std::ranges::any_of(plan.pending_before, [&](const std::string& time) {
                            return now.IsVisible(time);
                          });
  const bool minds = LooksKeysUp(now.config(), plan.operation) || Overwrites(plan.operation) ||
                     plan.changes_schema || now.schema().avro != plan.schema_before;
  if (!has_rivals || !minds) return Status::OK();
  return CommitConflict(
      now.store().path() +
      ": another writer committed while this write ran; nothing was written, so run it again");
}

}  // namespace

Result<std::unique_ptr<DistributedWrite>> DistributedWrite::Begin(const Table& table,
                                                                  Operation operation,
                                                                  const arrow::Schema& input,
                                                                  int slots) {
  constexpr int kMostSlots = 100'000;
  if (slots < 1 || slots > kMostSlots)
    return Status::Invalid("a write's parallelism must be from 1 to ", kMostSlots);
  DistributedPlan plan{.operation = operation, .slots = slots};
  ARROW_ASSIGN_OR_RAISE(auto commit,
                        Catching([&] { return OpenSharedCommit(table, input, plan); }));
  return std::make_unique<Leader>(std::move(commit), std::move(plan));
}

Result<std::string> DistributedWrite::BeginDetached(const Table& table, Operation operation,
                                                    const arrow::Schema& input) {
  DistributedPlan plan{.operation = operation};
  ARROW_ASSIGN_OR_RAISE(const auto commit,
                        Catching([&] { return OpenSharedCommit(table, input, plan); }));
  ARROW_ASSIGN_OR_RAISE(const auto now, Snapshot::Load(table.store()));
  for (const TimelineEntry& entry : now->timeline().entries()) {
    const Instant& other = entry.instant;
    if (IsWrite(other) && other.time < plan.time && other.action != "compaction" &&
        !commit->snapshot()->IsVisible(other.time))
      plan.pending_before.push_back(other.time);
  }
  ARROW_RETURN_NOT_OK(commit->Detach());
  return plan.ToString();
}

Result<std::unique_ptr<DistributedWrite>> DistributedWrite::Resume(const Table& table,
                                                                   const std::string& plan) {
  ARROW_ASSIGN_OR_RAISE(DistributedPlan parsed, DistributedPlan::Parse(plan));
  ARROW_ASSIGN_OR_RAISE(LockedTable locked, LockedTable::Acquire(table.store()));
  ARROW_ASSIGN_OR_RAISE(auto commit, PendingCommit::Resume(locked, parsed.time));
  ARROW_RETURN_NOT_OK(CheckRivals(*locked.snapshot(), parsed));
  return std::make_unique<Leader>(std::move(commit), std::move(parsed));
}

Result<std::unique_ptr<DistributedWrite>> DistributedWrite::BeginCompaction(const Table& table,
                                                                            bool only_due) {
  ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(table.store()));
  if (only_due &&
      (!HasWaitingCompaction(snapshot->timeline()) || !snapshot->config().upkeep.compaction.runs))
    return nullptr;
  ARROW_ASSIGN_OR_RAISE(auto commit, AdoptCompaction(table.store()));
  if (!commit) return nullptr;
  ARROW_ASSIGN_OR_RAISE(const auto groups, CompactedGroups(*commit->snapshot(), commit->time()));
  ARROW_RETURN_NOT_OK(commit->OpenToTasks());
  DistributedPlan plan{.time = commit->time(),
                       .slots = static_cast<int32_t>(groups.size()),
                       .schema = commit->snapshot()->schema().avro};
  return std::make_unique<Leader>(std::move(commit), std::move(plan), /*compacts=*/true);
}

Result<std::map<std::string, std::string>> TakeStatementOptions(
    std::map<std::string, std::string>& properties) {
  Context quiet({});
  Properties taken;
  for (auto next = properties.begin(); next != properties.end();) {
    const OptionSpec* spec = OptionNamed(next->first);
    if (spec == nullptr || spec->scope != OptionSpec::kStatement) {
      ++next;
      continue;
    }
    ARROW_ASSIGN_OR_RAISE(
        const Option option,
        ResolveOption(next->first, next->second, std::array{OptionSpec::kStatement}, quiet));
    ARROW_RETURN_NOT_OK(AddOption(option, taken));
    next = properties.erase(next);
  }
  return std::map<std::string, std::string>(taken.begin(), taken.end());
}

}  // namespace cowl
