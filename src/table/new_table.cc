#include "table/new_table.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/type.h>

#include "base/columns.h"
#include "format/avro_schema.h"
#include "table/key_generator.h"

namespace cowl {
namespace {

using namespace option;

// Rewrites a list of columns with the schema's spelling.
Result<std::vector<std::string>> FixColumns(const arrow::Schema& schema, const char* key,
                                            std::string_view role, Properties& properties) {
  std::vector<std::string> columns = SplitList(GetOr(properties, key));
  for (std::string& column : columns) {
    const std::string name = column.substr(0, column.find(':'));
    const FieldPtr found = FindPath(schema.fields(), name);
    if (!found) {
      return Status::Invalid("the ", role, " column `", name, "` is not among the columns (",
                             ListNames(schema.fields()), ")");
    }
    const arrow::Field& field = *found;
    const bool takes_bytes = role == "key" || role == "bucket";
    if (!Comparable::Supports(*field.type()) ||
        (field.type()->id() == arrow::Type::BINARY && !takes_bytes)) {
      return Status::Invalid("`", name, "` cannot be a ", role, " column, as its type is ",
                             field.type()->ToString());
    }
    column = field.name() + absl::AsciiStrToUpper(column.substr(name.size()));
    if (std::ranges::count(columns, column) > 1) {
      return Status::Invalid("`", name, "` is given twice as a ", role, " column");
    }
  }
  properties.erase(key);
  if (!columns.empty()) properties[key] = absl::StrJoin(columns, ",");
  return columns;
}

Status SetKeyGenerator(const arrow::Schema& schema, int version, Properties& properties) {
  ARROW_ASSIGN_OR_RAISE(const auto keys, FixColumns(schema, kKey, "key", properties));
  ARROW_ASSIGN_OR_RAISE(const auto parts, FixColumns(schema, kPartition, "partition", properties));
  const auto typed = std::ranges::count_if(parts, [](const std::string& part) {
    return part.ends_with(":SIMPLE") || part.ends_with(":TIMESTAMP");
  });
  std::string inferred = keys.size() > 1 || parts.size() > 1 ? "COMPLEX" : "SIMPLE";
  if (properties.contains(kTimeOutput)) inferred = "TIMESTAMP";
  if (parts.empty()) inferred = "NON_PARTITION";
  if (GetOr(properties, kPartition).find(':') != std::string::npos) inferred = "CUSTOM";
  const std::string type = properties.emplace(kKeyGenerator, inferred).first->second;
  if ((type == "SIMPLE" || type == "TIMESTAMP") && (keys.size() > 1 || parts.size() != 1)) {
    return Status::Invalid("the ", type, " key generator takes one key and one partition column; ",
                           "for more, give partition columns as NAME:SIMPLE or NAME:TIMESTAMP");
  }
  if (type == "NON_PARTITION" && !parts.empty()) {
    return Status::Invalid("the NON_PARTITION key generator takes no partition column");
  }
  if (type == "CUSTOM" ? typed != parts.size() : inferred == "CUSTOM") {
    return Status::Invalid("the CUSTOM key generator, and no other, takes each partition column ",
                           "as NAME:SIMPLE or NAME:TIMESTAMP");
  }
  // The releases whose own versions are 6 and 8 leave the name out of such a key.
  if (type == "COMPLEX" && keys.size() == 1 && version < 9) {
    properties.emplace(kBareComplexKey, "true");
  }
  // Java would fall back on each writer's own zone.
  if (properties.contains(kTimeOutput) && !properties.contains(kTimeZone)) {
    properties.emplace(kTimeInputZone, "UTC");
    properties.emplace(kTimeOutputZone, "UTC");
  }
  return Status::OK();
}

// Version 6 names a class, and knows no suffixes on partition fields.
void SpellKeyGeneratorForVersion6(Properties& properties) {
  static const Properties classes = {{"SIMPLE", "Simple"},
                                     {"COMPLEX", "Complex"},
                                     {"NON_PARTITION", "Nonpartitioned"},
                                     {"TIMESTAMP", "TimestampBased"},
                                     {"CUSTOM", "Custom"}};
  const std::string type = properties.extract(kKeyGenerator).mapped();
  properties["hoodie.table.keygenerator.class"] =
      absl::StrCat("org.apache.hudi.keygen.", classes.at(type), "KeyGenerator");
  if (type != "CUSTOM" || !properties.contains(kPartition)) return;
  properties[kTypedPartitionFields] = properties[kPartition];
  std::vector<std::string> fields = SplitList(properties[kPartition]);
  for (std::string& field : fields) field.erase(field.find(':'));
  properties[kPartition] = absl::StrJoin(fields, ",");
}

// Before version 9, a rule that is none of the two merge modes is named by its class.
void SpellPayload(int version, std::string_view payload, Properties& properties) {
  properties[kPayload] = absl::StrCat("org.apache.hudi.common.model.", payload);
  if (version < 8) return;
  properties[kMergeMode] = "CUSTOM";
  properties["hoodie.record.merge.strategy.id"] = "00000000-0000-0000-0000-000000000000";
}

void SpellPartialUpdates(int version, bool event_time, Properties& properties) {
  properties.erase(kPartialMode);
  if (version >= 9) properties[kPartialMode] = "IGNORE_DEFAULTS";
  if (version < 9)
    SpellPayload(version, event_time ? kPartialPayload : kNonDefaultsPayload, properties);
}

Status SetMergeRule(const arrow::Schema& schema, int version, Properties& properties) {
  ARROW_ASSIGN_OR_RAISE(const auto ordering, FixColumns(schema, kOrdering, "ordering", properties));
  const bool is_dms = GetOr(properties, kPayload) == kDmsPayload;
  const std::string payload = GetOr(properties, kPayload);
  const bool is_partial = payload == kPartialPayload || payload == kNonDefaultsPayload ||
                          properties.contains(kPartialMode);
  if (GetOr(properties, kMergeMode) == "CUSTOM" && payload.empty())
    return Status::Invalid("the merge mode CUSTOM needs a payload class");
  const bool last_wins = is_dms || payload == kNonDefaultsPayload ||
                         GetOr(properties, kMergeMode) == "COMMIT_TIME_ORDERING" ||
                         GetOr(properties, kPayload) == "OverwriteWithLatestAvroPayload";
  if (ordering.empty() && GetOr(properties, kMergeMode) == "EVENT_TIME_ORDERING") {
    return Status::Invalid("EVENT_TIME_ORDERING needs an ordering column");
  }
  const bool event_time = !ordering.empty() && !last_wins;
  if (event_time && ordering.size() > 1 && version < 9) {
    return Status::Invalid("several ordering columns need table version 9");
  }
  SpellMergeRule(version, ordering, event_time, properties);
  if (is_dms) SpellDmsPayload(version, properties);
  if (is_partial && !properties.contains(kKey))
    return Status::Invalid("partial updates need a key");
  if (is_partial) SpellPartialUpdates(version, event_time, properties);
  return Status::OK();
}

Status SetIndex(const arrow::Schema& schema, Properties& properties) {
  const bool has_count = properties.contains(kBuckets);
  if (has_count) properties.emplace(kIndex, "BUCKET");
  if (GetOr(properties, kIndex) != "BUCKET") {
    properties[kOwnIndex] = GetOr(properties, kIndex, "SIMPLE");
    properties.erase(kIndex);
    if (!has_count && !properties.contains(kBucketFields)) return Status::OK();
    return Status::Invalid("bucket options need ", kIndex, "=BUCKET");
  }
  if (properties.emplace(kBuckets, "4").first->second == "0") {
    return Status::Invalid(kBuckets, " must be at least 1");
  }
  const std::vector<std::string> keys = SplitList(GetOr(properties, kKey));
  if (keys.empty()) return Status::Invalid("the bucket index needs a key");
  // Java's writers take the buckets from here, and its compactions then look for the key too.
  properties["hoodie.datasource.write.recordkey.field"] = properties[kKey];
  properties.emplace(kBucketFields, properties[kKey]);
  ARROW_ASSIGN_OR_RAISE(const auto fields, FixColumns(schema, kBucketFields, "bucket", properties));
  for (const std::string& field : fields) {
    if (std::ranges::count(keys, field) > 0) continue;
    return Status::Invalid("the bucket column `", field, "` must be part of the key");
  }
  return Status::OK();
}

// The lowest version has the most readers.
const char* LowestVersionFor(const Properties& options) {
  if (SplitList(GetOr(options, kOrdering)).size() > 1 || options.contains(kPartialMode)) return "9";
  return GetOr(options, kPartitionStats) == "true" ? "8" : "6";
}

}  // namespace

void SpellDmsPayload(int version, Properties& properties) {
  if (version >= 9) {
    properties["hoodie.record.merge.property.hoodie.payload.delete.field"] = "Op";
    properties["hoodie.record.merge.property.hoodie.payload.delete.marker"] = "D";
    return;
  }
  SpellPayload(version, kDmsPayload, properties);
}

void SpellMergeRule(int version, const std::vector<std::string>& ordering, bool event_time,
                    Properties& properties) {
  for (const char* key :
       {kOrdering, kMergeMode, kPayload, "hoodie.table.precombine.field",
        "hoodie.record.merge.strategy.id", "hoodie.compaction.record.merger.strategy"})
    properties.erase(key);
  // Hudi 0.x would order log records by a stored field even when the last write is to win.
  const char* key = version >= 9 ? kOrdering : "hoodie.table.precombine.field";
  if (!ordering.empty()) {
    properties[event_time ? key : kUnusedOrderingFields] = absl::StrJoin(ordering, ",");
  }
  if (version >= 8) {
    properties[kMergeMode] = event_time ? "EVENT_TIME_ORDERING" : "COMMIT_TIME_ORDERING";
  }
  if (version >= 9) return;
  properties[kPayload] =
      absl::StrCat("org.apache.hudi.common.model.",
                   event_time ? "DefaultHoodieRecordPayload" : "OverwriteWithLatestAvroPayload");
  properties[version == 8 ? "hoodie.record.merge.strategy.id"
                          : "hoodie.compaction.record.merger.strategy"] =
      event_time || version == 6 ? "eeb8d96f-b1e4-49fd-bbf8-28ac514178e5"
                                 : "ce9acb64-bde0-424c-9b91-f6ebba25356d";
}

Result<Properties> NewTableProperties(const TableStore& store, const arrow::Schema& schema) {
  Properties properties;
  for (const OptionSpec& spec : AllOptions()) {
    const auto given = store.options().find(spec.key);
    if (given == store.options().end() || spec.scope == OptionSpec::kEachRun) continue;
    const std::string_view prefix = spec.scope == OptionSpec::kFixed ? "" : kRememberedPrefix;
    properties[absl::StrCat(prefix, spec.key)] = given->second;
  }
  properties.emplace(kName, store.path().substr(store.path().rfind('/') + 1));
  properties.emplace(kType, "COPY_ON_WRITE");
  properties.emplace(kTimelineZone, "UTC");
  properties.emplace(kHiveStyle, "false");
  properties.emplace(kUrlEncode, "false");
  if (GetOr(store.options(), kRecordIndexOn) == "true" && !properties.contains(kBuckets))
    properties.emplace(kIndex, "GLOBAL_SIMPLE");
  if (store.storage().kind() != Storage::kDisk && GetOr(store.options(), kMetadata) != "false")
    properties[kPendingIndexes] = kFilesIndex;
  const int version =
      std::stoi(properties.emplace(kVersion, LowestVersionFor(store.options())).first->second);
  ARROW_RETURN_NOT_OK(SetKeyGenerator(schema, version, properties));
  ARROW_RETURN_NOT_OK(SetMergeRule(schema, version, properties));
  ARROW_RETURN_NOT_OK(SetIndex(schema, properties));
  if (version == 6) SpellKeyGeneratorForVersion6(properties);

  properties["hoodie.timeline.layout.version"] = version >= 8 ? "2" : "1";
  properties["hoodie.archivelog.folder"] = "archived";
  properties["hoodie.table.base.file.format"] = "PARQUET";
  properties.emplace(kDropsPartition, "false");
  if (version >= 8) {
    properties["hoodie.timeline.path"] = "timeline";
    properties["hoodie.timeline.history.path"] = "history";
    properties["hoodie.table.initial.version"] = properties[kVersion];
  }
  if (version >= 9) properties["hoodie.table.format"] = "native";
  ARROW_ASSIGN_OR_RAISE(properties[kCreateSchema], ArrowToAvro(schema, properties[kName]));
  properties["hoodie.table.checksum"] = PropertiesChecksum(properties);

  // What could not be opened or written to is refused now, before anything is stored.
  ARROW_ASSIGN_OR_RAISE(const TableConfig config, TableConfig::Parse(properties, store.options()));
  ARROW_RETURN_NOT_OK(KeyGenerator::Make(config));
  if (const std::string obstacle = config.ObstacleToDropping(); !obstacle.empty())
    return Status::NotImplemented("Cowl cannot write such a table: ", obstacle);
  return properties;
}

TableOptions OptionsToReopen(const TableStore& store) {
  return {.properties = {store.options().begin(), store.options().end()},
          .runtime = store.runtime()};
}

Status CreateTableFolder(const TableStore& store, const Properties& properties) {
  Storage& storage = store.storage();
  ARROW_ASSIGN_OR_RAISE(const auto self, storage.Stat(store.path()));
  if (self && !self->is_directory) {
    return Status::Invalid(store.path(), " is a file; a table needs a new or empty folder");
  }
  // A creator that died may have left `.hoodie`, with nothing of value in it.
  for (const std::string folder : {"", ".hoodie", ".hoodie/timeline"}) {
    ARROW_ASSIGN_OR_RAISE(const auto entries, storage.List(store.PathOf(folder)));
    for (const FileEntry& entry : entries) {
      const bool harmless = folder.empty() ? entry.name == ".hoodie" || entry.name == "lost+found"
                                           : entry.is_directory || entry.name.ends_with(".tmp");
      if (harmless) continue;
      ARROW_ASSIGN_OR_RAISE(const bool exists, store.Exists());
      if (exists) return Status::AlreadyExists(store.path(), " is already a Hudi table");
      return Status::Invalid(store.path(), " is not a Hudi table and is not empty (it holds ",
                             JoinPath(folder, entry.name), "); choose a new or empty folder");
    }
  }
  const bool layout_2 = properties.contains("hoodie.timeline.path");
  for (const char* folder :
       {".aux", ".heartbeat", ".schema", ".temp", layout_2 ? "timeline/history" : "archived"}) {
    ARROW_RETURN_NOT_OK(storage.MakeFolder(store.PathOf(JoinPath(".hoodie", folder))));
  }
  // Before the properties, since others may commit as soon as those are there.
  if (layout_2) ARROW_RETURN_NOT_OK(storage.SyncFolder(store.PathOf(".hoodie/timeline")));
  for (const std::string& folder :
       {store.PathOf(".hoodie"), store.path(), ParentPath(store.path())}) {
    ARROW_RETURN_NOT_OK(storage.SyncFolder(folder));
  }
  ARROW_ASSIGN_OR_RAISE(
      const bool created,
      storage.CreateIfAbsent(store.PathOf(kPropertiesFile), FormatSealedProperties(properties)));
  if (!created) return Status::AlreadyExists(store.path(), " is already a Hudi table");
  return Status::OK();
}

}  // namespace cowl
