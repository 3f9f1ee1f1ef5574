#include "write/table_types.h"

#include <set>

#include <absl/strings/ascii.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "format/avro_schema.h"
#include "format/meta_columns.h"

namespace cowl {
namespace {

using arrow::TimeUnit;
using arrow::Type;

Result<arrow::FieldVector> ToFields(const arrow::FieldVector& input, bool all_nullable, int depth);

Result<TypePtr> ToType(const TypePtr& type, bool all_nullable, int depth) {
  if (depth > kMaxNesting) return Status::Invalid("it is nested over ", kMaxNesting, " deep");
  const auto item = [&](const FieldPtr& field, const char* name) -> Result<FieldPtr> {
    ARROW_ASSIGN_OR_RAISE(auto inner, ToType(field->type(), all_nullable, depth + 1));
    return arrow::field(name, inner, all_nullable || field->nullable());
  };
  if (arrow::is_decimal(type->id())) {
    const auto& decimal = static_cast<const arrow::DecimalType&>(*type);
    if (decimal.scale() >= 0 && decimal.precision() <= 38 && decimal.scale() <= 38) {
      return arrow::decimal128(std::max(decimal.precision(), decimal.scale()), decimal.scale());
    }
  }
  switch (type->id()) {
    case Type::BOOL:
    case Type::FLOAT:
    case Type::DOUBLE:
      return type;
    case Type::HALF_FLOAT:
      return arrow::float32();
    case Type::INT8:
    case Type::UINT8:
    case Type::INT16:
    case Type::UINT16:
    case Type::INT32:
      return arrow::int32();
    case Type::UINT32:
    case Type::INT64:
    case Type::DURATION:
      return arrow::int64();
    case Type::UINT64:
      return arrow::decimal128(20, 0);
    case Type::NA:
    case Type::STRING:
    case Type::LARGE_STRING:
    case Type::STRING_VIEW:
      return arrow::utf8();
    case Type::BINARY:
    case Type::LARGE_BINARY:
    case Type::BINARY_VIEW:
    case Type::FIXED_SIZE_BINARY:
      return arrow::binary();
    case Type::DATE32:
    case Type::DATE64:
      return arrow::date32();
    case Type::TIME32:
    case Type::TIME64:
      return arrow::time64(TimeUnit::MICRO);
    case Type::TIMESTAMP: {
      // Java's upserts corrupt any other unit.
      const bool local = static_cast<const arrow::TimestampType&>(*type).timezone().empty();
      return arrow::timestamp(TimeUnit::MICRO, local ? "" : "UTC");
    }
    case Type::DICTIONARY:
      return ToType(static_cast<const arrow::DictionaryType&>(*type).value_type(), all_nullable,
                    depth);
    case Type::EXTENSION: {
      const auto& extension = static_cast<const arrow::ExtensionType&>(*type);
      if (extension.extension_name() == "arrow.uuid") return arrow::utf8();
      return ToType(extension.storage_type(), all_nullable, depth);
    }
    case Type::LIST:
    case Type::LARGE_LIST:
    case Type::FIXED_SIZE_LIST: {
      ARROW_ASSIGN_OR_RAISE(auto element, item(type->field(0), "element"));
      return arrow::list(element);
    }
    case Type::MAP: {
      const auto& map = static_cast<const arrow::MapType&>(*type);
      ARROW_ASSIGN_OR_RAISE(const FieldPtr key, item(map.key_field(), "key"));
      if (key->type()->id() != Type::STRING && !arrow::is_integer(map.key_type()->id())) {
        return Status::NotImplemented("Hudi's maps have text keys, not ", key->type()->ToString(),
                                      "; cast the keys to text");
      }
      ARROW_ASSIGN_OR_RAISE(auto value, item(map.item_field(), "value"));
      return arrow::map(arrow::utf8(), value);
    }
    case Type::STRUCT: {
      if (type->num_fields() == 0) return Status::Invalid("Parquet cannot hold an empty struct");
      ARROW_ASSIGN_OR_RAISE(auto fields, ToFields(type->fields(), all_nullable, depth + 1));
      return arrow::struct_(fields);
    }
    default:
      return Status::NotImplemented("Hudi has no type for ", type->ToString(),
                                    "; cast the column to another");
  }
}

Result<arrow::FieldVector> ToFields(const arrow::FieldVector& input, bool all_nullable, int depth) {
  if (input.size() > kMaxColumns)
    return Status::Invalid("there are over ", kMaxColumns, " columns");
  arrow::FieldVector fields;
  std::set<std::string> seen;
  for (const FieldPtr& field : input) {
    const std::string& name = field->name();
    if (!IsAvroName(name)) {
      return Status::Invalid("`", name, "` cannot name a Hudi column, which takes letters, digits ",
                             "and underscores, and no digit first; rename it");
    }
    if (!seen.insert(absl::AsciiStrToLower(name)).second) {
      return Status::Invalid("two columns are named `", name, "`, letter case aside; rename one");
    }
    ARROW_ASSIGN_OR_RAISE(auto type,
                          At(ToType(field->type(), all_nullable, depth), "column `", name, "`"));
    fields.push_back(arrow::field(name, type, all_nullable || field->nullable()));
  }
  return fields;
}

}  // namespace

Result<SchemaPtr> ToTableSchema(const arrow::Schema& input, bool all_nullable) {
  arrow::FieldVector columns = input.fields();
  std::erase_if(columns, [](const FieldPtr& field) {
    return IsMetaColumn(absl::AsciiStrToLower(field->name()));
  });
  ARROW_ASSIGN_OR_RAISE(auto fields, ToFields(columns, all_nullable, 0));
  return arrow::schema(fields);
}

}  // namespace cowl
