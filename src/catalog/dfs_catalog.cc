#include "catalog/dfs_catalog.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <arrow/type.h>

#include "catalog/definition_json.h"
#include "table/table_store.h"

namespace cowl {
namespace {

// Flink keeps a table's options in this file, and with them these parts of its definition.
constexpr const char* kOptionsFile = ".hoodie/table_option.properties";
constexpr const char* kKeyName = "pk.constraint.name";
constexpr const char* kKeyColumns = "pk.columns";
constexpr const char* kPartitionColumns = "partition.columns";
constexpr const char* kTableComment = "comment";
constexpr const char* kOwnDefinition = "cowl.definition";
// An object store has no empty folders.
constexpr const char* kDatabaseMark = ".database";

class DfsCatalog : public Catalog {
 public:
  DfsCatalog(std::shared_ptr<TableStore> root, TableOptions options,
             std::function<std::string(const arrow::DataType&)> type_name)
      : root_(std::move(root)), options_(std::move(options)), type_name_(std::move(type_name)) {}

  Result<std::vector<std::string>> ListDatabases() override {
    ARROW_ASSIGN_OR_RAISE(Properties folders, FoldersIn(""));
    folders.emplace(kDefaultDatabase, kDefaultDatabase);
    const auto names = std::views::keys(folders);
    return std::vector(names.begin(), names.end());
  }

  Result<bool> CreateDatabase(const std::string& database) override {
    ARROW_ASSIGN_OR_RAISE(const Properties folders, FoldersIn(""));
    if (folders.contains(database)) return false;
    ARROW_ASSIGN_OR_RAISE(const std::string folder, FolderOf("", database));
    return storage().CreateIfAbsent(root_->PathOf(JoinPath(folder, kDatabaseMark)), "");
  }

  Status DropDatabase(const std::string& database) override {
    ARROW_ASSIGN_OR_RAISE(const std::string folder, FolderOf("", database));
    ARROW_ASSIGN_OR_RAISE(const Properties folders, FoldersIn(folder));
    if (!folders.empty()) return DatabaseNotEmpty(database);
    ARROW_RETURN_NOT_OK(storage().Delete(root_->PathOf(JoinPath(folder, kDatabaseMark))));
    return storage().DeleteIfEmpty(root_->PathOf(folder));
  }

  Result<std::vector<std::string>> ListTables(const std::string& database) override {
    ARROW_ASSIGN_OR_RAISE(const Properties databases, FoldersIn(""));
    if (database != kDefaultDatabase && !databases.contains(database))
      return NoSuchDatabase(database);
    const std::string parent = GetOr(databases, database, database);
    ARROW_ASSIGN_OR_RAISE(const Properties folders, FoldersIn(parent));
    std::vector<std::string> tables;
    for (const auto& [name, folder] : folders) {
      ARROW_ASSIGN_OR_RAISE(const bool exists,
                            Table::Exists(AddressOf(JoinPath(parent, folder)), options_));
      if (exists) tables.push_back(name);
    }
    return tables;
  }

  Result<Entry> Get(const std::string& database, const std::string& name) override {
    // Any file that a query names is first looked for here.
    if (!IsFolderName(database) || !IsFolderName(name)) return Entry();
    ARROW_ASSIGN_OR_RAISE(const std::string folder, TableFolder(database, name));
    ARROW_ASSIGN_OR_RAISE(const bool exists, Table::Exists(AddressOf(folder), options_));
    if (!exists) return Entry();
    ARROW_ASSIGN_OR_RAISE(const auto text, storage().ReadIfPresent(OptionsPath(folder)));
    Properties stored = ParseProperties(text.value_or(""));
    ARROW_ASSIGN_OR_RAISE(TableDefinition table,
                          stored.contains(kOwnDefinition)
                              ? At(ParseDefinition(stored[kOwnDefinition]), OptionsPath(folder))
                              : ReadFlinksDefinition(folder, std::move(stored)));
    table.database = database;
    table.name = folder.substr(folder.rfind('/') + 1);
    table.location = AddressOf(folder);
    // A table that no catalog has made is not the catalog's to delete.
    table.managed = text.has_value();
    return table;
  }

