#include "table/schema_versions.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>

#include "format/file_names.h"
#include "format/meta_columns.h"

namespace cowl {
namespace {

constexpr const char* kSchemaFolder = ".hoodie/.schema";

Result<std::vector<std::string>> ListSchemaFiles(const TableStore& store) {
  const std::string folder = store.PathOf(kSchemaFolder);
  ARROW_ASSIGN_OR_RAISE(const auto files, store.storage().List(folder));
  std::vector<std::string> paths;
  for (const FileEntry& file : files) {
    const std::optional<Instant> instant = ParseInstantFileName(file.name);
    if (instant && instant->state == InstantState::kCompleted)
      paths.push_back(JoinPath(folder, file.name));
  }
  return paths;
}

int64_t VersionIdOf(const Json& schema) { return IntegerOf(Member(schema, "version_id")); }

// `kept` has the members of the field's JSON that its name and type do not decide.
FieldPtr Identified(const FieldPtr& field, const Json& type, const Json& kept) {
  TypePtr inner = field->type();
  if (inner->id() == arrow::Type::STRUCT && type.contains("fields")) {
    inner = arrow::struct_(WithColumnIds(inner->fields(), type));
  } else if (inner->id() == arrow::Type::LIST && type.contains("element")) {
    inner = arrow::list(Identified(inner->field(0), type["element"], {{"id", type["element_id"]}}));
  } else if (inner->id() == arrow::Type::MAP && type.contains("value")) {
    const auto& map = static_cast<const arrow::MapType&>(*inner);
    inner = std::make_shared<arrow::MapType>(
        Identified(map.key_field(), type["key"], {{"id", type["key_id"]}}),
        Identified(map.item_field(), type["value"], {{"id", type["value_id"]}}));
  }
  // Hudi's ids begin at 0, and Iceberg's at 1.
  const std::string id = std::to_string(IntegerOf(Member(kept, "id")) + 1);
  return field->WithType(inner)->WithMetadata(
      arrow::key_value_metadata({"hudi", kFieldIdKey}, {ToText(kept), id}));
}

class SchemaSpeller {
 public:
  explicit SchemaSpeller(int64_t given_id) : last_id(given_id) {}

  // A field's members are numbered before the next field, so that adding a column moves no id.
  Result<Json> Record(const arrow::FieldVector& fields) {
    Json all = Json::array();
    for (size_t i = 0; i < fields.size(); ++i) {
      all.push_back(Kept(*fields[i]));
      all[i]["name"] = fields[i]->name();
      all[i]["optional"] = fields[i]->nullable();
      ARROW_ASSIGN_OR_RAISE(all[i]["type"], Spell(*fields[i]->type()));
    }
    return Json{{"type", "record"}, {"fields", std::move(all)}};
  }

  int64_t last_id;

 private:
  Json Kept(const arrow::Field& field) {
    const std::string text = field.HasMetadata() ? field.metadata()->Get("hudi").ValueOr("") : "";
    return text.empty() ? Json{{"id", ++last_id}} : Json::parse(text);
  }

  Status AddPart(const std::string& name, const arrow::Field& field, Json& type) {
    type[name + "_id"] = Kept(field)["id"];
    if (name != "key") type[name + "_optional"] = field.nullable();
    return Spell(*field.type()).Value(&type[name]);
  }

