#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "format/commit_metadata.h"
#include "storage/storage.h"
#include "table/config.h"

namespace cowl {

constexpr const char* kPropertiesFile = ".hoodie/hoodie.properties";

/// Where a table lives and how the caller wants it handled. Thread-safe.
class TableStore {
 public:
  /// Touches no storage. A trailing glob, as Spark once needed, is dropped from the path.
  static Result<std::shared_ptr<TableStore>> Make(std::string_view path,
                                                  const TableOptions& options);

  const std::string& path() const { return path_; }
  std::string PathOf(std::string_view relative) const { return JoinPath(path_, relative); }
  Storage& storage() const { return *storage_; }
  Context& context() const { return runtime_->context(); }
  const Properties& options() const { return options_; }

  Result<bool> Exists() const;
  /// Reads it afresh, since another writer may upgrade the table at any time.
  Result<TableConfig> ReadConfig() const;
  /// Completed instants never change, so each is parsed once.
  Result<std::shared_ptr<const CommitMetadata>> ReadCommit(const std::string& relative) const;
  /// Holds off other writers' changes to the timeline.
  Result<std::unique_ptr<StorageLock>> Lock() const;

  /// As it was on opening.
  TableConfig opened;

 private:
  std::string path_;
  std::shared_ptr<Storage> storage_;
  std::shared_ptr<Runtime> runtime_;
  Properties options_;

  mutable std::mutex mutex_;
  mutable std::map<std::string, std::shared_ptr<const CommitMetadata>> commits_;
};

}  // namespace cowl
