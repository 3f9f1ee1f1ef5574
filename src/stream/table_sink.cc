#include "stream/table_sink.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/api.h>

#include "stream/log_order.h"
#include "table/options.h"
#include "table/table_lock.h"
#include "table/table_store.h"

namespace cowl {

Result<std::shared_ptr<TableSink>> TableSink::Make(StreamJob& job, const SourceTraits& source,
                                                   std::unique_ptr<Transform> transform,
                                                   std::shared_ptr<Table> table) {
  const StreamOptions& options = job.options();
  const std::string path = table->path();
  if (source.name == path)
    return Status::Invalid("a stream cannot write to the table that it reads, ", path);
  if (!options.reject_path.empty()) {
    ARROW_ASSIGN_OR_RAISE(const Location folder, Locate(options.reject_path, job.context()));
    if ((folder.address + "/").starts_with(path + "/"))
      return Status::Invalid("the reject path lies within the table; choose another folder");
    ARROW_RETURN_NOT_OK(folder.storage->MakeFolder(folder.path));
  }
  if (source.is_log) ARROW_RETURN_NOT_OK(InLogOrder(table).Value(&table));
  ARROW_ASSIGN_OR_RAISE(auto router,
                        Router::Make(source, std::move(transform), *table, options.operation));
  if (options.messages_per_second > 0) {
    job.context().Notice(absl::StrCat(option::kRateLimit, " holds ", path, " to ",
                                      options.messages_per_second, " rows a second"));
  }
  ARROW_ASSIGN_OR_RAISE(auto upkeep, BackgroundUpkeep::Start(*table));
  return std::make_shared<TableSink>(
      std::move(table), std::move(router),
      Options{source.name, options.reject_path, nullptr, std::move(upkeep)});
}

TableSink::TableSink(std::shared_ptr<Table> table, std::unique_ptr<Router> router, Options options)
    : table_(std::move(table)),
      router_(std::move(router)),
      options_(std::move(options)),
      context_(table_->store()->context()) {}

Result<Positions> TableSink::ReadPositions(const OwnPositions& own) {
  ARROW_ASSIGN_OR_RAISE(Positions stored, table_->ReadPositions());
  if (committed_ && own(stored) != committed_ && own(stored) != doubted_) {
    return PositionMismatch(absl::StrCat("another copy of this job has committed to ",
                                         table_->path(), ", or the table was rolled back; ",
                                         "this one stops, so that no message is written twice"));
  }
  committed_ = own(stored);
  return stored;
}

Result<int64_t> TableSink::Write(const Changes& changes) {
  ARROW_ASSIGN_OR_RAISE(const Writes writes, router_->Route(changes));
  int64_t count = 0;
  for (const auto& [operation, rows] : writes) {
    count += rows->num_rows();
    failure_ &= Hold(operation, rows);
  }
  ARROW_RETURN_NOT_OK(failure_);
  return count;
}

Status TableSink::Hold(Operation operation, const BatchPtr& rows) {
  if (operation == Operation::kOverwriteTable) {
    batch_.truncates = true;
    batch_.writes.clear();
    held_.reset();
  }
  if (rows->num_rows() == 0) return Status::OK();
  if (!held_) held_.emplace(context_, context_.working_bytes / 4);
  // A write's rows all have the same columns.
  const SchemaPtr last_columns = std::exchange(held_columns_, rows->schema());
  if (batch_.writes.empty() || batch_.writes.back().first != operation ||
      (last_columns != held_columns_ && !last_columns->Equals(*held_columns_)))
    batch_.writes.emplace_back(operation, Pieces());
  constexpr int64_t kColumnBytes = 400;
  held_bytes_ += RowBytes(*rows) + kColumnBytes * rows->num_columns();
  return held_->Add(rows, static_cast<int32_t>(batch_.writes.size()) - 1);
}

Status TableSink::Spill() {
  held_bytes_ = 0;
  return held_ ? held_->Spill() : Status::OK();
}

WriteBatch TableSink::Pending() {
  CollectHeld();
  return batch_;
}

void TableSink::CollectHeld() {
  for (int32_t i = 0; held_ && i < batch_.writes.size(); ++i)
    std::ranges::move(held_->Take(i), std::back_inserter(batch_.writes[i].second));
}

WriteBatch TableSink::TakeHeld() {
  CollectHeld();
  held_.reset();
  held_bytes_ = 0;
  return std::exchange(batch_, {});
}

Result<WriteBatch> TableSink::Take() {
  ARROW_RETURN_NOT_OK(failure_);
  return TakeHeld();
}

void TableSink::Clear() {
  TakeHeld();
  failure_ = Status::OK();
  router_->toast_cache().Forget();
}

std::function<void()> TableSink::StageAhead() {
  const auto rows = std::make_shared<WriteBatch>(TakeHeld());
  if (!rows->staged) rows->staged = std::make_shared<OpenTransaction>(nullptr);
  batch_.staged = rows->staged;
  return [this, rows] {
    OpenTransaction& open = *rows->staged;
    if (open.ok() && !*open) {
      const Status turn = AwaitTurn(*table_->store());
      open = turn.ok() ? Transaction::Begin(*table_) : turn;
    }
    if (!open.ok()) return;
    if (const Status status = Catching([&] { return Stage(**open, *rows); }); !status.ok())
      open = status;
    rows->writes.clear();
  };
}

Status TableSink::Stage(Transaction& transaction, const WriteBatch& batch) const {
  if (router_->finds_keys_anywhere()) transaction.FindKeysAnywhere();
  if (batch.replaces && options_.columns)
    ARROW_RETURN_NOT_OK(transaction.Rebuild(*options_.columns));
  if (batch.replaces || batch.truncates) ARROW_RETURN_NOT_OK(CheckSoleSource());
  // Only upserts can follow a truncation.
  const bool overwrites = batch.replaces && !router_->upserts();
  if (overwrites) {
    ARROW_ASSIGN_OR_RAISE(const auto none, arrow::RecordBatchReader::Make({}, router_->schema()));
    ARROW_RETURN_NOT_OK(transaction.Write(Operation::kOverwriteTable, *none));
  } else if (batch.replaces || batch.truncates) {
    ARROW_RETURN_NOT_OK(transaction.Truncate());
  }
  for (const auto& [operation, pieces] : batch.writes) {
    for (const Piece& piece : pieces) {
      ARROW_ASSIGN_OR_RAISE(BatchPtr rows, piece.Load());
      ARROW_ASSIGN_OR_RAISE(const auto reader, arrow::RecordBatchReader::Make({std::move(rows)}));
      ARROW_RETURN_NOT_OK(
          transaction.Write(overwrites ? Operation::kOverwriteTable : operation, *reader));
    }
  }
  return Status::OK();
}

// A source that commits after this look makes the commit conflict, and so brings another look.
Status TableSink::CheckSoleSource() const {
  if (!committed_) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const Positions stored, table_->ReadPositions());
  if (stored.size() == committed_->size()) return Status::OK();
  return Status::IOError(
      table_->path(), " is to be emptied for ", options_.source,
      ", but has the rows of other sources too; use a new table or, after a TRUNCATE, set '",
      option::kSkippedOperations, "' = 't'");
}