  Result<Json> Spell(const arrow::DataType& type) {
    using arrow::Type;
    static const std::map<Type::type, const char*> plain = {
        {Type::BOOL, "boolean"},      {Type::INT32, "int"},     {Type::INT64, "long"},
        {Type::FLOAT, "float"},       {Type::DOUBLE, "double"}, {Type::STRING, "string"},
        {Type::BINARY, "binary"},     {Type::DATE32, "date"},   {Type::TIME64, kTimeAsLong},
        {Type::TIME32, "time-millis"}};
    if (plain.contains(type.id())) return Json(plain.at(type.id()));
    if (type.id() == Type::STRUCT) return Record(type.fields());
    if (const auto* decimal = dynamic_cast<const arrow::DecimalType*>(&type))
      return Json(absl::StrCat("decimal(", decimal->precision(), ", ", decimal->scale(), ")"));
    if (const auto* time = dynamic_cast<const arrow::TimestampType*>(&type)) {
      const bool is_millis = time->unit() == arrow::TimeUnit::MILLI;
      if (time->timezone().empty())
        return Json(is_millis ? "local-timestamp-millis" : "local-timestamp-micros");
      return Json(is_millis ? "timestamp-millis" : "timestamp");
    }
    Json nested = {{"type", type.id() == Type::MAP ? "map" : "array"}};
    if (const auto* map = dynamic_cast<const arrow::MapType*>(&type)) {
      ARROW_RETURN_NOT_OK(AddPart("key", *map->key_field(), nested));
      ARROW_RETURN_NOT_OK(AddPart("value", *map->item_field(), nested));
      return nested;
    }
    if (type.id() != Type::LIST)
      return Status::NotImplemented("Hudi's schema history has no type for ", type.ToString());
    ARROW_RETURN_NOT_OK(AddPart("element", *type.field(0), nested));
    return nested;
  }
};

}  // namespace

Result<std::vector<Json>> ReadSchemaVersions(const TableStore& store, const Json& current) {
  ARROW_ASSIGN_OR_RAISE(const auto paths, ListSchemaFiles(store));
  if (paths.empty()) {
    return Status::Invalid("the table uses schema-on-read, but its history is missing from ",
                           store.PathOf(kSchemaFolder));
  }
  ARROW_ASSIGN_OR_RAISE(const std::string text, store.storage().Read(paths.back()));
  ARROW_ASSIGN_OR_RAISE(const Json all, At(ParseJson(text), paths.back()));
  std::vector<Json> earlier;
  for (const Json& schema : Member(all, "schemas")) {
    if (VersionIdOf(schema) < VersionIdOf(current)) earlier.push_back(schema);
  }
  return earlier;
}

Status StoreSchemaVersions(const TableStore& store, Instant completed, const Json& current,
                           const std::vector<Json>& earlier) {
  constexpr int kKeptFiles = 20;
  Json schemas = earlier;
  schemas.insert(schemas.begin(), current);
  completed.action = "schemacommit";
  Storage& storage = store.storage();
  const std::string folder = store.PathOf(kSchemaFolder);
  ARROW_RETURN_NOT_OK(storage.MakeFolder(folder));
  ARROW_ASSIGN_OR_RAISE(const auto paths, ListSchemaFiles(store));
  // Java adds to this text by its first and last characters, so it can have no checksum.
  ARROW_RETURN_NOT_OK(storage.CreateIfAbsent(JoinPath(folder, InstantFileName(completed)),
                                             ToText({{"schemas", schemas}})));
  for (int i = 0; i < std::ssize(paths) - kKeptFiles; ++i) std::ignore = storage.Delete(paths[i]);
  return Status::OK();
}

arrow::FieldVector WithColumnIds(arrow::FieldVector fields, const Json& schema) {
  std::map<std::string, const Json*> by_name;
  for (const Json& known : Member(schema, "fields"))
    by_name[TextOf(Member(known, "name"))] = &known;
  for (FieldPtr& field : fields) {
    const auto found = by_name.find(field->name());
    if (found == by_name.end()) continue;
    Json kept = *found->second;
    kept.erase("type");
    field = Identified(field, Member(*found->second, "type"), kept);
  }
  return fields;
}

Result<arrow::FieldVector> WithFieldIds(const TableSchema& schema, const SchemaHistory* history) {
  const Json last = history != nullptr ? history->current() : Json();
  ARROW_ASSIGN_OR_RAISE(const Json ids,
                        SchemaWithIds(WithColumnIds(schema.data->fields(), last), last, "0"));
  return WithColumnIds(schema.full->fields(), ids);
}

Result<Json> SchemaWithIds(const arrow::FieldVector& fields, const Json& last,
                           const std::string& time) {
  arrow::FieldVector all;
  for (const char* name : kMetaColumns) all.push_back(arrow::field(name, arrow::utf8()));
  all = WithColumnIds(std::move(all), last);
  all.insert(all.end(), fields.begin(), fields.end());
  SchemaSpeller speller(last.is_null() ? -1 : IntegerOf(Member(last, "max_column_id")));
  ARROW_ASSIGN_OR_RAISE(Json schema, speller.Record(all));
  int64_t version = 0;
  if (!absl::SimpleAtoi(time, &version)) return Status::Invalid(time, " is not an instant");
  schema["max_column_id"] = speller.last_id;
  schema["version_id"] = version;
  return schema;
}

}  // namespace cowl
