#include "cdc/postgres/columns.h"

#include <map>

#include <absl/strings/escaping.h>
#include <absl/strings/strip.h>
#include <arrow/type.h>

#include "cdc/value_column.h"

namespace cowl::postgres {
namespace {

TypePtr ScalarTypeOf(const ColumnType& type) {
  using arrow::TimeUnit;
  constexpr Oid kNumeric = 1700;
  static const std::map<Oid, TypePtr> types = {{16, arrow::boolean()},
                                               {17, arrow::binary()},
                                               {20, arrow::int64()},
                                               {21, arrow::int32()},
                                               {23, arrow::int32()},
                                               {26, arrow::int64()},
                                               {700, arrow::float32()},
                                               {701, arrow::float64()},
                                               {1082, arrow::date32()},
                                               {1083, arrow::time64(TimeUnit::MICRO)},
                                               {1114, arrow::timestamp(TimeUnit::MICRO)},
                                               {1184, arrow::timestamp(TimeUnit::MICRO, "UTC")}};
  if (type.oid != kNumeric) return types.contains(type.oid) ? types.at(type.oid) : arrow::utf8();
  // After 4 is taken off, the high half has the digits, and the low 11 bits a signed scale.
  const int32_t bits = std::max(type.modifier, 4) - 4;
  return DecimalTypeOf(bits >> 16, ((bits & 0x7FF) ^ 0x400) - 0x400);
}

Status ReadScalar(const arrow::DataType& type, std::string_view text, ValueColumn& out) {
  if (type.id() != arrow::Type::BINARY || out.type() != arrow::Type::BINARY)
    return out.AppendText(type, text);
  std::string bytes;
  if (!absl::ConsumePrefix(&text, "\\x") || !absl::HexStringToBytes(text, &bytes))
    return Status::Invalid("it is not in hexadecimal");
  return out.AppendText(type, bytes);
}

// Its text has the signs and the groups of the server's locale, and always all its digits.
Status ReadMoney(const SourceColumn& source, std::string_view text, ValueColumn& out) {
  if (out.type() == arrow::Type::STRING) return out.AppendText(*arrow::utf8(), text);
  const size_t scale = static_cast<const arrow::DecimalType&>(*source.type).scale();
  std::string digits;
  std::ranges::copy_if(text, std::back_inserter(digits), absl::ascii_isdigit);
  if (scale > 0 && digits.size() > scale) digits.insert(digits.size() - scale, ".");
  const bool is_negative = text.find_first_of("-(") != std::string_view::npos;
  return out.AppendText(*source.type, is_negative ? "-" + digits : digits);
}

Status TakeItem(std::string_view& text, char delimiter, const arrow::DataType& type,
                ValueColumn& out) {
  if (absl::ConsumePrefix(&text, "{")) {
    ARROW_RETURN_NOT_OK(out.BeginList());
    if (absl::ConsumePrefix(&text, "}")) return Status::OK();
    do {
      ARROW_RETURN_NOT_OK(TakeItem(text, delimiter, type, out.items()));
    } while (absl::ConsumePrefix(&text, {&delimiter, 1}));
    return absl::ConsumePrefix(&text, "}") ? Status::OK() : Status::Invalid("it is not an array");
  }
  if (out.type() == arrow::Type::LIST)
    return Status::Invalid("it has fewer dimensions than are declared");
  if (!absl::ConsumePrefix(&text, "\"")) {
    const std::string_view bare = text.substr(0, text.find_first_of(std::string{delimiter, '}'}));
    text.remove_prefix(bare.size());
    return bare == "NULL" ? out.AppendNull() : ReadScalar(type, bare, out);
  }
  std::string item;
  for (; !text.empty() && !absl::ConsumePrefix(&text, "\""); text.remove_prefix(1)) {
    if (text[0] == '\\' && text.size() > 1) text.remove_prefix(1);
    item += text[0];
  }
  return ReadScalar(type, item, out);
}

}  // namespace

SourceColumn ColumnOf(std::string name, const ColumnType& type) {
  SourceColumn column{std::move(name), type.name, ScalarTypeOf(type)};
  if (type.delimiter != 0) {
    column.type = arrow::list(column.type);
    column.read = [delimiter = type.delimiter](const SourceColumn& source, std::string_view text,
                                               ValueColumn& out) {
      if (out.type() != arrow::Type::LIST) return out.AppendText(*arrow::utf8(), text);
      // A list has no lower bound, which is written as [0:2]= unless it is 1.
      if (text.starts_with('[')) text.remove_prefix(text.find('=') + 1);
      return TakeItem(text, delimiter, *source.type->field(0)->type(), out);
    };
  } else if (type.oid == kMoney) {
    column.type = DecimalTypeOf(19, type.modifier);
    column.read = ReadMoney;
    column.is_money = true;
  } else if (column.type->id() == arrow::Type::BINARY) {
    column.read = [](const SourceColumn& source, std::string_view text, ValueColumn& out) {
      return ReadScalar(*source.type, text, out);
    };
  }
  return column;
}

}  // namespace cowl::postgres
