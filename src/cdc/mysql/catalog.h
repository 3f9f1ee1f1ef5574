#pragma once

#include "cdc/database.h"
#include "cdc/mysql/server.h"

namespace cowl::mysql {

/// What a server says of its tables at present. For one thread.
class Catalog {
 public:
  explicit Catalog(Server& server) : server_(server) {}

  /// A fingerprint has the time at which its table was made, which tells it from a table that has
  /// taken its place without the binlog knowing.
  Result<Listing> ListTables();
  static UnloggedChange Compare(const Json& earlier, const Json& later);
  /// Waits until a table that is made from now on would have a later time than those.
  Status AwaitLaterSecond(const TableDescriptions& tables);

  /// The description's definition has, as `parents`, those of its cascades' parents.
  Result<TableDescription> Describe(const TableName& name);
  Result<std::map<SourceName, TableComments>> ReadComments();

 private:
  /// Runs a query, which ends in a WHERE, for each database of the last listing. Its first columns
  /// must be those of a table's name, and only the listed tables' rows are visited.
  Status VisitRows(
      const std::string& query,
      const std::function<void(const TableName&, const std::vector<std::string>&)>& visit);
  /// Null if the user may not see the table.
  Result<const TableDefinition*> DefineParent(const TableName& name);
  Result<ForeignKeys> FindCascades(const TableName& name, const TableDefinition& table);
  Status FindCollations(ForeignKey& key, const TableDefinition& child);

  Server& server_;
  std::set<TableName> listed_;
  /// The parents that have been defined since the last listing.
  std::map<TableName, std::optional<TableDefinition>> parents_;
};

}  // namespace cowl::mysql
