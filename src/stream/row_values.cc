#include "stream/row_values.h"

#include <arrow/api.h>

#include <arrow/compute/cast.h>
#include <cstring>

#include "base/bytes.h"
#include "base/columns.h"
#include "write/conversion.h"

namespace cowl {
namespace {

void AppendValueBytes(const arrow::Array& values, int64_t row, std::string& out) {
  using arrow::Type;
  const Type::type type = values.type_id();
  if (type == Type::INT32) {
    PutLittleEndian<int64_t>(out, static_cast<const arrow::Int32Array&>(values).Value(row));
  } else if (type == Type::BOOL) {
    out += static_cast<const arrow::BooleanArray&>(values).Value(row) ? '\1' : '\0';
  } else if (arrow::is_binary_like(type)) {
    out += static_cast<const arrow::BinaryArray&>(values).GetView(row);
  } else if (type == Type::LIST || type == Type::MAP) {
    const auto& lists = static_cast<const arrow::ListArray&>(values);
    for (int32_t item = lists.value_offset(row); item < lists.value_offset(row + 1); ++item)
      AppendDelimited(*lists.values(), item, out);
  } else if (type == Type::STRUCT) {
    for (const ArrayPtr& member : static_cast<const arrow::StructArray&>(values).fields())
      AppendDelimited(*member, row, out);
  } else {
    const int width = values.type()->byte_width();
    out.append(values.data()->GetValues<char>(1, (values.offset() + row) * width), width);
  }
}

}  // namespace

ValueBytes BytesOfValue(const arrow::Array& values, int64_t row) {
  if (values.IsNull(row)) return std::nullopt;
  std::string bytes;
  AppendValueBytes(values, row, bytes);
  return bytes;
}

Result<ArrayPtr> ArrayOfBytes(std::span<const ValueBytes> values, const TypePtr& type) {
  if (type->id() == arrow::Type::INT32 || type->id() == arrow::Type::BOOL) {
    arrow::Int64Builder numbers;
    for (const ValueBytes& value : values) {
      int64_t number = 0;
      if (value) std::memcpy(&number, value->data(), value->size());
      ARROW_RETURN_NOT_OK(value ? numbers.Append(number) : numbers.AppendNull());
    }
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr wide, numbers.Finish());
    return arrow::compute::Cast(*wide, type);
  }
  const auto build = [&](auto builder) -> Result<ArrayPtr> {
    for (const ValueBytes& value : values)
      ARROW_RETURN_NOT_OK(value ? builder->Append(*value) : builder->AppendNull());
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr bytes, builder->Finish());
    return bytes->View(type);
  };
  if (arrow::is_binary_like(type->id())) return build(std::make_unique<arrow::BinaryBuilder>());
  return build(std::make_unique<arrow::FixedSizeBinaryBuilder>(
      arrow::fixed_size_binary(type->byte_width())));
}

void AppendDelimited(const ValueBytes& value, std::string& out) {
  if (value) out += *value;
  PutLittleEndian<int32_t>(out, value ? static_cast<int32_t>(value->size()) : -1);
}

void AppendDelimited(const arrow::Array& values, int64_t row, std::string& out) {
  const size_t start = out.size();
  const bool is_valid = values.IsValid(row);
  if (is_valid) AppendValueBytes(values, row, out);
  PutLittleEndian<int32_t>(out, is_valid ? static_cast<int32_t>(out.size() - start) : -1);
}

Result<BatchPtr> WithColumnsOf(const arrow::RecordBatch& rows, const SchemaPtr& schema) {
  arrow::ArrayVector columns;
  for (const FieldPtr& column : schema->fields()) {
    const int index = FindField(rows.schema()->fields(), column->name());
    ARROW_ASSIGN_OR_RAISE(columns.emplace_back(),
                          index < 0 ? arrow::MakeArrayOfNull(column->type(), rows.num_rows())
                                    : Convert(rows.column(index), *column->WithNullable(true)));
  }
  return arrow::RecordBatch::Make(schema, rows.num_rows(), std::move(columns));
}

}  // namespace cowl
