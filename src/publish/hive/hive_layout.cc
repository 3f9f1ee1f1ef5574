#include "publish/hive/hive_layout.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <arrow/type.h>
#include <arrow/util/uri.h>

#include "base/columns.h"
#include "base/utf16.h"
#include "table/partition_path.h"

namespace cowl {
namespace {

constexpr const char* kSparkSchema = "spark.sql.sources.schema";
constexpr const char* kSparkProvider = "spark.sql.sources.provider";
constexpr const char* kTableFormat = "table_type";
constexpr const char* kReadsOptimized = "hoodie.query.as.ro.table";

Json SparkTypeOf(const arrow::DataType& type) {
  switch (type.id()) {
    case arrow::Type::INT32:
    case arrow::Type::TIME32:
      return "integer";
    case arrow::Type::INT64:
    case arrow::Type::TIME64:
      return "long";
    case arrow::Type::TIMESTAMP:
      return static_cast<const arrow::TimestampType&>(type).timezone().empty() ? "timestamp_ntz"
                                                                               : "timestamp";
    case arrow::Type::LIST:
      return {{"type", "array"},
              {"elementType", SparkTypeOf(*type.field(0)->type())},
              {"containsNull", type.field(0)->nullable()}};
    case arrow::Type::MAP: {
      const auto& map = static_cast<const arrow::MapType&>(type);
      return {{"type", "map"},
              {"keyType", SparkTypeOf(*map.key_type())},
              {"valueType", SparkTypeOf(*map.item_type())},
              {"valueContainsNull", map.item_field()->nullable()}};
    }
    case arrow::Type::STRUCT: {
      Json fields = Json::array();
      for (const FieldPtr& field : type.fields()) {
        fields.push_back({{"name", field->name()},
                          {"type", SparkTypeOf(*field->type())},
                          {"nullable", field->nullable()},
                          {"metadata", Json::object()}});
      }
      return {{"type", "struct"}, {"fields", std::move(fields)}};
    }
    default:
      return HiveTypeName(type);
  }
}

// Java writes `STRUCT< `a` : int>`.
std::string PlainHiveType(const std::string& type) {
  return absl::AsciiStrToLower(absl::StrReplaceAll(type, {{" ", ""}, {"`", ""}}));
}

// A name keeps the timestamps that it has, on which its users' queries rely.
HiveTimes TimesOf(const Snapshot& snapshot, const std::map<std::string, HiveColumn>& registered) {
  const std::string given = snapshot.config().Get(option::kSyncTimestamps);
  if (!given.empty()) return given == "true" ? HiveTimes::kAll : HiveTimes::kNone;
  const auto matches = [&](HiveTimes times) {
    return std::ranges::count_if(snapshot.schema().data->fields(), [&](const FieldPtr& field) {
      const auto old = registered.find(absl::AsciiStrToLower(field->name()));
      return old != registered.end() &&
             PlainHiveType(old->second.type) == HiveTypeName(*field->type(), times);
    });
  };
  return std::ranges::max({HiveTimes::kInstants, HiveTimes::kAll, HiveTimes::kNone}, {}, matches);
}

std::vector<std::string> SyncedPartitionFields(const TableConfig& config) {
  if (config.Get(option::kSyncExtractor) == "NonPartitionedExtractor" ||
      config.partition_fields.empty())
    return {};
  const std::vector<std::string> given = SplitList(config.Get(option::kSyncPartition));
  return given.empty() ? config.partition_fields : given;
}

// A folder that is a formatted time is no value of its column's type.
std::string PartitionKeyType(const TableConfig& config, const arrow::Field& field) {
  const size_t index =
      std::ranges::find(config.partition_fields, field.name()) - config.partition_fields.begin();
  const bool is_time = index < config.time_partitions.size() && config.time_partitions[index];
  return is_time || field.type()->id() == arrow::Type::TIMESTAMP ? "string"
                                                                 : HiveTypeName(*field.type());
}

void DescribeToSpark(const Snapshot& snapshot, HiveView view, arrow::FieldVector columns,
                     const arrow::FieldVector& partition, HiveTable& table) {
  columns.insert(columns.end(), partition.begin(), partition.end());
  Properties& parameters = table.parameters;
  // What Spark wrote may hold comments.
  const Json old = ParseJson(GetFromParts(parameters, kSparkSchema)).ValueOr(Json());
  Json notes;
  for (const Json& field : Member(old, "fields"))
    notes[TextOf(Member(field, "name"))] = Member(field, "metadata");
  if (const auto comments = snapshot.store().comments()) {
    for (const FieldPtr& column : columns) {
      Json& note = notes[column->name()];
      if (note.is_object()) note.erase("comment");
      if (const auto found = comments->columns.find(column->name());
          found != comments->columns.end())
        note["comment"] = found->second;
    }
  }
  Json schema = SparkTypeOf(arrow::StructType(columns));
  for (Json& field : schema["fields"]) {
    if (const Json& note = Member(notes, TextOf(field["name"])); note.is_object())
      field["metadata"] = note;
  }
  if (schema != old)
    SetInParts(parameters, kSparkSchema, schema.dump(-1, ' ', /*ensure_ascii=*/true));
  parameters[kSparkProvider] = "hudi";
  if (!partition.empty())
    parameters[absl::StrCat(kSparkSchema, ".numPartCols")] = std::to_string(partition.size());
  for (size_t i = 0; i < partition.size(); ++i)
    parameters[absl::StrCat(kSparkSchema, ".partCol.", i)] = partition[i]->name();
  table.serde_parameters.emplace("path", table.location);
  const TableConfig& config = snapshot.config();
  table.serde_parameters.emplace(kReadsOptimized, "false");
  if (config.merge_on_read)
    table.serde_parameters[kReadsOptimized] = view == HiveView::kReadOptimized ? "true" : "false";
  // Flink's Hudi catalog goes by these.
  parameters.emplace("type", config.merge_on_read ? "mor" : "cow");
  if (!config.key_fields.empty())
    parameters.emplace("primaryKey", absl::StrJoin(config.key_fields, ","));
  if (config.merge.ordering.size() == 1)
    parameters.emplace("preCombineField", config.merge.ordering[0]);
}

// A metastore's database holds only so many bytes of a comment.
std::string Shortened(std::string text, size_t bytes) {
  while (bytes < text.size() && (text[bytes] & 0xC0) == 0x80) --bytes;
  text.resize(std::min(text.size(), bytes));
  return text;
}

void AddComments(const TableComments& comments, HiveTable& table) {
  table.parameters.erase("comment");
  if (!comments.table.empty()) table.parameters["comment"] = Shortened(comments.table, 4000);
  Properties by_hive_name;
  for (const auto& [name, comment] : comments.columns)
    by_hive_name[absl::AsciiStrToLower(name)] = Shortened(comment, 256);
  for (HiveColumn& column : table.columns) column.comment = GetOr(by_hive_name, column.name);
}

void AddGivenParameters(const std::string& lines, Properties& parameters) {
  for (const auto& [key, value] : ParseProperties(lines)) parameters[key] = value;
}

// Its file system's kind, with the bucket; and its path.
std::pair<std::string, std::string> PlaceOf(std::string_view location) {
  absl::ConsumeSuffix(&location, "/");
  if (!IsRemoteUri(location)) return {"", LocalPathOf(location).ValueOr("")};
  return {location.starts_with("s3") ? absl::StrCat("s3:", AuthorityOf(location)) : "hdfs",
          absl::StrCat("/", KeyOf(location))};
}

}  // namespace

std::string HiveTypeName(const arrow::DataType& type, HiveTimes times) {
  switch (type.id()) {
    case arrow::Type::BOOL:
      return "boolean";
    case arrow::Type::INT32:
    case arrow::Type::TIME32:
      return "int";
    case arrow::Type::INT64:
    case arrow::Type::TIME64:
      return "bigint";
    case arrow::Type::FLOAT:
    case arrow::Type::DOUBLE:
      return type.ToString();
    case arrow::Type::STRING:
      return "string";
    case arrow::Type::DATE32:
      return "date";
    case arrow::Type::TIMESTAMP: {
      const bool is_wall = static_cast<const arrow::TimestampType&>(type).timezone().empty();
      return (is_wall ? times == HiveTimes::kAll : times != HiveTimes::kNone) ? "timestamp"
                                                                              : "bigint";
    }
    case arrow::Type::DECIMAL128: {
      const auto& decimal = static_cast<const arrow::DecimalType&>(type);
      return absl::StrCat("decimal(", decimal.precision(), ",", decimal.scale(), ")");
    }
    case arrow::Type::LIST:
      return "array<" + HiveTypeName(*type.field(0)->type(), times) + ">";
    case arrow::Type::MAP: {
      const auto& map = static_cast<const arrow::MapType&>(type);
      return absl::StrCat("map<", HiveTypeName(*map.key_type(), times), ",",
                          HiveTypeName(*map.item_type(), times), ">");
    }
    case arrow::Type::STRUCT: {
      const auto member = [&](std::string* out, const FieldPtr& field) {
        absl::StrAppend(out, absl::AsciiStrToLower(field->name()), ":",
                        HiveTypeName(*field->type(), times));
      };
      return "struct<" + absl::StrJoin(type.fields(), ",", member) + ">";
    }
    default:
      return "binary";
  }
}

void SetHudiFormats(bool merges, HiveTable& table) {
  table.input_format = merges ? "org.apache.hudi.hadoop.realtime.HoodieParquetRealtimeInputFormat"
                              : "org.apache.hudi.hadoop.HoodieParquetInputFormat";
  table.output_format = "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat";
  table.serde = "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe";
  table.serde_parameters.emplace("serialization.format", "1");
}

bool HasSparkSchema(const HiveTable& table) { return table.parameters.contains(kSparkProvider); }

bool IsHudi(const HiveTable& table) {
  return absl::StrContains(table.input_format, ".Hoodie") ||
         absl::EndsWithIgnoreCase(GetOr(table.parameters, kSparkProvider), "hudi");
}

HiveView ViewOf(const HiveTable& table) {
  const bool is_optimized = HasSparkSchema(table)
                                ? GetOr(table.serde_parameters, kReadsOptimized) == "true"
                                : !table.input_format.ends_with("RealtimeInputFormat");
  return is_optimized ? HiveView::kReadOptimized : HiveView::kSnapshot;
}

// Spark gives a table that Hive could not read a location that is not its own.
std::string LocationOf(const HiveTable& table) {
  return table.location.ends_with("__PLACEHOLDER__") ? GetOr(table.serde_parameters, "path")
                                                     : table.location;
}

void LayOut(const Snapshot& snapshot, HiveView view, HiveTable& table) {
  const TableConfig& config = snapshot.config();
  if (table.location.empty()) table.location = HiveLocationOf(snapshot.store().path());
  SetHudiFormats(config.merge_on_read && view == HiveView::kSnapshot, table);
  const TableSchema& schema = snapshot.schema();
  arrow::FieldVector columns =
      (config.IsSet(option::kSyncOmitsMeta) ? schema.data : schema.full)->fields();

  // A metastore's partition keys cannot change.
  std::vector<std::string> names = SyncedPartitionFields(config);
  const bool is_new = table.columns.empty();
  if (!is_new) {
    names.resize(table.partition_keys.size());
    std::ranges::transform(table.partition_keys, names.begin(), &HiveColumn::name);
  }
  arrow::FieldVector partition;
  for (const std::string& name : names) {
    const int index = FindField(columns, name);
    partition.push_back(index < 0 ? arrow::field(name, arrow::utf8()) : columns[index]);
    if (index >= 0) columns.erase(columns.begin() + index);
    if (is_new)
      table.partition_keys.push_back(
          {absl::AsciiStrToLower(name), PartitionKeyType(config, *partition.back())});
  }

  std::map<std::string, HiveColumn> registered;
  for (const HiveColumn& column : std::exchange(table.columns, {}))
    registered[column.name] = column;
  const HiveTimes times = TimesOf(snapshot, registered);
  for (const FieldPtr& field : columns) {
    const std::string name = absl::AsciiStrToLower(field->name());
    const std::string type = HiveTypeName(*field->type(), times);
    const HiveColumn& old = registered[name];
    table.columns.push_back({name, PlainHiveType(old.type) == type ? old.type : type, old.comment});
  }

  if (const auto comments = snapshot.store().comments()) AddComments(*comments, table);

  if (config.Get(option::kSyncForSpark) != "false" || HasSparkSchema(table))
    DescribeToSpark(snapshot, view, columns, partition, table);
  AddGivenParameters(config.Get(option::kSyncTableProperties), table.parameters);
  AddGivenParameters(config.Get(option::kSyncSerdeProperties), table.serde_parameters);
}

void LayOutIcebergView(const Snapshot& snapshot, const std::string& metadata, HiveTable& table) {
  table.location = HiveLocationOf(snapshot.store().path());
  // Iceberg's own writers name these classes, which every metastore can load.
  table.input_format = "org.apache.hadoop.mapred.FileInputFormat";
  table.output_format = "org.apache.hadoop.mapred.FileOutputFormat";
  table.serde = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe";
  table.parameters[kTableFormat] = "ICEBERG";
  table.parameters["metadata_location"] = metadata;
  table.columns.clear();
  for (const FieldPtr& field : snapshot.schema().full->fields())
    table.columns.push_back({absl::AsciiStrToLower(field->name()), HiveTypeName(*field->type())});
  if (const auto comments = snapshot.store().comments()) AddComments(*comments, table);
}

bool IsIceberg(const HiveTable& table) {
  return absl::EqualsIgnoreCase(GetOr(table.parameters, kTableFormat), "ICEBERG");
}

std::string ToHiveName(std::string_view name) {
  std::string plain;
  for (const char16_t unit : ToUtf16(name)) {
    if (unit >= 0x80) absl::StrAppend(&plain, "u", absl::Hex(unit, absl::kZeroPad4));
    if (unit < 0x80) plain += absl::ascii_isalnum(unit) ? absl::ascii_tolower(unit) : '_';
  }
  return plain;
}

Result<std::vector<std::string>> HiveValuesOf(const TableConfig& config, size_t count,
                                              std::string_view folder) {
  std::vector<std::string> values = absl::StrSplit(folder, '/');
  // As in Java, one value's slashes become dashes unless the folder names its column.
  const bool is_named = !config.partition_fields.empty() &&
                        absl::StartsWithIgnoreCase(folder, config.partition_fields[0] + "=");
  const bool is_date = config.Get(option::kSyncExtractor).starts_with("Slash");
  if (count == 1 && is_named && !is_date) values = {std::string(folder)};
  for (std::string& value : values) {
    if (is_named || config.hive_style) value.erase(0, value.find('=') + 1);
    if (config.url_encode) value = arrow::util::UriUnescape(value);
    if (config.version < 5 && value == "default") value = kDefaultPartition;
  }
  if (count == 1) return std::vector{absl::StrJoin(values, "-")};
  if (values.size() == count) return values;
  return Status::Invalid(
      "the folder ", folder, " has ", values.size(), " levels for ", count,
      " partition columns; name a column for each level in hive_sync.partition_fields");
}

std::string HiveLocationOf(const std::string& path) {
  return path.starts_with('/') ? "file:" + path : path;
}

std::optional<std::string> PathWithin(const std::string& outer, const std::string& inner) {
  const auto [system, root] = PlaceOf(outer);
  const auto [other_system, path] = PlaceOf(inner);
  if (system != other_system || !(path + "/").starts_with(root + "/")) return std::nullopt;
  return path.substr(std::min(path.size(), root.size() + 1));
}

void SetInParts(Properties& parameters, const std::string& key, std::string_view text) {
  constexpr size_t kPartLength = 4000;
  std::erase_if(parameters, [&](const auto& old) {
    return old.first == key || old.first.starts_with(key + ".part.");
  });
  size_t count = 0;
  for (const std::string_view part : absl::StrSplit(text, absl::ByLength(kPartLength)))
    parameters[absl::StrCat(key, ".part.", count++)] = part;
  parameters[key + ".numParts"] = std::to_string(count);
}

std::string GetFromParts(const Properties& parameters, const std::string& key) {
  std::string text = GetOr(parameters, key);
  for (int i = 0; parameters.contains(absl::StrCat(key, ".part.", i)); ++i)
    text += parameters.at(absl::StrCat(key, ".part.", i));
  return text;
}

}  // namespace cowl