Result<CommitResult> TableSink::Commit(const WriteBatch& batch, const Positions& before,
                                       const Positions& after) {
  const auto keep_rejects = [&] {
    return batch.rejects.Keep(context_, options_.reject_path,
                              absl::StrCat(table_->path(), options_.source, "\n",
                                           absl::StrJoin(before, "\n", absl::PairFormatter("="))));
  };
  const auto fill = [&](Transaction& transaction) -> Status {
    for (const auto& [name, value] : after) {
      transaction.SetPosition(
          name, before.contains(name) ? std::optional(before.at(name)) : std::nullopt, value);
    }
    // Any earlier, and a copy of the job that is about to be fenced could replace this one's.
    if (!options_.reject_path.empty()) transaction.BeforePublishing(keep_rejects);
    ARROW_RETURN_NOT_OK(Stage(transaction, batch));
    if (!options_.columns || batch.replaces || batch.counts.rows > 0) return Status::OK();
    // A new column shows at once.
    ARROW_ASSIGN_OR_RAISE(const auto none, arrow::RecordBatchReader::Make({}, options_.columns));
    return transaction.Write(Operation::kUpsert, *none);
  };
  const auto commit = [&]() -> Result<CommitResult> {
    if (!batch.staged) return Transaction::Run(*table_, fill);
    ARROW_ASSIGN_OR_RAISE(const auto transaction, std::move(*batch.staged));
    ARROW_RETURN_NOT_OK(fill(*transaction));
    return transaction->Commit();
  };
  Result<CommitResult> result = commit();
  Positions reached = after;
  reached.insert(before.begin(), before.end());
  if (IsCommitOutcomeUnknown(result.status())) doubted_ = reached;
  ARROW_RETURN_NOT_OK(result);
  if (committed_) committed_ = std::move(reached);
  doubted_.reset();
  router_->toast_cache().NoteCommitted(batch.counts.rows);
  return result;
}

}  // namespace cowl
