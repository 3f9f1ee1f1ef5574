#include "table/table_store.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "format/file_names.h"

namespace cowl {
namespace {

// The main file is gone for a moment while the properties are replaced.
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
  ARROW_ASSIGN_OR_RAISE(store->options_, ResolveOptions(options, store->context()));
  ARROW_ASSIGN_OR_RAISE(Location location,
                        Locate(path, store->context(), RemoteOptionsOf(store->options_)));
  store->path_ = std::move(location.path);
  store->address_ = std::move(location.address);
  store->hadoop_ = std::move(location.config);
  const auto& wrap = store->context().wrap_storage;
  store->storage_ = wrap ? wrap(location.storage) : location.storage;
  return store;
}

std::shared_ptr<const TableStore> TableStore::ToleratingDamage() const {
  auto store = std::make_shared<TableStore>();
  store->path_ = path_;
  store->address_ = address_;
  store->hadoop_ = hadoop_;
  store->storage_ = storage_;
  store->runtime_ = runtime_;
  store->options_ = options_;
  store->opened = opened;
  store->tolerates_damage_ = true;
  return store;
}

Result<bool> TableStore::Exists() const {
  for (const char* suffix : kPropertiesSuffixes) {
    ARROW_ASSIGN_OR_RAISE(const auto file, storage_->Stat(PathOf(kPropertiesFile) + suffix));
    if (file) return true;
  }
  return false;
}

Result<Properties> TableStore::ReadProperties() const {
  Status failure;
  for (const char* suffix : kPropertiesSuffixes) {
    const auto text = storage_->Read(PathOf(kPropertiesFile) + suffix);
    if (IsUnavailable(text.status())) return text.status();
    if (failure.ok()) failure = text.status();
    if (!text.ok()) continue;
    if (const std::string damage = DamageOfProperties(*text); !damage.empty()) {
      failure = Status::Invalid(PathOf(kPropertiesFile), " is damaged: ", damage,
                                "; mend it or, if that was meant, delete its first line");
      continue;
    }
    Properties stored = ParseProperties(*text);
    const std::string checksum = PropertiesChecksum(stored);
    if (stored.contains(option::kName) &&
        GetOr(stored, "hoodie.table.checksum", checksum) == checksum) {
      return stored;
    }
    failure = Status::Invalid(PathOf(kPropertiesFile),
                              " is damaged: its table name is missing or its checksum is wrong");
  }
  ARROW_ASSIGN_OR_RAISE(const bool exists, Exists());
  if (exists) return failure;
  return Status::Invalid("there is no Hudi table at ", path_, " (it has no ", kPropertiesFile, ")");
}

Result<TableConfig> TableStore::ReadConfig() const {
  ARROW_ASSIGN_OR_RAISE(const Properties stored, ReadProperties());
  Properties options = options_;
  if (inferred_buckets_ > 0) options.emplace(option::kBuckets, std::to_string(inferred_buckets_));
  return At(TableConfig::Parse(stored, options), path_);
}

Status TableStore::RepairProperties() const {
  ARROW_ASSIGN_OR_RAISE(const auto backup, storage_->ReadIfPresent(PathOf(kPropertiesBackup)));
  if (!backup) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const Properties good, ReadProperties());
  ARROW_ASSIGN_OR_RAISE(const auto main, storage_->ReadIfPresent(PathOf(kPropertiesFile)));
  if (!main || ParseProperties(*main) != good) {
    ARROW_RETURN_NOT_OK(storage_->Delete(PathOf(kPropertiesFile)));
    ARROW_RETURN_NOT_OK(storage_->CreateIfAbsent(PathOf(kPropertiesFile), *backup));
  }
  ARROW_RETURN_NOT_OK(storage_->SyncFolder(PathOf(".hoodie")));
  return storage_->Delete(PathOf(kPropertiesBackup));
}

Status TableStore::ReplaceProperties(Properties properties) const {
  ARROW_RETURN_NOT_OK(RepairProperties());
  properties["hoodie.table.checksum"] = PropertiesChecksum(properties);
  ARROW_ASSIGN_OR_RAISE(const std::string old, storage_->Read(PathOf(kPropertiesFile)));
  ARROW_RETURN_NOT_OK(storage_->CreateIfAbsent(PathOf(kPropertiesBackup), old));
  ARROW_RETURN_NOT_OK(storage_->Delete(PathOf(kPropertiesFile)));
  ARROW_RETURN_NOT_OK(
      storage_->CreateIfAbsent(PathOf(kPropertiesFile), FormatSealedProperties(properties)));
  return storage_->Delete(PathOf(kPropertiesBackup));
}

