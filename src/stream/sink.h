#pragma once

#include "base/shuffle.h"
#include "cowl/scan.h"
#include "cowl/transaction.h"
#include "stream/changes.h"
#include "stream/rejects.h"
#include "table/positions.h"

namespace cowl {

struct WriteCounts {
  int64_t messages = 0;
  int64_t rows = 0;
  int64_t rejected_messages = 0;
  int64_t empty_messages = 0;
  int64_t nulled_values = 0;
};

/// Rows for a table, in the order in which they apply. kOverwriteTable, with no rows, truncates it.
using Writes = std::vector<std::pair<Operation, BatchPtr>>;

/// A transaction that has been given rows before their commit is due, or the error of that.
using OpenTransaction = Result<std::unique_ptr<Transaction>>;

/// What one commit is to hold.
struct WriteBatch {
  /// Has the batch's earlier rows, if those were staged ahead.
  std::shared_ptr<OpenTransaction> staged;
  /// The batch replaces the table: its rows and, if the job decides those, its columns.
  bool replaces = false;
  bool truncates = false;
  /// In the order in which they apply.
  std::vector<std::pair<Operation, Pieces>> writes;
  Rejects rejects;
  WriteCounts counts;
};

/// Where a pipeline's rows go: a table, or the terminal. One thread writes to it, while another may
/// commit a batch that has been taken from it.
class Sink {
 public:
  /// Picks one source's positions among all that a table stores.
  using OwnPositions = std::function<Positions(const Positions&)>;

  virtual ~Sink() = default;

  /// Both are null if the rows are only shown.
  virtual const SinkFacts* facts() const { return nullptr; }
  virtual std::shared_ptr<Table> table() const { return nullptr; }

  /// These two need a table. This gives the rows that the sink's commits have left, with their
  /// record keys.
  virtual Result<std::shared_ptr<Scan>> ScanRows() const { return Scan::Make(*table()); }
  /// The positions of all sources whose rows those are.
  virtual Result<Positions> StoredPositions() const { return table()->ReadPositions(); }
  /// Says where a source of messages begins, before it gives any.
  virtual void NoteStart(const Positions&) {}

  /// Returns all stored positions, for a source that starts or starts again. The source's own must
  /// be those that this sink last committed; otherwise the error IsPositionMismatch.
  virtual Result<Positions> ReadPositions(const OwnPositions& own) = 0;

  /// Returns the number of rows that the changes come to. After an error that IsRowFault, or a
  /// CapacityError, none of them has been taken. An error that IsRestart asks for Clear, and for
  /// all changes since the last commit again.
  virtual Result<int64_t> Write(const Changes& changes) = 0;
  /// Makes the next commit replace all that the table has.
  virtual void Replace() {}

  /// The size of the written rows that are in memory.
  virtual int64_t memory_bytes() const { return 0; }
  virtual Status Spill() { return Status::OK(); }
  /// Hands the rows to a step that stages them in an open transaction, on any thread. Steps and
  /// commits must run one at a time, in order.
  virtual std::function<void()> StageAhead() {
    return [] {};
  }
  virtual bool has_open_transaction() const { return false; }
  /// Set while the written rows may be asked for by Pending, and so must not be staged.
  bool holds_rows = false;

  /// These four are only for a sink that has a table. This gives the rows that have been written
  /// and not staged, and they then stay in memory until they are taken.
  virtual WriteBatch Pending() { return {}; }
  /// Writes rows that already have the table's columns.
  virtual Status Amend(Operation, const BatchPtr&) { return NoTable(); }
  /// The writes that Write would make.
  virtual Result<Writes> Shape(const Changes&) { return NoTable(); }
  virtual Result<ArrayPtr> KeysOf(const arrow::RecordBatch&) const { return NoTable(); }

  /// Removes the rows that have been written, for a commit.
  virtual Result<WriteBatch> Take() { return WriteBatch(); }
  /// Drops them.
  virtual void Clear() {}

  /// Stores the batch with the positions `after`, provided that the stored ones are `before`.
  virtual Result<CommitResult> Commit(const WriteBatch& batch, const Positions& before,
                                      const Positions& after) = 0;

  /// Whether it is one input of a query. All sinks of its job then are, and commit together: each
  /// but the last has Join called in the place of Commit.
  virtual bool shares_commit() const { return false; }
  virtual Status Join(const WriteBatch&, const Positions& /*before*/, const Positions& /*after*/) {
    return NoTable();
  }

 private:
  static Status NoTable() { return Status::NotImplemented("the rows go to no table"); }
};

}  // namespace cowl
