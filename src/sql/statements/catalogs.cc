// Opening catalogs, and Flink's statements on them.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "catalog/dfs_catalog.h"
#include "catalog/lake_catalog.h"
#include "catalog/metastore_catalog.h"
#include "sql/dialect/diagnostics.h"
#include "sql/dialect/script_reader.h"
#include "sql/dialect/types.h"
#include "sql/statements/relations.h"
#include "sql/statements/settings.h"
#include "sql/statements/statements.h"
#include "storage/location.h"

namespace cowl {
namespace {

Result<std::unique_ptr<Catalog>> OpenMetastore(Workspace& workspace, const std::string& name,
                                               MetastoreOptions options) {
  options.type_of = DeclaredType;
  options.mask = [](Properties& given) {
    for (auto& [key, value] : given) value = MentionsSecret(key) ? kMaskedSecret : value;
  };
  options.open = [&workspace, name](TableDefinition table) -> Result<std::shared_ptr<Table>> {
    table.catalog = name;
    ARROW_ASSIGN_OR_RAISE(const HudiOptions hudi, HudiOptions::Of(workspace, table));
    return Table::Open(table.location, hudi.table);
  };
  return OpenMetastoreCatalog(std::move(options), workspace.context());
}

// Under lower-case keys, with dots for dashes, as Flink's and Hudi's catalogs differ in that.
class CatalogOptions {
 public:
  explicit CatalogOptions(const OptionList& options) {
    for (const auto& [key, value] : options.values)
      left_[absl::AsciiStrToLower(key)] = GetOr(options.secrets, key, value);
  }

  std::string Take(std::string key) {
    std::string value;
    for (int spelling = 0; spelling < 2; ++spelling) {
      if (const auto found = left_.extract(key)) value = found.mapped();
      std::ranges::replace(key, '-', '.');
    }
    return value;
  }

  /// What is left must all be Hadoop's or Hive's.
  Result<Properties> TakeRest() const {
    Properties remote = RemoteOptionsOf(left_);
    for (const auto& [key, value] : left_) {
      if (!remote.contains(key))
        return Status::Invalid("the catalog option ", key,
                               " is not supported; docs/hive.md lists them");
    }
    return remote;
  }

 private:
  Properties left_;
};

Result<AttachedCatalog> MakeCatalog(Workspace& workspace, const CatalogCommand& command) {
  CatalogOptions given(command.options);
  const std::string type = absl::AsciiStrToLower(given.Take("type"));
  if (type != "hive" && type != "hudi" && type != "generic_in_memory")
    return Status::Invalid("a catalog's 'type' is hive, hudi or generic_in_memory");
  const std::string mode = type == "hudi" ? absl::AsciiStrToLower(given.Take("mode")) : "hms";
  if (!mode.empty() && mode != "dfs" && mode != "hms")
    return Status::Invalid("a hudi catalog's 'mode' is dfs or hms");
  AttachedCatalog made;
  if (const std::string database = given.Take("default-database"); !database.empty())
    made.usual_database = absl::AsciiStrToLower(database);
  for (const char* key : {"hive-version", "property-version"}) given.Take(key);
  made.is_external = absl::EqualsIgnoreCase(given.Take("table.external"), "true");
  if (!given.Take("hadoop-conf-dir").empty())
    workspace.context().Notice(
        "the option hadoop-conf-dir has no effect in Cowl; set HADOOP_CONF_DIR");
  MetastoreOptions options{.uris = given.Take("uri"),
                           .conf_folder = given.Take("hive-conf-dir"),
                           .root = given.Take("catalog.path")};
  ARROW_ASSIGN_OR_RAISE(options.settings, given.TakeRest());
  if (mode != "hms") {
    if (options.root.empty())
      return Status::Invalid("a hudi catalog in dfs mode needs 'catalog.path'");
    const TableOptions reaching{.properties = {options.settings.begin(), options.settings.end()},
                                .runtime = workspace.engine->runtime()};
    ARROW_ASSIGN_OR_RAISE(made.catalog, OpenDfsCatalog(options.root, reaching, TypeName));
    ARROW_RETURN_NOT_OK(made.catalog->CreateDatabase(made.usual_database));
    return made;
  }
  if (!options.root.empty()) {
    ARROW_ASSIGN_OR_RAISE(const Location root, Locate(options.root, workspace.context()));
    options.root = root.path;
  }
  ARROW_ASSIGN_OR_RAISE(made.catalog,
                        type == "generic_in_memory"
                            ? MakeMemoryCatalog()
                            : OpenMetastore(workspace, command.name, std::move(options)));
  ARROW_RETURN_NOT_OK(type == "hive" ? made.catalog->ListTables(made.usual_database).status()
                                     : made.catalog->CreateDatabase(made.usual_database).status());
  return made;
}

}  // namespace

Result<std::unique_ptr<Catalog>> OpenCatalog(Workspace& workspace, const std::string& address) {
  if (address.empty()) return MakeMemoryCatalog();
  if (absl::StartsWithIgnoreCase(address, "thrift:"))
    return OpenMetastore(workspace, kDefaultCatalog, {.uris = address});
  ARROW_ASSIGN_OR_RAISE(const bool is_lake, HasMirror(address, workspace.context()));
  if (!is_lake) return OpenLocalCatalog(address, workspace.context());
  ARROW_ASSIGN_OR_RAISE(auto others, IsRemoteUri(address)
                                         ? MakeMemoryCatalog()
                                         : OpenLocalCatalog(address, workspace.context()));
  return OpenLakeCatalog(address, workspace.engine->runtime(), std::move(others), TypeName);
}

Status RunCatalogCommand(Workspace& workspace, const CatalogCommand& command) {
  const auto found = workspace.catalogs.find(command.name);
  if (command.action == CatalogCommand::kCreate) {
    if (found != workspace.catalogs.end())
      return command.is_lenient
                 ? Status::OK()
                 : Status::AlreadyExists("the catalog ", command.name, " already exists");
    ARROW_ASSIGN_OR_RAISE(AttachedCatalog made, MakeCatalog(workspace, command));
    workspace.catalogs[command.name] = std::move(made);
    ApplyToReading(command, workspace.reading);
    return Status::OK();
  }
  if (found == workspace.catalogs.end())
    return command.is_lenient ? Status::OK() : workspace.CatalogNamed(command.name).status();
  if (command.action == CatalogCommand::kUse) {
    workspace.current = {command.name, found->second.usual_database};
    ApplyToReading(command, workspace.reading);
    return Status::OK();
  }
  if (command.name == workspace.current.catalog || command.name == kDefaultCatalog)
    return Status::Invalid("the catalog ", command.name, " is in use, and cannot be dropped");
  workspace.catalogs.erase(found);
  ApplyToReading(command, workspace.reading);
  return Status::OK();
}

}  // namespace cowl
