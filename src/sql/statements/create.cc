#include <filesystem>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/type.h>

#include "base/columns.h"
#include "format/meta_columns.h"
#include "sql/dialect/diagnostics.h"
#include "sql/dialect/types.h"
#include "sql/statements/connectors.h"
#include "sql/statements/hudi_tables.h"
#include "sql/statements/relations.h"
#include "sql/statements/settings.h"
#include "sql/statements/statements.h"
#include "storage/location.h"
#include "table/snapshot.h"
#include "write/table_types.h"

namespace cowl {
namespace {

using Form = TableDefinition::Form;

Status TakeFromLike(Workspace& workspace, const CreateTable& create, TableDefinition& table) {
  ARROW_ASSIGN_OR_RAISE(const TableDefinition other, workspace.Get(*create.like));
  if (other.form == Form::kView || other.form == Form::kHive) {
    return AtPlace(Status::NotImplemented("LIKE a view or a Hive table is not supported"),
                   create.like->place);
  }
  const auto takes = [&](const char* part) {
    return std::ranges::count(create.excluded, part) == 0;
  };
  std::vector<ColumnDefinition> columns = other.columns;
  std::erase_if(columns, [&](const ColumnDefinition& column) {
    return (!column.expression.empty() && !takes("GENERATED")) ||
           (!column.metadata_key.empty() && !takes("METADATA"));
  });
  table.columns.insert(table.columns.begin(), columns.begin(), columns.end());
  if (table.key.empty() && takes("CONSTRAINTS")) table.key = other.key;
  if (table.partition.empty() && takes("PARTITIONS")) table.partition = other.partition;
  if (table.watermark.empty() && takes("WATERMARKS")) table.watermark = other.watermark;
  if (table.connector.empty()) table.form = other.form;
  if (takes("OPTIONS") && (table.connector.empty() || table.connector == other.connector)) {
    table.connector = other.connector;
    table.options = other.options;
    // Flink's copy shares the path, and Spark's is a new table.
    if (table.location.empty() && table.form == Form::kFlink) table.location = other.location;
  }
  return table.connector.empty() ? Status::Invalid("the table needs a 'connector' option")
                                 : Status::OK();
}

Status TakeFromQuery(Workspace& workspace, const Sql& query, TableDefinition& table) {
  if (!table.columns.empty())
    return Status::Invalid(
        "CREATE TABLE ... AS takes its columns from the query; leave the list out");
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr given, workspace.SchemaOf(query));
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr schema, ToTableSchema(*given, /*all_nullable=*/true));
  for (const FieldPtr& field : schema->fields()) {
    // Hudi before 1.2 reads only instants.
    const bool is_time = field->type()->id() == arrow::Type::TIMESTAMP;
    table.columns.push_back({field->name(), is_time ? "TIMESTAMP" : TypeName(*field->type())});
  }
  return Status::OK();
}

// Gives the key and partition columns the spelling of their declarations.
Status CheckColumns(TableDefinition& table) {
  std::map<std::string, const ColumnDefinition*> by_name;
  for (const ColumnDefinition& column : table.columns) {
    if (!by_name.emplace(absl::AsciiStrToLower(column.name), &column).second) {
      return Status::Invalid("two columns are named `", column.name,
                             "`, letter case aside; rename one");
    }
  }
  for (auto* names : {&table.key, &table.partition}) {
    for (std::string& name : *names) {
      const auto found = by_name.find(absl::AsciiStrToLower(name));
      if (table.columns.empty()) break;
      if (found == by_name.end() || !found->second->is_physical()) {
        return Status::Invalid("the ", names == &table.key ? "key" : "partition", " column `", name,
                               "` is not among the stored columns");
      }
      name = found->second->name;
    }
  }
  for (ColumnDefinition& column : table.columns) {
    if (std::ranges::count(table.key, column.name) > 0) column.nullable = false;
  }
  // Spark and Hive put the partition columns last.
  if (table.form == Form::kFlink) return Status::OK();
  std::ranges::stable_sort(table.columns, {}, [&](const ColumnDefinition& column) {
    const auto found = std::ranges::find(table.partition, column.name);
    return found == table.partition.end() ? -1 : found - table.partition.begin();
  });
  return Status::OK();
}

