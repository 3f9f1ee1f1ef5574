#include "write/conversion.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <arrow/api.h>
#include <arrow/compute/api.h>
#include <arrow/util/ubsan.h>

#include "base/columns.h"
#include "format/parquet_file.h"
#include "table/java_text.h"

namespace cowl {
namespace {

using arrow::Type;
using arrow::compute::Cast;

bool IsNumber(Type::type id) { return arrow::is_numeric(id) || arrow::is_decimal(id); }

bool IsText(Type::type id) { return arrow::is_string(id) || id == Type::STRING_VIEW; }

bool IsBytes(Type::type id) {
  return arrow::is_binary(id) || id == Type::BINARY_VIEW || id == Type::FIXED_SIZE_BINARY;
}

Status Mismatch(const arrow::DataType& from, const arrow::DataType& to) {
  return Status::TypeError("the table has it as ", to.ToString(), ", which cannot take ",
                           from.ToString(), "; cast it, or write it under another name");
}

bool IsUtf8(const arrow::StringArray& texts) {
  // Most text is ASCII, which can be seen without a look at where each value ends.
  const uint8_t* bytes = texts.raw_data() + (texts.length() > 0 ? texts.value_offset(0) : 0);
  const int64_t size = texts.total_values_length();
  uint64_t bits = 0;
  for (int64_t i = 0; i + 8 <= size; i += 8) bits |= arrow::util::SafeLoadAs<uint64_t>(bytes + i);
  for (int64_t i = size - size % 8; i < size; ++i) bits |= bytes[i];
  return (bits & 0x8080808080808080) == 0 || texts.ValidateUTF8().ok();
}

Result<ArrayPtr> UuidsToText(const arrow::FixedSizeBinaryArray& uuids) {
  arrow::StringBuilder builder;
  for (const auto uuid : uuids) {
    std::string text = absl::BytesToHexString(uuid.value_or(""));
    for (size_t dash = 8; uuid && dash <= 23; dash += 5) text.insert(dash, "-");
    ARROW_RETURN_NOT_OK(uuid ? builder.Append(text) : builder.AppendNull());
  }
  return builder.Finish();
}

Result<ArrayPtr> ConvertNumber(const ArrayPtr& values, const TypePtr& target) {
  const Type::type from = values->type_id();
  if (arrow::is_decimal(from) ? arrow::is_floating(target->id())
                              : target->id() == Type::DECIMAL128) {
    // By way of text, so that 0.1 and the double nearest to it stand for each other.
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr text, Cast(*values, arrow::utf8()));
    return Cast(*text, target);
  }
  ARROW_ASSIGN_OR_RAISE(ArrayPtr converted, Cast(*values, target));
  if (from == Type::DOUBLE && target->id() == Type::FLOAT) {
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr back, Cast(*converted, values->type()));
    if (!back->Equals(*values, arrow::EqualOptions().nans_equal(true))) {
      return Status::Invalid("a float would round it");
    }
  }
  return converted;
}

Result<ArrayPtr> ConvertPrimitive(const ArrayPtr& values, const TypePtr& target) {
  const Type::type from = values->type_id();
  const Type::type to = target->id();
  if (IsNumber(from) && IsNumber(to)) return ConvertNumber(values, target);
  if (from == Type::DURATION && IsNumber(to)) {
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr micros,
                          Cast(*values, arrow::duration(arrow::TimeUnit::MICRO)));
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr counts, micros->View(arrow::int64()));
    return ConvertNumber(counts, target);
  }
  if (to == Type::STRING && (IsNumber(from) || from == Type::BOOL || from == Type::DATE32)) {
    return ToJavaText(values);
  }
  if (from == Type::TIMESTAMP && to == from) {
    // A wall time and an instant stand for each other as in UTC.
    const auto unit = static_cast<const arrow::TimestampType&>(*values->type()).unit();
    const auto& zone = static_cast<const arrow::TimestampType&>(*target).timezone();
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr zoned, values->View(arrow::timestamp(unit, zone)));
    return Cast(*zoned, target);
  }
  if (IsText(from) && to == Type::TIMESTAMP) {
    const auto unit = static_cast<const arrow::TimestampType&>(*target).unit();
    const Result<ArrayPtr> local = Cast(*values, arrow::timestamp(unit));
    if (local.ok()) return (*local)->View(target);
  }
  const bool castable = IsText(from) || (IsBytes(from) && arrow::is_binary_like(to)) ||
                        (arrow::is_date(from) && (to == Type::DATE32 || to == Type::TIMESTAMP)) ||
                        (arrow::is_time(from) && arrow::is_time(to));
  if (!castable || !arrow::compute::CanCast(*values->type(), *target)) {
    return Mismatch(*values->type(), *target);
  }
  return Cast(*values, target);
}

