#include "publish/iceberg/view_schema.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>

#include "base/columns.h"
#include "format/parquet_writer.h"
#include "table/schema_versions.h"
#include "write/writability.h"

namespace cowl::iceberg {
namespace {

using arrow::Type;

// A struct's fields, a list's element, or a map's key and value.
const arrow::FieldVector& MembersOf(const arrow::DataType& type) {
  return type.id() == Type::MAP ? type.field(0)->type()->fields() : type.fields();
}

Json IcebergFields(const arrow::FieldVector& fields);

// Null for a type that Iceberg's readers do not share.
Json IcebergType(const arrow::DataType& type) {
  static const std::map<Type::type, const char*> plain = {
      {Type::BOOL, "boolean"},  {Type::INT32, "int"},     {Type::INT64, "long"},
      {Type::FLOAT, "float"},   {Type::DOUBLE, "double"}, {Type::STRING, "string"},
      {Type::BINARY, "binary"}, {Type::DATE32, "date"}};
  if (plain.contains(type.id())) return plain.at(type.id());
  if (const auto* decimal = dynamic_cast<const arrow::DecimalType*>(&type))
    return absl::StrCat("decimal(", decimal->precision(), ", ", decimal->scale(), ")");
  if (const auto* time = dynamic_cast<const arrow::TimestampType*>(&type))
    return time->timezone().empty() ? "timestamp" : "timestamptz";
  const arrow::FieldVector& members = MembersOf(type);
  if (members.empty()) return nullptr;
  if (type.id() == Type::STRUCT) return {{"type", "struct"}, {"fields", IcebergFields(members)}};
  Json nested = {{"type", type.id() == Type::MAP ? "map" : "list"}};
  const auto add = [&](const std::string& name, const arrow::Field& member) {
    nested[name] = IcebergType(*member.type());
    nested[name + "-id"] = FieldIdOf(member);
    if (name != "key") nested[name + "-required"] = false;
  };
  if (type.id() == Type::MAP) add("key", *members[0]);
  add(type.id() == Type::MAP ? "value" : "element", *members.back());
  return nested;
}

// Every field is optional, since an old file may lack it.
Json IcebergFields(const arrow::FieldVector& fields) {
  Json all = Json::array();
  for (const FieldPtr& field : fields) {
    all.push_back({{"id", FieldIdOf(*field)},
                   {"name", field->name()},
                   {"required", false},
                   {"type", IcebergType(*field->type())}});
  }
  return all;
}

// The members of an Iceberg type, each spelled as a struct's field is.
Json FieldsWithin(const Json& type) {
  if (type.contains("fields")) return type["fields"];
  Json members = Json::array();
  for (const std::string name : {"element", "key", "value"}) {
    if (type.contains(name))
      members.push_back({{"id", type[name + "-id"]}, {"name", name}, {"type", type[name]}});
  }
  return members;
}

Json MappingOf(const Json& fields) {
  Json mapping = Json::array();
  for (const Json& field : fields) {
    Json one = {{"field-id", field["id"]}, {"names", Json::array({field["name"]})}};
    if (field["type"].is_object()) one["fields"] = MappingOf(FieldsWithin(field["type"]));
    mapping.push_back(std::move(one));
  }
  return mapping;
}

struct PlacedField {
  int64_t parent_id;
  std::string name;
  /// For a nested type, only its kind.
  std::string type;
};

void CollectById(const Json& fields, int64_t parent_id, std::map<int64_t, PlacedField>& by_id) {
  for (const Json& field : fields) {
    const Json& type = Member(field, "type");
    const int64_t id = IntegerOf(Member(field, "id"));
    by_id[id] = {parent_id, TextOf(Member(field, "name")),
                 TextOf(type.is_object() ? Member(type, "type") : type)};
    if (type.is_object()) CollectById(FieldsWithin(type), id, by_id);
  }
}

// Whether Iceberg reads a value of the one type as the other.
bool Promotes(const std::string& from, const std::string& to) {
  if (from.starts_with("decimal") && to.starts_with("decimal")) {
    const bool has_same_scale = from.substr(from.find(',')) == to.substr(to.find(','));
    return has_same_scale && std::pair(from.size(), from) <= std::pair(to.size(), to);
  }
  return from == to || (from == "int" && to == "long") || (from == "float" && to == "double");
}

// Compares a file's columns with the view's.
class FileMatcher {
 public:
  explicit FileMatcher(const arrow::Schema& stored)
      : has_ids_(stored.num_fields() > 0 && FieldIdOf(*stored.field(0)) >= 0) {}

  /// `named` are the `shown` fields under the names that Hudi looks for in this file.
  bool Match(const arrow::FieldVector& shown, const arrow::FieldVector& named,
             const arrow::FieldVector& stored) const {
    size_t found = 0;
    for (size_t i = 0; i < shown.size(); ++i) {
      const int by_hudi = FindField(stored, named[i]->name());
      const auto by_iceberg = std::ranges::find_if(stored, [&](const FieldPtr& field) {
        return has_ids_ ? FieldIdOf(*field) == FieldIdOf(*shown[i])
                        : field->name() == shown[i]->name();
      });
      if (by_hudi != (by_iceberg == stored.end() ? -1 : by_iceberg - stored.begin())) return false;
      if (by_hudi < 0) continue;
      if (!Match(*shown[i]->type(), *named[i]->type(), *stored[by_hudi]->type())) return false;
      ++found;
    }
    // Some readers give nulls for a file that has columns which the name mapping lacks.
    return has_ids_ || found == stored.size();
  }

