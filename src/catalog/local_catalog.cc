// `<database>.db/` holds `<table>.json` and, for a managed table, the folder `<table>`.
#include <absl/strings/strip.h>
#include <arrow/util/uri.h>

#include "catalog/definition_json.h"
#include "storage/location.h"
#include "storage/lock_wait.h"

namespace cowl {
namespace {

constexpr const char* kDatabaseFile = ".database";

class LocalCatalog : public Catalog {
 public:
  LocalCatalog(Location location, Context& context)
      : context_(context),
        storage_(std::move(location.storage)),
        root_(std::move(location.path)),
        scheme_(location.address == root_ ? "" : "file://") {}

  Result<std::vector<std::string>> ListDatabases() override {
    ARROW_ASSIGN_OR_RAISE(const auto names, NamesIn(root_, ".db"));
    std::vector<std::string> databases = {kDefaultDatabase};
    for (const std::string& name : names) {
      if (name != kDefaultDatabase && CheckExists(name).ok()) databases.push_back(name);
    }
    std::ranges::sort(databases);
    return databases;
  }

  Result<bool> CreateDatabase(const std::string& database) override {
    ARROW_ASSIGN_OR_RAISE(const auto lock, Lock());
    if (CheckExists(database).ok()) return false;
    ARROW_RETURN_NOT_OK(storage_->CreateIfAbsent(JoinPath(FolderOf(database), kDatabaseFile), ""));
    ARROW_RETURN_NOT_OK(storage_->SyncFolder(root_));
    return true;
  }

  Status DropDatabase(const std::string& database) override {
    ARROW_ASSIGN_OR_RAISE(const auto lock, Lock());
    ARROW_ASSIGN_OR_RAISE(const auto tables, ListTables(database));
    if (!tables.empty()) return DatabaseNotEmpty(database);
    ARROW_RETURN_NOT_OK(storage_->Delete(JoinPath(FolderOf(database), kDatabaseFile)));
    ARROW_RETURN_NOT_OK(storage_->SyncFolder(FolderOf(database)));
    return storage_->DeleteIfEmpty(FolderOf(database));
  }

  Result<std::vector<std::string>> ListTables(const std::string& database) override {
    ARROW_RETURN_NOT_OK(CheckExists(database));
    return NamesIn(FolderOf(database), ".json");
  }

  Result<Entry> Get(const std::string& database, const std::string& name) override {
    // Any file that a query names is first looked for here.
    if (!FitsInAPath(database) || !FitsInAPath(name)) return Entry();
    const std::string path = PathFor(database, name) + ".json";
    ARROW_ASSIGN_OR_RAISE(const auto text, storage_->ReadIfPresent(path));
    if (!text) return Entry();
    return At(Parse(*text), path,
              " cannot be read; restore it, or delete it and create the table again");
  }

  Status Update(const std::string& database, const std::string& name,
                const std::function<Status(Entry&)>& change) override {
    if (!FitsInAPath(name)) return Status::Invalid("the name ", name, " is too long");
    ARROW_ASSIGN_OR_RAISE(const auto lock, Lock());
    ARROW_RETURN_NOT_OK(CheckExists(database));
    ARROW_ASSIGN_OR_RAISE(const Entry before, Get(database, name));
    Entry entry = before;
    ARROW_RETURN_NOT_OK(change(entry));
    if (entry == before) return Status::OK();
    const std::string path = PathFor(database, name) + ".json";
    if (!entry) {
      ARROW_RETURN_NOT_OK(storage_->Delete(path));
      return storage_->SyncFolder(FolderOf(database));
    }
    // So that the catalog's folder can be moved with the tables in it.
    if (entry->managed) entry->location.clear();
    entry->location = std::string(absl::StripPrefix(entry->location, "file://"));
    ARROW_RETURN_NOT_OK(storage_->Replace(path, ToText(DefinitionToJson(*entry)) + "\n"));
    return storage_->SyncFolder(root_);
  }

  Result<std::string> LocationFor(const std::string& database, const std::string& name) override {
    return scheme_ + PathFor(database, name);
  }

 private:
  static bool FitsInAPath(const std::string& name) { return FolderNameOf(name).size() <= 240; }

  Result<Entry> Parse(const std::string& text) {
    ARROW_ASSIGN_OR_RAISE(TableDefinition table, ParseDefinition(text));
    if (table.managed) table.location = PathFor(table.database, table.name);
    if (table.connector == "hudi" && table.location.starts_with('/'))
      table.location.insert(0, scheme_);
    return table;
  }

  std::string PathFor(const std::string& database, const std::string& name) const {
    return JoinPath(FolderOf(database), FolderNameOf(name));
  }

  std::string FolderOf(const std::string& database) const {
    return JoinPath(root_, FolderNameOf(database) + ".db");
  }

  Status CheckExists(const std::string& database) {
    if (FolderNameOf(database) == kDefaultDatabase) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const auto mark,
                          storage_->Stat(JoinPath(FolderOf(database), kDatabaseFile)));
    return mark ? Status::OK() : NoSuchDatabase(database);
  }

  Result<std::vector<std::string>> NamesIn(const std::string& folder, std::string_view suffix) {
    ARROW_ASSIGN_OR_RAISE(const auto files, storage_->ListNames(folder));
    std::vector<std::string> names;
    for (std::string_view file : files) {
      if (absl::ConsumeSuffix(&file, suffix)) names.push_back(arrow::util::UriUnescape(file));
    }
    std::ranges::sort(names);
    return names;
  }

  Result<std::unique_ptr<StorageLock>> Lock() {
    ARROW_RETURN_NOT_OK(storage_->MakeFolder(root_));
    return LockFolder(*storage_, root_, context_);
  }

  Context& context_;
  std::shared_ptr<Storage> storage_;
  std::string root_;
  /// Keeps a stored path local where fs.defaultFS is not.
  std::string scheme_;
};

}  // namespace

Result<std::unique_ptr<Catalog>> OpenLocalCatalog(const std::string& folder, Context& context) {
  ARROW_ASSIGN_OR_RAISE(const std::string path,
                        At(LocalPathOf(folder), "a catalog is a metastore or a local folder"));
  ARROW_ASSIGN_OR_RAISE(Location location, Locate("file://" + path, context));
  ARROW_ASSIGN_OR_RAISE(const auto found, location.storage->Stat(location.path));
  if (found && !found->is_directory) {
    return Status::Invalid(location.path, " is a file; a catalog needs a folder");
  }
  return std::make_unique<LocalCatalog>(std::move(location), context);
}

}  // namespace cowl
