#pragma once

#include "cdc/database.h"
#include "cdc/postgres/catalog.h"
#include "cdc/postgres/lock_watcher.h"

namespace cowl::postgres {

/// A connection that sees a table as a slot's snapshot has them. It locks a table for one
/// statement at a time, so DDL can pass. DDL that hides the snapshot's rows or columns gives an
/// error that IsUnavailable. With no snapshot, each statement sees the table as it is then.
class SnapshotSession : public ChunkReader {
 public:
  static Result<std::unique_ptr<SnapshotSession>> Open(
      const DatabaseConfig& config, std::function<bool()> is_stopping, const std::string& snapshot,
      const CatalogTable& table, const std::vector<std::string>& columns, LockWatcher& watcher);

  Result<ChunkBound> FindBound(const ChunkBound& after, int64_t rows) override;
  Status Read(const ChunkBound& after, const ChunkBound& last, const Take& take) override;
  void Interrupt() override { connection_->Interrupt(); }

  /// As SnapshotPoint::FillOmitted, for a change that omits a value.
  Status FillOmitted(RowChange& change);

  /// Gives the rows that meet a condition.
  Status Copy(const std::string& condition, const Take& take);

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
  Status WhileLocked(const std::function<Status()>& read);

  std::unique_ptr<Connection> connection_;
  Selection selection_;
  int64_t chunk_rows_ = 0;
  /// These come before a statement's lock, and release it.
  const char* begin_ = "";
  const char* end_ = "ROLLBACK TO unlocked";
};

}  // namespace cowl::postgres
