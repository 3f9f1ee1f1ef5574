#include "catalog/foreign_tables.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include "publish/hive/hive_layout.h"

namespace cowl {
namespace {

// Flink's own Hive catalog keeps a connector's table wholly in parameters.
void TakeFlinkTable(const Properties& parameters, TableDefinition& table) {
  for (int i = 0; parameters.contains(absl::StrCat("flink.schema.", i, ".name")); ++i) {
    const auto get = [&](const char* part) {
      return GetOr(parameters, absl::StrCat("flink.schema.", i, ".", part));
    };
    const std::string type = get("data-type");
    ColumnDefinition column{.name = get("name"),
                            .nullable = !type.ends_with(" NOT NULL"),
                            .comment = get("comment"),
                            .expression = get("expr"),
                            .metadata_key = get("metadata")};
    if (column.expression.empty()) column.type = absl::StripSuffix(type, " NOT NULL");
    table.columns.push_back(std::move(column));
  }
  for (int i = 0; parameters.contains(absl::StrCat("flink.partition.keys.", i, ".name")); ++i)
    table.partition.push_back(parameters.at(absl::StrCat("flink.partition.keys.", i, ".name")));
  table.key = SplitList(GetOr(parameters, "flink.schema.primary-key.columns"));
  table.location.clear();
  for (const auto& [whole, value] : parameters) {
    std::string_view key = whole;
    if (!absl::ConsumePrefix(&key, "flink.") || key.starts_with("schema.") ||
        key.starts_with("partition.keys."))
      continue;
    std::string& place = key == "connector" ? table.connector
                         : key == "path"    ? table.location
                         : key == "comment" ? table.comment
                                            : table.options[std::string(key)];
    place = value;
  }
}

// Most of what is fixed is in the table itself, but Flink keeps the index only here.
bool IsForWriters(const std::string& key) {
  const OptionSpec* spec = OptionNamed(key);
  return spec != nullptr && (spec->scope == OptionSpec::kRemembered ||
                             spec->scope == OptionSpec::kHiveSync || spec->key == option::kIndex ||
                             spec->key == option::kBuckets || spec->key == option::kBucketFields);
}

}  // namespace

TableDefinition DefinitionOfForeign(const HiveTable& table) {
  TableDefinition found{.database = table.database,
                        .name = table.name,
                        .location = LocationOf(table),
                        .comment = GetOr(table.parameters, "comment")};
  if (table.parameters.contains("flink.connector")) {
    TakeFlinkTable(table.parameters, found);
    return found;
  }
  if (table.type == "VIRTUAL_VIEW") {
    found.form = TableDefinition::kView;
    found.query = table.view_text;
    // Spark keeps the text as it was typed, so a `*` in it may have grown since.
    std::vector<std::string> outputs;
    for (int i = 0; table.parameters.contains(absl::StrCat("view.query.out.col.", i)); ++i) {
      const std::string& name = table.parameters.at(absl::StrCat("view.query.out.col.", i));
      outputs.push_back("`" + absl::StrReplaceAll(name, {{"`", "``"}}) + "`");
    }
    if (absl::StrContains(found.query, '*') && !outputs.empty() &&
        std::ranges::none_of(outputs,
                             [](const std::string& name) { return absl::StrContains(name, '('); }))
      found.query =
          absl::StrCat("SELECT ", absl::StrJoin(outputs, ", "), " FROM (", found.query, "\n)");
    found.query_database =
        absl::AsciiStrToLower(GetOr(table.parameters, "view.catalogAndNamespace.part.1"));
    for (const HiveColumn& column : table.columns) found.columns.push_back({column.name});
    return found;
  }
  found.connector = IsHudi(table) ? "hudi" : "hive";
  const bool is_optimized = ViewOf(table) == HiveView::kReadOptimized;
  if (IsHudi(table) && HasSparkSchema(table)) {
    found.form = TableDefinition::kSpark;
    found.managed = table.type == "MANAGED_TABLE";
    std::ranges::copy_if(table.parameters, std::inserter(found.options, found.options.end()),
                         [](const auto& one) { return IsForWriters(one.first); });
    // Only Flink's Hudi catalog names the key's constraint, and its index is global by default.
    const bool has_index = std::ranges::any_of(found.options, [](const auto& one) {
      return OptionNamed(one.first)->key == option::kIndex;
    });
    if (table.parameters.contains("pk.constraint.name") && !has_index &&
        !table.partition_keys.empty() && GetOr(table.parameters, "index.global.enabled") != "false")
      found.options[option::kIndex] = "GLOBAL_SIMPLE";
    if (is_optimized) found.options[option::kQueryType] = "read_optimized";
    return found;
  }
  found.form = TableDefinition::kHive;
  if (IsHudi(table))
    found.options[option::kQueryType] = is_optimized ? "read_optimized" : "snapshot";
  for (const auto* columns : {&table.columns, &table.partition_keys}) {
    for (const HiveColumn& column : *columns)
      found.columns.push_back(
          {.name = column.name, .type = column.type, .comment = column.comment});
  }
  for (const HiveColumn& key : table.partition_keys) found.partition.push_back(key.name);
  return found;
}

}  // namespace cowl
