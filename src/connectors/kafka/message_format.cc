#include "connectors/kafka/message_format.h"

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>

#include "base/columns.h"

namespace cowl {

bool IsChangeFormat(std::string_view name) { return name.ends_with("-json") || IsDebezium(name); }

const Properties& MetadataPointers(const std::string& format) {
  static const std::map<std::string, Properties> pointers = {
      {"debezium",
       {{"value.ingestion-timestamp", "/ts_ms"},
        {"value.source.timestamp", "/source/ts_ms"},
        {"value.source.database", "/source/db"},
        {"value.source.schema", "/source/schema"},
        {"value.source.table", "/source/table"}}},
      {"canal",
       {{"value.ingestion-timestamp", "/ts"},
        {"value.event-timestamp", "/es"},
        {"value.database", "/database"},
        {"value.table", "/table"}}},
      {"maxwell",
       {{"value.ingestion-timestamp", "/ts"},
        {"value.database", "/database"},
        {"value.table", "/table"}}}};
  return pointers.at(format.substr(0, format.find('-')));
}

Result<std::unique_ptr<MessageFormat>> MessageFormat::Make(FormatOptions options) {
  for (const FieldPtr& field : options.metadata) {
    if (!IsChangeFormat(options.name))
      return Status::NotImplemented("the format ", options.name, " has no metadata ",
                                    field->name());
    const Properties& known = MetadataPointers(options.name);
    if (known.contains(field->name())) continue;
    return Status::NotImplemented(
        "the metadata ", field->name(), " is not supported; ", options.name, " has ",
        absl::StrJoin(known, ", ", [](std::string* out, const auto& one) { *out += one.first; }));
  }
  if (options.name == "avro" && options.is_avros_json) options.name = "json";
  if (options.name.ends_with("json")) return MakeJsonFormat(std::move(options));
  if (absl::StrContains(options.name, "avro")) return MakeAvroFormat(std::move(options));
  return MakeTextFormat(std::move(options));
}

Encoding RowOf(const Encoding& schema, const std::string& format) {
  const Encoding* after = schema.Member("after");
  return IsDebezium(format) && after != nullptr && schema.Member("op") != nullptr ? *after : schema;
}

Result<std::vector<RowKind>> KindsOfDebezium(std::string_view op, bool has_before) {
  using enum RowKind;
  if (op == "c" || op == "r") return std::vector{kInsert};
  if (op == "d") return std::vector{kDelete};
  if (op == "u") return has_before ? std::vector{kBefore, kAfter} : std::vector{kAfter};
  if (op == "m") return std::vector<RowKind>();
  if (op.empty()) return Status::Invalid("it has no `op`, so it is not a change of Debezium's");
  return Status::Invalid("its `op` is ", op.substr(0, 80),
                         ", which is not an insert, an update or a delete");
}

Status MatchesNoColumn(const FormatOptions& options) {
  if (options.may_match_none || options.columns.empty()) return Status::OK();
  return Status::Invalid("it has none of the columns ", ListNames(options.columns),
                         "; check their names, and that its format is ", options.name);
}

}  // namespace cowl
