// A write, with recovery before it, retries around it and upkeep after it.

#include "publish/hive/hive_sync.h"
#include "services/recovery.h"
#include "services/upkeep.h"
#include "write/transaction.h"

namespace cowl {
namespace {

class TendedTransaction : public Transaction {
 public:
  TendedTransaction(std::shared_ptr<const TableStore> store, std::unique_ptr<Transaction> write)
      : store_(std::move(store)), write_(std::move(write)) {}

  Status Write(Operation operation, arrow::RecordBatchReader& rows) override {
    return write_ ? write_->Write(operation, rows) : Ended();
  }

  Status DropPartitions(const std::vector<std::string>& paths) override {
    return write_ ? write_->DropPartitions(paths) : Ended();
  }

  Status Truncate() override { return write_ ? write_->Truncate() : Ended(); }

  Status Rebuild(const arrow::Schema& columns) override {
    return write_ ? write_->Rebuild(columns) : Ended();
  }

  void BeforePublishing(std::function<Status()> step) override {
    if (write_) write_->BeforePublishing(std::move(step));
  }

  void FindKeysAnywhere() override {
    if (write_) write_->FindKeysAnywhere();
  }

  void SetPosition(const std::string& name, std::optional<std::string> expected,
                   std::string value) override {
    if (write_) write_->SetPosition(name, std::move(expected), std::move(value));
  }

  Result<CommitResult> Commit() override {
    if (!write_) return Ended();
    ARROW_ASSIGN_OR_RAISE(CommitResult result, write_->Commit());
    write_.reset();  // Its memory is the services' now.
    KeepUp(store_);
    return result;
  }

 private:
  static Status Ended() { return Status::Invalid("the transaction has already committed"); }

  std::shared_ptr<const TableStore> store_;
  std::unique_ptr<Transaction> write_;
};

// A sync that could never work is refused now, as after the commit it would be only a notice.
Result<std::unique_ptr<Transaction>> BeginBare(const std::shared_ptr<const TableStore>& store) {
  if (HiveSync::IsOn(*store) && !store->has_job()) ARROW_RETURN_NOT_OK(HiveSync::Make(store));
  ARROW_ASSIGN_OR_RAISE(auto snapshot, LoadForWriting(store));
  return BeginWrite(std::move(snapshot));
}

Result<CommitResult> Attempt(const Table& table, const std::function<Status(Transaction&)>& stage) {
  ARROW_ASSIGN_OR_RAISE(const auto write, BeginBare(table.store()));
  ARROW_RETURN_NOT_OK(stage(*write));
  return write->Commit();
}

}  // namespace

Result<std::unique_ptr<Transaction>> Transaction::Begin(const Table& table) {
  ARROW_ASSIGN_OR_RAISE(auto write, BeginBare(table.store()));
  return std::make_unique<TendedTransaction>(table.store(), std::move(write));
}

Result<CommitResult> Transaction::Run(const Table& table,
                                      const std::function<Status(Transaction&)>& stage) {
  const TableStore& store = *table.store();
  ARROW_RETURN_NOT_OK(AwaitTurn(store));
  Result<CommitResult> result = Attempt(table, stage);
  std::unique_ptr<StorageLock> turn;
  Backoff backoff = store.context().MakeBackoff(absl::Milliseconds(10), absl::Seconds(1));
  for (int64_t retries = 0; KindOf(result.status()) == ErrorKind::kCommitConflict &&
                            retries < store.opened.lock.conflict_retries;
       ++retries) {
    ARROW_RETURN_NOT_OK(store.context().CheckCancelled());
    if (turn) {
      // The rival is on another host, or began before this writer took its turn.
      backoff.Wait();
    } else {
      ARROW_ASSIGN_OR_RAISE(turn, TakeTurn(store));
    }
    result = Attempt(table, stage);
  }
  turn.reset();
  if (result.ok()) KeepUp(table.store());
  return result;
}

}  // namespace cowl
