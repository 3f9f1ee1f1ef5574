#include "write/transaction.h"

#include <arrow/api.h>

#include "table/partition_path.h"
#include "write/evolution.h"
#include "write/write_task.h"

namespace cowl {
namespace {

// Decides the schema and checks the order of the calls. One WriteTask does the rest.
class TableTransaction : public Transaction {
 public:
  explicit TableTransaction(std::shared_ptr<const Snapshot> snapshot)
      : snapshot_(std::move(snapshot)), config_(snapshot_->config()) {}

  Status Begin() {
    return WriteTask::Make(snapshot_, {}, [this] { return StartCommit(); }).Value(&task_);
  }

  Status Write(Operation operation, arrow::RecordBatchReader& rows) override {
    return Guard([&] {
      if (write_.drops_partitions || !task_->CanStage(operation))
        return Status::Invalid("only upserts and deletes can share a transaction");
      if (operation != Operation::kDelete) ARROW_RETURN_NOT_OK(Evolve(*rows.schema()));
      return task_->Stage(operation, rows);
    });
  }

  Status DropPartitions(const std::vector<std::string>& paths) override {
    return Guard([&]() -> Status {
      const std::optional<Operation> operation = task_->operation();
      if (operation && operation != Operation::kOverwrite)
        return Status::Invalid("dropping partitions mixes only with an overwrite before it");
      if (config_.partition_fields.empty()) return Status::Invalid("the table has no partitions");
      for (const std::string& path : paths) {
        ARROW_RETURN_NOT_OK(CheckPartitionPath(path));
        write_.footprint.replaced_partitions.insert(path);
        if (operation) task_->Touch(path);
      }
      write_.drops_partitions = !operation;
      return Status::OK();
    });
  }

  Status Truncate() override {
    return Guard([&]() -> Status {
      if (config_.key_fields.empty() || write_.drops_partitions ||
          !Merges(task_->operation().value_or(Operation::kUpsert)))
        return Status::Invalid("truncating needs a key, and mixes only with upserts and deletes");
      task_->Truncate();
      return Status::OK();
    });
  }

  Status Rebuild(const arrow::Schema& columns) override {
    ARROW_RETURN_NOT_OK(Guard([&]() -> Status {
      if (task_->operation()) return Status::Invalid("a rebuild comes before any write");
      ARROW_ASSIGN_OR_RAISE(TableSchema schema, ReplaceSchema(*snapshot_, columns));
      task_->SetSchema(std::move(schema), /*is_rebuilt=*/true);
      write_.footprint.changes_schema_or_positions = true;
      return Status::OK();
    }));
    return Truncate();
  }

  void BeforePublishing(std::function<Status()> step) override {
    write_.last_step = std::move(step);
  }

  void FindKeysAnywhere() override {
    if (task_) task_->FindKeysAnywhere();
  }

  void SetPosition(const std::string& name, std::optional<std::string> expected,
                   std::string value) override {
    write_.positions[name] = {std::move(expected), std::move(value)};
  }

  Result<CommitResult> Commit() override {
    CommitResult result;
    ARROW_RETURN_NOT_OK(Guard([&] { return Publish().Value(&result); }));
    failure_ = Status::Invalid("the transaction has already committed");
    return result;
  }

 private:
  Status Guard(const std::function<Status()>& step) {
    if (!failure_.ok()) return failure_;
    failure_ = Catching(step);
    if (!failure_.ok()) {
      task_.reset();
      commit_.reset();
    }
    return failure_;
  }

  Status Evolve(const arrow::Schema& input) {
    ARROW_ASSIGN_OR_RAISE(TableSchema evolved, EvolveSchema(snapshot_, task_->schema(), input));
    if (evolved.avro == task_->schema().avro) return Status::OK();
    if (task_->has_stored_rows())
      return Status::Invalid("these rows change the schema; commit the earlier ones first");
    write_.footprint.changes_schema_or_positions = true;
    task_->SetSchema(std::move(evolved));
    return Status::OK();
  }

  Operation operation() const {
    if (write_.drops_partitions) return Operation::kOverwrite;
    return task_->truncates() ? Operation::kOverwriteTable
                              : task_->operation().value_or(Operation::kUpsert);
  }

  Result<PendingCommit*> StartCommit() {
    ARROW_ASSIGN_OR_RAISE(
        commit_, PendingCommit::Start(snapshot_, ActionOf(config_, Overwrites(operation()))));
    return commit_.get();
  }

  Result<CommitResult> Publish() {
    ARROW_ASSIGN_OR_RAISE(WriteTask::Outcome outcome, task_->Finish());
    write_.operation = operation();
    write_.schema = task_->schema().avro;
    write_.rows = outcome.rows;
    write_.footprint.relies_on_absence = outcome.has_looked_keys_up;
    if (Overwrites(write_.operation))
      write_.footprint.replaced_partitions.merge(outcome.partitions);
    return PublishWrite(*commit_, std::move(write_));
  }

  const std::shared_ptr<const Snapshot> snapshot_;
  const TableConfig& config_;
  Status failure_;
  FinishedWrite write_;

  // In this order, so that the task's files close before the commit removes them.
  std::unique_ptr<PendingCommit> commit_;
  std::unique_ptr<WriteTask> task_;
};

}  // namespace

Result<std::unique_ptr<Transaction>> BeginWrite(std::shared_ptr<const Snapshot> snapshot) {
  auto transaction = std::make_unique<TableTransaction>(std::move(snapshot));
  ARROW_RETURN_NOT_OK(transaction->Begin());
  return transaction;
}

}  // namespace cowl
