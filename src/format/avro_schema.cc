#include "format/avro_schema.h"

#include <algorithm>
#include <array>
#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "format/meta_columns.h"

namespace cowl {
namespace {

constexpr int64_t kMaxNodes = 200'000;
// Each level of a column may be wrapped in a union.
constexpr int kMaxDepth = 2 * kMaxNesting + 4;

// In the order of AvroType::Kind.
constexpr std::array<std::string_view, 13> kKindNames = {
    "null",   "boolean", "int",  "long",   "float", "double", "bytes",
    "string", "fixed",   "enum", "record", "array", "map"};

struct Primitive {
  AvroType::Kind kind;
  std::string_view logical;
  TypePtr type;
};

const std::vector<Primitive>& Primitives() {
  using arrow::TimeUnit;
  static const std::vector<Primitive> primitives = {
      {AvroType::kInt, "date", arrow::date32()},
      {AvroType::kInt, "time-millis", arrow::time32(TimeUnit::MILLI)},
      // Java takes a logical type that it does not know for a plain number, as the base files have
      // it. Under Avro's own name, Hive refuses the column.
      {AvroType::kLong, "cowl-time-micros", arrow::time64(TimeUnit::MICRO)},
      {AvroType::kLong, "time-micros", arrow::time64(TimeUnit::MICRO)},
      {AvroType::kLong, "timestamp-millis", arrow::timestamp(TimeUnit::MILLI, "UTC")},
      {AvroType::kLong, "timestamp-micros", arrow::timestamp(TimeUnit::MICRO, "UTC")},
      {AvroType::kLong, "local-timestamp-millis", arrow::timestamp(TimeUnit::MILLI)},
      {AvroType::kLong, "local-timestamp-micros", arrow::timestamp(TimeUnit::MICRO)},
      {AvroType::kNull, "", arrow::null()},
      {AvroType::kBoolean, "", arrow::boolean()},
      {AvroType::kInt, "", arrow::int32()},
      {AvroType::kLong, "", arrow::int64()},
      {AvroType::kFloat, "", arrow::float32()},
      {AvroType::kDouble, "", arrow::float64()},
      {AvroType::kBytes, "", arrow::binary()},
      {AvroType::kString, "", arrow::utf8()},
      {AvroType::kFixed, "", arrow::binary()},
      {AvroType::kEnum, "", arrow::utf8()},
  };
  return primitives;
}

class Parser {
 public:
  explicit Parser(bool takes_recursion = false) : takes_recursion_(takes_recursion) {}

  Result<AvroTypePtr> Parse(const Json& json, std::string space) {
    if (json.is_object() && !Member(json, "type").is_string()) {
      return Parse(Member(json, "type"), space);
    }
    auto type = std::make_shared<AvroType>();
    if (json.is_array()) {
      type->kind = AvroType::kUnion;
      for (const Json& branch : json) ARROW_RETURN_NOT_OK(AddChild(*type, branch, space));
      return type;
    }
    const std::string kind = TextOf(json.is_string() ? json : Member(json, "type"));
    const auto* known = std::ranges::find(kKindNames, kind);
    if (known == kKindNames.end()) return Named(kind, space);
    type->kind = static_cast<AvroType::Kind>(known - kKindNames.begin());
    type->logical = TextOf(Member(json, "logicalType"));
    type->connect_name = TextOf(Member(json, "connect.name"));
    type->connect_parameters = Member(json, "connect.parameters");
    const auto small = [&](const char* name) {
      return static_cast<int>(std::clamp<int64_t>(IntegerOf(Member(json, name)), 0, INT32_MAX));
    };
    type->size = small("size");
    type->precision = small("precision");
    type->scale = small("scale");

    std::string name = TextOf(Member(json, "name"));
    if (Member(json, "namespace").is_string()) space = TextOf(Member(json, "namespace"));
    if (const size_t dot = name.rfind('.'); dot != std::string::npos) {
      space = name.substr(0, dot);
      name.erase(0, dot + 1);
    }
    type->name = name.empty() ? kind : absl::StrCat(space, space.empty() ? "" : ".", name);
    if (takes_recursion_ && type->kind == AvroType::kRecord && !name.empty()) {
      named_[absl::StrCat(space, ".", name)] = std::make_shared<AvroType>(
          AvroType{.kind = AvroType::kRecursion, .name = type->name, .enclosing = type.get()});
    }
    if (type->kind == AvroType::kArray || type->kind == AvroType::kMap) {
      const char* item = type->kind == AvroType::kArray ? "items" : "values";
      ARROW_RETURN_NOT_OK(AddChild(*type, Member(json, item), space));
    } else if (type->kind == AvroType::kEnum) {
      for (const Json& symbol : Member(json, "symbols")) type->names.push_back(TextOf(symbol));
    } else if (type->kind == AvroType::kRecord) {
      for (const Json& field : Member(json, "fields")) {
        type->names.push_back(TextOf(Member(field, "name")));
        ARROW_RETURN_NOT_OK(AddChild(*type, Member(field, "type"), space));
      }
    }
    // Entered only when complete, so a type cannot own itself.
    if (!name.empty()) named_[absl::StrCat(space, ".", name)] = type;
    return type;
  }

