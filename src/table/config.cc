#include "table/config.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "base/checksum.h"

namespace cowl {
namespace {

using namespace option;

constexpr const char* kEventTimeMode = "EVENT_TIME_ORDERING";
constexpr const char* kCommitTimeMode = "COMMIT_TIME_ORDERING";

// Fills in canonical keys and spellings, and what Hudi assumes when they are absent.
Properties Canonicalize(Properties stored) {
  for (const OptionSpec& spec : AllOptions()) {
    if (spec.scope > OptionSpec::kEachRun) continue;
    const std::string key(spec.key);
    const bool fixed = spec.scope == OptionSpec::kFixed;
    if (!fixed) stored.erase(key);
    for (const std::string_view alias : spec.aliases) {
      const bool usable = fixed && alias.starts_with("hoodie.") && stored.contains(alias);
      if (usable && GetOr(stored, key).empty()) stored[key] = GetOr(stored, alias);
    }
    if (!stored.contains(key)) continue;
    if (spec.kind == OptionSpec::kChoice) stored[key] = CanonicalChoice(key, stored[key]);
    if (spec.kind == OptionSpec::kColumns) stored[key] = absl::StrJoin(SplitList(stored[key]), ",");
  }
  stored.emplace(kType, "COPY_ON_WRITE");
  stored.emplace(kVersion, stored.contains("hoodie.timeline.path") ? "8" : "0");
  stored.emplace(kTimelineZone, "LOCAL");
  if (stored.contains(kTypedPartitionFields)) stored[kPartition] = stored[kTypedPartitionFields];
  if (stored.contains(kOwnIndex)) stored.emplace(kIndex, stored[kOwnIndex]);
  stored.emplace(kOrdering, GetOr(stored, kUnusedOrderingFields));
  for (const char* key : {kKey, kPartition}) stored.emplace(key, "");
  for (const char* key : {kHiveStyle, kUrlEncode, kDropsPartition}) stored.emplace(key, "false");
  return stored;
}

std::string WithoutSuffixes(const std::string& partition_fields) {
  std::vector<std::string> fields = SplitList(partition_fields);
  for (std::string& field : fields) field = field.substr(0, field.find(':'));
  return absl::StrJoin(fields, ",");
}

Status Contradiction(std::string_view key, std::string_view given, std::string_view stored) {
  return Status::Invalid("the table has ", key, "=", stored.empty() ? "(none)" : stored, ", not ",
                         given, "; leave the option out, or write to a new table");
}

Status AddOptions(const Properties& options, Properties& all) {
  for (const auto& [key, value] : options) {
    const auto [entry, added] = all.emplace(key, value);
    if (added || absl::EqualsIgnoreCase(entry->second, value)) continue;
    // Before version 8 the properties leave out which fields are times.
    const bool same_fields =
        key == kPartition &&
        absl::EqualsIgnoreCase(WithoutSuffixes(entry->second), WithoutSuffixes(value));
    if (!same_fields) return Contradiction(key, value, entry->second);
    if (!absl::StrContains(entry->second, ':')) entry->second = value;
  }
  return Status::OK();
}

void ParsePayload(const std::string& payload, TableConfig& config) {
  MergeConfig& merge = config.merge;
  const auto is = [&](std::string_view name) {
    return payload == name || payload == absl::StrCat("org.apache.hudi.common.model.", name);
  };
  if (is("DefaultHoodieRecordPayload")) {
    merge.ordering = config.ordering_fields;
  } else if (is(kPartialPayload)) {
    merge.ordering = config.ordering_fields;
    merge.partial = MergeConfig::kIgnoreDefaults;
  } else if (is(kNonDefaultsPayload)) {
    merge.partial = MergeConfig::kIgnoreDefaults;
  } else if (is("AWSDmsAvroPayload") || payload == "org.apache.hudi.payload.AWSDmsAvroPayload") {
    merge.delete_field = "Op";
    merge.delete_marker = "D";
  } else if (is("debezium.PostgresDebeziumAvroPayload") ||
             is("debezium.MySqlDebeziumAvroPayload")) {
    merge.binlog_ordering = absl::StrContains(payload, "MySql");
    merge.ordering = {merge.binlog_ordering ? "_event_seq" : "_event_lsn"};
    if (!merge.binlog_ordering) merge.partial = MergeConfig::kFillUnavailable;
    merge.delete_field = "_change_operation_type";
    merge.delete_marker = "d";
  } else if (!payload.empty() && !is("OverwriteWithLatestAvroPayload") &&
             !is("HoodieAvroPayload")) {
    merge.custom = payload;
  }
}

void ParseMerge(const Properties& stored, TableConfig& config) {
  MergeConfig& merge = config.merge;
  const auto property = [&](const std::string& key) {
    return GetOr(stored, "hoodie.record.merge.property." + key, GetOr(stored, key));
  };
  merge.delete_field = property("hoodie.payload.delete.field");
  merge.delete_marker = property("hoodie.payload.delete.marker");
  merge.unavailable_value = property("hoodie.write.partial.update.unavailable.value");
  if (merge.unavailable_value.empty()) merge.unavailable_value = "__debezium_unavailable_value";
  const std::string partial = GetOr(stored, kPartialMode);
  if (partial == "IGNORE_DEFAULTS") merge.partial = MergeConfig::kIgnoreDefaults;
  if (partial == "FILL_UNAVAILABLE") merge.partial = MergeConfig::kFillUnavailable;

  const std::string strategy = GetOr(stored, "hoodie.record.merge.strategy.id",
                                     GetOr(stored, "hoodie.compaction.record.merger.strategy"));
  const bool built_in = strategy.empty() || strategy.starts_with("eeb8d96f") ||
                        strategy.starts_with("ce9acb64") || strategy.starts_with("00000000");
  // A table that records no rule follows the options.
  const Properties& source =
      stored.contains(kMergeMode) || stored.contains(kPayload) ? stored : config.all;
  const std::string mode = GetOr(source, kMergeMode);
  const std::string payload = GetOr(source, kPayload);
  if (mode == kEventTimeMode) {
    merge.ordering = config.ordering_fields;
  } else if (mode == kCommitTimeMode) {
    return;
  } else if (!built_in) {
    merge.custom = "the merger with the id " + strategy;
  } else if (payload.empty() && config.version >= 8) {
    merge.ordering = config.ordering_fields;
    if (!mode.empty()) merge.custom = "the merge mode " + mode;
  } else {
    ParsePayload(payload, config);
  }
}

Status CheckMergeOptions(const Properties& options, const TableConfig& config) {
  const std::array<std::string, 2> partial_payloads = {kNonDefaultsPayload, kPartialPayload};
  const bool is_partial = config.merge.partial == MergeConfig::kIgnoreDefaults;
  const bool asks_partial = std::ranges::count(partial_payloads, GetOr(options, kPayload)) > 0;
  if (options.contains(kPartialMode) && !is_partial)
    return Contradiction(kPartialMode, "IGNORE_DEFAULTS", "none");
  if (config.ordering_fields.empty() && !options.contains(kMergeMode) &&
      GetOr(options, kPayload) != kDmsPayload && !is_partial && !asks_partial)
    return Status::OK();
  // With no ordering column, the two classes are one rule.
  if (is_partial && asks_partial && config.ordering_fields.empty()) return Status::OK();
  const bool event_time = !config.merge.ordering.empty();
  const std::string mode = event_time ? kEventTimeMode : kCommitTimeMode;
  const std::string payload = is_partial   ? partial_payloads[event_time ? 1 : 0]
                              : event_time ? "DefaultHoodieRecordPayload"
                              : config.merge.delete_field == "Op"
                                  ? kDmsPayload
                                  : "OverwriteWithLatestAvroPayload";
  for (const auto& [key, actual] : {std::pair(kMergeMode, mode), std::pair(kPayload, payload)}) {
    const std::string given = GetOr(options, key, actual);
    if (given != actual && given != "CUSTOM") return Contradiction(key, given, actual);
  }
  return Status::OK();
}

void ParseKeys(TableConfig& config) {
  config.key_fields = SplitList(config.Get(kKey));
  config.key_generator = config.Get(kKeyGenerator);
  for (const std::string& field : SplitList(config.Get(kPartition))) {
    config.partition_fields.push_back(field.substr(0, field.find(':')));
    config.time_partitions.push_back(config.key_generator == "TIMESTAMP" ||
                                     absl::EndsWithIgnoreCase(field, ":timestamp"));
  }
  const bool complex = config.key_generator == "COMPLEX" ||
                       (config.key_generator.empty() && config.partition_fields.size() > 1);
  config.named_keys = config.key_fields.size() > 1 ||
                      (complex && (config.version >= 9 || !config.IsSet(kBareComplexKey)));
  config.hive_style = config.IsSet(kHiveStyle);
  config.url_encode = config.IsSet(kUrlEncode);
  config.drops_partition_columns = config.IsSet(kDropsPartition);
  config.has_meta_values = config.Get("hoodie.populate.meta.fields") != "false";
}

Status ParseWriting(const Properties& stored, TableConfig& config) {
  const std::string index = config.Get(kIndex);
  config.index_is_inferred = index.empty() && !config.all.contains(kBuckets) &&
                             config.metadata.wanted.contains(kRecordIndex);
  if (index == "GLOBAL_SIMPLE" || config.index_is_inferred) config.index = IndexType::kGlobal;
  if (index == "BUCKET" || (index.empty() && config.all.contains(kBuckets))) {
    config.index = IndexType::kBucket;
  }
  config.index_is_stored = stored.contains(config.index == IndexType::kBucket ? kBuckets : kIndex);
  const int64_t buckets = NumberOr(config.all, kBuckets, 0);
  if (buckets > kMaxBuckets) return Status::Invalid(kBuckets, " cannot be over ", kMaxBuckets);
  config.buckets = static_cast<int>(buckets);
  config.bucket_fields = SplitList(config.Get(kBucketFields));
  if (config.bucket_fields.empty()) config.bucket_fields = config.key_fields;

  config.max_file_bytes = std::max<int64_t>(NumberOr(config.all, kMaxFileSize, 120 * kMiB), 1024);
  config.small_file_bytes =
      std::min(NumberOr(config.all, kSmallFileLimit, 100 * kMiB), config.max_file_bytes / 6 * 5);
  const std::string codec = config.Get(kCodec);
  if (codec == "snappy") config.codec = arrow::Compression::SNAPPY;
  if (codec == "gzip") config.codec = arrow::Compression::GZIP;
  if (codec == "uncompressed") config.codec = arrow::Compression::UNCOMPRESSED;
  config.parquet_logs = config.Get(kLogFormat) == "parquet";
  if (config.Get(kDuplicates) == "drop") config.duplicates = DuplicatePolicy::kDrop;
  if (config.Get(kDuplicates) == "fail" || config.Get(kInsertMode) == "strict") {
    config.duplicates = DuplicatePolicy::kFail;
  }
  config.logs_changes = config.IsSet("hoodie.table.cdc.enabled");
  config.null_for_missing = config.IsSet(kNullForMissing);
  return Status::OK();
}

Status CheckReadable(const TableConfig& config) {
  if (config.version < 0 || config.version > kNewestVersion) {
    return Status::NotImplemented("table version ", config.Get(kVersion),
                                  " is not supported; Cowl reads versions 0 to ", kNewestVersion);
  }
  const std::string format = GetOr(config.all, "hoodie.table.base.file.format", "PARQUET");
  if (!absl::EqualsIgnoreCase(format, "PARQUET")) {
    return Status::NotImplemented("its base files are ", format, "; Cowl reads only Parquet");
  }
  if (!config.Get("hoodie.bootstrap.base.path").empty()) {
    return Status::NotImplemented("it is a bootstrapped table, whose columns lie in other files");
  }
  return Status::OK();
}

}  // namespace

Result<TableConfig> TableConfig::Parse(const Properties& raw, const Properties& options) {
  const Properties stored = Canonicalize(raw);
  TableConfig config;
  config.all = stored;
  config.version = static_cast<int>(std::clamp<int64_t>(NumberOr(stored, kVersion, -1), -1, 100));
  ARROW_RETURN_NOT_OK(CheckReadable(config));
  ARROW_RETURN_NOT_OK(AddOptions(options, config.all));
  for (const auto& [key, value] : raw) {
    if (key.starts_with(kRememberedPrefix))
      config.all.emplace(key.substr(kRememberedPrefix.size()), value);
  }
  ARROW_ASSIGN_OR_RAISE(config.upkeep, UpkeepConfig::Parse(config.all));
  config.metadata = MetadataConfig::Parse(config.all);
  config.lock = LockConfig::Parse(config.all);
  config.name = config.Get(kName);
  config.merge_on_read = config.Get(kType) == "MERGE_ON_READ";
  config.has_completion_times =
      NumberOr(stored, "hoodie.timeline.layout.version", config.version >= 8 ? 2 : 1) >= 2;
  if (config.has_completion_times) {
    config.timeline_folder = ".hoodie/" + GetOr(stored, "hoodie.timeline.path", "timeline");
    config.archive_folder = absl::StrCat(config.timeline_folder, "/",
                                         GetOr(stored, "hoodie.timeline.history.path", "history"));
  } else {
    config.timeline_folder = ".hoodie";
    config.archive_folder = ".hoodie/" + GetOr(stored, "hoodie.archivelog.folder");
  }
  config.checks_each_block =
      !config.has_completion_times || NumberOr(stored, "hoodie.table.initial.version", 8) < 8;
  config.utc_timeline = config.Get(kTimelineZone) == "UTC";
  ParseKeys(config);
  config.ordering_fields = SplitList(config.Get(kOrdering));
  ParseMerge(stored, config);
  ARROW_RETURN_NOT_OK(CheckMergeOptions(options, config));
  const bool orders_batches = config.version < 8 && !stored.contains(kUnusedOrderingFields);
  if (!orders_batches) config.ordering_fields = config.merge.ordering;
  ARROW_RETURN_NOT_OK(ParseWriting(stored, config));
  return config;
}

std::string TableConfig::ObstacleToDropping() const {
  if (!drops_partition_columns) return "";
  if (logs_changes) return "it drops its partition columns, and logs its changes";
  for (size_t i = 0; i < partition_fields.size(); ++i) {
    if (time_partitions[i] || absl::StrContains(partition_fields[i], '.'))
      return "it drops the partition column " + partition_fields[i] +
             ", which is a formatted time or is nested";
  }
  return "";
}

std::string PropertiesChecksum(const Properties& properties) {
  const std::string text = GetOr(properties, kDatabase) + "." + GetOr(properties, kName);
  return std::to_string(Checksum(text));
}

}  // namespace cowl