 private:
  bool Match(const arrow::DataType& shown, const arrow::DataType& named,
             const arrow::DataType& stored) const {
    if (!arrow::is_nested(shown.id())) {
      const auto* time = dynamic_cast<const arrow::TimestampType*>(&stored);
      if (time != nullptr) return time->timezone() != kInt96Zone && stored.Equals(shown);
      return Promotes(TextOf(IcebergType(stored)), TextOf(IcebergType(shown)));
    }
    if (shown.id() != stored.id()) return false;
    // The older layouts of a list name its element otherwise, and so do not match.
    arrow::FieldVector members = MembersOf(named);
    if (shown.id() != Type::STRUCT) {
      for (size_t i = 0; i < members.size(); ++i)
        members[i] = members[i]->WithName(MembersOf(shown)[i]->name());
    }
    return Match(MembersOf(shown), members, MembersOf(stored));
  }

  bool has_ids_;
};

Status CheckTypes(const arrow::FieldVector& fields) {
  for (const FieldPtr& field : fields) {
    const arrow::DataType& type = *field->type();
    if (IcebergType(type).is_null()) {
      return Status::NotImplemented("column `", field->name(),
                                    "`: Iceberg's readers lack the type ", type.ToString(),
                                    "; copy the rows to a table of another type");
    }
    ARROW_RETURN_NOT_OK(At(CheckTypes(MembersOf(type)), "column `", field->name(), "`"));
  }
  return Status::OK();
}

// Floating-point numbers and times are left to the statistics, as readers differ on them.
bool CanPartitionBy(const arrow::DataType& type) {
  return type.id() == Type::STRING || type.id() == Type::DATE32 || type.id() == Type::BOOL ||
         arrow::is_integer(type.id());
}

}  // namespace

int FieldIdOf(const arrow::Field& field) {
  int id = 0;
  const std::string text =
      field.HasMetadata() ? field.metadata()->Get(kFieldIdKey).ValueOr("") : "";
  return absl::SimpleAtoi(text, &id) ? id : -1;
}

Status CheckViewable(const Snapshot& snapshot) {
  ARROW_RETURN_NOT_OK(At(CheckTypes(ParquetSchemaOf(snapshot.schema().data->fields())->fields()),
                         snapshot.store().path(), " cannot have an Iceberg view"));
  return At(CheckWritable(snapshot), "an Iceberg view is kept by the table's writers");
}

Result<ViewSchema> ViewSchema::Of(const Snapshot& snapshot) {
  ARROW_RETURN_NOT_OK(CheckViewable(snapshot));
  ViewSchema self(snapshot);
  ARROW_ASSIGN_OR_RAISE(const auto identified,
                        WithFieldIds(snapshot.schema(), snapshot.schema().history.get()));
  self.columns_ = ParquetSchemaOf(identified);
  self.fields_ = IcebergFields(self.columns_->fields());
  const TableConfig& config = snapshot.config();
  for (size_t i = 0; i < config.partition_fields.size(); ++i) {
    const int place = FindField(identified, config.partition_fields[i]);
    if (place >= 0 && !config.time_partitions[i] && CanPartitionBy(*identified[place]->type()))
      self.partition_.push_back(place);
  }
  return self;
}

Json ViewSchema::PartitionFields() const {
  Json all = Json::array();
  for (const int place : partition_) {
    all.push_back({{"name", columns_->field(place)->name()},
                   {"transform", "identity"},
                   {"source-id", FieldIdOf(*columns_->field(place))},
                   {"field-id", kFirstPartitionId + all.size()}});
  }
  return all;
}

Json ViewSchema::NameMapping() const { return MappingOf(fields_); }

int ViewSchema::LastColumnId() const {
  std::map<int64_t, PlacedField> by_id;
  CollectById(fields_, 0, by_id);
  return static_cast<int>(by_id.rbegin()->first);
}

bool ViewSchema::Follows(const Json& fields) const {
  std::map<int64_t, PlacedField> before;
  std::map<int64_t, PlacedField> after;
  CollectById(fields, 0, before);
  CollectById(fields_, 0, after);
  // Without Hudi's schema history ids go by place, so another name there is another column.
  const bool has_history = snapshot_->schema().history != nullptr;
  return std::ranges::all_of(before, [&](const auto& entry) {
    const auto& [id, old] = entry;
    const auto now = after.find(id);
    if (now == after.end()) return has_history;
    return old.parent_id == now->second.parent_id && Promotes(old.type, now->second.type) &&
           (has_history || old.name == now->second.name);
  });
}

bool ViewSchema::CanUseAsItIs(const ParquetFile& file, const std::string& instant) const {
  const arrow::FieldVector& stored = file.schema()->fields();
  const TableConfig& config = snapshot_->config();
  for (const std::string& name : config.partition_fields) {
    if (config.drops_partition_columns && FindField(stored, name) < 0) return false;
  }
  arrow::FieldVector named = snapshot_->schema().full->fields();
  if (const auto& history = snapshot_->schema().history) {
    for (FieldPtr& field : named) field = history->NamedAt(field, instant);
  }
  return FileMatcher(*file.schema()).Match(columns_->fields(), named, stored);
}

}  // namespace cowl::iceberg
