#pragma once

#include <map>
#include <set>

#include "base/context.h"
#include "cdc/postgres/connection.h"
#include "cdc/postgres/pgoutput.h"

namespace cowl::postgres {

struct CapturedTable {
  std::string QuotedName() const { return QuoteName(schema) + "." + QuoteName(name); }
  /// For FROM. Tables that only inherit from it are no part of it.
  std::string OwnRows() const { return (is_partitioned ? "" : "ONLY ") + QuotedName(); }

  Oid oid = 0;
  std::string schema;
  std::string name;
  bool is_partitioned = false;
  /// Those that hold its rows: itself, or its partitions.
  std::set<Oid> leaves;

  /// These are for a table that has been described.
  LayoutPtr layout;
  std::vector<std::string> primary_key;
};

/// What a database's catalog says. For one thread.
class Catalog {
 public:
  Catalog(const DatabaseConfig& config, Connection& connection)
      : config_(config), connection_(connection) {}

  /// By name, without the partitions of others among them. It takes no lock.
  Result<std::vector<CapturedTable>> ListCaptured();
  /// Refuses one whose changes would not all be logged, or would fail once it is published.
  Status Describe(CapturedTable& table, const std::vector<std::string>& wanted_columns);
  Result<LayoutPtr> LayOut(const CapturedTable& table, const Relation& relation);
  /// A commit is in the log a moment before it can be seen. False if it has been dropped.
  Result<bool> AwaitVisible(Oid relation);
  /// Whether it was a table of its own first.
  Result<bool> WasAttached(Oid partition);
  /// By table and column, text that changes if the column is made anew or given another type.
  Result<std::map<Oid, Properties>> ColumnVersions(const std::vector<CapturedTable>& tables);

 private:
  Result<ColumnType> TypeOf(Oid oid, int32_t modifier);
  Result<std::vector<std::string>> IndexedColumns(Oid table, const char* kind);

  const DatabaseConfig& config_;
  Connection& connection_;
  std::map<std::pair<Oid, int32_t>, ColumnType> types_;
};

}  // namespace cowl::postgres
