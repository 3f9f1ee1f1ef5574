// DROP, and databases.
#include "services/recovery.h"
#include "sql/dialect/diagnostics.h"
#include "sql/statements/settings.h"
#include "sql/statements/statements.h"
#include "storage/location.h"

namespace cowl {
namespace {

// The properties go first, so that no reader sees a table that is half gone.
Status DeleteHudiTable(Workspace& workspace, const TableDefinition& definition, bool only_checks) {
  ShareRemoteOptions(workspace, definition);
  const TableOptions options{.runtime = workspace.engine->runtime()};
  ARROW_ASSIGN_OR_RAISE(const bool exists, Table::Exists(definition.location, options));
  if (!exists) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const auto table, Table::Open(definition.location, options));
  const TableStore& store = *table->store();
  {
    ARROW_ASSIGN_OR_RAISE(const LockedTable locked, LockedTable::Acquire(table->store()));
    ARROW_RETURN_NOT_OK(CheckNoLiveWriter(*locked.snapshot()));
    if (only_checks) return Status::OK();
    ARROW_RETURN_NOT_OK(store.storage().Delete(store.PathOf(kPropertiesFile)));
  }
  return store.storage().DeleteTree(store.path());
}

}  // namespace

Status RunDrop(Workspace& workspace, const DropTable& drop) {
  ARROW_ASSIGN_OR_RAISE(const Catalog::Entry found, workspace.Find(drop.name));
  if (!found && drop.if_exists) return Status::OK();
  Catalog::Entry left_behind;
  ARROW_RETURN_NOT_OK(workspace.Update(drop.name, [&](Catalog::Entry& table) {
    if (!table) return drop.if_exists ? Status::OK() : NoSuchTable(drop.name);
    if (drop.is_view && table->form != TableDefinition::kView &&
        table->form != TableDefinition::kSpark) {
      return AtPlace(Status::Invalid(table->name, " is a table; use DROP TABLE"), drop.name.place);
    }
    if (table->connector == "hive")
      return Status::Invalid(table->name, " is not a Hudi table; drop it with Hive");
    if (drop.is_view && table->managed)
      return Status::Invalid(table->name, " is a table; use DROP TABLE");
    const bool deletes = table->managed || (drop.purge && table->form == TableDefinition::kSpark);
    if (deletes && table->connector == "hudi") {
      // A metastore may refuse, and the files must then still be there.
      ARROW_ASSIGN_OR_RAISE(const Catalog* catalog, workspace.CatalogNamed(table->catalog));
      if (!catalog->SyncOptionsFor(*table).empty()) left_behind = table;
      ARROW_RETURN_NOT_OK(DeleteHudiTable(workspace, *table, left_behind.has_value()));
    }
    if (table->managed && table->connector != "hudi") {
      ARROW_ASSIGN_OR_RAISE(const Location folder,
                            Locate("file://" + table->location, workspace.context()));
      ARROW_RETURN_NOT_OK(folder.storage->DeleteTree(folder.path));
    }
    if (drop.purge && !deletes)
      workspace.context().Notice("the files of " + table->name +
                                 " are kept, as it is not USING hudi");
    table.reset();
    return Status::OK();
  }));
  workspace.created.erase(workspace.KeyOf(drop.name));
  return left_behind ? DeleteHudiTable(workspace, *left_behind, /*only_checks=*/false)
                     : Status::OK();
}

Status RunDatabaseCommand(Workspace& workspace, const DatabaseCommand& command) {
  const DatabaseName in = workspace.DatabaseOf(command.name);
  const std::string& database = in.database;
  ARROW_ASSIGN_OR_RAISE(Catalog * catalog, workspace.CatalogNamed(in.catalog));
  if (command.action == DatabaseCommand::kCreate) {
    ARROW_ASSIGN_OR_RAISE(const bool is_new, catalog->CreateDatabase(database));
    // One that an earlier run made is no obstacle to running the script again.
    if (workspace.created.insert({in, ""}).second || is_new || command.is_lenient)
      return Status::OK();
    return Status::AlreadyExists("the database ", database, " already exists");
  }
  ARROW_ASSIGN_OR_RAISE(const auto databases, catalog->ListDatabases());
  if (std::ranges::count(databases, database) == 0)
    return command.is_lenient ? Status::OK() : NoSuchDatabase(database);
  if (command.action == DatabaseCommand::kUse) {
    workspace.current = in;
    return Status::OK();
  }
  if (database == kDefaultDatabase)
    return Status::Invalid("the database default cannot be dropped");
  ARROW_ASSIGN_OR_RAISE(const auto tables, catalog->ListTables(database));
  if (!tables.empty() && !command.cascade) return DatabaseNotEmpty(database);
  std::erase_if(workspace.local, [&](const auto& entry) { return entry.first.first == in; });
  for (const std::string& table : tables)
    ARROW_RETURN_NOT_OK(RunDrop(workspace, {.name = in.Holding(table), .if_exists = true}));
  ARROW_RETURN_NOT_OK(catalog->DropDatabase(database));
  if (workspace.current == in) workspace.current.database = kDefaultDatabase;
  return Status::OK();
}

}  // namespace cowl