Result<ArrayPtr> ConvertField(const ArrayPtr& values, const arrow::Field& field, int64_t excused);

// DuckDB gives the type INTEGER to a bare NULL within a struct or a list.
ArrayPtr WithoutGuessedType(const ArrayPtr& values) {
  if (values->type_id() != Type::INT32 || values->null_count() < values->length()) return values;
  return std::make_shared<arrow::NullArray>(values->length());
}

Result<ArrayPtr> ConvertStruct(const arrow::StructArray& values, const TypePtr& target) {
  std::vector<int> places = MatchColumns(target->fields(), values.type()->fields());
  arrow::ArrayVector members;
  for (int i = 0; i < target->num_fields(); ++i) {
    const arrow::Field& field = *target->field(i);
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr member,
                          places[i] < 0 ? arrow::MakeArrayOfNull(field.type(), values.length())
                                        : values.GetFlattenedField(places[i]));
    ARROW_ASSIGN_OR_RAISE(members.emplace_back(),
                          At(ConvertField(WithoutGuessedType(member), field, values.null_count()),
                             "`", field.name(), "`"));
  }
  return std::make_shared<arrow::StructArray>(target, values.length(), members,
                                              values.null_bitmap(), values.null_count());
}

// Takes an array that starts at the beginning of its buffers and uses all of its children.
Result<ArrayPtr> ConvertNested(const ArrayPtr& values, const TypePtr& target) {
  if (values->type_id() != target->id()) return Mismatch(*values->type(), *target);
  if (target->id() == Type::STRUCT) {
    return ConvertStruct(static_cast<const arrow::StructArray&>(*values), target);
  }
  auto data = values->data()->Copy();
  data->type = target;
  auto items = data->child_data[0]->Copy();
  if (target->id() == Type::MAP) {
    const arrow::FieldVector& pair = items->type->fields();
    items->type = arrow::struct_({pair[0]->WithName("key"), pair[1]->WithName("value")});
  }
  ARROW_ASSIGN_OR_RAISE(
      const ArrayPtr converted,
      ConvertField(WithoutGuessedType(arrow::MakeArray(items)), *target->field(0), 0));
  data->child_data = {converted->data()};
  return arrow::MakeArray(data);
}

Result<ArrayPtr> ConvertType(const ArrayPtr& values, const TypePtr& target) {
  switch (values->type_id()) {
    case Type::NA:
      return arrow::MakeArrayOfNull(target, values->length());
    case Type::DICTIONARY: {
      const auto& coded = static_cast<const arrow::DictionaryArray&>(*values);
      ARROW_ASSIGN_OR_RAISE(auto plain,
                            arrow::compute::Take(*coded.dictionary(), *coded.indices()));
      return ConvertType(plain, target);
    }
    case Type::EXTENSION: {
      const auto& extension = static_cast<const arrow::ExtensionArray&>(*values);
      if (extension.extension_type()->extension_name() == "arrow.uuid" &&
          target->id() == Type::STRING) {
        return UuidsToText(static_cast<const arrow::FixedSizeBinaryArray&>(*extension.storage()));
      }
      return ConvertType(extension.storage(), target);
    }
    case Type::LARGE_LIST:
    case Type::FIXED_SIZE_LIST: {
      ARROW_ASSIGN_OR_RAISE(auto list, Cast(*values, arrow::list(values->type()->field(0))));
      return ConvertType(list, target);
    }
    default:
      break;
  }
  if (arrow::is_nested(values->type_id())) {
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr compact, arrow::Concatenate({values}));
    return ConvertNested(compact, target);
  }
  ArrayPtr converted = values;
  if (!values->type()->Equals(target)) {
    ARROW_ASSIGN_OR_RAISE(converted, ConvertPrimitive(values, target));
  }
  if (target->id() == Type::STRING && !IsUtf8(AsStrings(converted))) {
    return Status::Invalid("it is not UTF-8 text");
  }
  // A value wider than its precision would be cut when stored.
  if (target->id() == Type::DECIMAL128) ARROW_RETURN_NOT_OK(converted->ValidateFull());
  return converted;
}

