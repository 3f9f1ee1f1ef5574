#include "format/metadata_record.h"

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <openssl/evp.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "format/avro_container.h"
#include "format/avro_model.h"
#include "format/meta_columns.h"

namespace cowl {
namespace {

Json WrapperUnion(int version) {
  using namespace model;
  const Json decimal = {
      {"type", "bytes"}, {"logicalType", "decimal"}, {"precision", 30}, {"scale", 15}};
  const Json time = {{"type", "long"}, {"logicalType", "time-micros"}};
  const std::vector<std::pair<const char*, Json>> wrappers = {
      {"BooleanWrapper", "boolean"},     {"IntWrapper", "int"},
      {"LongWrapper", "long"},           {"FloatWrapper", "float"},
      {"DoubleWrapper", "double"},       {"BytesWrapper", "bytes"},
      {"StringWrapper", Text()},         {"DateWrapper", "int"},
      {"DecimalWrapper", decimal},       {"TimeMicrosWrapper", time},
      {"TimestampMicrosWrapper", "long"}};
  Json branches = Json::array({"null"});
  for (const auto& [name, type] : wrappers)
    branches.push_back(RecordOf(name, {Required("value", type)}));
  if (version >= 8) branches.push_back(RecordOf("LocalDateWrapper", {Required("value", "int")}));
  if (version >= 9)
    branches.push_back(RecordOf("ArrayWrapper", {Optional("wrappedValues", ArrayOf(branches))}));
  return branches;
}

Json ColumnStatsSchema(int version) {
  using namespace model;
  std::vector<Json> fields = {Optional("fileName", Text()), Optional("columnName", Text())};
  for (const char* name : {"minValue", "maxValue"})
    fields.push_back({{"name", name}, {"type", WrapperUnion(version)}, {"default", nullptr}});
  for (const char* name : {"valueCount", "nullCount", "totalSize", "totalUncompressedSize"})
    fields.push_back(Optional(name, "long"));
  fields.push_back(Required("isDeleted", "boolean"));
  if (version >= 8)
    fields.push_back({{"name", "isTightBound"}, {"type", "boolean"}, {"default", false}});
  const Json type = RecordOf("HoodieValueTypeInfo",
                             {Required("typeOrdinal", "int"), Optional("additionalInfo", Text())});
  if (version >= 9) fields.push_back(Optional("valueType", type));
  return RecordOf("HoodieMetadataColumnStats", fields);
}

std::string MakeMetadataSchema(int version, bool with_meta_fields) {
  using namespace model;
  const Json is_deleted = Required("isDeleted", "boolean");
  const Json file = RecordOf("HoodieMetadataFileInfo", {Required("size", "long"), is_deleted});
  const Json bloom = RecordOf("HoodieMetadataBloomFilter",
                              {Required("type", Text()), Required("timestamp", Text()),
                               Required("bloomFilter", "bytes"), is_deleted});
  std::vector<Json> place = {Optional("partitionName", Text()),
                             Optional("fileIdHighBits", "long"),
                             Optional("fileIdLowBits", "long"),
                             Optional("fileIndex", "int"),
                             Optional("fileId", Text()),
                             Optional("instantTime", "long"),
                             {{"name", "fileIdEncoding"}, {"type", "int"}, {"default", 0}}};
  if (version >= 8) place.push_back(Optional("position", "long"));
  std::vector<Json> fields = {
      Required("key", Text()),
      Required("type", "int"),
      Optional("filesystemMetadata", MapOf(file)),
      Optional("BloomFilterMetadata", bloom),
      Optional("ColumnStatsMetadata", ColumnStatsSchema(version)),
      Optional("recordIndexMetadata", RecordOf("HoodieRecordIndexInfo", place))};
  if (version >= 8)
    fields.push_back(
        Optional("SecondaryIndexMetadata", RecordOf("HoodieSecondaryIndexInfo", {is_deleted})));
  for (int i = 0; with_meta_fields && i < kMetaCount; ++i)
    fields.insert(fields.begin() + i, Optional(kMetaColumns[i], "string"));
  return SchemaText(RecordOf("HoodieMetadataRecord", fields));
}

std::string FileIdOf(int64_t high, int64_t low, int64_t index) {
  const auto a = static_cast<uint64_t>(high);
  const auto b = static_cast<uint64_t>(low);
  const std::string uuid = absl::StrFormat("%08x-%04x-%04x-%04x-%012x", a >> 32, a >> 16 & 0xFFFF,
                                           a & 0xFFFF, b >> 48, b & 0xFFFFFFFFFFFF);
  return index < 0 ? uuid : absl::StrFormat("%s-%d", uuid, index);
}

void PutPresent(std::string& out, int64_t number) {
  out.push_back(2);
  PutZigzag(out, number);
}

void PutPresent(std::string& out, std::string_view text) {
  out.push_back(2);
  PutSized(out, text);
}

void PutBound(std::string& out, const Bound& bound, int version) {
  using enum Bound::Wrapper;
  PutZigzag(out, bound.wrapper == kLocalDate && version < 8 ? kDate : bound.wrapper);
  if (bound.wrapper == kNone) return;
  if (bound.wrapper == kBoolean) return out.push_back(static_cast<char>(bound.integer));
  if (bound.wrapper == kFloat) return PutLittleEndian(out, static_cast<float>(bound.real));
  if (bound.wrapper == kDouble) return PutLittleEndian(out, bound.real);
  if (bound.wrapper == kBytes || bound.wrapper == kString || bound.wrapper == kDecimal)
    return PutSized(out, bound.bytes);
  PutZigzag(out, bound.integer);
}

void PutRange(std::string& out, const ColumnRange& range, int version) {
  PutPresent(out, range.file);
  PutPresent(out, range.column);
  PutBound(out, range.least, version);
  PutBound(out, range.greatest, version);
  for (const int64_t count : {range.values, range.nulls, range.bytes, range.plain_bytes})
    PutPresent(out, count);
  out.push_back(static_cast<char>(range.is_deleted));
  if (version >= 8) out.push_back(static_cast<char>(range.is_tight));
  if (version < 9) return;
  if (range.type == 0) return out.push_back(0);
  PutPresent(out, range.type);
  range.type_detail.empty() ? out.push_back(0) : PutPresent(out, range.type_detail);
}

void PutLocation(std::string& out, const MetadataRecord& record, int version) {
  constexpr size_t kUuidSize = 36;
  const std::string& id = record.file_id;
  const std::string digits = absl::StrReplaceAll(id.substr(0, kUuidSize), {{"-", ""}});
  uint64_t high = 0;
  uint64_t low = 0;
  int32_t index = -1;
  const bool is_uuid =
      digits.size() == 32 && absl::SimpleHexAtoi(digits.substr(0, 16), &high) &&
      absl::SimpleHexAtoi(digits.substr(16), &low) &&
      (id.size() <= kUuidSize || absl::SimpleAtoi(id.substr(kUuidSize + 1), &index)) &&
      FileIdOf(high, low, index) == id;
  PutPresent(out, record.partition);
  for (const int64_t part :
       std::initializer_list<uint64_t>{high, low, static_cast<uint64_t>(index)})
    PutPresent(out, is_uuid ? part : -1);
  PutPresent(out, is_uuid ? "" : id);
  PutPresent(out, record.millis);
  PutZigzag(out, is_uuid ? 0 : 1);
  if (version >= 8) out.push_back(0);
}

// Releases only add fields at a record's end, so each is known by its place.
class MetadataReader {
 public:
  explicit MetadataReader(std::string_view bytes) : in_(bytes) {}

