#pragma once

#include <mutex>
#include <random>

#include "cdc/database.h"

namespace cowl::testing {

/// A database with a log, whose traffic and faults come from a seed. Its tables have the key `id`
/// and the text columns `v` and `big`, and DDL adds and drops others. Thread-safe.
class FakeServer {
 public:
  enum Kind {
    /// As MySQL: the log has DDL, and a snapshot's chunks are read at different times.
    kBinlog,
    /// As PostgreSQL: only the catalog shows DDL, snapshots are exact, an update leaves out an
    /// unchanged `big`, and the log is dropped once it is acknowledged.
    kSlot
  };

  /// A row's cells that are not null, by column.
  using Row = std::map<std::string, std::string>;
  using Rows = std::map<int, Row>;

  struct Table {
    int identity = 0;
    std::vector<std::string> columns = {"id", "v", "big"};
    /// The columns that were added with a default.
    std::set<std::string> filled;
    Rows rows;
  };

  /// With `changes_tables`, the traffic also makes and drops tables.
  FakeServer(Kind kind, int seed, Clock& clock, bool changes_tables);

  DatabaseProduct Product();
  Kind kind() const { return kind_; }

  /// Allows that many more transactions, which come while clients read, as do faults.
  void AllowTraffic(int transactions);
  /// Makes the allowed transactions now, and ends any outage.
  void FinishTraffic();
  bool has_traffic_left() const;

  std::map<std::string, Table> tables() const;
  /// Every state that a table has had, oldest first.
  std::vector<Rows> HistoryOf(const std::string& table) const;

  uint64_t End() const {
    const std::lock_guard lock(mutex_);
    return OffsetAfter(log_.size());
  }

  /// Called with each offset that a client acknowledges for the first time.
  std::function<void(uint64_t)> on_acknowledge;
  /// Snapshots fail meanwhile, while the log can still be read.
  bool is_replica_down = false;

 private:
  class Connection;
  class Chunks;
  class Present;
  class Point;
  class Log;

  struct Event {
    std::string table;
    int identity;
    /// Its block is null for DDL.
    RowChange change;
    UnloggedChange ddl;
  };

  /// The methods below need the mutex.
  bool OneIn(int count) { return random_() % count == 0; }
  /// Lets the world go on, and fails if the connection of that generation has been lost.
  Status Serve(int generation);
  void Transact();
  void ChangeRow(const std::string& name, std::vector<Event>& events);
  void ChangeSchema(const std::string& name, std::vector<Event>& events);
  void CreateTable(const std::string& name, int rows, std::vector<Event>& events);
  std::string NewValue();

  SourceName NameOf(const std::string& table) const;
  LayoutPtr LayoutOf(const std::string& name, const std::vector<std::string>& columns) const;
  Json FingerprintOf(const Table& table) const;
  static uint64_t OffsetAfter(size_t transactions) { return 10 * (transactions + 1); }
  static LogPosition PositionAt(uint64_t offset) { return {"fake", offset, "1"}; }

  const Kind kind_;
  const bool changes_tables_;
  Clock& clock_;
  mutable std::recursive_mutex mutex_;
  std::mt19937 random_;
  int transactions_left_ = 0;
  int serial_ = 0;

  std::map<std::string, Table> tables_;
  std::map<std::string, std::vector<Rows>> history_;
  std::vector<std::vector<Event>> log_;
  uint64_t acknowledged_ = 0;

  /// A lost connection is of an earlier generation.
  int generation_ = 0;
  absl::Time down_until_;
};

}  // namespace cowl::testing
