#pragma once

#include <map>
#include <set>

#include "base/context.h"
#include "cdc/database.h"
#include "cdc/postgres/connection.h"
#include "cdc/postgres/pgoutput.h"

namespace cowl::postgres {

struct CatalogTable {
  std::string QuotedName() const { return QuoteName(schema) + "." + QuoteName(name); }
  /// For FROM. Tables that only inherit from it are no part of it.
  std::string OwnRows() const { return (is_partitioned ? "" : "ONLY ") + QuotedName(); }

  Oid oid = 0;
  std::string schema;
  std::string name;
  bool is_partitioned = false;
  /// The tables that hold its rows: itself, or its partitions.
  std::set<Oid> leaves;
  /// As in ListedTable.
  std::vector<SourceName> inherits_from;

  /// These are for a table that has been described.
  LayoutPtr layout;
  std::vector<std::string> primary_key;
};

/// What a database's catalog says. For one thread.
class Catalog {
 public:
  Catalog(const DatabaseConfig& config, Connection& connection)
      : config_(config), connection_(connection) {}

  /// The tables that are chosen or inherit from one that is, less the partitions of others among
  /// them. It takes no lock.
  Result<std::vector<CatalogTable>> ListCaptured();
  /// Fills in the layout. It refuses a table whose changes would not all be logged, or would fail
  /// once it is published.
  Status Describe(CatalogTable& table);
  Result<LayoutPtr> LayOut(const CatalogTable& table, const Relation& relation);
  /// A commit is in the log a moment before it can be seen. False if it has been dropped.
  Result<bool> AwaitVisible(Oid relation);

  Result<ColumnType> TypeOf(Oid oid, int32_t modifier);
  Result<std::map<SourceName, TableComments>> ReadComments();

 private:
  bool Chooses(const SourceName& table) const;
  Status AddHeirs(std::map<std::string, CatalogTable>& by_name);
  /// Of the first of the table's indexes that meets the condition.
  Result<std::vector<std::string>> IndexedColumns(Oid table, const char* condition);
  Status FindKey(const CatalogTable& table, RowLayout& layout);
  Status FindColumns(const CatalogTable& table, bool has_large_values, RowLayout& layout);

  const DatabaseConfig& config_;
  Connection& connection_;
  std::map<std::pair<Oid, int32_t>, ColumnType> types_;
};

}  // namespace cowl::postgres
