#pragma once

#include "cowl/transaction.h"
#include "sql/statements/settings.h"

namespace cowl {

/// Which of a table's columns a query's values are for.
struct Placement {
  /// With none, they go by name if theirs cover all the columns, and otherwise in order.
  std::vector<std::string> named;
  /// Columns that the query leaves out, with their values.
  std::map<std::string, std::string> fixed;
  bool only_in_order = false;

  /// For each column, its place in the query's result, or -1.
  Result<std::vector<int>> Places(const arrow::FieldVector& columns,
                                  const arrow::FieldVector& query) const;
};

/// Makes a table's columns of a query's, whose values take their types or fail.
struct ColumnFiller {
  /// Errors carry their row.
  Result<BatchPtr> Fill(const arrow::RecordBatch& rows) const;
  /// -1 if the query does not give that column.
  int PlaceOf(const std::string& column) const;
  /// One for those of the columns, which may then be null.
  ColumnFiller Only(const std::vector<std::string>& names) const;

  arrow::FieldVector columns;
  /// As Placement gives them.
  std::vector<int> places;
  std::map<std::string, std::string> fixed;
};

/// A Hudi table that a statement changes.
struct Target {
  /// Refuses a name that is only for reading.
  static Result<Target> Open(Workspace& workspace, TableDefinition definition,
                             const OptionList& hints = {});

  /// The columns that INSERT takes, in its order, with their stored types.
  Result<arrow::FieldVector> Columns() const;

  /// Runs a transaction, sharing memory with the queries that `stage` runs.
  Result<CommitResult> Commit(const std::function<Status(Transaction&)>& stage) const;

  /// Sets or removes options that the table keeps for every later writer.
  Status Remember(const std::map<std::string, std::optional<std::string>>& changed) const;

  /// Writes a query's rows.
  Status Stage(Transaction& transaction, Operation operation, const Sql& query,
               const arrow::FieldVector& columns, const Placement& placement) const;

  /// The partitions that hold rows; with a spec, those that have its values.
  Result<std::vector<std::string>> Partitions(const PartitionSpec& spec = {}) const;

  Workspace& workspace;
  TableDefinition definition;
  std::shared_ptr<Table> table;
  /// Of OptionSpec::kStatement.
  Properties options;
};

}  // namespace cowl
