#include "format/avro_container.h"

#include "base/checksum.h"

namespace cowl {
namespace {

constexpr std::string_view kContainerMagic = "Obj\x01";
constexpr std::string_view kSync = "cowl.avro.sync..";
// The checksum is the header's first entry. A count and each length take a byte.
constexpr size_t kChecksumKeyAt = kContainerMagic.size() + 2;
constexpr size_t kChecksumAt = kChecksumKeyAt + kChecksumKey.size() + 1;

class ValueReader {
 public:
  // Nulls and empty records take no bytes, so the bytes alone do not bound the work.
  explicit ValueReader(ByteReader& in) : in_(in), values_left_(16 * in.remaining() + 4096) {}

  Json Read(const AvroType& type) {
    if (--values_left_ < 0) in_.Fail();
    if (!in_.ok()) return nullptr;
    switch (type.kind) {
      case AvroType::kNull:
        return nullptr;
      case AvroType::kBoolean:
        return in_.Byte() != 0;
      case AvroType::kInt:
      case AvroType::kLong:
        return in_.Zigzag();
      case AvroType::kFloat:
        return in_.LittleEndian<float>();
      case AvroType::kDouble:
        return in_.LittleEndian<double>();
      case AvroType::kString:
        return in_.Take(in_.Zigzag());
      case AvroType::kBytes:
      case AvroType::kFixed: {
        const auto bytes = in_.Take(type.kind == AvroType::kFixed ? type.size : in_.Zigzag());
        return Json::binary(std::vector<uint8_t>(bytes.begin(), bytes.end()));
      }
      case AvroType::kEnum:
      case AvroType::kUnion:
        return ReadChoice(type);
      case AvroType::kRecord: {
        Json record = Json::object();
        for (size_t i = 0; i < type.names.size(); ++i) {
          record[type.names[i]] = Read(*type.children[i]);
        }
        return record;
      }
      default:
        return ReadItems(type);
    }
  }

 private:
  Json ReadChoice(const AvroType& type) {
    const auto index = static_cast<uint64_t>(in_.Zigzag());
    if (index < type.names.size()) return type.names[index];
    if (index < type.children.size()) return Read(*type.children[index]);
    in_.Fail();
    return nullptr;
  }

  Json ReadItems(const AvroType& type) {
    Json items = type.kind == AvroType::kMap ? Json::object() : Json::array();
    while (int64_t count = ReadBlockCount(in_)) {
      while (count-- > 0 && in_.ok()) {
        Json& item = items.is_object() ? items[in_.Take(in_.Zigzag())] : items.emplace_back();
        item = Read(*type.children[0]);
      }
    }
    return items;
  }

  ByteReader& in_;
  int64_t values_left_;
};

void WriteValue(const AvroType& outer, const Json& value, std::string& out) {
  if (outer.kind == AvroType::kUnion) {
    PutZigzag(out, value.is_null() ? outer.NullBranch() : 1 - outer.NullBranch());
    if (value.is_null()) return;
  }
  const AvroType& type = outer.NonNull();
  switch (type.kind) {
    case AvroType::kBoolean:
      return out.push_back(static_cast<char>(value.get<bool>()));
    case AvroType::kInt:
    case AvroType::kLong:
      return PutZigzag(out, IntegerOf(value));
    case AvroType::kDouble:
      return PutLittleEndian(out, value.get<double>());
    case AvroType::kRecord:
      for (size_t i = 0; i < type.names.size(); ++i) {
        WriteValue(*type.children[i], Member(value, type.names[i]), out);
      }
      return;
    case AvroType::kArray:
    case AvroType::kMap:
      if (!value.empty()) PutZigzag(out, static_cast<int64_t>(value.size()));
      for (const auto& item : value.items()) {
        if (type.kind == AvroType::kMap) PutSized(out, item.key());
        WriteValue(*type.children[0], item.value(), out);
      }
      return PutZigzag(out, 0);
    default:
      if (!value.is_binary()) return PutSized(out, TextOf(value));
      return PutSized(out, std::string(value.get_binary().begin(), value.get_binary().end()));
  }
}

}  // namespace

Result<Json> DecodeAvroValue(const AvroType& type, ByteReader& in) {
  Json value = ValueReader(in).Read(type);
  if (!in.ok()) return Status::Invalid("the Avro data is cut short or damaged");
  return value;
}

bool IsAvroContainer(std::string_view content) { return content.starts_with(kContainerMagic); }

AvroHeader AvroHeader::Read(ByteReader& in) {
  AvroHeader header;
  in.Take(kContainerMagic.size());
  while (int64_t count = ReadBlockCount(in)) {
    while (count-- > 0) {
      const std::string key(in.Take(in.Zigzag()));
      header.metadata[key] = in.Take(in.Zigzag());
    }
  }
  header.sync = in.Take(kSync.size());
  return header;
}

Result<Json> ReadAvroContainer(std::string_view content) {
  if (!IsAvroContainer(content)) return Status::Invalid("not an Avro file");
  if (content.substr(std::min(content.size(), kChecksumKeyAt)).starts_with(kChecksumKey) &&
      !IsSealed(content, kChecksumAt)) {
    return Damaged("its checksum is wrong");
  }
  ByteReader in(content);
  const Properties metadata = AvroHeader::Read(in).metadata;
  const std::string schema = GetOr(metadata, "avro.schema");
  if (const std::string codec = GetOr(metadata, "avro.codec", "null"); codec != "null")
    return Status::NotImplemented("the Avro codec ", codec, " is not supported");
  in.Zigzag();  // records
  in.Zigzag();  // bytes
  if (!in.ok()) return Status::Invalid("the Avro file is cut short or damaged");
  ARROW_ASSIGN_OR_RAISE(const AvroTypePtr type, ParseAvroSchema(schema));
  return DecodeAvroValue(*type, in);
}

Result<std::string> EncodeAvroValue(const AvroType& type, const Json& value) {
  return Catching([&]() -> Result<std::string> {
    std::string record;
    WriteValue(type, value, record);
    return record;
  });
}

Result<std::string> WriteAvroContainer(std::string_view schema, std::span<const Json> records,
                                       const Properties& metadata) {
  ARROW_ASSIGN_OR_RAISE(const AvroTypePtr type, ParseAvroSchema(schema));
  std::string block;
  for (const Json& value : records) {
    ARROW_ASSIGN_OR_RAISE(const std::string record, EncodeAvroValue(*type, value));
    block += record;
  }
  std::string out(kContainerMagic);
  PutZigzag(out, 2 + std::ssize(metadata));
  PutSized(out, kChecksumKey);
  PutSized(out, ChecksumDigits(0));
  PutSized(out, "avro.schema");
  PutSized(out, schema);
  for (const auto& [key, value] : metadata) {
    PutSized(out, key);
    PutSized(out, value);
  }
  PutZigzag(out, 0);
  out.append(kSync);
  if (!records.empty()) {
    PutZigzag(out, std::ssize(records));
    PutSized(out, block);
    out.append(kSync);
  }
  Seal(out, kChecksumAt);
  return out;
}

}  // namespace cowl
