#pragma once

#include "cdc/database.h"
#include "cdc/mysql/prepared_transactions.h"
#include "cdc/mysql/schema_history.h"

namespace cowl::mysql {

/// A point between transactions.
struct BinlogPosition {
  static Result<BinlogPosition> Of(const LogPosition& stored);
  /// The position of one table, with only the definitions that it needs.
  LogPosition With(const SchemaHistory& definitions) const;

  /// The server in whose files `place` is.
  std::string server_uuid;
  BinlogPlace place;
  /// The transactions that have been read. They hold on any server, and beat the place.
  std::optional<GtidSet> gtids;
  SchemaHistory tables;
  /// As in LogPosition.
  int64_t file_time = 0;
};

/// Turns the binlog into the changes of the captured tables. It stops at whatever may change them
/// in a way that it does not understand.
class BinlogReader {
 public:
  /// It keeps `position` at the end of the last whole transaction.
  BinlogReader(Server& server, std::unique_ptr<Dump> dump, BinlogPosition& position,
               Context& context)
      : server_(server),
        dump_(std::move(dump)),
        position_(position),
        context_(context),
        tables_(position.tables) {}

  /// DDL, and what cannot be read of one table, are added to `unlogged_changes`.
  Result<LogStep> Read(RowChanges& changes, UnloggedChanges& unlogged_changes);
  const BinlogPlace& place() const { return dump_->place(); }
  /// Of the transaction that is being read.
  std::optional<Gtid> gtid() const { return start_ ? start_->gtid : std::nullopt; }
  /// For a table that is captured from here on. Its definition may be null.
  void Adopt(const TableName& name, const TableDefinition* table);

 private:
  struct MappedTable {
    /// The event's, to know it again.
    std::string body;
    /// Null if the table is not captured.
    LayoutPtr layout;
    std::vector<MappedColumn> columns;
    /// It is captured, but its columns are not known.
    std::optional<std::pair<TableName, std::string>> unknown;
  };

  Status Apply(const Event& event, RowChanges& changes);
  Status Hold(const Event& event);
  Status AdoptGtids(const Event& event);
  Status MapTable(const Event& event);
  Result<LayoutPtr> LayoutOf(const TableName& name, const std::vector<MappedColumn>& columns);
  Status AddRows(const Event& event, RowChanges& changes);
  Status ApplyQuery(const Event& event, RowChanges& changes);
  Status ApplyDdl(const Statement& statement, RowChanges& changes);
  void Announce(RowChange::Kind kind, const TableName& name, RowChanges& changes);
  UnloggedChange EffectOf(const Statement& statement, const TableName& name,
                          const SchemaHistory& before) const;
  void Miss(const TableName& name, const std::string& cause);
  Status BeginTransaction(const Event& event);
  void BeginPreparing(const std::string& id);
  void EndTransaction();

  Server& server_;
  const std::unique_ptr<Dump> dump_;
  BinlogPosition& position_;
  Context& context_;
  UnloggedChanges* unlogged_changes_ = nullptr;
  SchemaHistory tables_;
  /// The file whose first event was read last, and when it was begun.
  std::pair<std::string, int64_t> file_time_;
  absl::flat_hash_map<uint64_t, MappedTable> mapped_;

  /// Set within a transaction.
  std::optional<TransactionStart> start_;
  /// It has more than one statement.
  bool has_begun_ = false;
  /// The captured events of rows that it has, and that it had at each savepoint.
  int64_t row_events_ = 0;
  std::map<std::string, int64_t> savepoints_;

  /// XA transactions by id, the one that is being prepared, and the one that is committing.
  std::map<std::string, HeldEvents> prepared_;
  std::optional<std::string> preparing_;
  std::optional<HeldEvents> committing_;
};

}  // namespace cowl::mysql