 private:
  Result<AvroTypePtr> Named(const std::string& name, const std::string& space) const {
    for (const std::string& full : {absl::StrCat(space, ".", name), name, "." + name}) {
      if (const auto found = named_.find(full); found != named_.end()) return found->second;
    }
    return Status::Invalid("the Avro type \"", name, "\" is unknown or contains itself");
  }

  Status AddChild(AvroType& parent, const Json& json, const std::string& space) {
    ARROW_ASSIGN_OR_RAISE(AvroTypePtr child, Parse(json, space));
    parent.nodes += child->nodes;
    parent.depth = std::max(parent.depth, child->depth + 1);
    parent.children.push_back(std::move(child));
    if (parent.nodes > kMaxNodes) return Status::Invalid("the schema has too many fields");
    if (parent.depth > kMaxDepth) {
      return Status::Invalid("the schema is nested over ", kMaxNesting, " deep");
    }
    return Status::OK();
  }

  const bool takes_recursion_;
  std::map<std::string, AvroTypePtr> named_;
};

Result<FieldPtr> ToField(const std::string& name, const AvroType& outer);

Result<arrow::FieldVector> ToFields(const AvroType& record) {
  arrow::FieldVector fields;
  for (size_t i = 0; i < record.children.size(); ++i) {
    ARROW_ASSIGN_OR_RAISE(fields.emplace_back(), ToField(record.names[i], *record.children[i]));
  }
  return fields;
}

Result<TypePtr> ToType(const AvroType& type) {
  if (type.logical == "decimal" &&
      (type.kind == AvroType::kFixed || type.kind == AvroType::kBytes)) {
    if (type.scale > type.precision) return Status::Invalid("a decimal's scale is out of range");
    return arrow::Decimal128Type::Make(type.precision, type.scale);
  }
  for (const Primitive& primitive : Primitives()) {
    if (primitive.kind != type.kind) continue;
    if (primitive.logical.empty() || primitive.logical == type.logical) return primitive.type;
  }
  if (type.kind == AvroType::kRecord) {
    ARROW_ASSIGN_OR_RAISE(auto fields, ToFields(type));
    return arrow::struct_(fields);
  }
  if (type.kind >= AvroType::kUnion) {
    return Status::NotImplemented("a union of several Avro types is not supported");
  }
  const bool is_list = type.kind == AvroType::kArray;
  ARROW_ASSIGN_OR_RAISE(auto item, ToField(is_list ? "element" : "value", *type.children[0]));
  return is_list ? arrow::list(item) : arrow::map(arrow::utf8(), item);
}

Result<FieldPtr> ToField(const std::string& name, const AvroType& outer) {
  ARROW_ASSIGN_OR_RAISE(auto type, At(ToType(outer.NonNull()), "column `", name, "`"));
  return arrow::field(name, type, outer.NullBranch() >= 0 || type->id() == arrow::Type::NA);
}

Result<Json> FromField(const arrow::Field& field, const std::string& space);

// Each named type gets a namespace of its own, from its column's path.
Result<Json> FromType(const arrow::Field& field, const std::string& space) {
  const arrow::DataType& type = *field.type();
  const std::string inner = absl::StrCat(space, ".", field.name());
  Json json;
  if (type.id() == arrow::Type::DECIMAL128) {
    const auto& decimal = static_cast<const arrow::DecimalType&>(type);
    json = {
        {"type", "fixed"},          {"name", "fixed"},
        {"namespace", inner},       {"size", arrow::DecimalType::DecimalSize(decimal.precision())},
        {"logicalType", "decimal"}, {"precision", decimal.precision()},
        {"scale", decimal.scale()}};
  } else if (type.id() == arrow::Type::STRUCT) {
    json = {{"type", "record"}, {"name", field.name()}, {"namespace", space}};
    for (const FieldPtr& child : type.fields()) {
      ARROW_ASSIGN_OR_RAISE(json["fields"].emplace_back(), FromField(*child, inner));
    }
  } else if (type.id() == arrow::Type::LIST || type.id() == arrow::Type::MAP) {
    const bool is_list = type.id() == arrow::Type::LIST;
    const FieldPtr item = is_list ? type.field(0) : type.field(0)->type()->field(1);
    ARROW_ASSIGN_OR_RAISE(Json entry, FromField(*item->WithName(field.name()), space));
    json = {{"type", is_list ? "array" : "map"}, {is_list ? "items" : "values", entry["type"]}};
  } else {
    const auto found = std::ranges::find_if(
        Primitives(), [&](const Primitive& primitive) { return primitive.type->Equals(type); });
    if (found == Primitives().end()) {
      return Status::NotImplemented("column `", field.name(), "`: Avro has no ", type.ToString());
    }
    json = kKindNames[found->kind];
    if (!found->logical.empty()) json = {{"type", json}, {"logicalType", found->logical}};
  }
  return json;
}

Result<Json> FromField(const arrow::Field& field, const std::string& space) {
  ARROW_ASSIGN_OR_RAISE(Json type, FromType(field, space));
  if (!field.nullable() || type == "null") return Json{{"name", field.name()}, {"type", type}};
  return Json{{"name", field.name()}, {"type", Json::array({"null", type})}, {"default", nullptr}};
}

bool IsNameCharacter(char c) { return absl::ascii_isalnum(c) || c == '_' || (c & 0x80) != 0; }

}  // namespace

int AvroType::NullBranch() const {
  for (int i = 0; kind == kUnion && i < children.size(); ++i) {
    if (children[i]->kind == kNull) return i;
  }
  return -1;
}

const AvroType& AvroType::NonNull() const {
  if (kind != kUnion) return *this;
  if (children.size() == 1) return *children[0];
  return children.size() == 2 && NullBranch() >= 0 ? *children[1 - NullBranch()] : *this;
}

Result<AvroTypePtr> ParseAvroSchema(std::string_view text) {
  // Every instant and log block repeats one of a few schemas.
  constexpr size_t kMostKeptBytes = 256 << 10;
  thread_local std::map<std::string, AvroTypePtr, std::less<>> kept;
  thread_local size_t kept_bytes = 0;
  if (const auto found = kept.find(text); found != kept.end()) return found->second;
  ARROW_ASSIGN_OR_RAISE(const Json json, ParseJson(text));
  ARROW_ASSIGN_OR_RAISE(AvroTypePtr type, Parser().Parse(json, ""));
  kept_bytes += text.size();
  if (kept_bytes > kMostKeptBytes) {
    kept.clear();
    kept_bytes = 0;
  } else {
    kept.emplace(text, type);
  }
  return type;
}

Result<AvroTypePtr> ParseInputSchema(const std::vector<std::string>& texts) {
  // A recursion points into the schema that has it, so the result keeps all of them.
  const auto all = std::make_shared<std::vector<AvroTypePtr>>();
  Parser parser(/*takes_recursion=*/true);
  for (const std::string& text : texts) {
    ARROW_ASSIGN_OR_RAISE(const Json json, ParseJson(text));
    ARROW_ASSIGN_OR_RAISE(all->emplace_back(), parser.Parse(json, ""));
  }
  return AvroTypePtr(all, all->back().get());
}

Result<TypePtr> InputType(const AvroType& outer, const arrow::DataType* wanted) {
  const AvroType& type = outer.NonNull();
  if (type.kind == AvroType::kRecursion)
    return Status::NotImplemented("the Avro type ", type.name, " contains itself; leave it out");
  if (type.kind == AvroType::kLong && type.logical.ends_with("timestamp-nanos"))
    return arrow::timestamp(arrow::TimeUnit::NANO, type.logical.starts_with("local") ? "" : "UTC");
  if (type.kind < AvroType::kRecord) return ToType(type);
  if (type.kind == AvroType::kArray || type.kind == AvroType::kMap) {
    const bool is_list = type.kind == AvroType::kArray;
    const auto* list = dynamic_cast<const arrow::ListType*>(wanted);
    const auto* map = dynamic_cast<const arrow::MapType*>(wanted);
    ARROW_ASSIGN_OR_RAISE(const TypePtr item,
                          InputType(*type.children[0], map != nullptr    ? map->item_type().get()
                                                       : list != nullptr ? list->value_type().get()
                                                                         : nullptr));
    return is_list ? arrow::list(item) : arrow::map(arrow::utf8(), item);
  }
  const bool is_union = type.kind == AvroType::kUnion;
  const bool chooses = !is_union && wanted != nullptr && wanted->id() == arrow::Type::STRUCT;
  arrow::FieldVector fields;
  for (size_t i = 0; i < type.children.size(); ++i) {
    if (is_union && type.children[i]->kind == AvroType::kNull) continue;
    const std::string name = is_union ? absl::StrCat("member", fields.size()) : type.names[i];
    const int place = chooses ? FindField(wanted->fields(), name) : -1;
    if (chooses && place < 0) continue;
    ARROW_ASSIGN_OR_RAISE(
        const TypePtr member,
        At(InputType(*type.children[i], chooses ? wanted->field(place)->type().get() : nullptr),
           "column `", name, "`"));
    fields.push_back(arrow::field(name, member));
  }
  return arrow::struct_(fields);
}

Result<SchemaPtr> AvroToArrow(const AvroType& record) {
  if (record.NonNull().kind != AvroType::kRecord) {
    return Status::Invalid("the Avro schema is not a record");
  }
  ARROW_ASSIGN_OR_RAISE(auto fields, ToFields(record.NonNull()));
  return arrow::schema(fields);
}

Result<std::string> ArrowToAvro(const arrow::Schema& schema, std::string_view table_name,
                                std::string_view previous) {
  std::string name(table_name);
  std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  if (!IsAvroName(name)) name.insert(0, "_");
  Json record = {{"type", "record"}, {"name", name + "_record"}, {"namespace", "hoodie." + name}};
  SchemaPtr before = arrow::schema({});
  if (!previous.empty()) {
    ARROW_ASSIGN_OR_RAISE(const AvroTypePtr type, ParseAvroSchema(previous));
    ARROW_ASSIGN_OR_RAISE(before, AvroToArrow(*type));
    ARROW_ASSIGN_OR_RAISE(record, ParseJson(previous));
    if (!record.is_object()) return ArrowToAvro(schema, table_name);
  }
  std::string space = TextOf(Member(record, "namespace"));
  absl::StrAppend(&space, space.empty() ? "" : ".", TextOf(Member(record, "name")));
  Json fields = Json::array();
  for (const FieldPtr& field : schema.fields()) {
    const int old = before->GetFieldIndex(field->name());
    if (old >= 0 && before->field(old)->Equals(field)) {
      fields.push_back(record["fields"][old]);
    } else {
      ARROW_ASSIGN_OR_RAISE(fields.emplace_back(), FromField(*field, space));
    }
  }
  record["fields"] = std::move(fields);
  std::string text = ToText(record);
  // A kept field may refer by name to a type that a changed one used to define.
  if (!previous.empty() && !ParseAvroSchema(text).ok()) return ArrowToAvro(schema, table_name);
  return text;
}

Result<std::string> AddMetaFields(std::string_view schema) {
  ARROW_ASSIGN_OR_RAISE(Json record, ParseJson(schema));
  Json fields = Json::array();
  for (const char* name : kMetaColumns) {
    fields.push_back({{"name", name},
                      {"type", Json::array({"null", "string"})},
                      {"doc", ""},
                      {"default", nullptr}});
  }
  for (const Json& field : Member(record, "fields")) fields.push_back(field);
  record["fields"] = std::move(fields);
  return ToText(record);
}

std::string ToAvroName(std::string name) {
  std::ranges::replace_if(name, std::not_fn(IsNameCharacter), '_');
  return IsAvroName(name) ? name : "_" + name;
}

bool IsAvroName(std::string_view name) {
  return !name.empty() && !absl::ascii_isdigit(name[0]) &&
         std::ranges::all_of(name, IsNameCharacter);
}

}  // namespace cowl
