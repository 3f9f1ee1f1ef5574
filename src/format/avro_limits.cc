#include "format/avro_limits.h"

#include <absl/strings/str_join.h>
#include <arrow/api.h>

#include "format/parquet_file.h"

namespace cowl {
namespace {

bool IsFixedBytes(const AvroType& type) {
  return type.kind == AvroType::kFixed && type.logical != "decimal";
}

Status CheckEachValue(const AvroType& type, const arrow::BinaryArray& values) {
  for (const std::optional<std::string_view> value : values) {
    if (!value) continue;
    if (type.kind == AvroType::kEnum && std::ranges::count(type.names, *value) == 0) {
      return Status::Invalid("it is an enum, which takes only ", absl::StrJoin(type.names, ", "),
                             "; write one of those");
    }
    if (type.kind == AvroType::kFixed && std::ssize(*value) != type.size) {
      return Status::Invalid("it takes exactly ", type.size, " bytes, and a value has ",
                             value->size(), "; pad or cut it");
    }
  }
  return Status::OK();
}

}  // namespace

bool HasLimitedValues(const AvroType& type) {
  return type.kind == AvroType::kEnum || IsFixedBytes(type) ||
         std::ranges::any_of(type.children, [](const auto& one) { return HasLimitedValues(*one); });
}

FieldPtr WithFixedSizes(const FieldPtr& field, const AvroType& type) {
  const AvroType& inner = type.NonNull();
  if (IsFixedBytes(inner)) return field->WithType(arrow::fixed_size_binary(inner.size));
  arrow::FieldVector members = field->type()->fields();
  if (inner.kind == AvroType::kMap) {
    const arrow::FieldVector& pair = members[0]->type()->fields();
    members[0] = WithChildren(members[0], {pair[0], WithFixedSizes(pair[1], *inner.children[0])});
  } else {
    for (size_t i = 0; i < members.size(); ++i)
      members[i] = WithFixedSizes(members[i], *inner.children[i]);
  }
  return WithChildren(field, members);
}

Status CheckLimitedValues(const AvroType& type, const ArrayPtr& values) {
  const AvroType& inner = type.NonNull();
  if (!HasLimitedValues(inner)) return Status::OK();
  if (inner.children.empty())
    return CheckEachValue(inner, static_cast<const arrow::BinaryArray&>(*values));
  if (inner.kind == AvroType::kRecord) {
    ARROW_ASSIGN_OR_RAISE(const auto members,
                          static_cast<const arrow::StructArray&>(*values).Flatten());
    for (size_t i = 0; i < members.size(); ++i) {
      ARROW_RETURN_NOT_OK(
          At(CheckLimitedValues(*inner.children[i], members[i]), "column `", inner.names[i], "`"));
    }
    return Status::OK();
  }
  const auto& lists = static_cast<const arrow::ListArray&>(*values);
  const int32_t first = lists.value_offset(0);
  const ArrayPtr items = lists.values()->Slice(first, lists.value_offset(lists.length()) - first);
  return CheckLimitedValues(*inner.children[0],
                            inner.kind == AvroType::kMap
                                ? static_cast<const arrow::StructArray&>(*items).field(1)
                                : items);
}

}  // namespace cowl