Status ChooseLocation(Workspace& workspace, Catalog& catalog, TableDefinition& table) {
  const bool is_sparks_files = table.connector == "filesystem" && table.form == Form::kSpark;
  if (table.location.empty() && (table.connector == "hudi" || is_sparks_files)) {
    const bool is_placed =
        table.form == Form::kSpark || (table.form == Form::kFlink && catalog.PlacesFlinksTables());
    if (!is_placed)
      return Status::Invalid("the table ", table.name, " needs a LOCATION or a 'path' option");
    table.managed = true;
    ARROW_ASSIGN_OR_RAISE(table.location, catalog.LocationFor(table.database, table.name));
    if (table.location.empty()) {
      table.location = absl::StrCat(
          GetOr(workspace.settings, option::kWarehouse, "spark-warehouse"), "/",
          table.database == kDefaultDatabase ? "" : FolderNameOf(table.database) + ".db/",
          FolderNameOf(table.name));
    }
  }
  if (table.location.empty()) return Status::OK();
  const bool is_followed = table.options.contains(option::kMonitorInterval);
  if (table.connector != "hudi" && !is_followed)
    return LocalPathOf(table.location).Value(&table.location);
  ARROW_ASSIGN_OR_RAISE(const Location location, Locate(table.location, workspace.context(),
                                                        RemoteOptionsOf(workspace, table)));
  table.location = location.address;
  return Status::OK();
}

// A metastore's warehouse is shared, so files that are found there are not the name's to delete.
Result<bool> MayOwnFiles(Workspace& workspace, const TableDefinition& table,
                         const Catalog::Entry& old) {
  if (table.connector != "hudi") {
    std::error_code absent;
    if (old || std::filesystem::is_empty(table.location, absent) || absent) return true;
    return Status::AlreadyExists("the folder ", table.location, " of the table ", table.name,
                                 " already has files; delete it, or give it as the LOCATION");
  }
  const AttachedCatalog& attached = workspace.catalogs.at(table.catalog);
  if (attached.catalog->SyncOptionsFor(table).empty()) return true;
  if (old) return old->managed;
  ShareRemoteOptions(workspace, table);
  ARROW_ASSIGN_OR_RAISE(const bool exists,
                        Table::Exists(table.location, {.runtime = workspace.engine->runtime()}));
  return !exists && !attached.is_external;
}

Result<TableDefinition> Define(Workspace& workspace, const CreateTable& create) {
  TableDefinition table = create.definition;
  const DatabaseName in = workspace.DatabaseOf(create.name);
  table.catalog = in.catalog;
  table.database = in.database;
  table.name = create.name.table;
  ARROW_ASSIGN_OR_RAISE(Catalog * catalog, workspace.CatalogNamed(in.catalog));
  ARROW_RETURN_NOT_OK(catalog->ListTables(in.database));
  if (table.form == Form::kView) return table;
  if (create.like) ARROW_RETURN_NOT_OK(TakeFromLike(workspace, create, table));
  if (create.query) ARROW_RETURN_NOT_OK(TakeFromQuery(workspace, *create.query, table));
  ARROW_RETURN_NOT_OK(OverrideOptions(table, create.options.values, workspace.context()));
  ARROW_RETURN_NOT_OK(CheckColumns(table));
  ARROW_RETURN_NOT_OK(ChooseLocation(workspace, *catalog, table));
  if (!create.temporary) ARROW_RETURN_NOT_OK(catalog->CheckCanHold(table));
  return table;
}

// A metastore spells a Hive table's types in its own way.
bool IsSameType(const TableDefinition& table, const ColumnDefinition& a,
                const ColumnDefinition& b) {
  return DeclaredType(table, a)
      .ValueOr(arrow::null())
      ->Equals(DeclaredType(table, b).ValueOr(arrow::null()));
}