  Result<MetadataRecord> Read(const AvroType& schema) {
    for (size_t i = 0; i < schema.names.size() && i < schema.children.size(); ++i) {
      const std::string& name = schema.names[i];
      const AvroType& type = *schema.children[i];
      if (type.kind == AvroType::kUnion && in_.Zigzag() == type.NullBranch()) continue;
      const AvroType& value = type.NonNull();
      if (name == "type") {
        record_.type = static_cast<int>(in_.Zigzag());
      } else if (name == "filesystemMetadata") {
        ReadFiles();
      } else if (name == "ColumnStatsMetadata") {
        ReadRange(value.names.size());
      } else if (name == "recordIndexMetadata") {
        ReadLocation(value.names.size());
      } else if (value.kind == AvroType::kString) {
        Bytes();
      } else {
        ARROW_RETURN_NOT_OK(DecodeAvroValue(value, in_));
      }
    }
    if (!in_.ok() || in_.remaining() > 0) return Status::Invalid("a record is damaged");
    return std::move(record_);
  }

 private:
  bool IsPresent() { return in_.Zigzag() != 0; }
  std::string_view Bytes() { return in_.Take(in_.Zigzag()); }
  std::string_view OptionalText() { return IsPresent() ? Bytes() : ""; }
  int64_t OptionalNumber(int64_t absent = 0) { return IsPresent() ? in_.Zigzag() : absent; }

  void ReadFiles() {
    while (int64_t count = ReadBlockCount(in_)) {
      while (count-- > 0) {
        int64_t& size = record_.files[std::string(Bytes())];
        size = in_.Zigzag();
        if (in_.Byte() != 0) size = MetadataRecord::kDeletedFile;
      }
    }
  }

