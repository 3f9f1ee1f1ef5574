#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/context.h"
#include "format/properties.h"

namespace cowl {

constexpr const char* kDefaultCatalog = "default_catalog";
constexpr const char* kDefaultDatabase = "default";

struct ColumnDefinition {
  std::string name;
  /// As SQL spells it. Empty for a computed column.
  std::string type;
  bool nullable = true;
  std::string comment;
  /// For a computed column: as the user wrote it, and as DuckDB reads it.
  std::string expression;
  std::string sql;
  /// For a column that the connector supplies.
  std::string metadata_key;

  bool is_physical() const { return expression.empty() && metadata_key.empty(); }
  bool operator==(const ColumnDefinition&) const = default;
};

/// What a name stands for. It holds no secret.
struct TableDefinition {
  /// The kind of statement that made it, which decides its defaults and the columns it shows.
  enum Form { kFlink, kSpark, kHive, kView };

  std::string database;
  std::string name;
  Form form = kFlink;
  /// `hudi`, `kafka`, `upsert-kafka`, `filesystem`, `datagen`, `print` or `blackhole`.
  std::string connector;
  /// Absolute.
  std::string location;
  /// The catalog chose the location, and dropping the table deletes it.
  bool managed = false;
  std::vector<ColumnDefinition> columns;
  std::vector<std::string> key;
  std::vector<std::string> partition;
  /// Under the keys that the user gave.
  Properties options;
  std::string comment;
  std::string watermark;
  /// For a view: as the user wrote it, and as DuckDB reads it.
  std::string query;
  std::string sql;
  /// For Spark's view: where its bare names are looked for, if not beside it. It is not stored.
  std::string query_database;
  /// For a Hive table: the values of its partition columns, by folder relative to the location.
  std::map<std::string, std::vector<std::string>> partitions;
  /// The session's name for its catalog, which is not stored.
  std::string catalog;
  /// These are set by the catalog, and not stored: the instant at which a statement reads the
  /// table, what it is then told, and why it may not read it.
  std::string as_of;
  std::string warning;
  std::string refusal;
  /// It is a lake's, and so in no engine's dialect.
  bool is_mirrored = false;

  bool operator==(const TableDefinition&) const = default;
};

/// Names of databases and tables, which match in any letter case. `default` always exists.
class Catalog {
 public:
  using Entry = std::optional<TableDefinition>;

  virtual ~Catalog() = default;

  /// Until the next call, its tables are seen at one moment, if it can arrange that.
  virtual void BeginStatement() {}

  /// In lower case, sorted.
  virtual Result<std::vector<std::string>> ListDatabases() = 0;
  /// False if it was there already.
  virtual Result<bool> CreateDatabase(const std::string& database) = 0;
  /// Refuses one that has tables.
  virtual Status DropDatabase(const std::string& database) = 0;

  /// In lower case, sorted.
  virtual Result<std::vector<std::string>> ListTables(const std::string& database) = 0;
  virtual Result<Entry> Get(const std::string& database, const std::string& name) = 0;
  /// Creates, alters or drops a table, by what `change` does to its entry. In a folder, no other
  /// process changes the entry meanwhile. If `change` fails, the entry stays as it was.
  virtual Status Update(const std::string& database, const std::string& name,
                        const std::function<Status(Entry&)>& change) = 0;

  /// The folder for a table that names none, or empty if the catalog has no place for tables.
  virtual Result<std::string> LocationFor(const std::string& database, const std::string& name) = 0;

  /// Whether a table in Flink's form may leave its path to the catalog.
  virtual bool PlacesFlinksTables() const { return false; }
  /// Refuses, before anything is made, a definition that Update would.
  virtual Status CheckCanHold(const TableDefinition& /*table*/) { return Status::OK(); }

  /// The options under which a table's writers keep its entry up to date. Empty if they need not.
  virtual Properties SyncOptionsFor(const TableDefinition& /*table*/) const { return {}; }
};

/// Lasts as long as the object.
std::unique_ptr<Catalog> MakeMemoryCatalog();

/// A local folder of JSON files, which is made when first changed.
Result<std::unique_ptr<Catalog>> OpenLocalCatalog(const std::string& folder, Context& context);

Status NoSuchDatabase(const std::string& database);
Status DatabaseNotEmpty(const std::string& database);

/// One path segment for a name, whatever it holds.
std::string FolderNameOf(const std::string& name);

}  // namespace cowl