  Status Update(const std::string& database, const std::string& name,
                const std::function<Status(Entry&)>& change) override {
    ARROW_ASSIGN_OR_RAISE(Entry before, Get(database, name));
    // A new table's folder is made before its name.
    if (before && !before->managed) before.reset();
    Entry entry = before;
    ARROW_RETURN_NOT_OK(change(entry));
    // Dropping a table deletes its folder, which is all that there is of its name.
    if (!entry || entry == before) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const std::string folder, TableFolder(database, name));
    ARROW_RETURN_NOT_OK(CheckCanHold(*entry));
    Properties stored = entry->options;
    stored["connector"] = "hudi";
    stored["path"] = root_->PathOf(folder);
    if (!entry->key.empty()) {
      stored[kKeyName] = "PK_" + absl::StrJoin(entry->key, "_");
      stored[kKeyColumns] = absl::StrJoin(entry->key, ",");
    }
    if (!entry->partition.empty()) stored[kPartitionColumns] = absl::StrJoin(entry->partition, ",");
    if (!entry->comment.empty()) stored[kTableComment] = entry->comment;
    stored[kOwnDefinition] = ToText(DefinitionToJson(*entry));
    return storage().Replace(OptionsPath(folder), FormatProperties(stored));
  }

  Status CheckCanHold(const TableDefinition& table) override {
    if (table.connector == "hudi" && table.form != TableDefinition::kHive && table.managed)
      return Status::OK();
    return Status::NotImplemented("a Hudi catalog in dfs mode holds only Hudi tables, in its own ",
                                  "folders; leave the path of ", table.name, " out, or make it ",
                                  "TEMPORARY");
  }

  Result<std::string> LocationFor(const std::string& database, const std::string& name) override {
    ARROW_ASSIGN_OR_RAISE(const std::string folder, TableFolder(database, name));
    return AddressOf(folder);
  }

  bool PlacesFlinksTables() const override { return true; }

 private:
  static bool IsFolderName(const std::string& name) {
    return !name.empty() && name.size() < 240 && !name.starts_with('.') &&
           name.find_first_of(std::string_view("/*\0", 3)) == std::string::npos;
  }

  Storage& storage() const { return root_->storage(); }
  std::string AddressOf(const std::string& folder) const {
    return JoinPath(root_->address(), folder);
  }
  std::string OptionsPath(const std::string& folder) const {
    return root_->PathOf(JoinPath(folder, kOptionsFile));
  }

  // Their names, by those in lower case.
  Result<Properties> FoldersIn(const std::string& folder) const {
    ARROW_ASSIGN_OR_RAISE(const auto entries, storage().List(root_->PathOf(folder)));
    Properties names;
    for (const FileEntry& entry : entries) {
      if (entry.is_directory && IsFolderName(entry.name))
        names.emplace(absl::AsciiStrToLower(entry.name), entry.name);
    }
    return names;
  }

  // The one that it has in any letter case, or else the one that it would get.
  Result<std::string> FolderOf(const std::string& parent, const std::string& name) const {
    if (!IsFolderName(name))
      return Status::Invalid(name, " cannot name a folder, as it must in this catalog; rename it");
    ARROW_ASSIGN_OR_RAISE(const Properties folders, FoldersIn(parent));
    return JoinPath(parent, GetOr(folders, absl::AsciiStrToLower(name), name));
  }

  Result<std::string> TableFolder(const std::string& database, const std::string& name) const {
    ARROW_ASSIGN_OR_RAISE(const std::string parent, FolderOf("", database));
    return FolderOf(parent, name);
  }

  Result<TableDefinition> ReadFlinksDefinition(const std::string& folder, Properties stored) const {
    ARROW_ASSIGN_OR_RAISE(const auto opened, Table::Open(AddressOf(folder), options_));
    ARROW_ASSIGN_OR_RAISE(const SchemaPtr schema, opened->ReadSchema());
    TableDefinition table{.connector = "hudi",
                          .key = SplitList(GetOr(stored, kKeyColumns)),
                          .partition = opened->partition(),
                          .comment = GetOr(stored, kTableComment)};
    for (const FieldPtr& field : schema->fields()) {
      // Flink stores its TIMESTAMP as an instant.
      const auto* time = dynamic_cast<const arrow::TimestampType*>(field->type().get());
      const std::string type = time == nullptr                          ? type_name_(*field->type())
                               : time->unit() == arrow::TimeUnit::MILLI ? "TIMESTAMP(3)"
                                                                        : "TIMESTAMP(6)";
      table.columns.push_back({field->name(), type, field->nullable()});
    }
    for (const char* key :
         {kKeyName, kKeyColumns, kPartitionColumns, kTableComment, "connector", "path"})
      stored.erase(key);
    table.options = std::move(stored);
    return table;
  }

  /// It is no table, but is reached as one is.
  const std::shared_ptr<TableStore> root_;
  const TableOptions options_;
  const std::function<std::string(const arrow::DataType&)> type_name_;
};

}  // namespace

Result<std::unique_ptr<Catalog>> OpenDfsCatalog(
    const std::string& root, TableOptions options,
    std::function<std::string(const arrow::DataType&)> type_name) {
  ARROW_ASSIGN_OR_RAISE(auto store, TableStore::Make(root, options));
  return std::make_unique<DfsCatalog>(std::move(store), std::move(options), std::move(type_name));
}

}  // namespace cowl