// `excused` nulls are those of the enclosing struct.
Result<ArrayPtr> ConvertField(const ArrayPtr& values, const arrow::Field& field, int64_t excused) {
  ARROW_ASSIGN_OR_RAISE(ArrayPtr converted, ConvertType(values, field.type()));
  if (!field.nullable() && converted->null_count() > excused) {
    return Status::Invalid("it is declared NOT NULL");
  }
  return converted;
}

}  // namespace

std::vector<int> MatchColumns(const arrow::FieldVector& wanted, const arrow::FieldVector& among) {
  absl::flat_hash_map<std::string, int> places;
  for (int i = 0; i < among.size(); ++i) places.emplace(absl::AsciiStrToLower(among[i]->name()), i);
  std::vector<int> matches;
  for (const FieldPtr& field : wanted) {
    const auto found = places.find(absl::AsciiStrToLower(field->name()));
    matches.push_back(found == places.end() ? -1 : found->second);
  }
  return matches;
}

Result<ArrayPtr> MapLeaves(const ArrayPtr& values,
                           const std::function<Result<ArrayPtr>(const ArrayPtr&)>& change) {
  if (!arrow::is_nested(values->type_id())) return change(values);
  const auto data = values->data()->Copy();
  arrow::FieldVector fields = data->type->fields();
  for (size_t i = 0; i < fields.size(); ++i) {
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr child,
                          MapLeaves(arrow::MakeArray(data->child_data[i]), change));
    data->child_data[i] = child->data();
    fields[i] = fields[i]->WithType(child->type());
  }
  data->type = WithChildren(arrow::field("", data->type), fields)->type();
  return arrow::MakeArray(data);
}

Result<ArrayPtr> WithoutNanoseconds(const ArrayPtr& values, bool& is_cut) {
  using arrow::TimeUnit;
  return MapLeaves(values, [&](const ArrayPtr& leaf) -> Result<ArrayPtr> {
    const auto* time = dynamic_cast<const arrow::TimestampType*>(leaf->type().get());
    const TypePtr micros =
        time != nullptr && time->unit() == TimeUnit::NANO
            ? arrow::timestamp(TimeUnit::MICRO, time->timezone())
        : leaf->type()->Equals(arrow::time64(TimeUnit::NANO))   ? arrow::time64(TimeUnit::MICRO)
        : leaf->type()->Equals(arrow::duration(TimeUnit::NANO)) ? arrow::duration(TimeUnit::MICRO)
                                                                : nullptr;
    if (!micros) return leaf;
    arrow::Int64Builder counts;
    for (int64_t row = 0; row < leaf->length(); ++row) {
      const int64_t nanos = leaf->IsValid(row) ? leaf->data()->GetValues<int64_t>(1)[row] : 0;
      is_cut |= nanos % 1000 != 0;
      ARROW_RETURN_NOT_OK(leaf->IsValid(row) ? counts.Append(nanos / 1000 - (nanos % 1000 < 0))
                                             : counts.AppendNull());
    }
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr cut, counts.Finish());
    return cut->View(micros);
  });
}

std::string NanosecondsNotice(const std::string& column) {
  return "column `" + column + "` has nanoseconds, which are cut, as Hudi holds microseconds";
}

Result<ArrayPtr> Convert(const ArrayPtr& values, const arrow::Field& column) {
  Result<ArrayPtr> converted = ConvertField(values, column, 0);
  if (converted.ok() || converted.status().IsTypeError()) {
    return At(converted, "column `", column.name(), "`");
  }
  // Halves the rows until the first bad one is left.
  int64_t first = 0;
  for (int64_t length = values->length(); length > 1;) {
    const int64_t half = length / 2;
    const bool good = ConvertField(values->Slice(first, half), column, 0).ok();
    first += good ? half : 0;
    length = good ? length - half : half;
  }
  const Status cause = ConvertField(values->Slice(first, 1), column, 0).status();
  const auto value = values->GetScalar(first);
  return AtRow(Status::Invalid("column `", column.name(), "` (", column.type()->ToString(),
                               ") cannot take the value ",
                               value.ok() ? (*value)->ToString().substr(0, 80) : "given", ": ",
                               cause.message(), "; correct the value"),
               first);
}

}  // namespace cowl
