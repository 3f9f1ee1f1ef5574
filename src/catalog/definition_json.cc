#include "catalog/definition_json.h"

namespace cowl {

NLOHMANN_JSON_SERIALIZE_ENUM(TableDefinition::Form, {{TableDefinition::kFlink, "flink"},
                                                     {TableDefinition::kSpark, "spark"},
                                                     {TableDefinition::kHive, "hive"},
                                                     {TableDefinition::kView, "view"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(ColumnDefinition, name, type, nullable, comment,
                                                expression, sql, metadata_key)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(TableDefinition, database, name, form, connector,
                                                location, managed, columns, key, partition, options,
                                                comment, watermark, query, sql, partitions)

constexpr int kEntryFormat = 1;

Json DefinitionToJson(const TableDefinition& table) {
  Json json = table;
  json["format"] = kEntryFormat;
  return json;
}

Result<TableDefinition> ParseDefinition(std::string_view text) {
  ARROW_ASSIGN_OR_RAISE(const Json json, ParseJson(text));
  if (Member(json, "format") != kEntryFormat)
    return Status::NotImplemented("it is not of format ", kEntryFormat, ", which this Cowl reads");
  return Catching([&]() -> Result<TableDefinition> { return json.get<TableDefinition>(); });
}

}  // namespace cowl
