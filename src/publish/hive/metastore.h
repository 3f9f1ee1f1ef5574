#pragma once

#include <map>

#include "publish/hive/metastore_connection.h"

namespace cowl {

struct HiveColumn {
  std::string name;
  std::string type;
  std::string comment;

  bool operator==(const HiveColumn&) const = default;
};

/// The parts of a metastore's table that Cowl reads or sets.
struct HiveTable {
  std::string database;
  std::string name;
  std::string type = "EXTERNAL_TABLE";
  std::string location;
  std::string input_format;
  std::string output_format;
  std::string serde;
  std::vector<HiveColumn> columns;
  std::vector<HiveColumn> partition_keys;
  Properties parameters;
  Properties serde_parameters;
  std::string view_text;

  bool operator==(const HiveTable&) const = default;
};

/// Locations by partition values.
using HivePartitions = std::map<std::vector<std::string>, std::string>;

/// A Hive Metastore of version 2, 3 or 4. It is never asked to delete a file. Names come back in
/// lower case. For one thread at a time.
class Metastore {
 public:
  explicit Metastore(MetastoreConnection connection) : connection_(std::move(connection)) {}

  const std::string& uris() const { return connection_.uris(); }

  /// Sorted.
  Result<std::vector<std::string>> ListDatabases();
  /// Unset if there is no such database.
  Result<std::optional<std::string>> DatabaseLocation(const std::string& database);
  /// These two give false if it was there already. With no location, the metastore chooses one.
  Result<bool> CreateDatabase(const std::string& database, const std::string& location = {});
  Result<bool> CreateTable(const HiveTable& table);
  Status DropDatabase(const std::string& database);

  /// Sorted.
  Result<std::vector<std::string>> ListTables(const std::string& database);
  Result<std::optional<HiveTable>> GetTable(const std::string& database, const std::string& name);
  /// Applies `change` to the table as it is now, and keeps all else that is known of it. New
  /// columns reach its partitions too. Returns whether there was any change.
  Result<bool> AlterTable(const std::string& database, const std::string& name,
                          const std::function<void(HiveTable&)>& change);
  Status DropTable(const std::string& database, const std::string& name);

  Result<HivePartitions> GetPartitions(const HiveTable& table);
  /// Leaves those that are there as they are. Returns the others.
  Result<HivePartitions> AddPartitions(const HiveTable& table, const HivePartitions& partitions);
  /// False if there was none.
  Result<bool> DropPartition(const HiveTable& table, const std::vector<std::string>& values);

 private:
  Result<ThriftValue> Ask(const std::string& method, const ThriftValue& arguments);
  Result<std::vector<std::string>> AskNames(const std::string& method,
                                            const ThriftValue& arguments);
  Result<std::optional<ThriftValue>> FetchTable(const std::string& database,
                                                const std::string& name);

  MetastoreConnection connection_;
};

}  // namespace cowl
