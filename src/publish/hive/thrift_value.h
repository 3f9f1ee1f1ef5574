#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <thrift/protocol/TEnum.h>

#include "format/properties.h"

namespace apache::thrift::protocol {
class TProtocol;
}

namespace cowl {

/// Any Thrift value. With no generated code in between, the fields that a later metastore adds to a
/// table go back to it as they came.
class ThriftValue {
 public:
  using Type = apache::thrift::protocol::TType;
  using Protocol = apache::thrift::protocol::TProtocol;

  /// A struct with no field.
  ThriftValue() = default;
  static ThriftValue Struct(const std::vector<std::pair<int16_t, ThriftValue>>& fields);
  static ThriftValue Text(std::string text);
  static ThriftValue Flag(bool flag);
  static ThriftValue Short(int16_t number);
  static ThriftValue Int(int32_t number);
  static ThriftValue List(std::vector<ThriftValue> items, Type of = Type::T_STRUCT);
  static ThriftValue Texts(const std::vector<std::string>& texts);
  static ThriftValue Map(const Properties& texts);

  /// These two throw Thrift's exceptions.
  static ThriftValue Read(Protocol& in, Type type = Type::T_STRUCT);
  void Write(Protocol& out) const;

  /// A field that is absent is empty, whichever way it is read.
  const ThriftValue& operator[](int16_t id) const;
  void Set(int16_t id, ThriftValue value);
  const std::vector<int16_t>& ids() const { return ids_; }

  const std::string& text() const { return text_; }
  int64_t number() const { return number_; }
  const std::vector<ThriftValue>& items() const { return items_; }
  std::vector<std::string> AsTexts() const;
  Properties AsMap() const;

 private:
  static ThriftValue Number(Type type, int64_t number);
  void ReadItems(Protocol& in);

  Type type_ = Type::T_STRUCT;
  Type key_type_ = Type::T_STRING;
  Type item_type_ = Type::T_STRING;
  int64_t number_ = 0;
  std::string text_;
  /// A struct's fields, a list's items, or a map's keys and values by turns.
  std::vector<ThriftValue> items_;
  std::vector<int16_t> ids_;
};

}  // namespace cowl
