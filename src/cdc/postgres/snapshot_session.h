#pragma once

#include "cdc/database.h"
#include "cdc/postgres/catalog.h"
#include "cdc/postgres/lock_watcher.h"

namespace cowl::postgres {

/// A connection that sees the tables as a slot's snapshot has them. It locks a table for one
/// statement at a time, so DDL can pass. DDL that hides the snapshot's rows or columns gives an
/// error that IsUnavailable.
class SnapshotSession : public ChunkReader {
 public:
  static Result<std::unique_ptr<SnapshotSession>> Open(const Database::Opening& opening,
                                                       const std::string& snapshot,
                                                       const std::vector<CapturedTable>& tables,
                                                       LockWatcher& watcher);

  Result<ChunkBound> FindBound(int table, const ChunkBound& after, int64_t rows) override;
  Status Read(int table, const ChunkBound& after, const ChunkBound& last,
              const Take& take) override;
  void Interrupt() override { connection_->Interrupt(); }

  /// For an update that the snapshot has seen, and whose effect counts only from the snapshot on:
  /// it is given the snapshot's values for those it omits, or loses its new image if the row is
  /// gone.
  Status FillOmitted(RowChange& change);

 private:
  struct Selection {
    /// For FROM.
    std::string rows;
    LayoutPtr layout;
    std::string list;
    /// A query that gives a row if the table is no longer the snapshot's.
    std::string check;
  };

  /// Runs `read` under the table's lock.
  Status WhileLocked(const Selection& selection, const std::function<Status()>& read);
  Status Copy(const Selection& selection, const std::string& condition, const Take& take);

  std::unique_ptr<Connection> connection_;
  std::vector<Selection> selections_;
  int64_t chunk_rows_ = 0;
};

}  // namespace cowl::postgres
