#include "publish/hive/thrift_value.h"

#include <algorithm>

#include <thrift/protocol/TProtocol.h>

namespace cowl {

using enum apache::thrift::protocol::TType;

ThriftValue ThriftValue::Struct(const std::vector<std::pair<int16_t, ThriftValue>>& fields) {
  ThriftValue value;
  for (const auto& [id, field] : fields) value.Set(id, field);
  return value;
}

ThriftValue ThriftValue::Number(Type type, int64_t number) {
  ThriftValue value;
  value.type_ = type;
  value.number_ = number;
  return value;
}

ThriftValue ThriftValue::Flag(bool flag) { return Number(T_BOOL, flag ? 1 : 0); }

ThriftValue ThriftValue::Short(int16_t number) { return Number(T_I16, number); }

ThriftValue ThriftValue::Int(int32_t number) { return Number(T_I32, number); }

ThriftValue ThriftValue::Text(std::string text) {
  ThriftValue value;
  value.type_ = T_STRING;
  value.text_ = std::move(text);
  return value;
}

ThriftValue ThriftValue::List(std::vector<ThriftValue> items, Type of) {
  ThriftValue value;
  value.type_ = T_LIST;
  value.item_type_ = of;
  value.items_ = std::move(items);
  return value;
}

ThriftValue ThriftValue::Texts(const std::vector<std::string>& texts) {
  ThriftValue value = List({}, T_STRING);
  for (const std::string& text : texts) value.items_.push_back(Text(text));
  return value;
}

ThriftValue ThriftValue::Map(const Properties& texts) {
  ThriftValue value;
  value.type_ = T_MAP;
  for (const auto& [key, text] : texts)
    value.items_.insert(value.items_.end(), {Text(key), Text(text)});
  return value;
}

ThriftValue ThriftValue::Read(Protocol& in, Type type) {
  const apache::thrift::protocol::TInputRecursionTracker depth(in);
  ThriftValue value;
  value.type_ = type;
  const auto read = [&]<typename T>(uint32_t (Protocol::*method)(T&)) {
    T number{};
    (in.*method)(number);
    value.number_ = number;  // NOLINT(bugprone-signed-char-misuse): Thrift's byte is signed.
  };
  switch (type) {
    case T_BOOL:
    case T_BYTE:
      read(&Protocol::readByte);
      break;
    case T_I16:
      read(&Protocol::readI16);
      break;
    case T_I32:
      read(&Protocol::readI32);
      break;
    case T_I64:
    case T_DOUBLE:
      read(&Protocol::readI64);
      break;
    case T_STRING:
      in.readBinary(value.text_);
      break;
    default:
      value.ReadItems(in);
  }
  return value;
}

// The binary protocol has nothing to mark a value's end, and a set is as a list.
void ThriftValue::ReadItems(Protocol& in) {
  uint32_t size = 0;
  if (type_ == T_STRUCT) {
    std::string name;
    Type type = T_STOP;
    int16_t id = 0;
    while (in.readFieldBegin(name, type, id), type != T_STOP) {
      ids_.push_back(id);
      items_.push_back(Read(in, type));
    }
  } else if (type_ == T_MAP) {
    in.readMapBegin(key_type_, item_type_, size);
  } else if (type_ == T_LIST || type_ == T_SET) {
    in.readListBegin(item_type_, size);
  } else {
    throw apache::thrift::protocol::TProtocolException("a value has an unknown type");
  }
  for (uint32_t i = 0; i < size; ++i) {
    if (type_ == T_MAP) items_.push_back(Read(in, key_type_));
    items_.push_back(Read(in, item_type_));
  }
}

void ThriftValue::Write(Protocol& out) const {
  if (type_ == T_BOOL || type_ == T_BYTE) out.writeByte(static_cast<int8_t>(number_));
  if (type_ == T_I16) out.writeI16(static_cast<int16_t>(number_));
  if (type_ == T_I32) out.writeI32(static_cast<int32_t>(number_));
  if (type_ == T_I64 || type_ == T_DOUBLE) out.writeI64(number_);
  if (type_ == T_STRING) out.writeBinary(text_);
  if (type_ == T_MAP) out.writeMapBegin(key_type_, item_type_, items_.size() / 2);
  if (type_ == T_LIST || type_ == T_SET) out.writeListBegin(item_type_, items_.size());
  for (size_t i = 0; i < items_.size(); ++i) {
    if (type_ == T_STRUCT) out.writeFieldBegin("", items_[i].type_, ids_[i]);
    items_[i].Write(out);
  }
  if (type_ == T_STRUCT) out.writeFieldStop();
}

const ThriftValue& ThriftValue::operator[](int16_t id) const {
  static const ThriftValue absent;
  const auto found = std::ranges::find(ids_, id);
  return found == ids_.end() ? absent : items_[found - ids_.begin()];
}

void ThriftValue::Set(int16_t id, ThriftValue value) {
  const size_t index = std::ranges::find(ids_, id) - ids_.begin();
  if (index == ids_.size()) ids_.push_back(id);
  items_.resize(ids_.size());
  items_[index] = std::move(value);
}

std::vector<std::string> ThriftValue::AsTexts() const {
  std::vector<std::string> texts(items_.size());
  std::ranges::transform(items_, texts.begin(), &ThriftValue::text_);
  return texts;
}

Properties ThriftValue::AsMap() const {
  Properties texts;
  for (size_t i = 0; i + 1 < items_.size(); i += 2) texts[items_[i].text_] = items_[i + 1].text_;
  return texts;
}

}  // namespace cowl