  Bound ReadBound() {
    using enum Bound::Wrapper;
    const int64_t branch = in_.Zigzag();
    if (branch < kNone || branch > kLocalDate) in_.Fail();
    Bound bound{in_.ok() ? static_cast<Bound::Wrapper>(branch) : kNone};
    if (branch == kBoolean) {
      bound.integer = in_.Byte();
    } else if (branch == kFloat || branch == kDouble) {
      bound.real = branch == kFloat ? in_.LittleEndian<float>() : in_.LittleEndian<double>();
    } else if (branch == kBytes || branch == kString || branch == kDecimal) {
      bound.bytes = Bytes();
    } else if (branch != kNone) {
      bound.integer = in_.Zigzag();
    }
    return bound;
  }

  void ReadRange(size_t fields) {
    ColumnRange& range = record_.range;
    range.file = OptionalText();
    range.column = OptionalText();
    range.least = ReadBound();
    range.greatest = ReadBound();
    for (int64_t* count : {&range.values, &range.nulls, &range.bytes, &range.plain_bytes})
      *count = OptionalNumber();
    range.is_deleted = in_.Byte() != 0;
    range.is_tight = fields > 9 && in_.Byte() != 0;
    if (fields <= 10 || !IsPresent()) return;
    range.type = static_cast<int>(in_.Zigzag());
    range.type_detail = OptionalText();
  }

  void ReadLocation(size_t fields) {
    record_.partition = OptionalText();
    const int64_t high = OptionalNumber();
    const int64_t low = OptionalNumber();
    const int64_t index = OptionalNumber(-1);
    record_.file_id = OptionalText();
    record_.millis = OptionalNumber();
    if (in_.Zigzag() == 0) record_.file_id = FileIdOf(high, low, index);
    if (fields > 7) OptionalNumber();
  }

  ByteReader in_;
  MetadataRecord record_;
};

std::string HashOfName(const std::string& name) {
  std::string bytes;
  PutBigEndian(bytes, XXH64(name.data(), name.size(), 0xFFFFFFFFDABADABA));
  return absl::Base64Escape(bytes);
}

}  // namespace

void MetadataRecord::MergeWith(MetadataRecord later) {
  if (later.type == kPartitions || later.type == kFiles) {
    for (const auto& [name, size] : later.files)
      files[name] = size == kDeletedFile ? size : std::max(files[name], size);
    return;
  }
  if (later.type != kRecordIndex && !later.range.is_tight && !later.range.is_deleted &&
      !range.is_deleted)
    later.range.Add(range);
  *this = std::move(later);
}

const std::string& MetadataSchema(int table_version, bool with_meta_fields) {
  static const std::array<std::array<std::string, 2>, 3> schemas = {
      {{MakeMetadataSchema(6, false), MakeMetadataSchema(6, true)},
       {MakeMetadataSchema(8, false), MakeMetadataSchema(8, true)},
       {MakeMetadataSchema(9, false), MakeMetadataSchema(9, true)}}};
  return schemas[std::clamp(table_version - 7, 0, 2)][with_meta_fields ? 1 : 0];
}

std::string EncodeMetadataRecord(const MetadataRecord& record, int table_version) {
  // The meta fields are null, and the key is empty, since its cell has it.
  std::string out(kMetaCount + 1, '\0');
  PutZigzag(out, record.type);
  const auto has = [&](MetadataRecord::Type one, MetadataRecord::Type other) {
    out.push_back(record.type == one || record.type == other ? 2 : 0);
    return out.back() != 0;
  };
  using enum MetadataRecord::Type;
  if (has(kPartitions, kFiles)) {
    if (!record.files.empty()) PutZigzag(out, std::ssize(record.files));
    for (const auto& [name, size] : record.files) {
      PutSized(out, name);
      PutZigzag(out, std::max<int64_t>(size, 0));
      out.push_back(static_cast<char>(size == MetadataRecord::kDeletedFile));
    }
    out.push_back(0);
  }
  out.push_back(0);  // No bloom filter.
  if (has(kColumnStats, kPartitionStats)) PutRange(out, record.range, table_version);
  if (has(kRecordIndex, kRecordIndex)) PutLocation(out, record, table_version);
  if (table_version >= 8) out.push_back(0);  // No secondary key.
  return out;
}

Result<MetadataRecord> DecodeMetadataRecord(const AvroType& schema, std::string_view bytes) {
  return MetadataReader(bytes).Read(schema);
}

std::string PartitionKey(const std::string& partition) {
  return partition.empty() ? "." : partition;
}

std::string PartitionOfKey(const std::string& key) { return key == "." ? "" : key; }

std::string PartitionStatsKey(const std::string& column, const std::string& partition) {
  return HashOfName(column) + HashOfName(PartitionKey(partition));
}

std::string ColumnStatsKey(const std::string& column, const std::string& partition,
                           const std::string& file) {
  std::string digest(16, '\0');
  EVP_Digest(file.data(), file.size(), reinterpret_cast<unsigned char*>(digest.data()), nullptr,
             EVP_md5(), nullptr);
  return PartitionStatsKey(column, partition) + absl::Base64Escape(digest);
}

}  // namespace cowl
