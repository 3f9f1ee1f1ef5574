#include "publish/iceberg/manifests.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "format/avro_container.h"
#include "format/meta_columns.h"

namespace cowl::iceberg {
namespace {

// Without this, pyiceberg takes an Avro file for a compressed one.
constexpr std::pair kNoCodec = {"avro.codec", "null"};

// As in Iceberg's own writers, so that a wide table's manifests stay small.
constexpr int kMostColumnsWithStatistics = 100;
constexpr size_t kLongestBoundBytes = 64;

Json Required(const std::string& name, int id, Json type) {
  return {{"name", name}, {"field-id", id}, {"type", std::move(type)}};
}

Json Optional(const std::string& name, int id, Json type) {
  Json field = Required(name, id, Json::array({"null", std::move(type)}));
  field["default"] = nullptr;
  return field;
}

Json Record(const std::string& name, const std::vector<Json>& fields) {
  return {{"type", "record"}, {"name", name}, {"fields", fields}};
}

// Avro's maps have text keys, so Iceberg spells one by column id as a list of pairs.
Json ByColumn(const std::string& name, int id, int key_id, const char* value_type) {
  const Json pair =
      Record(absl::StrCat("k", key_id, "_v", key_id + 1),
             {Required("key", key_id, "int"), Required("value", key_id + 1, value_type)});
  return Optional(name, id, {{"type", "array"}, {"logicalType", "map"}, {"items", pair}});
}

// Java's Avro takes only ASCII in a name.
std::string PartitionFieldName(const arrow::Field& column) {
  const bool is_ascii = std::ranges::all_of(column.name(), absl::ascii_isascii);
  return is_ascii ? column.name() : absl::StrCat("_column", FieldIdOf(column));
}

Json EntrySchema(const ViewSchema& schema, Spec spec) {
  std::vector<Json> partition;
  for (const int place : spec == kByColumns ? schema.partition() : std::vector<int>()) {
    Json type = schema.fields()[place]["type"];
    if (type == "date") type = {{"type", "int"}, {"logicalType", "date"}};
    partition.push_back(Optional(PartitionFieldName(*schema.columns()->field(place)),
                                 kFirstPartitionId + static_cast<int>(partition.size()), type));
  }
  const Json file = Record(
      "r2",
      {Required("content", 134, "int"), Required("file_path", 100, "string"),
       Required("file_format", 101, "string"),
       Required("partition", 102, Record("r102", partition)), Required("record_count", 103, "long"),
       Required("file_size_in_bytes", 104, "long"), ByColumn("column_sizes", 108, 117, "long"),
       ByColumn("value_counts", 109, 119, "long"), ByColumn("null_value_counts", 110, 121, "long"),
       ByColumn("nan_value_counts", 137, 138, "long"), ByColumn("lower_bounds", 125, 126, "bytes"),
       ByColumn("upper_bounds", 128, 129, "bytes"), Optional("key_metadata", 131, "bytes"),
       Optional("split_offsets", 132, {{"type", "array"}, {"items", "long"}, {"element-id", 133}}),
       Optional("equality_ids", 135, {{"type", "array"}, {"items", "int"}, {"element-id", 136}}),
       Optional("sort_order_id", 140, "int")});
  return Record("manifest_entry",
                {Required("status", 0, "int"), Optional("snapshot_id", 1, "long"),
                 Optional("sequence_number", 3, "long"),
                 Optional("file_sequence_number", 4, "long"), Required("data_file", 2, file)});
}

Json ListSchema() {
  const Json summary = Record(
      "r508", {Required("contains_null", 509, "boolean"), Optional("contains_nan", 518, "boolean"),
               Optional("lower_bound", 510, "bytes"), Optional("upper_bound", 511, "bytes")});
  return Record(
      "manifest_file",
      {Required("manifest_path", 500, "string"), Required("manifest_length", 501, "long"),
       Required("partition_spec_id", 502, "int"), Required("content", 517, "int"),
       Required("sequence_number", 515, "long"), Required("min_sequence_number", 516, "long"),
       Required("added_snapshot_id", 503, "long"), Required("added_files_count", 504, "int"),
       Required("existing_files_count", 505, "int"), Required("deleted_files_count", 506, "int"),
       Required("added_rows_count", 512, "long"), Required("existing_rows_count", 513, "long"),
       Required("deleted_rows_count", 514, "long"),
       Optional("partitions", 507, {{"type", "array"}, {"items", summary}, {"element-id", 508}})});
}

// What a file's footer says of one column.
struct Extent {
  Extent(const ParquetFile& file, int column) {
    for (int group = 0; group < file.row_groups(); ++group) {
      const ColumnStatistics found = file.Statistics(group, column);
      is_known &= found.nulls && (found.bounds || found.nulls == file.RowsIn(group));
      nulls += found.nulls.value_or(0);
      if (!found.bounds || !Comparable::Supports(*found.bounds->type())) continue;
      const Comparable bounds(found.bounds);
      if (!least || bounds.Compare(0, Comparable(least), 0) < 0) least = found.bounds->Slice(0, 1);
      if (!greatest || bounds.Compare(1, Comparable(greatest), 0) > 0)
        greatest = found.bounds->Slice(1, 1);
    }
  }

