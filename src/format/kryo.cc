#include "format/kryo.h"

#include <bit>
#include <chrono>

#include "base/utf16.h"

namespace cowl {
namespace {

// Kryo's built-in classes, as their id plus 2.
enum Tag : uint64_t {
  kNullTag = 0,
  kNamedTag = 1,
  kIntTag = 2,
  kStringTag = 3,
  kFloatTag = 4,
  kBooleanTag = 5,
  kShortTag = 8,
  kLongTag = 9,
  kDoubleTag = 10,
  kFirstRegisteredTag = 12,
};

class KryoReader {
 public:
  explicit KryoReader(ByteReader& in) : in_(in), copy_budget_(1024 * in.remaining()) {}

  Result<std::vector<DeleteRecord>> Run() {
    const bool has_ordering = ReadClass().name.ends_with("DeleteRecord;");
    std::vector<DeleteRecord> records;
    ReadObject([&] {
      for (uint64_t left = in_.Varint(); left > 1 && in_.ok(); --left) {
        DeleteRecord& record = records.emplace_back();
        if (!has_ordering) {
          record.key = ReadKey();
          continue;
        }
        ReadClass();
        ReadObject([&] {
          record.key = ReadKey();
          record.ordering.push_back(ReadOrdering());
          return OrderingValue();
        });
      }
      return OrderingValue();
    });
    if (!unknown_.empty()) {
      return Status::NotImplemented("a delete is ordered by the Java class ", unknown_,
                                    "; compact the table with Java Hudi first");
    }
    if (!in_.ok() || in_.remaining() > 0) return Status::Invalid("the delete block is damaged");
    return records;
  }

 private:
  struct Class {
    uint64_t tag;
    std::string name;
  };

  Class ReadClass() {
    const uint64_t tag = in_.Varint();
    if (tag != kNamedTag) return {tag, ""};
    const uint64_t id = in_.Varint();
    if (id == names_.size()) names_.push_back(ReadString().substr(0, 256));
    if (id < names_.size()) return {tag, names_[id]};
    in_.Fail();
    return {kNullTag, ""};
  }

  // An object is null, new, or a reference to an earlier one.
  template <typename Read>
  OrderingValue ReadObject(const Read& read) {
    const uint64_t reference = in_.Varint();
    if (reference == 0) return {};
    uint64_t id = reference - 2;
    if (reference == 1) {
      id = objects_.size();
      objects_.emplace_back();
      OrderingValue value = read();
      objects_[id] = std::move(value);
    }
    if (id < objects_.size()) copy_budget_ -= objects_[id].bytes.size();
    if (id < objects_.size() && copy_budget_ >= 0) return objects_[id];
    in_.Fail();
    return {};
  }

  std::string ReadString() {
    uint8_t byte = in_.Byte();
    if (byte < 0x80) {
      std::string ascii;
      for (; byte < 0x80 && in_.ok(); byte = in_.Byte()) ascii.push_back(static_cast<char>(byte));
      return ascii + static_cast<char>(byte & 0x7F);
    }
    uint64_t length = byte & 0x3F;
    if ((byte & 0x40) != 0) length |= in_.Varint() << 6;
    std::u16string units;
    for (; length > 1 && in_.ok(); --length) {
      uint32_t unit = in_.Byte();
      int more = (unit >= 0xC0) + (unit >= 0xE0);
      if (more > 0) unit &= 0x3F >> more;
      while (more-- > 0) unit = unit << 6 | (in_.Byte() & 0x3F);
      units.push_back(unit);
    }
    return FromUtf16(units);
  }

  OrderingValue ReadText() {
    return ReadObject([&] { return OrderingValue{OrderingValue::kText, 0, 0, ReadString()}; });
  }

  std::string ReadKey() {
    ReadClass();
    const auto fields = [&] {
      ReadText();  // The partition.
      return ReadText();
    };
    return ReadObject(fields).bytes;
  }

  // Unlike Avro's, the ninth byte holds eight bits.
  uint64_t ReadLong() {
    uint64_t value = 0;
    for (int shift = 0; shift < 56; shift += 7) {
      const uint8_t byte = in_.Byte();
      value |= static_cast<uint64_t>(byte & 0x7F) << shift;
      if (byte < 0x80) return value;
    }
    return value | static_cast<uint64_t>(in_.Byte()) << 56;
  }

  std::string ReadBytes() { return std::string(in_.Take(in_.Varint() - 1)); }

  OrderingValue ReadOrdering() {
    const Class type = ReadClass();
    switch (type.tag) {
      case kNullTag:
        return {};
      case kIntTag:
        return {OrderingValue::kInt, in_.Zigzag()};
      case kStringTag:
        return ReadText();
      case kFloatTag:
        return {OrderingValue::kReal, 0, std::bit_cast<float>(in_.BigEndian<uint32_t>())};
      case kBooleanTag:
        return {OrderingValue::kBoolean, in_.Byte()};
      case kShortTag:
        return {OrderingValue::kLong, in_.BigEndian<int16_t>()};
      case kLongTag:
        return {OrderingValue::kLong, ByteReader::Unzigzag(ReadLong())};
      case kDoubleTag:
        return {OrderingValue::kReal, 0, std::bit_cast<double>(in_.BigEndian<uint64_t>())};
      default:
        return ReadObject([&] { return ReadInstance(type); });
    }
  }

  OrderingValue ReadInstance(const Class& type) {
    if (type.name == "java.math.BigDecimal") {
      std::string bytes = ReadBytes();
      return {OrderingValue::kDecimal, in_.Zigzag(), 0, std::move(bytes)};
    }
    if (type.name == "java.sql.Timestamp") {
      return {OrderingValue::kMicros, static_cast<int64_t>(ReadLong() * 1000)};
    }
    if (type.name == "java.time.LocalDate") {
      const std::chrono::year year(static_cast<int>(in_.Varint() % 10000));
      const std::chrono::month month(in_.Byte());
      const std::chrono::sys_days days = year / month / std::chrono::day(in_.Byte());
      return {OrderingValue::kDate, days.time_since_epoch().count()};
    }
    // Utf8 is the one registered class that can order a delete.
    if (type.name == "org.apache.avro.util.Utf8" || type.tag >= kFirstRegisteredTag) {
      return ReadObject([&] { return OrderingValue{OrderingValue::kText, 0, 0, ReadBytes()}; });
    }
    if (in_.ok()) unknown_ = type.name;
    in_.Fail();
    return {};
  }

  ByteReader& in_;
  int64_t copy_budget_;
  std::vector<std::string> names_;
  std::vector<OrderingValue> objects_;
  std::string unknown_;
};

}  // namespace

Result<std::vector<DeleteRecord>> ReadKryoDeletes(ByteReader& in) { return KryoReader(in).Run(); }

}  // namespace cowl
