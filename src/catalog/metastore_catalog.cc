#include "catalog/metastore_catalog.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "catalog/definition_json.h"
#include "catalog/foreign_tables.h"
#include "publish/hive/hive_sync.h"

namespace cowl {
namespace {

constexpr const char* kDefinitionKey = "cowl.definition";

// A metastore refuses any other, and a query's file names are looked for here first.
bool IsHiveName(const std::string& name) {
  return !name.empty() && name.size() <= 128 &&
         std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

class MetastoreCatalog : public Catalog {
 public:
  MetastoreCatalog(Metastore metastore, MetastoreOptions options, Context& context)
      : metastore_(std::move(metastore)), options_(std::move(options)), context_(context) {}

  Result<std::vector<std::string>> ListDatabases() override { return metastore_.ListDatabases(); }

  Result<bool> CreateDatabase(const std::string& database) override {
    ARROW_RETURN_NOT_OK(CheckName(database));
    return metastore_.CreateDatabase(
        database, options_.root.empty() ? "" : HiveLocationOf(JoinPath(options_.root, database)));
  }

  Status DropDatabase(const std::string& database) override {
    ARROW_ASSIGN_OR_RAISE(const auto tables, ListTables(database));
    return tables.empty() ? metastore_.DropDatabase(database) : DatabaseNotEmpty(database);
  }

  Result<std::vector<std::string>> ListTables(const std::string& database) override {
    ARROW_RETURN_NOT_OK(FolderOf(database));
    return metastore_.ListTables(database);
  }

  Result<Entry> Get(const std::string& database, const std::string& name) override {
    if (!IsHiveName(database) || !IsHiveName(name)) return Entry();
    ARROW_ASSIGN_OR_RAISE(const auto registered, metastore_.GetTable(database, name));
    if (!registered) return Entry();
    const std::string own = GetFromParts(registered->parameters, kDefinitionKey);
    ARROW_ASSIGN_OR_RAISE(TableDefinition table,
                          own.empty() ? DefinitionOfForeign(*registered)
                                      : At(ParseDefinition(own), "the metastore's ", kDefinitionKey,
                                           " of ", database, ".", name));
    if (own.empty()) options_.mask(table.options);
    // Another engine may have renamed, moved or copied it. The files are then not Cowl's to delete.
    const TableDefinition stored = table;
    table.database = registered->database;
    if (absl::AsciiStrToLower(table.name) != registered->name) table.name = registered->name;
    if (table.connector != "hudi") return table;
    const std::string location = LocationOf(*registered);
    if (!own.empty() &&
        (PathWithin(table.location, location) != "" ||
         (location.starts_with("hdfs:") && AuthorityOf(location) != AuthorityOf(table.location))))
      table.location = location;
    table.managed &= table == stored;
    // An option of a writer that Cowl does not know must not keep the table from being read.
    if (own.empty() && table.form == TableDefinition::kSpark) {
      std::erase_if(table.options, [&](const auto& one) {
        return OptionNamed(one.first)->scope != OptionSpec::kFixed &&
               !ResolveOption(one.first, one.second, kHudiScopes, context_).ok();
      });
    }
    table.location = AddressOf(table.location);
    if (table.form == TableDefinition::kHive)
      ARROW_RETURN_NOT_OK(ReadPartitions(*registered, table));
    return table;
  }

  Status Update(const std::string& database, const std::string& name,
                const std::function<Status(Entry&)>& change) override {
    ARROW_RETURN_NOT_OK(CheckName(name));
    ARROW_ASSIGN_OR_RAISE(const Entry before, Get(database, name));
    Entry entry = before;
    ARROW_RETURN_NOT_OK(change(entry));
    if (entry == before) return Status::OK();
    const bool stays = before && entry && before->form == entry->form;
    if (!entry) return metastore_.DropTable(database, name);
    ARROW_ASSIGN_OR_RAISE(const auto describe, Describer(*entry));
    if (before && !stays) {
      ARROW_ASSIGN_OR_RAISE(const auto old, metastore_.GetTable(database, name));
      if (old && GetFromParts(old->parameters, kDefinitionKey).empty())
        return Status::AlreadyExists(database, ".", name,
                                     " is another engine's table; drop it first");
      ARROW_RETURN_NOT_OK(metastore_.DropTable(database, name));
    }
    HiveTable table{database, absl::AsciiStrToLower(name)};
    describe(table);
    ARROW_ASSIGN_OR_RAISE(const bool is_done, stays
                                                  ? metastore_.AlterTable(database, name, describe)
                                                  : metastore_.CreateTable(table));
    if (!is_done && !stays)
      return Status::AlreadyExists(database, ".", name, " has just been made by another");
    if (entry->form == TableDefinition::kHive)
      return ChangePartitions(table, stays ? *before : TableDefinition(), *entry);
    if (entry->connector == "hudi" && !stays) SyncNew(*entry);
    return Status::OK();
  }

  Result<std::string> LocationFor(const std::string& database, const std::string& name) override {
    ARROW_RETURN_NOT_OK(CheckName(name));
    ARROW_ASSIGN_OR_RAISE(const std::string folder, FolderOf(database));
    return JoinPath(folder, absl::AsciiStrToLower(name));
  }

  bool PlacesFlinksTables() const override { return true; }

  Properties SyncOptionsFor(const TableDefinition& table) const override {
    Properties options = options_.settings;
    options.insert({{option::kSyncUris, metastore_.uris()},
                    {option::kSyncDatabase, table.database},
                    {option::kSyncTable, table.name}});
    if (!options_.conf_folder.empty()) options[option::kSyncConfFolder] = options_.conf_folder;
    return options;
  }

 private:
  static Status CheckName(const std::string& name) {
    return IsHiveName(name) ? Status::OK()
                            : Status::Invalid("a metastore cannot hold the name ", name,
                                              "; use up to 128 letters, digits and underscores");
  }

  Result<std::string> FolderOf(const std::string& database) {
    ARROW_ASSIGN_OR_RAISE(const auto folder, metastore_.DatabaseLocation(database));
    if (!folder) return NoSuchDatabase(database);
    return *folder;
  }

  // One that cannot be reached is still listed, and fails when it is read.
  std::string AddressOf(const std::string& location) const {
    if (IsRemoteUri(location) && !AuthorityOf(location).empty()) return location;
    return Locate(location, context_).ValueOr(Location{.address = location}).address;
  }

  Status ReadPartitions(const HiveTable& registered, TableDefinition& table) {
    ARROW_ASSIGN_OR_RAISE(const HivePartitions partitions, metastore_.GetPartitions(registered));
    for (const auto& [values, location] : partitions) {
      const auto folder = PathWithin(registered.location, location);
      if (folder) {
        table.partitions[*folder] = values;
      } else {
        table.refusal = absl::StrCat("the partition ", location, " is outside the folder of ",
                                     table.name, ", where Hudi cannot read it; drop it in Hive");
      }
    }
    return Status::OK();
  }

  Status ChangePartitions(const HiveTable& table, const TableDefinition& before,
                          const TableDefinition& after) {
    for (const auto& [folder, values] : before.partitions) {
      if (!after.partitions.contains(folder))
        ARROW_RETURN_NOT_OK(metastore_.DropPartition(table, values));
    }
    HivePartitions added;
    for (const auto& [folder, values] : after.partitions) {
      if (!before.partitions.contains(folder)) added[values] = JoinPath(table.location, folder);
    }
    return metastore_.AddPartitions(table, added).status();
  }

  // A Hive table is all in the metastore's own terms, so that Hive can go on changing it.
  Result<std::function<void(HiveTable&)>> HiveDescriber(const TableDefinition& entry) const {
    if (entry.connector != "hudi")
      return Status::Invalid(entry.name, " is not a Hudi table; change it with Hive");
    HiveTable shape;
    for (const ColumnDefinition& column : entry.columns) {
      ARROW_ASSIGN_OR_RAISE(const TypePtr type, options_.type_of(entry, column));
      (std::ranges::count(entry.partition, column.name) > 0 ? shape.partition_keys : shape.columns)
          .push_back({absl::AsciiStrToLower(column.name), HiveTypeName(*type), column.comment});
    }
    return [&entry, shape](HiveTable& table) {
      if (table.location.empty()) {
        table.location = HiveLocationOf(entry.location);
        table.partition_keys = shape.partition_keys;
      }
      table.columns = shape.columns;
      SetHudiFormats(GetOr(entry.options, option::kQueryType) == "snapshot", table);
    };
  }

  Result<std::function<void(HiveTable&)>> Describer(const TableDefinition& entry) const {
    if (entry.form == TableDefinition::kHive) return HiveDescriber(entry);
    std::shared_ptr<const Snapshot> snapshot;
    if (entry.connector == "hudi") {
      ARROW_ASSIGN_OR_RAISE(const auto stored, options_.open(entry));
      ARROW_ASSIGN_OR_RAISE(snapshot, Snapshot::Load(stored->store()));
    }
    ARROW_ASSIGN_OR_RAISE(const std::string text, Catching([&]() -> Result<std::string> {
                            return DefinitionToJson(entry).dump(-1, ' ', /*ensure_ascii=*/true);
                          }));
    return [&entry, snapshot, text](HiveTable& table) {
      SetInParts(table.parameters, kDefinitionKey, text);
      if (!entry.comment.empty()) table.parameters["comment"] = entry.comment;
      if (entry.form == TableDefinition::kView) table.type = "VIRTUAL_VIEW";
      table.view_text = entry.query;
      if (snapshot && !table.parameters.contains("flink.connector"))
        LayOut(*snapshot, table.location.empty() ? HiveView::kSnapshot : ViewOf(table), table);
    };
  }

  // Its folder may have partitions already.
  void SyncNew(const TableDefinition& entry) const {
    const auto stored = options_.open(entry);
    if (stored.ok()) SyncIfOn((*stored)->store());
  }

  Metastore metastore_;
  const MetastoreOptions options_;
  Context& context_;
};

}  // namespace

Result<std::unique_ptr<Catalog>> OpenMetastoreCatalog(MetastoreOptions options, Context& context) {
  Properties settings = options.settings;
  settings.merge(context.remotes.For(""));
  ARROW_ASSIGN_OR_RAISE(const HadoopConfig config, HadoopConfig::Load(settings));
  ARROW_ASSIGN_OR_RAISE(auto connection,
                        MetastoreConnection::Make(options.uris, options.conf_folder, config));
  Metastore metastore(std::move(connection));
  ARROW_RETURN_NOT_OK(metastore.DatabaseLocation(kDefaultDatabase));
  return std::make_unique<MetastoreCatalog>(std::move(metastore), std::move(options), context);
}

}  // namespace cowl
