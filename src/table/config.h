#pragma once

#include <string>
#include <vector>

#include <arrow/util/type_fwd.h>

#include "table/metadata_config.h"
#include "table/options.h"
#include "table/upkeep_config.h"

namespace cowl {

constexpr int kNewestVersion = 9;
constexpr int kMaxBuckets = 100'000;

/// How versions of a key are merged, whichever way the table spells it.
struct MergeConfig {
  enum Partial {
    kWholeRows,
    kIgnoreDefaults,   ///< A null or default value lets the older one show through.
    kFillUnavailable,  ///< So does `unavailable_value`.
  };

  /// Empty when the last write wins.
  std::vector<std::string> ordering;
  /// The ordering field holds `<binlog file>.<position>`, to be compared as two numbers.
  bool binlog_ordering = false;
  Partial partial = kWholeRows;
  std::string unavailable_value;
  /// A row whose field has this text is a delete.
  std::string delete_field;
  std::string delete_marker;
  /// Names the Java class that alone can merge this table, if one is needed.
  std::string custom;
};

enum class IndexType { kPartition, kGlobal, kBucket };
enum class DuplicatePolicy { kKeep, kDrop, kFail };

/// A table's stored properties together with the caller's options, in types.
struct TableConfig {
  /// Refuses options that contradict the stored properties, and tables that cannot be read.
  static Result<TableConfig> Parse(const Properties& stored, const Properties& options);

  /// The stored properties, plus the options, under canonical keys.
  Properties all;
  std::string Get(std::string_view key) const { return GetOr(all, key); }
  bool IsSet(std::string_view key) const { return Get(key) == "true"; }

  /// Why its folders could not stand in for the partition columns that it drops; or empty.
  std::string ObstacleToDropping() const;

  std::string name;
  int version = kNewestVersion;
  bool merge_on_read = false;
  /// Timeline layout 2: completion times, Avro commits, logs named by their own commit.
  bool has_completion_times = true;
  /// It has, or before an upgrade had, logs that hold the blocks of several commits.
  bool checks_each_block = false;
  /// Relative to the table.
  std::string timeline_folder;
  std::string archive_folder;
  bool utc_timeline = false;

  std::vector<std::string> key_fields;
  std::vector<std::string> partition_fields;
  /// For each partition field, whether its folder is a formatted time rather than its value.
  std::vector<bool> time_partitions;
  /// One of the key generator option's choices, a Java class, or empty if it is not recorded.
  std::string key_generator;
  /// Keys are `field:value` pairs.
  bool named_keys = false;
  bool hive_style = false;
  bool url_encode = false;
  bool drops_partition_columns = false;
  bool has_meta_values = true;

  /// What orders the rows of one write. Hudi 0.x does so even where the last commit wins.
  std::vector<std::string> ordering_fields;
  MergeConfig merge;

  IndexType index = IndexType::kPartition;
  bool index_is_stored = false;
  /// It is global only because the table has a record index.
  bool index_is_inferred = false;
  int buckets = 0;
  std::vector<std::string> bucket_fields;

  int64_t max_file_bytes = 120 * kMiB;
  int64_t small_file_bytes = 100 * kMiB;
  arrow::Compression::type codec = arrow::Compression::ZSTD;
  bool parquet_logs = false;
  DuplicatePolicy duplicates = DuplicatePolicy::kKeep;
  bool null_for_missing = false;

  bool logs_changes = false;
  MetadataConfig metadata;
  UpkeepConfig upkeep;
  LockConfig lock;
};

/// What `hoodie.table.checksum` must be.
std::string PropertiesChecksum(const Properties& properties);

}  // namespace cowl
