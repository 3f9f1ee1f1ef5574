#include "table/table_store.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

namespace cowl {
namespace {

// Java removes the main file for a moment while it changes the properties.
constexpr std::array kPropertiesSuffixes = {"", ".backup", ""};

}  // namespace

Result<std::shared_ptr<TableStore>> TableStore::Make(std::string_view path,
                                                     const TableOptions& options) {
  auto store = std::make_shared<TableStore>();
  store->runtime_ = options.runtime;
  if (!store->runtime_) {
    ARROW_ASSIGN_OR_RAISE(store->runtime_, Runtime::Make());
  }
  while (absl::ConsumeSuffix(&path, "/*") || absl::ConsumeSuffix(&path, "/*/") ||
         absl::ConsumeSuffix(&path, "/*.parquet")) {
  }
  ARROW_ASSIGN_OR_RAISE(Location location, Locate(path));
  store->path_ = std::move(location.path);
  const auto& wrap = store->context().wrap_storage;
  store->storage_ = wrap ? wrap(location.storage) : location.storage;
  ARROW_ASSIGN_OR_RAISE(store->options_, ResolveOptions(options, store->context()));
  return store;
}

Result<bool> TableStore::Exists() const {
  for (const char* suffix : kPropertiesSuffixes) {
    ARROW_ASSIGN_OR_RAISE(const auto file, storage_->Stat(PathOf(kPropertiesFile) + suffix));
    if (file) return true;
  }
  return false;
}

Result<TableConfig> TableStore::ReadConfig() const {
  Status failure;
  for (const char* suffix : kPropertiesSuffixes) {
    const auto text = storage_->Read(PathOf(kPropertiesFile) + suffix);
    failure = text.status();
    if (!text.ok()) continue;
    const Properties stored = ParseProperties(*text);
    const std::string checksum = PropertiesChecksum(stored);
    if (stored.contains(option::kName) &&
        GetOr(stored, "hoodie.table.checksum", checksum) == checksum) {
      return At(TableConfig::Parse(stored, options_), path_);
    }
    failure = Status::Invalid(PathOf(kPropertiesFile),
                              " is damaged: its table name is missing or its checksum is wrong");
  }
  ARROW_ASSIGN_OR_RAISE(const bool exists, Exists());
  if (exists) return failure;
  return Status::Invalid("there is no Hudi table at ", path_, " (it has no ", kPropertiesFile, ")");
}

Result<std::shared_ptr<const CommitMetadata>> TableStore::ReadCommit(
    const std::string& relative) const {
  constexpr size_t kMostCached = 20'000;
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = commits_.find(relative); found != commits_.end()) return found->second;
  }
  ARROW_ASSIGN_OR_RAISE(const std::string content, storage_->Read(PathOf(relative)));
  ARROW_ASSIGN_OR_RAISE(auto parsed, At(CommitMetadata::Parse(content), PathOf(relative)));
  const std::lock_guard lock(mutex_);
  if (commits_.size() >= kMostCached) commits_.erase(commits_.begin());
  return commits_[relative] = std::make_shared<CommitMetadata>(std::move(parsed));
}

Result<std::unique_ptr<StorageLock>> TableStore::Lock() const {
  return storage_->Lock(PathOf(".hoodie"));
}

}  // namespace cowl
