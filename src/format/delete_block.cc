#include "format/delete_block.h"

#include <arrow/array.h>

#include "format/avro_container.h"
#include "format/kryo.h"

namespace cowl {
namespace {

constexpr int32_t kAvroVersion = 3;

// The branches of HoodieDeleteRecord's orderingVal.
enum Branch {
  kNullBranch,
  kBooleanBranch,
  kIntBranch,
  kLongBranch,
  kFloatBranch,
  kDoubleBranch,
  kBytesBranch,
  kStringBranch,
  kDateBranch,
  kDecimalBranch,
  kTimeBranch,
  kTimestampBranch,
  kArrayBranch,  // Inside an array this is a local date.
};
constexpr int kDecimalScale = 15;

OrderingValue ReadOrdering(int64_t branch, ByteReader& in) {
  switch (branch) {
    case kNullBranch:
      return {};
    case kBooleanBranch:
      return {OrderingValue::kBoolean, in.Byte()};
    case kIntBranch:
      return {OrderingValue::kInt, in.Zigzag()};
    case kLongBranch:
      return {OrderingValue::kLong, in.Zigzag()};
    case kFloatBranch:
      return {OrderingValue::kReal, 0, in.LittleEndian<float>()};
    case kDoubleBranch:
      return {OrderingValue::kReal, 0, in.LittleEndian<double>()};
    case kBytesBranch:
    case kStringBranch:
      return {OrderingValue::kText, 0, 0, std::string(in.Take(in.Zigzag()))};
    case kDateBranch:
    case kArrayBranch:
      return {OrderingValue::kDate, in.Zigzag()};
    case kDecimalBranch:
      return {OrderingValue::kDecimal, kDecimalScale, 0, std::string(in.Take(in.Zigzag()))};
    case kTimeBranch:
    case kTimestampBranch:
      return {OrderingValue::kMicros, in.Zigzag()};
    default:
      in.Fail();
      return {};
  }
}

bool IsPresent(ByteReader& in) {
  const int64_t branch = in.Zigzag();
  if (branch != 0 && branch != 1) in.Fail();
  return branch == 1;
}

std::vector<DeleteRecord> ReadAvroDeletes(ByteReader& in) {
  std::vector<DeleteRecord> records;
  while (int64_t count = ReadBlockCount(in)) {
    while (count-- > 0 && in.ok()) {
      DeleteRecord& record = records.emplace_back();
      if (IsPresent(in)) record.key = in.Take(in.Zigzag());
      if (IsPresent(in)) in.Take(in.Zigzag());  // The partition, which the file's place gives.
      if (const int64_t branch = in.Zigzag(); branch != kArrayBranch) {
        record.ordering.push_back(ReadOrdering(branch, in));
      } else if (IsPresent(in)) {
        while (int64_t values = ReadBlockCount(in)) {
          while (values-- > 0) record.ordering.push_back(ReadOrdering(in.Zigzag(), in));
        }
      }
    }
  }
  return records;
}

void WriteOrdering(const arrow::Array& ordering, int64_t row, std::string& out) {
  const arrow::ArrayData& data = *ordering.data();
  switch (ordering.type_id()) {
    case arrow::Type::INT32:
    case arrow::Type::DATE32:
      PutZigzag(out, kIntBranch);
      return PutZigzag(out, data.GetValues<int32_t>(1)[row]);
    case arrow::Type::FLOAT:
      PutZigzag(out, kFloatBranch);
      return PutLittleEndian(out, data.GetValues<float>(1)[row]);
    case arrow::Type::DOUBLE:
      PutZigzag(out, kDoubleBranch);
      return PutLittleEndian(out, data.GetValues<double>(1)[row]);
    case arrow::Type::STRING:
      PutZigzag(out, kStringBranch);
      return PutSized(out, static_cast<const arrow::StringArray&>(ordering).GetView(row));
    default:
      PutZigzag(out, kLongBranch);
      return PutZigzag(out, data.GetValues<int64_t>(1)[row]);
  }
}

}  // namespace

bool DeleteRecord::IsUnconditional() const {
  if (ordering.size() != 1) return ordering.empty();
  const OrderingValue& value = ordering[0];
  return value.kind == OrderingValue::kNull ||
         (value.kind == OrderingValue::kInt && value.integer == 0);
}

Result<std::vector<DeleteRecord>> DecodeDeleteBlock(std::string_view content) {
  ByteReader frame(content);
  const auto version = frame.BigEndian<int32_t>();
  ByteReader in(frame.Take(frame.BigEndian<int32_t>()));
  if (!frame.ok()) return Status::Invalid("the delete block is damaged");
  if (version < 1 || version > kAvroVersion) {
    return Status::NotImplemented("delete block version ", version, " is not supported");
  }
  if (version < kAvroVersion) return ReadKryoDeletes(in);
  std::vector<DeleteRecord> records = ReadAvroDeletes(in);
  if (!in.ok() || in.remaining() > 0) return Status::Invalid("the delete block is damaged");
  return records;
}

bool CanOrderDeletes(const arrow::DataType& type) {
  switch (type.id()) {
    case arrow::Type::TIMESTAMP:
      return static_cast<const arrow::TimestampType&>(type).unit() == arrow::TimeUnit::MICRO;
    case arrow::Type::INT32:
    case arrow::Type::DATE32:
    case arrow::Type::INT64:
    case arrow::Type::FLOAT:
    case arrow::Type::DOUBLE:
    case arrow::Type::STRING:
      return true;
    default:
      return false;
  }
}

std::string EncodeDeleteBlock(const arrow::StringArray& keys, std::string_view partition,
                              const arrow::Array* ordering) {
  std::string list;
  if (keys.length() > 0) PutZigzag(list, keys.length());
  for (int64_t row = 0; row < keys.length(); ++row) {
    for (const std::string_view text : {keys.GetView(row), partition}) {
      PutZigzag(list, 1);
      PutSized(list, text);
    }
    if (ordering != nullptr && ordering->IsValid(row)) {
      WriteOrdering(*ordering, row, list);
    } else {
      // Never the null branch, which Hudi 0.15 cannot read.
      PutZigzag(list, kIntBranch);
      PutZigzag(list, 0);
    }
  }
  PutZigzag(list, 0);
  std::string content;
  PutBigEndian<int32_t>(content, kAvroVersion);
  PutBigEndian<int32_t>(content, list.size());
  return content + list;
}

}  // namespace cowl
