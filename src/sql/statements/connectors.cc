#include "sql/statements/connectors.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <duckdb/main/extension/extension_loader.hpp>

#include "connectors/datagen/datagen.h"
#include "connectors/jdbc/jdbc_table.h"
#include "connectors/registry.h"
#include "sql/dialect/engine_functions.h"
#include "sql/dialect/function_table.h"
#include "sql/dialect/inference.h"
#include "sql/dialect/types.h"
#include "sql/engine/scan_function.h"
#include "sql/statements/relations.h"
#include "sql/statements/settings.h"
#include "sql/statements/stream_statements.h"
#include "sql/statements/stream_tables.h"

namespace cowl {
namespace {

constexpr const char* kJdbcFunction = "cowl_jdbc";

Result<std::string> JdbcRows(Workspace& workspace, const TableDefinition& table) {
  ARROW_ASSIGN_OR_RAISE(const Properties options, ConnectorOptionsOf(workspace, table));
  const StreamTable named{table, options};
  auto& tables = workspace.jdbc_tables;
  const int64_t number =
      std::ranges::find(tables, named, [](const auto& one) { return one.first; }) - tables.begin();
  if (number == tables.size()) {
    ARROW_ASSIGN_OR_RAISE(const SourceDefinition definition, DefinitionOfSource(workspace, named));
    ARROW_ASSIGN_OR_RAISE(auto scan,
                          At(ScanJdbcTable(definition, workspace.engine->runtime()), table.name));
    tables.emplace_back(named, std::move(scan));
  }
  return absl::StrCat("FROM ", kJdbcFunction, "(", number, ")");
}

}  // namespace

void RegisterJdbcFunction(Workspace& workspace) {
  const auto bind =
      [&workspace](duckdb::TableFunctionBindInput& call) -> Result<std::shared_ptr<Scan>> {
    const auto number = call.inputs[0].GetValue<int64_t>();
    if (number < 0 || number >= workspace.jdbc_tables.size())
      return Status::Invalid(kJdbcFunction, " is for Cowl's own use");
    return workspace.jdbc_tables[number].second;
  };
  duckdb::ExtensionLoader(workspace.engine->instance(), "cowl")
      .RegisterFunction(MakeScanFunction(kJdbcFunction, {duckdb::LogicalType::BIGINT},
                                         workspace.engine->runtime(), bind));
}

Result<std::string> Typed(const std::string& value, const TableDefinition& table,
                          const ColumnDefinition& column) {
  ARROW_ASSIGN_OR_RAISE(const TypePtr type, DeclaredType(table, column));
  std::string exact = value;
  if (arrow::is_integer(type->id()) || arrow::is_decimal(type->id())) {
    const int scale =
        arrow::is_decimal(type->id()) ? static_cast<const arrow::DecimalType&>(*type).scale() : 0;
    exact =
        absl::StrCat(kFunctionPrefix, "unrounded(", value, ", ", scale, ", ",
                     SqlLiteral(absl::StrCat("column `", column.name, "` of ", table.name)), ")");
  }
  exact = absl::StrCat("CAST(", exact, " AS ", DuckDbTypeName(*type), ")");
  const int digits = DeclaredTimeDigits(column.type).value_or(6);
  if (table.form == TableDefinition::kFlink && digits < 6 && type->id() == arrow::Type::TIMESTAMP)
    exact = absl::StrCat(kNativePrefix, "keep_digits(", exact, ", ", digits, ")");
  return absl::StrCat(exact, " AS ", SqlIdentifier(column.name));
}

Status CheckConnector(Workspace& workspace, const TableDefinition& table) {
  const Connector::Kind kind = ConnectorNamed(table.connector).kind;
  if (kind == Connector::kStream) {
    ARROW_ASSIGN_OR_RAISE(const Properties options, ConnectorOptionsOf(workspace, table));
    return OpenStream(workspace, {table, options}, /*shows_changes=*/false).status();
  }
  ARROW_ASSIGN_OR_RAISE(const Properties options,
                        ResolveFor(table.connector, {table.options}, workspace.context()));
  const bool is_files = kind == Connector::kFiles;
  if (is_files && (table.location.empty() || !options.contains(option::kFileFormat))) {
    return Status::Invalid("the filesystem connector needs a 'path' and a 'format'");
  }
  const std::string format = GetOr(options, option::kFileFormat);
  const bool is_typed = format == "parquet" || format == "orc" || format == "avro";
  if (table.columns.empty() && (!is_typed || options.contains(option::kMonitorInterval))) {
    return Status::Invalid("the table ", table.name, " needs a list of columns");
  }
  for (const ColumnDefinition& column : table.columns) {
    const std::string& key = column.metadata_key;
    if (key.empty() || (is_files && (key == "file.path" || key == "file.name"))) continue;
    return Status::NotImplemented("the metadata ", key, " is not supported",
                                  is_files ? "; files have file.path and file.name" : "");
  }
  return Status::OK();
}

Result<std::string> ConnectorRows(Workspace& workspace, const TableDefinition& table) {
  const Connector::Kind kind = ConnectorNamed(table.connector).kind;
  if (kind == Connector::kJdbc) return JdbcRows(workspace, table);
  ARROW_ASSIGN_OR_RAISE(const Properties options,
                        ResolveFor(table.connector, {table.options}, workspace.context()));
  if (kind == Connector::kFiles) return FileRows(workspace, table, options);
  if (kind == Connector::kDatagen) {
    arrow::FieldVector columns;
    for (const ColumnDefinition& column : table.columns) {
      if (!column.is_physical()) continue;
      ARROW_ASSIGN_OR_RAISE(const TypePtr type, DeclaredType(table, column));
      columns.push_back(arrow::field(column.name, type));
    }
    return GeneratedRows(table.name, columns, options);
  }
  return Status::Invalid(table.name, " has the ", table.connector,
                         " connector, which cannot be read");
}

Status WriteToConnector(Workspace& workspace, const TableDefinition& table,
                        const std::string& query, const FileOverwrite& overwrite) {
  ARROW_ASSIGN_OR_RAISE(const Properties options,
                        ResolveFor(table.connector, {table.options}, workspace.context()));
  std::vector<std::string> columns;
  for (const ColumnDefinition& column : table.columns) {
    if (!column.is_physical()) continue;
    ARROW_ASSIGN_OR_RAISE(columns.emplace_back(), Typed(SqlIdentifier(column.name), table, column));
  }
  const std::string typed =
      absl::StrCat("SELECT ", absl::StrJoin(columns, ", "), " FROM (", query, ")");
  const Connector::Kind kind = ConnectorNamed(table.connector).kind;
  if (kind == Connector::kPrint) return ShowQuery(workspace, {typed}, Audience::kBackground);
  if (kind == Connector::kFiles) return WriteFileRows(workspace, table, options, typed, overwrite);
  if (kind == Connector::kBlackhole) return ShowQuery(workspace, {typed}, Audience::kNobody);
  return Status::NotImplemented(table.name, " has the ", table.connector,
                                " connector, which Cowl cannot write to");
}

}  // namespace cowl
