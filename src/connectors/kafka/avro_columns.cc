#include "connectors/kafka/avro_columns.h"

#include <arrow/api.h>
#include <arrow/compute/api.h>

#include "base/columns.h"
#include "write/conversion.h"

namespace cowl {
namespace {

using arrow::Type;

// Empty for a null, or for a column that is missing or has no bytes.
std::string_view BytesAt(const ArrayPtr& values, int64_t row) {
  const auto* bytes = dynamic_cast<const arrow::BinaryArray*>(values.get());
  return bytes != nullptr && bytes->IsValid(row) ? bytes->GetView(row) : "";
}

int64_t CountAt(const ArrayPtr& values, int64_t row) {
  if (!values || values->IsNull(row) || values->type()->byte_width() < 4) return 0;
  return values->type()->byte_width() == 4 ? values->data()->GetValues<int32_t>(1)[row]
                                           : values->data()->GetValues<int64_t>(1)[row];
}

Status AppendEncoded(const ArrayPtr& values, int64_t row, const Encoding& encoding,
                     const ColumnAppender& to) {
  if (values->IsNull(row)) return to.builder.AppendNull();
  const auto member = [&](const char* name) {
    const auto* parts = dynamic_cast<const arrow::StructArray*>(values.get());
    return parts != nullptr ? parts->GetFieldByName(name) : nullptr;
  };
  switch (encoding.kind) {
    case Encoding::kDecimal:
      return to.Decimal(BytesAt(values, row), encoding.size);
    case Encoding::kVariableDecimal:
      return to.Decimal(BytesAt(member("value"), row), CountAt(member("scale"), row));
    case Encoding::kGeometry:
      return to.Geometry(BytesAt(member("wkb"), row), CountAt(member("srid"), row));
    case Encoding::kBits:
      return to.Bits(BytesAt(values, row), encoding.size);
    case Encoding::kText:
      return to.Spelled(BytesAt(values, row));
    case Encoding::kIsoText:
    case Encoding::kLabels:
      return to.Text(encoding, BytesAt(values, row));
    default:
      return to.Count(encoding, CountAt(values, row));
  }
}

// A column that is not a struct of the branches takes whichever of them a row has.
Result<ArrayPtr> OneOfBranches(const arrow::StructArray& branches, const Encoding& encoding,
                               const FieldPtr& column, const FormatOptions& options) {
  ARROW_ASSIGN_OR_RAISE(const ArrayPtr nulls,
                        arrow::MakeArrayOfNull(column->type(), branches.length()));
  std::vector<arrow::Datum> all = {nulls};
  for (int i = 0; i < branches.num_fields(); ++i) {
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr branch, branches.GetFlattenedField(i));
    if (branch->null_count() == branch->length()) continue;
    const Result<ArrayPtr> converted = AsDeclared(branch, encoding.children[i], column, options);
    // Another message's branch may fit.
    if (!converted.ok()) return Status::Invalid(converted.status().message());
    all.emplace_back(*converted);
  }
  ARROW_ASSIGN_OR_RAISE(const arrow::Datum one, arrow::compute::CallFunction("coalesce", all));
  return one.make_array();
}

Result<ArrayPtr> WithDeclaredMembers(const arrow::StructArray& values, const Encoding& encoding,
                                     const FieldPtr& column, const FormatOptions& options) {
  arrow::FieldVector fields;
  arrow::ArrayVector members;
  for (int i = 0; i < values.num_fields(); ++i) {
    const std::string& name = values.type()->field(i)->name();
    const int place = FindField(column->type()->fields(), name);
    if (place < 0 || FindField(values.type()->fields(), column->type()->field(place)->name()) != i)
      continue;
    fields.push_back(column->type()->field(place)->WithNullable(true));
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr member, values.GetFlattenedField(i));
    const Encoding& own =
        encoding.kind == Encoding::kUnion ? encoding.children[i] : *encoding.Member(name);
    ARROW_ASSIGN_OR_RAISE(members.emplace_back(), AsDeclared(member, own, fields.back(), options));
  }
  return std::make_shared<arrow::StructArray>(arrow::struct_(fields), values.length(), members,
                                              values.null_bitmap(), values.null_count());
}

Result<ArrayPtr> WithDeclaredItems(const arrow::ListArray& values, const Encoding& encoding,
                                   const FieldPtr& column, const FormatOptions& options) {
  const auto* map = dynamic_cast<const arrow::MapArray*>(&values);
  const TypePtr item = map != nullptr ? column->type()->field(0)->type()->field(1)->type()
                                      : column->type()->field(0)->type();
  ARROW_ASSIGN_OR_RAISE(const ArrayPtr items,
                        AsDeclared(map != nullptr ? map->items() : values.values(),
                                   encoding.children[0], column->WithType(item), options));
  if (map == nullptr) {
    return std::make_shared<arrow::ListArray>(arrow::list(item), values.length(),
                                              values.value_offsets(), items, values.null_bitmap());
  }
  return std::make_shared<arrow::MapArray>(arrow::map(arrow::utf8(), item), values.length(),
                                           values.value_offsets(), map->keys(), items,
                                           values.null_bitmap());
}

}  // namespace

Result<ArrayPtr> AsDeclared(const ArrayPtr& values, const Encoding& encoding,
                            const FieldPtr& column, const FormatOptions& options) {
  const Type::type from = values->type_id();
  const Type::type to = column->type()->id();
  const auto convert = [&](const Result<ArrayPtr>& given) {
    return given.ok() ? Convert(*given, *column->WithNullable(true)) : given;
  };
  if (from == Type::STRUCT) {
    const auto& members = static_cast<const arrow::StructArray&>(*values);
    if (encoding.kind == Encoding::kUnion &&
        (to != Type::STRUCT || !column->type()->field(0)->name().starts_with("member")))
      return OneOfBranches(members, encoding, column, options);
    if (to == Type::STRUCT) return convert(WithDeclaredMembers(members, encoding, column, options));
  } else if (from == to && arrow::is_nested(from)) {
    return convert(WithDeclaredItems(static_cast<const arrow::ListArray&>(*values), encoding,
                                     column, options));
  }
  const bool counts = encoding.kind >= Encoding::kDays && encoding.kind <= Encoding::kInstant;
  if (counts && encoding.size > 1'000'000 && arrow::is_temporal(to))
    options.notice(NanosecondsNotice(column->name()));
  const bool is_plain = encoding.kind == Encoding::kPlain || encoding.kind == Encoding::kBytes ||
                        (encoding.kind == Encoding::kText && !arrow::is_temporal(to)) ||
                        from == Type::DECIMAL128 || (from == Type::DATE32 && to == from);
  if (is_plain) return convert(values);
  ARROW_ASSIGN_OR_RAISE(const auto builder, arrow::MakeBuilder(column->type()));
  for (int64_t row = 0; row < values->length(); ++row)
    ARROW_RETURN_NOT_OK(AppendEncoded(values, row, encoding, {*column, options.zone, *builder}));
  return convert(builder->Finish());
}

}  // namespace cowl