// Whether an earlier run of the same statement made it, whatever has been added since.
bool IsSame(const TableDefinition& old, const TableDefinition& table) {
  return old.form == table.form && old.connector == table.connector &&
         old.location == table.location && old.sql == table.sql && old.key == table.key &&
         (table.partition.empty() || old.partition == table.partition) &&
         (table.form == Form::kFlink ? old == table
                                     : std::ranges::includes(old.options, table.options)) &&
         std::ranges::all_of(table.columns, [&](const auto& column) {
           return std::ranges::any_of(old.columns, [&](const ColumnDefinition& other) {
             return other == column ||
                    (table.form == Form::kHive && absl::EqualsIgnoreCase(other.name, column.name) &&
                     IsSameType(table, other, column));
           });
         });
}

enum class Naming { kRegister, kKeepOld, kHideOld };

// Flink's scripts declare their tables on every run, and apart from Hive's.
Result<Naming> ChooseNaming(Workspace& workspace, const CreateTable& create,
                            const TableDefinition& table, const Catalog::Entry& old) {
  if (!old || (create.or_replace && old->form == Form::kView && table.form == Form::kView))
    return Naming::kRegister;
  if (create.if_not_exists) return Naming::kKeepOld;
  const bool is_earlier_runs = !workspace.created.contains(workspace.KeyOf(create.name));
  if (is_earlier_runs && (IsSame(*old, table) || IsSame(*old, workspace.Respelled(table))) &&
      (!create.query || table.form == Form::kView))
    return Naming::kKeepOld;
  if (table.form == Form::kFlink && (is_earlier_runs || old->form == Form::kHive))
    return Naming::kHideOld;
  if (table.form == Form::kHive && old->form == Form::kFlink) return Naming::kRegister;
  return AtPlace(Status::AlreadyExists(create.name.ToString(),
                                       " already exists; drop it, or add IF NOT EXISTS"),
                 create.name.place);
}

// A temporary name that is given no database belongs to none.
Workspace::Key OwnKeyOf(const Workspace& workspace, const CreateTable& create) {
  Workspace::Key key = workspace.KeyOf(create.name);
  if (create.temporary && create.name.database.empty()) key.first = {};
  return key;
}

Status Register(Workspace& workspace, const CreateTable& create, const TableDefinition& table) {
  const Workspace::Key key = workspace.KeyOf(create.name);
  if (create.temporary) {
    workspace.local[OwnKeyOf(workspace, create)] = table;
    return Status::OK();
  }
  Naming naming = Naming::kRegister;
  ARROW_RETURN_NOT_OK(workspace.UpdateStored(create.name, [&](Catalog::Entry& entry) {
    ARROW_ASSIGN_OR_RAISE(naming, ChooseNaming(workspace, create, table, entry));
    if (naming != Naming::kRegister) return Status::OK();
    if (entry && table.form != Form::kView)
      workspace.context().Notice(table.name +
                                 " now names the Hive table, and no longer the Flink one");
    entry = table;
    return Status::OK();
  }));
  workspace.created.insert(key);
  workspace.local.erase(key);
  if (naming != Naming::kHideOld) return Status::OK();
  workspace.context().Notice("the catalog has another " + table.name +
                             ", which this one hides until the command ends");
  workspace.local[key] = table;
  return Status::OK();
}