Result<std::shared_ptr<const CommitMetadata>> TableStore::ReadCommit(
    const Instant& instant, const std::string& path) const {
  const std::string name = InstantFileName(instant);
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = commits_.find(name); found != commits_.end()) return found->second;
  }
  ARROW_ASSIGN_OR_RAISE(const std::string content, storage_->Read(path));
  ARROW_ASSIGN_OR_RAISE(auto parsed, At(CommitMetadata::Parse(content), path));
  RememberCompletion(instant.time, parsed.CompletionOf(instant));
  const std::lock_guard lock(mutex_);
  return commits_[name] = std::make_shared<CommitMetadata>(std::move(parsed));
}

bool TableStore::SetComments(const TableComments& comments) const {
  const std::lock_guard lock(mutex_);
  return std::exchange(comments_, comments) != comments;
}

std::optional<TableComments> TableStore::comments() const {
  const std::lock_guard lock(mutex_);
  return comments_;
}

bool TableStore::HasReadCommit(const Instant& instant) const {
  const std::lock_guard lock(mutex_);
  return commits_.contains(InstantFileName(instant));
}

void TableStore::ForgetCommitsBefore(const std::string& time) const {
  constexpr size_t kMostCompletions = 60'000;
  const std::lock_guard lock(mutex_);
  if (!commits_.empty() && commits_.begin()->first < time) {
    std::erase_if(files_, [&](const auto& known) { return known.second.first < time; });
  }
  commits_.erase(commits_.begin(), commits_.lower_bound(time));
  while (completions_.size() > kMostCompletions) completions_.erase(completions_.begin());
}

std::shared_ptr<const LiveFiles> TableStore::KnownFiles(const std::string& partition) const {
  const std::lock_guard lock(mutex_);
  const auto found = files_.find(partition);
  return found == files_.end() ? nullptr : found->second.second;
}

void TableStore::RememberFiles(const std::string& partition, const std::string& until,
                               std::shared_ptr<const LiveFiles> files) const {
  const std::lock_guard lock(mutex_);
  files_[partition] = {until, std::move(files)};
}

std::shared_ptr<const ArchivedFiles> TableStore::KnownArchivedFiles(
    const std::string& first_write) const {
  const std::lock_guard lock(mutex_);
  return archived_files_.first == first_write ? archived_files_.second : nullptr;
}

void TableStore::RememberArchivedFiles(const std::string& first_write,
                                       std::shared_ptr<const ArchivedFiles> files) const {
  const std::lock_guard lock(mutex_);
  archived_files_ = {first_write, std::move(files)};
}

bool TableStore::IsKnownToLackDeletes(const std::string& log_path) const {
  const std::lock_guard lock(mutex_);
  return logs_without_deletes_.contains(log_path);
}

void TableStore::RememberLackOfDeletes(const std::string& log_path) const {
  constexpr size_t kMostLogs = 10'000;
  const std::lock_guard lock(mutex_);
  if (logs_without_deletes_.size() == kMostLogs) logs_without_deletes_.clear();
  logs_without_deletes_.insert(log_path);
}

std::optional<std::string> TableStore::KnownCompletion(const std::string& time) const {
  const std::lock_guard lock(mutex_);
  const auto found = completions_.find(time);
  return found == completions_.end() ? std::nullopt : std::optional(found->second);
}

void TableStore::RememberCompletion(const std::string& time, std::string completion) const {
  const std::lock_guard lock(mutex_);
  completions_[time] = std::move(completion);
}

Status TableStore::AttachJob(const std::shared_ptr<TableJob>& job) const {
  const std::lock_guard lock(mutex_);
  if (!job_.expired()) return Status::Invalid("the upkeep of ", path_, " has a thread");
  job_ = job;
  return Status::OK();
}

std::shared_ptr<TableJob> TableStore::job() const {
  const std::lock_guard lock(mutex_);
  return job_.lock();
}

bool TableStore::has_job() const {
  const std::lock_guard lock(mutex_);
  return !job_.expired();
}

}  // namespace cowl
