#pragma once

#include <mutex>

#include "base/columns.h"
#include "base/shuffle.h"
#include "format/metadata_record.h"

namespace cowl {

/// Records for one index, in any order and on disk if they are many. Thread-safe.
class IndexChanges {
 public:
  /// An empty value removes the key.
  using Visit = std::function<Status(size_t group, std::string_view key, std::string_view value)>;

  IndexChanges(Context& context, int table_version)
      : context_(context),
        table_version_(table_version),
        held_(context, context.working_bytes / 8) {}

  /// It wins against a removal of the same key.
  Status Put(std::string_view key, const MetadataRecord& record) {
    return Add(key, EncodeMetadataRecord(record, table_version_));
  }
  /// For a record that is encoded already.
  Status Add(std::string_view key, std::string_view value);
  Status Remove(std::string_view key) { return Add(key, ""); }
  int64_t size() const { return size_; }

  /// Visits each key once, by group and then by key. Call it once.
  Status Drain(size_t groups, const Visit& visit);

 private:
  Status Flush();

  Context& context_;
  const int table_version_;
  std::mutex mutex_;
  TextColumn keys_;
  TextColumn values_;
  Shuffle held_;
  int64_t size_ = 0;
};

/// By index.
using MetadataChanges = std::map<std::string, IndexChanges>;

}  // namespace cowl
