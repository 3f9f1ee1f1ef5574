#include <fnmatch.h>

#include <ranges>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <arrow/type.h>

#include "sql/dialect/engine_functions.h"
#include "sql/dialect/types.h"
#include "sql/statements/relations.h"
#include "sql/statements/statements.h"
#include "sql/statements/target.h"
#include "table/snapshot.h"
#include "write/table_types.h"

namespace cowl {
namespace {

using Texts = std::vector<std::string>;

Status PrintNames(Workspace& workspace, const char* column, const Texts& names,
                  const std::string& pattern) {
  const Texts patterns =
      absl::StrSplit(absl::StrReplaceAll(absl::AsciiStrToLower(pattern), {{"%", "*"}}), '|');
  CellRows rows;
  for (const std::string& name : names) {
    const auto matches = [&](const std::string& one) {
      return fnmatch(one.c_str(), name.c_str(), FNM_CASEFOLD) == 0;
    };
    if (pattern.empty() || std::ranges::any_of(patterns, matches)) rows.push_back({name});
  }
  return workspace.Print({column}, rows);
}

Status ShowTables(Workspace& workspace, const Show& show) {
  ARROW_ASSIGN_OR_RAISE(const Texts all, workspace.ListTables(workspace.DatabaseOf(show.name)));
  Texts names;
  for (const std::string& name : all) {
    ARROW_ASSIGN_OR_RAISE(const auto table,
                          workspace.Find({show.name.database, name, nullptr, show.name.catalog}));
    if (table && (show.what == Show::kTables || table->form == TableDefinition::kView))
      names.push_back(table->name);
  }
  ARROW_ASSIGN_OR_RAISE(const auto scratch, workspace.ScratchTables());
  if (show.what == Show::kTables && show.name.database.empty())
    names.insert(names.end(), scratch.begin(), scratch.end());
  return PrintNames(workspace, "name", names, show.pattern);
}

// A table USING hudi has the columns that are stored now, and a view those that its query gives.
Result<TableDefinition> WithCurrentColumns(Workspace& workspace, TableDefinition table) {
  const bool is_stored =
      table.connector == "hudi" && (table.form == TableDefinition::kSpark || table.columns.empty());
  if (!is_stored && table.form != TableDefinition::kView && !table.columns.empty()) return table;
  arrow::FieldVector fields;
  if (is_stored) {
    ARROW_ASSIGN_OR_RAISE(const Target target, Target::Open(workspace, table));
    ARROW_ASSIGN_OR_RAISE(fields, target.Columns());
  } else {
    const DatabaseName current = std::exchange(workspace.current, DatabaseName::Of(table));
    const Result<std::string> query = RelationOf(workspace, table);
    const Result<SchemaPtr> schema = query.ok() ? workspace.SchemaOf(*query) : query.status();
    workspace.current = current;
    ARROW_RETURN_NOT_OK(schema);
    fields = (*schema)->fields();
  }
  const std::vector<ColumnDefinition> declared = std::exchange(table.columns, {});
  for (const FieldPtr& field : fields) {
    const auto stored =
        ToTableSchema(arrow::Schema({field->WithName("value")}), /*all_nullable=*/true);
    ColumnDefinition column{
        field->name(),
        stored.ok() ? TypeName(*(*stored)->field(0)->type()) : field->type()->ToString(),
        field->nullable()};
    const auto old = std::ranges::find(declared, field->name(), &ColumnDefinition::name);
    if (old != declared.end()) column.comment = old->comment;
    table.columns.push_back(std::move(column));
  }
  return table;
}

std::string ExtrasOf(const ColumnDefinition& column) {
  if (!column.expression.empty()) return "AS " + column.expression;
  return column.metadata_key.empty()
             ? ""
             : "METADATA FROM " + SqlLiteral(column.metadata_key) + " VIRTUAL";
}

Status ShowColumns(Workspace& workspace, const TableDefinition& table, bool is_extended) {
  Texts key = table.key;
  if (const auto target = Target::Open(workspace, table); target.ok()) key = target->table->key();
  CellRows rows;
  for (const ColumnDefinition& column : table.columns) {
    const bool partitions = std::ranges::count(table.partition, column.name) > 0;
    rows.push_back({column.name, TextOrNull(column.type), column.nullable ? "YES" : "NO",
                    TextOrNull(std::ranges::count(key, column.name) > 0 ? "PRI" : ""),
                    TextOrNull(partitions ? "partition" : ExtrasOf(column)),
                    TextOrNull(column.comment)});
  }
  Properties facts = table.options;
  facts.insert(
      {{"connector", table.connector}, {"location", table.location}, {"database", table.database}});
  for (const auto& [name, value] : is_extended ? facts : Properties()) {
    if (!value.empty()) rows.push_back({"# " + name, value, {}, {}, {}, {}});
  }
  return workspace.Print({"column_name", "column_type", "null", "key", "extra", "comment"}, rows);
}

std::string ColumnText(const ColumnDefinition& column) {
  std::string text = BackQuoted(column.name);
  for (const std::string& part :
       {column.type, std::string(column.nullable ? "" : "NOT NULL"), ExtrasOf(column),
        column.comment.empty() ? "" : "COMMENT " + SqlLiteral(column.comment)}) {
    if (!part.empty()) absl::StrAppend(&text, " ", part);
  }
  return text;
}

std::string BackQuotedList(const Texts& names) {
  return absl::StrJoin(names, ", ",
                       [](std::string* out, const std::string& name) { *out += BackQuoted(name); });
}

// The statement that would make it, in the form that did.
std::string DefinitionText(const TableDefinition& table) {
  using enum TableDefinition::Form;
  const std::string name =
      (table.database == kDefaultDatabase ? "" : BackQuoted(table.database) + ".") +
      BackQuoted(table.name);
  Texts elements;
  Texts partition;
  for (const ColumnDefinition& column : table.columns) {
    const bool apart = table.form == kHive && std::ranges::count(table.partition, column.name) > 0;
    (apart ? partition : elements)
        .push_back(table.form == kView ? BackQuoted(column.name) : ColumnText(column));
  }
  if (!table.watermark.empty()) elements.push_back(table.watermark);
  if (!table.key.empty())
    elements.push_back("PRIMARY KEY (" + BackQuotedList(table.key) + ") NOT ENFORCED");
  std::string text = absl::StrCat("CREATE ",
                                  table.form == kView   ? "VIEW "
                                  : table.form == kHive ? "EXTERNAL TABLE "
                                                        : "TABLE ",
                                  name);
  if (!elements.empty()) absl::StrAppend(&text, " (\n  ", absl::StrJoin(elements, ",\n  "), "\n)");
  Properties options = table.options;
  if (table.form == kSpark) {
    absl::StrAppend(&text, "\nUSING ",
                    table.connector == "hudi" ? "hudi" : GetOr(options, option::kFileFormat));
  }
  if (!table.comment.empty()) absl::StrAppend(&text, "\nCOMMENT ", SqlLiteral(table.comment));
  if (table.form == kView) return absl::StrCat(text, " AS\n", table.query);
  if (!table.partition.empty()) {
    absl::StrAppend(
        &text, "\nPARTITIONED BY (",
        table.form == kHive ? absl::StrJoin(partition, ", ") : BackQuotedList(table.partition),
        ")");
  }
  if (table.form == kHive) {
    const bool merges = GetOr(options, option::kQueryType) == "snapshot";
    options.erase(option::kQueryType);
    absl::StrAppend(
        &text, "\nROW FORMAT SERDE 'org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe'",
        "\nSTORED AS INPUTFORMAT 'org.apache.hudi.hadoop.",
        merges ? "realtime.HoodieParquetRealtime" : "HoodieParquet",
        "InputFormat'\nOUTPUTFORMAT "
        "'org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat'");
  }
  if (table.form == kFlink) options["connector"] = table.connector;
  if (!table.location.empty() && table.form == kFlink) options["path"] = table.location;
  if (!table.location.empty() && table.form != kFlink && !table.managed)
    absl::StrAppend(&text, "\nLOCATION ", SqlLiteral(table.location));
  if (options.empty()) return text;
  const auto pair = [](std::string* out, const auto& option) {
    absl::StrAppend(out, SqlLiteral(option.first), " = ", SqlLiteral(option.second));
  };
  return absl::StrCat(text, table.form == kFlink ? "\nWITH (\n  " : "\nTBLPROPERTIES (\n  ",
                      absl::StrJoin(options, ",\n  ", pair), "\n)");
}

Status ShowPartitions(Workspace& workspace, const TableDefinition& table) {
  Texts names;
  if (table.form == TableDefinition::kHive) {
    for (const auto& [folder, values] : table.partitions)
      names.push_back(HivePartitionName(table, values));
    std::ranges::sort(names);
  } else {
    ARROW_ASSIGN_OR_RAISE(const Target target, Target::Open(workspace, table));
    ARROW_ASSIGN_OR_RAISE(names, target.Partitions());
  }
  return PrintNames(workspace, "partition", names, "");
}

}  // namespace

Status RunShow(Workspace& workspace, const Show& show) {
  if (show.what == Show::kCurrentDatabase)
    return PrintNames(workspace, "database", {workspace.current.database}, "");
  if (show.what == Show::kCurrentCatalog)
    return PrintNames(workspace, "catalog", {workspace.current.catalog}, "");
  if (show.what == Show::kCatalogs) {
    const auto names = std::views::keys(workspace.catalogs);
    return PrintNames(workspace, "catalog", {names.begin(), names.end()}, show.pattern);
  }
  if (show.what == Show::kFunctions) {
    if (!IsEngines(workspace.dialect))
      return Status::Invalid(
          "SHOW FUNCTIONS lists an engine's; choose one with --dialect, or query "
          "duckdb_functions()");
    CellRows rows;
    for (const auto& [name, arguments] : ListFunctions(workspace.dialect))
      rows.push_back({name, arguments});
    return workspace.Print({"function", "arguments"}, rows);
  }
  if (show.what == Show::kTables || show.what == Show::kViews) return ShowTables(workspace, show);
  if (show.what == Show::kDatabases) {
    ARROW_ASSIGN_OR_RAISE(
        const Texts names,
        workspace.catalogs.at(workspace.current.catalog).catalog->ListDatabases());
    return PrintNames(workspace, "database", names, show.pattern);
  }
  ARROW_ASSIGN_OR_RAISE(TableDefinition table, workspace.Get(show.name));
  if (show.what == Show::kPartitions) return ShowPartitions(workspace, table);
  if (show.what == Show::kOptions) {
    CellRows rows;
    for (const auto& [key, value] : table.options) {
      if (show.pattern.empty() || key == show.pattern) rows.push_back({key, value});
    }
    return workspace.Print({"key", "value"}, rows);
  }
  if (show.what == Show::kColumns || table.form != TableDefinition::kView) {
    ARROW_ASSIGN_OR_RAISE(table, WithCurrentColumns(workspace, std::move(table)));
  }
  if (show.what == Show::kColumns) return ShowColumns(workspace, table, show.is_extended);
  return workspace.PrintText("statement", DefinitionText(table));
}

}  // namespace cowl
