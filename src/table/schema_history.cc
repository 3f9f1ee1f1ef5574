#include "table/schema_history.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <arrow/type.h>

#include "format/meta_columns.h"
#include "table/schema_versions.h"

namespace cowl {
namespace {

using Names = std::map<int64_t, std::string>;

std::string Padded(const std::string& instant) {
  return (instant + std::string(17, '0')).substr(0, 17);
}

const Json& ItemOf(const Json& type) {
  return Member(type, type.contains("element") ? "element" : "value");
}

Result<TypePtr> ToPrimitive(const std::string& name) {
  using arrow::TimeUnit;
  static const std::map<std::string, TypePtr> types = {
      {"boolean", arrow::boolean()},
      {"int", arrow::int32()},
      {"long", arrow::int64()},
      {"float", arrow::float32()},
      {"double", arrow::float64()},
      {"string", arrow::utf8()},
      {"binary", arrow::binary()},
      {"uuid", arrow::binary()},
      {"date", arrow::date32()},
      {"time", arrow::time64(TimeUnit::MICRO)},
      {kTimeAsLong, arrow::time64(TimeUnit::MICRO)},
      {"time-millis", arrow::time32(TimeUnit::MILLI)},
      {"timestamp", arrow::timestamp(TimeUnit::MICRO, "UTC")},
      {"timestamp-millis", arrow::timestamp(TimeUnit::MILLI, "UTC")},
      {"local-timestamp-micros", arrow::timestamp(TimeUnit::MICRO)},
      {"local-timestamp-millis", arrow::timestamp(TimeUnit::MILLI)}};
  std::string dashed = name;
  std::ranges::replace(dashed, '_', '-');
  if (types.contains(dashed)) return types.at(dashed);
  if (name.starts_with("fixed")) return arrow::binary();
  const std::vector<std::string> parts = absl::StrSplit(name, absl::ByAnyChar("(,)"));
  int precision = 0;
  int scale = 0;
  if (name.starts_with("decimal") && parts.size() >= 4 && absl::SimpleAtoi(parts[1], &precision) &&
      absl::SimpleAtoi(parts[2], &scale)) {
    return arrow::Decimal128Type::Make(precision, scale);
  }
  return Status::NotImplemented("the type \"", name, "\" is not supported");
}

Result<TypePtr> ToType(const Json& type) {
  if (!type.is_object()) return ToPrimitive(TextOf(type));
  if (!type.contains("fields")) {
    ARROW_ASSIGN_OR_RAISE(const TypePtr item, ToType(ItemOf(type)));
    const std::string name = type.contains("element") ? "element" : "value";
    const FieldPtr part = arrow::field(name, item, Member(type, name + "_optional") != false);
    return name == "element" ? arrow::list(part) : arrow::map(arrow::utf8(), part);
  }
  arrow::FieldVector fields;
  for (const Json& field : Member(type, "fields")) {
    const std::string name = TextOf(Member(field, "name"));
    ARROW_ASSIGN_OR_RAISE(auto member, At(ToType(Member(field, "type")), "column `", name, "`"));
    fields.push_back(arrow::field(name, member, Member(field, "optional") != false));
  }
  return arrow::struct_(fields);
}

void CollectNames(const Json& type, Names& names) {
  if (!type.is_object()) return;
  for (const Json& field : Member(type, "fields")) {
    names[IntegerOf(Member(field, "id"))] = TextOf(Member(field, "name"));
    CollectNames(Member(field, "type"), names);
  }
  CollectNames(ItemOf(type), names);
}

// Each column's id and type, by its name. A nested column stays the same when its members change.
std::map<std::string, std::string> Meanings(const Json& schema) {
  std::map<std::string, std::string> meanings;
  for (const Json& field : Member(schema, "fields")) {
    const Json& type = Member(field, "type");
    meanings[TextOf(Member(field, "name"))] =
        absl::StrCat(IntegerOf(Member(field, "id")), " ", type.is_object() ? "" : TextOf(type));
  }
  return meanings;
}

FieldPtr Rename(const FieldPtr& field, const Json& record, const Names& names);

TypePtr Rename(const TypePtr& type, const Json& json, const Names& names) {
  if (type->id() == arrow::Type::LIST) {
    return arrow::list(Rename(type->field(0)->type(), ItemOf(json), names));
  }
  if (type->id() == arrow::Type::MAP) {
    const TypePtr item = static_cast<const arrow::MapType&>(*type).item_type();
    return arrow::map(arrow::utf8(), Rename(item, ItemOf(json), names));
  }
  if (type->id() != arrow::Type::STRUCT) return type;
  arrow::FieldVector fields;
  for (const FieldPtr& member : type->fields()) fields.push_back(Rename(member, json, names));
  return arrow::struct_(fields);
}

FieldPtr Rename(const FieldPtr& field, const Json& record, const Names& names) {
  for (const Json& candidate : Member(record, "fields")) {
    if (Member(candidate, "name") != field->name()) continue;
    const auto old = names.find(IntegerOf(Member(candidate, "id")));
    return arrow::field(old == names.end() ? "" : old->second,
                        Rename(field->type(), Member(candidate, "type"), names));
  }
  // A write is adding it, and a dropped column may have had its name.
  return field->WithName("");
}

}  // namespace

Result<std::shared_ptr<const SchemaHistory>> SchemaHistory::Load(const TableStore& store,
                                                                 std::string_view current) {
  auto history = std::make_shared<SchemaHistory>();
  ARROW_ASSIGN_OR_RAISE(history->current_, ParseJson(current));
  ARROW_ASSIGN_OR_RAISE(const TypePtr record, ToType(history->current_));
  arrow::FieldVector fields = record->fields();
  std::erase_if(fields, [](const FieldPtr& field) { return IsMetaColumn(field->name()); });
  history->schema_ = arrow::schema(fields);

  ARROW_ASSIGN_OR_RAISE(const auto earlier, ReadSchemaVersions(store, history->current_));
  const auto today = Meanings(history->current_);
  const auto add = [&](const Json& schema) {
    for (const auto& [name, meaning] : Meanings(schema)) {
      if (!today.contains(name) || today.at(name) != meaning) history->former_names_.insert(name);
    }
    const std::string from = Padded(std::to_string(IntegerOf(Member(schema, "version_id"))));
    CollectNames(schema, history->versions_[from]);
  };
  for (const Json& schema : earlier) add(schema);
  add(history->current_);
  return history;
}

Result<std::string> SchemaHistory::ForCommitAt(const std::string& time) const {
  if (Padded(time) >= versions_.rbegin()->first) return ToText(current_);
  return Status::Invalid("the columns were altered after ", time, " was planned; remove that plan ",
                         "with `cowl table rollback`");
}

FieldPtr SchemaHistory::NamedAt(const FieldPtr& field, const std::string& instant) const {
  if (IsMetaColumn(field->name())) return field;
  auto version = versions_.upper_bound(Padded(instant));
  if (version != versions_.begin()) --version;
  return Rename(field, current_, version->second);
}

}  // namespace cowl