// Binds what a query of it would, so that a wrong name shows now.
Status CheckQueries(Workspace& workspace, const CreateTable& create, const TableDefinition& table) {
  if (table.form == Form::kView) {
    // With the old view hidden, one that would come to contain itself is refused.
    const auto kept = workspace.local;
    const Workspace::Key key = workspace.KeyOf(create.name);
    workspace.local.erase({{}, key.second});
    workspace.local[key] = {.name = table.name, .form = Form::kView};
    const DatabaseName current = std::exchange(workspace.current, DatabaseName::Of(table));
    const Status status = workspace.SchemaOf(*create.query).status();
    workspace.current = current;
    workspace.local = kept;
    return status;
  }
  std::vector<std::string> inputs = {"1"};
  std::vector<std::string> computed;
  for (const ColumnDefinition& column : table.columns) {
    if (!column.sql.empty()) {
      computed.push_back(absl::StrCat("(", column.sql, ") AS ", SqlIdentifier(column.name)));
      continue;
    }
    ARROW_ASSIGN_OR_RAISE(const TypePtr type, DeclaredType(table, column));
    inputs.push_back(
        absl::StrCat("NULL::", DuckDbTypeName(*type), " AS ", SqlIdentifier(column.name)));
  }
  if (computed.empty()) return Status::OK();
  return workspace
      .SchemaOf(absl::StrCat("SELECT ", absl::StrJoin(computed, ", "), " FROM (SELECT ",
                             absl::StrJoin(inputs, ", "), ")"))
      .status();
}

}  // namespace

Status CheckCreate(const CreateTable& create, Context& context) {
  const std::string& connector = create.definition.connector;
  if (create.or_replace && !create.temporary && create.definition.form != Form::kView) {
    return Status::NotImplemented(
        "CREATE OR REPLACE TABLE is not supported; use INSERT OVERWRITE, or drop the table");
  }
  if (connector.empty()) return Status::OK();
  constexpr std::array kConnectors = {"hudi",         "kafka",      "upsert-kafka", "mysql-cdc",
                                      "postgres-cdc", "filesystem", "datagen",      "jdbc",
                                      "print",        "blackhole"};
  if (std::ranges::count(kConnectors, connector) == 0) {
    return Status::NotImplemented("the connector ", connector, " is not supported; there are ",
                                  absl::StrJoin(kConnectors, ", "));
  }
  return ResolveFor(connector, create.options, context).status();
}

Status RunCreate(Workspace& workspace, const CreateTable& create) {
  ARROW_ASSIGN_OR_RAISE(const auto scratch, workspace.ScratchTables());
  const Workspace::Key key = workspace.KeyOf(create.name);
  const bool is_own =
      workspace.local.contains(OwnKeyOf(workspace, create)) || scratch.contains(key.second);
  ARROW_ASSIGN_OR_RAISE(const Catalog::Entry old,
                        create.temporary ? Catalog::Entry() : workspace.FindStored(create.name));
  if (create.if_not_exists && (is_own || old)) return Status::OK();
  if (is_own && (!create.or_replace || scratch.contains(key.second))) {
    return AtPlace(Status::AlreadyExists(create.name.ToString(),
                                         " already exists; drop it, or add IF NOT EXISTS"),
                   create.name.place);
  }
  ARROW_ASSIGN_OR_RAISE(TableDefinition table, Define(workspace, create));
  if (table.managed) ARROW_RETURN_NOT_OK(MayOwnFiles(workspace, table, old).Value(&table.managed));
  ARROW_RETURN_NOT_OK(ChooseNaming(workspace, create, table, old));
  ARROW_RETURN_NOT_OK(CheckQueries(workspace, create, table));
  const auto finish = [&] {
    if (create.query && table.form != Form::kView) {
      ARROW_ASSIGN_OR_RAISE(const SchemaPtr given, workspace.SchemaOf(create.query->text));
      Insert insert{.columns = given->field_names(), .query = *create.query};
      std::erase_if(insert.columns, IsMetaColumn);
      ARROW_RETURN_NOT_OK(RunInsert(workspace, table, insert, /*explains=*/false));
    }
    return Register(workspace, create, table);
  };
  if (table.connector == "hudi")
    return WithHudiTable(workspace, table, /*must_be_new=*/create.query.has_value(), finish);
  if (table.form != Form::kView) ARROW_RETURN_NOT_OK(CheckConnector(workspace, table));
  // An empty folder reads as no rows, and a missing one is an error that names it.
  std::error_code ignored;
  if (table.managed) std::filesystem::create_directories(table.location, ignored);
  return finish();
}

}  // namespace cowl