  bool is_known = true;
  int64_t nulls = 0;
  /// Of one value each; null if the column has only nulls.
  ArrayPtr least;
  ArrayPtr greatest;
};

// A text, a truth value, or the integer that stands for the value. Null for other types.
Json PlainValue(const arrow::Array& value) {
  switch (value.type_id()) {
    case arrow::Type::BOOL:
      return static_cast<const arrow::BooleanArray&>(value).Value(0);
    case arrow::Type::STRING:
      return static_cast<const arrow::StringArray&>(value).GetString(0);
    case arrow::Type::INT32:
    case arrow::Type::DATE32:
      return *value.data()->GetValues<int32_t>(1);
    case arrow::Type::INT64:
    case arrow::Type::TIMESTAMP:
      return *value.data()->GetValues<int64_t>(1);
    default:
      return nullptr;
  }
}

Json Bytes(std::string_view bytes) {
  return Json::binary(std::vector<uint8_t>(bytes.begin(), bytes.end()));
}

// A decimal's digits in two's complement, the high byte first and with no byte to spare.
Json DecimalBound(const arrow::Array& value) {
  const auto little = static_cast<const arrow::Decimal128Array&>(value).GetView(0);
  std::string bytes(little.rbegin(), little.rend());
  while (bytes.size() > 1 && bytes[0] == ((bytes[1] & 0x80) != 0 ? '\xFF' : '\0'))
    bytes.erase(0, 1);
  return Bytes(bytes);
}

// Iceberg's form of a single value. Floating-point numbers get none, since Parquet's statistics
// leave NaN out.
Json BoundOf(const arrow::Array& value, const arrow::DataType& shown) {
  if (value.type_id() == arrow::Type::DECIMAL128) return DecimalBound(value);
  const Json plain = PlainValue(value);
  if (plain.is_string())
    return TextOf(plain).size() > kLongestBoundBytes ? Json() : Bytes(TextOf(plain));
  if (plain.is_boolean()) return Bytes(std::string(1, static_cast<char>(plain.get<bool>())));
  int64_t number = IntegerOf(plain);
  const auto* time = dynamic_cast<const arrow::TimestampType*>(&shown);
  const bool is_millis = time != nullptr && time->unit() == arrow::TimeUnit::MILLI;
  if (plain.is_null() || (is_millis && __builtin_mul_overflow(number, 1000, &number)))
    return nullptr;
  std::string bytes;
  PutLittleEndian(bytes, number);
  return Bytes(bytes.substr(0, shown.byte_width()));
}

int StoredPlaceOf(const ParquetFile& file, const arrow::Field& column) {
  const arrow::FieldVector& stored = file.schema()->fields();
  if (FieldIdOf(*stored[0]) < 0) return file.schema()->GetFieldIndex(column.name());
  const auto found = std::ranges::find(stored, FieldIdOf(column),
                                       [](const FieldPtr& field) { return FieldIdOf(*field); });
  return found == stored.end() ? -1 : static_cast<int>(found - stored.begin());
}

// Readers take a partition's values in place of the rows', so they must be those of every row.
Json PartitionOf(const ViewSchema& schema, const ParquetFile& file) {
  Json values = Json::object();
  for (const int place : schema.partition()) {
    const arrow::Field& column = *schema.columns()->field(place);
    const int stored = StoredPlaceOf(file, column);
    if (stored < 0) return Json::object();
    const Extent extent(file, stored);
    const bool is_constant = extent.least
                                 ? extent.nulls == 0 && extent.least->Equals(extent.greatest)
                                 : extent.nulls == file.rows();
    if (!extent.is_known || !is_constant) return Json::object();
    values[PartitionFieldName(column)] = extent.least ? PlainValue(*extent.least) : Json();
  }
  return values;
}

void AddStatistics(const arrow::Field& column, const ParquetFile& file, Json& described) {
  const int stored = StoredPlaceOf(file, column);
  if (stored < 0 || arrow::is_nested(column.type()->id())) return;
  const Extent extent(file, stored);
  if (!extent.is_known) return;
  const auto add = [&](const char* member, const Json& value) {
    described[member].push_back({{"key", FieldIdOf(column)}, {"value", value}});
  };
  add("value_counts", file.rows());
  add("null_value_counts", extent.nulls);
  if (!extent.least) return;
  const Json lower = BoundOf(*extent.least, *column.type());
  const Json upper = BoundOf(*extent.greatest, *column.type());
  if (lower.is_null() || upper.is_null()) return;
  add("lower_bounds", lower);
  add("upper_bounds", upper);
}

Json EntryOf(const NewSnapshot& snapshot, Json file) {
  file["file_format"] = "PARQUET";
  return {{"snapshot_id", snapshot.id},
          {"sequence_number", snapshot.sequence},
          {"file_sequence_number", snapshot.sequence},
          {"data_file", std::move(file)}};
}

}  // namespace

Json DataEntry(const NewSnapshot& snapshot, const ViewSchema& schema, const ParquetFile& file,
               int64_t bytes) {
  Json described = {{"content", kData},
                    {"file_path", file.name()},
                    {"partition", PartitionOf(schema, file)},
                    {"record_count", file.rows()},
                    {"file_size_in_bytes", bytes}};
  const int end = std::min(schema.columns()->num_fields(), kMetaCount + kMostColumnsWithStatistics);
  AddStatistics(*schema.columns()->GetFieldByName(kCommitTime), file, described);
  for (int i = kMetaCount; i < end; ++i)
    AddStatistics(*schema.columns()->field(i), file, described);
  return EntryOf(snapshot, std::move(described));
}

Json DeletesEntry(const NewSnapshot& snapshot, const Json& data_entry, const std::string& path,
                  int64_t rows, int64_t bytes) {
  // Equal bounds tell a reader which data file it is for.
  Json bounds;
  bounds.push_back({{"key", kDeletedPathId}, {"value", Bytes(PathOfEntry(data_entry))}});
  return EntryOf(snapshot, {{"content", kPositionDeletes},
                            {"file_path", path},
                            {"partition", data_entry["data_file"]["partition"]},
                            {"record_count", rows},
                            {"file_size_in_bytes", bytes},
                            {"lower_bounds", bounds},
                            {"upper_bounds", bounds}});
}

std::pair<Content, Spec> KindOfEntry(const Json& entry) {
  const Json& file = entry["data_file"];
  return {file["content"].get<Content>(), file["partition"].empty() ? kUnpartitioned : kByColumns};
}

std::string PathOfEntry(const Json& entry) { return TextOf(entry["data_file"]["file_path"]); }

Result<std::string> EncodeManifest(const NewSnapshot& snapshot, const ViewSchema& schema,
                                   std::vector<Json> entries) {
  enum Status { kExisting = 0, kAdded = 1 };
  const auto [content, spec] = KindOfEntry(entries[0]);
  for (Json& entry : entries)
    entry["status"] = entry["snapshot_id"] == snapshot.id ? kAdded : kExisting;
  const Json columns = {
      {"type", "struct"}, {"schema-id", snapshot.schema_id}, {"fields", schema.fields()}};
  return WriteAvroContainer(
      ToText(EntrySchema(schema, spec)), entries,
      {{"schema", ToText(columns)},
       {"schema-id", std::to_string(snapshot.schema_id)},
       {"partition-spec", ToText(spec == kByColumns ? schema.PartitionFields() : Json::array())},
       {"partition-spec-id", std::to_string(spec)},
       {"format-version", "2"},
       kNoCodec,
       {"content", content == kData ? "data" : "deletes"}});
}

Json ManifestRecord(const NewSnapshot& snapshot, const std::vector<Json>& entries,
                    const std::string& path, int64_t bytes) {
  const auto [content, spec] = KindOfEntry(entries[0]);
  Json record = {{"manifest_path", path},
                 {"manifest_length", bytes},
                 {"partition_spec_id", spec},
                 {"content", content},
                 {"sequence_number", snapshot.sequence},
                 {"min_sequence_number", snapshot.sequence},
                 {"added_snapshot_id", snapshot.id}};
  for (const Json& entry : entries) {
    const std::string state = entry["snapshot_id"] == snapshot.id ? "added" : "existing";
    const auto add = [&](const std::string& count, int64_t more) {
      record[count] = IntegerOf(Member(record, count)) + more;
    };
    add(state + "_files_count", 1);
    add(state + "_rows_count", IntegerOf(entry["data_file"]["record_count"]));
    record["min_sequence_number"] =
        std::min(IntegerOf(record["min_sequence_number"]), IntegerOf(entry["sequence_number"]));
  }
  return record;
}

Result<std::string> EncodeManifestList(const NewSnapshot& snapshot,
                                       const std::vector<Json>& manifests) {
  return WriteAvroContainer(ToText(ListSchema()), manifests,
                            {{"snapshot-id", std::to_string(snapshot.id)},
                             {"sequence-number", std::to_string(snapshot.sequence)},
                             {"format-version", "2"},
                             kNoCodec});
}

Json TotalsOf(const std::vector<Json>& manifests) {
  const auto total = [&](Content content, const std::string& unit) {
    int64_t sum = 0;
    for (const Json& manifest : manifests) {
      if (manifest["content"] != content) continue;
      for (const char* state : {"added_", "existing_"})
        sum += IntegerOf(Member(manifest, state + unit + "_count"));
    }
    return std::to_string(sum);
  };
  return {{"total-records", total(kData, "rows")},
          {"total-data-files", total(kData, "files")},
          {"total-position-deletes", total(kPositionDeletes, "rows")},
          {"total-delete-files", total(kPositionDeletes, "files")},
          {"total-equality-deletes", "0"}};
}

}  // namespace cowl::iceberg
