#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/context.h"
#include "cowl/table.h"
#include "format/properties.h"

namespace cowl {

namespace option {
constexpr const char* kName = "hoodie.table.name";
constexpr const char* kDatabase = "hoodie.database.name";
constexpr const char* kType = "hoodie.table.type";
constexpr const char* kVersion = "hoodie.table.version";
constexpr const char* kTimelineZone = "hoodie.table.timeline.timezone";
constexpr const char* kKey = "hoodie.table.recordkey.fields";
constexpr const char* kOrdering = "hoodie.table.ordering.fields";
constexpr const char* kPartition = "hoodie.table.partition.fields";
constexpr const char* kMergeMode = "hoodie.record.merge.mode";
constexpr const char* kPayload = "hoodie.compaction.payload.class";
constexpr const char* kKeyGenerator = "hoodie.table.keygenerator.type";
constexpr const char* kBareComplexKey = "hoodie.write.complex.keygen.new.encoding";
constexpr const char* kHiveStyle = "hoodie.datasource.write.hive_style_partitioning";
constexpr const char* kUrlEncode = "hoodie.datasource.write.partitionpath.urlencode";
constexpr const char* kTimeType = "hoodie.keygen.timebased.timestamp.type";
constexpr const char* kTimeUnit = "hoodie.keygen.timebased.timestamp.scalar.time.unit";
constexpr const char* kTimeInput = "hoodie.keygen.timebased.input.dateformat";
constexpr const char* kTimeOutput = "hoodie.keygen.timebased.output.dateformat";
constexpr const char* kTimeZone = "hoodie.keygen.timebased.timezone";
constexpr const char* kTimeInputZone = "hoodie.keygen.timebased.input.timezone";
constexpr const char* kTimeOutputZone = "hoodie.keygen.timebased.output.timezone";
constexpr const char* kIndex = "hoodie.index.type";
constexpr const char* kBuckets = "hoodie.bucket.index.num.buckets";
constexpr const char* kBucketFields = "hoodie.bucket.index.hash.field";
constexpr const char* kMaxFileSize = "hoodie.parquet.max.file.size";
constexpr const char* kSmallFileLimit = "hoodie.parquet.small.file.limit";
constexpr const char* kCodec = "hoodie.parquet.compression.codec";
constexpr const char* kLogFormat = "hoodie.logfile.data.block.format";
constexpr const char* kDuplicates = "hoodie.datasource.insert.dup.policy";
constexpr const char* kInsertMode = "hoodie.sql.insert.mode";
constexpr const char* kNullForMissing = "hoodie.write.set.null.for.missing.columns";

// Stored in the properties, but never given as options.
constexpr const char* kCreateSchema = "hoodie.table.create.schema";
/// Version 6's partition fields with their `:SIMPLE` and `:TIMESTAMP` suffixes.
constexpr const char* kTypedPartitionFields = "cowl.partition.fields";
/// An index other than buckets. Under Hudi's own key it would bind Java writers to one spelling.
constexpr const char* kOwnIndex = "cowl.index.type";
/// An ordering field that was given to a table in which the last write wins.
constexpr const char* kUnusedOrderingFields = "cowl.unused.ordering.fields";
}  // namespace option

struct OptionSpec {
  enum Kind { kText, kNumber, kColumns, kChoice };

  std::string_view key;
  Kind kind;
  /// A stored option is fixed when the table is made; the others may change from run to run.
  bool stored;
  std::vector<std::string_view> aliases;
  /// Each is the canonical spelling, then others that mean the same, parted by `|`.
  std::vector<std::string_view> choices;
};

std::span<const OptionSpec> AllOptions();

/// Options under their canonical keys, with checked values in their canonical spelling. Known keys
/// that mean nothing here give a notice; unknown ones are refused.
Result<Properties> ResolveOptions(const TableOptions& options, Context& context);

/// The canonical spelling of a stored choice, or the value itself if it is none of them.
std::string CanonicalChoice(std::string_view key, std::string_view value);

std::vector<std::string> SplitList(std::string_view list);

}  // namespace cowl
