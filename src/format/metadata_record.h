#pragma once

#include <map>

#include "format/avro_schema.h"
#include "format/column_range.h"

// The records of the metadata table, and their keys.
namespace cowl {

constexpr const char* kAllPartitionsKey = "__all_partitions__";

struct MetadataRecord {
  enum Type {
    kPartitions = 1,
    kFiles = 2,
    kColumnStats = 3,
    kRecordIndex = 5,
    kPartitionStats = 6,
  };
  static constexpr int64_t kDeletedFile = -1;

  /// Makes it what it is with a later record of its key.
  void MergeWith(MetadataRecord later);

  int type = 0;
  /// Sizes by name; for kPartitions, 0 for each.
  std::map<std::string, int64_t> files;
  ColumnRange range;
  /// For kRecordIndex: the row's file group, and when it came there.
  std::string partition;
  std::string file_id;
  int64_t millis = 0;
};

/// That of the releases that go with the table version, which need it field for field. Commits
/// record it without the meta fields.
const std::string& MetadataSchema(int table_version, bool with_meta_fields = true);

std::string EncodeMetadataRecord(const MetadataRecord& record, int table_version);
/// `schema` is any release's.
Result<MetadataRecord> DecodeMetadataRecord(const AvroType& schema, std::string_view bytes);

/// A partition's name in keys and in the list of partitions, and back.
std::string PartitionKey(const std::string& partition);
std::string PartitionOfKey(const std::string& key);
/// It is also how the keys of the partition's files begin.
std::string PartitionStatsKey(const std::string& column, const std::string& partition);
std::string ColumnStatsKey(const std::string& column, const std::string& partition,
                           const std::string& file);

}  // namespace cowl
