#include "catalog/catalog.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <arrow/util/uri.h>

namespace cowl {
namespace {

class MemoryCatalog : public Catalog {
 public:
  Result<std::vector<std::string>> ListDatabases() override { return KeysOf(databases_); }

  Result<bool> CreateDatabase(const std::string& database) override {
    return databases_.try_emplace(absl::AsciiStrToLower(database)).second;
  }

  Status DropDatabase(const std::string& database) override {
    ARROW_ASSIGN_OR_RAISE(const Tables* tables, Find(database));
    if (!tables->empty()) return DatabaseNotEmpty(database);
    databases_.erase(absl::AsciiStrToLower(database));
    return Status::OK();
  }

  Result<std::vector<std::string>> ListTables(const std::string& database) override {
    ARROW_ASSIGN_OR_RAISE(const Tables* tables, Find(database));
    return KeysOf(*tables);
  }

  Result<Entry> Get(const std::string& database, const std::string& name) override {
    const Tables* tables = Find(database).ValueOr(nullptr);
    const std::string key = absl::AsciiStrToLower(name);
    return tables != nullptr && tables->contains(key) ? Entry(tables->at(key)) : Entry();
  }

  Status Update(const std::string& database, const std::string& name,
                const std::function<Status(Entry&)>& change) override {
    ARROW_ASSIGN_OR_RAISE(Tables * tables, Find(database));
    ARROW_ASSIGN_OR_RAISE(Entry entry, Get(database, name));
    ARROW_RETURN_NOT_OK(change(entry));
    tables->erase(absl::AsciiStrToLower(name));
    if (entry) tables->emplace(absl::AsciiStrToLower(name), *std::move(entry));
    return Status::OK();
  }

  Result<std::string> LocationFor(const std::string&, const std::string&) override {
    return std::string();
  }

 private:
  using Tables = std::map<std::string, TableDefinition>;

  template <typename Map>
  static std::vector<std::string> KeysOf(const Map& map) {
    std::vector<std::string> keys;
    keys.reserve(map.size());
    for (const auto& [key, value] : map) keys.push_back(key);
    return keys;
  }

  Result<Tables*> Find(const std::string& database) {
    const auto found = databases_.find(absl::AsciiStrToLower(database));
    if (found == databases_.end()) return NoSuchDatabase(database);
    return &found->second;
  }

  std::map<std::string, Tables> databases_ = {{kDefaultDatabase, {}}};
};

}  // namespace

std::unique_ptr<Catalog> MakeMemoryCatalog() { return std::make_unique<MemoryCatalog>(); }

Status NoSuchDatabase(const std::string& database) {
  return Status::Invalid("there is no database ", database, "; CREATE DATABASE makes one");
}

Status DatabaseNotEmpty(const std::string& database) {
  return Status::Invalid("the database ", database, " has tables; drop them first, or add CASCADE");
}

std::string FolderNameOf(const std::string& name) {
  return absl::StrReplaceAll(arrow::util::UriEscape(absl::AsciiStrToLower(name)), {{".", "%2E"}});
}

}  // namespace cowl
