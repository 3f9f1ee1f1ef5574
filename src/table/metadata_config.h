#pragma once

#include <set>

#include "format/properties.h"

namespace cowl {

// The metadata table's indexes, which Hudi calls its partitions.
constexpr const char* kFilesIndex = "files";
constexpr const char* kColumnStatsIndex = "column_stats";
constexpr const char* kPartitionStatsIndex = "partition_stats";
constexpr const char* kRecordIndex = "record_index";

// Lists of them in a table's properties.
constexpr const char* kReadyIndexes = "hoodie.table.metadata.partitions";
constexpr const char* kInflightIndexes = "hoodie.table.metadata.partitions.inflight";
/// Those that the next writer is to build.
constexpr const char* kPendingIndexes = "cowl.metadata.pending";

using IndexNames = std::set<std::string>;

IndexNames IndexesUnder(const Properties& properties, const char* key);
/// Whether Cowl can build and maintain it.
bool IsOwnIndex(const std::string& name);

struct MetadataConfig {
  /// Takes a table's properties and options, under canonical keys.
  static MetadataConfig Parse(const Properties& all);

  bool Has(const std::string& index) const { return ready.contains(index); }

  IndexNames ready;
  /// Java is building these, or died doing so.
  IndexNames inflight;
  /// The ready ones, the pending ones, those that options ask for, and those that these rest on.
  IndexNames wanted;
  int64_t compaction_commits = 10;
  int64_t least_record_groups = 10;
};

}  // namespace cowl
