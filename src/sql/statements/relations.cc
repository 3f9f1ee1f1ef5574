#include "sql/statements/relations.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <arrow/type.h>
#include <duckdb/main/extension/extension_loader.hpp>
#include <duckdb/parser/expression/subquery_expression.hpp>
#include <duckdb/parser/parsed_expression_iterator.hpp>
#include <duckdb/parser/parser.hpp>
#include <duckdb/parser/tableref/basetableref.hpp>
#include <duckdb/parser/tableref/subqueryref.hpp>

#include "base/columns.h"
#include "connectors/datagen/datagen.h"
#include "connectors/registry.h"
#include "sql/dialect/engine_functions.h"
#include "sql/dialect/types.h"
#include "sql/statements/connectors.h"
#include "sql/statements/hudi_functions.h"
#include "sql/statements/settings.h"
#include "sql/statements/stream_tables.h"
#include "table/instant_time.h"

namespace cowl {
namespace {

using TableRefPtr = duckdb::unique_ptr<duckdb::TableRef>;

std::string ChangedRows(const std::string& path, const std::string& after, const std::string& end) {
  return absl::StrCat("(SELECT * EXCLUDE (_hoodie_operation) FROM hudi_changes(", SqlLiteral(path),
                      ", ", SqlLiteral(after), ", ", SqlLiteral(end),
                      ") WHERE _hoodie_operation <> 'D')");
}

// Flink's start is part of the range, and hudi_changes' is not.
Result<std::string> JustBefore(const std::string& start) {
  if (absl::EqualsIgnoreCase(start, "earliest")) return start;
  ARROW_ASSIGN_OR_RAISE(std::string time, ParseTimeBound(start, absl::UTCTimeZone()));
  time.resize(17, '0');
  const auto at = ParseInstantTime(time, absl::UTCTimeZone());
  return at ? FormatInstantTime(*at - absl::Milliseconds(1), absl::UTCTimeZone()) : "earliest";
}

Result<std::string> HudiScan(Workspace& workspace, const TableDefinition& table,
                             const OptionList& hints) {
  using namespace option;
  ARROW_ASSIGN_OR_RAISE(const HudiOptions options, HudiOptions::Of(workspace, table, hints));
  const Properties& given = options.statement;
  if (!table.refusal.empty()) return Status::Invalid(table.refusal);
  if (!table.warning.empty()) workspace.context().Notice(table.warning);
  // A job joins each batch to the table as it is then.
  const std::string pinned = workspace.is_fork() ? "" : table.as_of;
  if (GetOr(given, kStreaming) == "true" && GetOr(workspace.settings, kRuntimeMode) != "batch" &&
      !given.contains(kEndAt) && !given.contains(kAsOf)) {
    Properties streaming = given;
    if (given.contains(kBeginAt)) {
      ARROW_ASSIGN_OR_RAISE(streaming[kBeginAfter], JustBefore(GetOr(given, kBeginAt)));
    }
    return StreamRows(workspace, {table, streaming});
  }
  const std::string type = GetOr(given, kQueryType, "snapshot");
  if (type == "incremental" || given.contains(kBeginAt) || given.contains(kBeginAfter)) {
    ARROW_ASSIGN_OR_RAISE(const std::string after, given.contains(kBeginAt)
                                                       ? JustBefore(GetOr(given, kBeginAt))
                                                       : GetOr(given, kBeginAfter, "earliest"));
    return ChangedRows(table.location, after, GetOr(given, kEndAt));
  }
  return absl::StrCat(
      "hudi_scan(", SqlLiteral(table.location), ", query_type := ", SqlLiteral(type),
      ", as_of := ", SqlLiteral(GetOr(given, kAsOf, GetOr(given, kEndAt, pinned))), ")");
}

std::string AsWall(const std::string& column) {
  return absl::StrCat("make_timestamp(epoch_us(", SqlIdentifier(column), "))");
}

// `rows` has the physical columns under their names, and the metadata under its keys.
std::string DeclaredColumns(const TableDefinition& table, const std::string& rows) {
  std::vector<std::string> read;
  std::vector<std::string> shown;
  for (const ColumnDefinition& column : table.columns) {
    const std::string name = SqlIdentifier(column.name);
    shown.push_back(column.sql.empty() ? name : absl::StrCat("(", column.sql, ") AS ", name));
    if (!column.sql.empty()) continue;
    const std::string stored = column.metadata_key.empty() ? column.name : column.metadata_key;
    read.push_back((IsWallTime(table, column.name) ? AsWall(stored) : SqlIdentifier(stored)) +
                   " AS " + name);
  }
  return absl::StrCat("SELECT ", absl::StrJoin(shown, ", "), " FROM (SELECT ",
                      read.empty() ? "1" : absl::StrJoin(read, ", "), " FROM ", rows, ")");
}

// Only the partitions that have been added, with the values that they were given.
Result<std::string> HiveRelation(const Workspace& workspace, const TableDefinition& table,
                                 const std::string& scan) {
  ARROW_ASSIGN_OR_RAISE(const auto hudi,
                        Table::Open(table.location, {.runtime = workspace.engine->runtime()}));
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr stored, hudi->ReadSchema());
  std::vector<std::string> shown;
  for (const ColumnDefinition& column : table.columns) {
    ARROW_ASSIGN_OR_RAISE(const TypePtr type, DeclaredType(table, column));
    std::string value = "stored." + SqlIdentifier(column.name);
    if (const auto part = std::ranges::find(table.partition, column.name);
        part != table.partition.end()) {
      value = absl::StrCat("nullif(added.col", 1 + (part - table.partition.begin()),
                           ", '__HIVE_DEFAULT_PARTITION__')");
    } else if (const int index = FindField(stored->fields(), column.name);
               index >= 0 && stored->field(index)->type()->id() == arrow::Type::TIMESTAMP &&
               type->id() == arrow::Type::INT64) {
      value = absl::StrCat("epoch_us(", value, ")");  // Hive sync declares a timestamp so.
    }
    shown.push_back(absl::StrCat("CAST(", value, " AS ", DuckDbTypeName(*type), ") AS ",
                                 SqlIdentifier(column.name)));
  }
  std::string query =
      absl::StrCat("SELECT ", absl::StrJoin(shown, ", "), " FROM ", scan, " stored");
  if (table.partition.empty()) return query;
  std::string rows = "(NULL::VARCHAR";

  for (size_t i = 0; i < table.partition.size(); ++i) rows += ", NULL";
  for (const auto& [folder, values] : table.partitions) {
    absl::StrAppend(&rows, "), (", SqlLiteral(folder));
    for (const std::string& value : values) absl::StrAppend(&rows, ", ", SqlLiteral(value));
  }
  return absl::StrCat(query, " JOIN (VALUES ", rows,
                      ")) added ON stored._hoodie_partition_path = added.col0");
}

// A view's names mean what they meant in its own database.
class Qualifier {
 public:
  Qualifier(Workspace& workspace, DatabaseName database)
      : workspace_(workspace), database_(std::move(database)) {}

  void Visit(duckdb::QueryNode& node) {
    std::vector<duckdb::BaseTableRef*> tables;
    Collect(node, tables);
    for (duckdb::BaseTableRef* table : tables) {
      const bool is_bare = table->schema_name.empty();
      const DatabaseName in{database_.catalog, is_bare ? database_.database : table->schema_name};
      if (!table->catalog_name.empty() ||
          (is_bare && hidden_.contains(absl::AsciiStrToLower(table->table_name))) ||
          !OrThrow(workspace_.Find(in.Holding(table->table_name)))) {
        continue;
      }
      table->schema_name = in.database;
      if (in.catalog != workspace_.current.catalog) table->catalog_name = in.catalog;
    }
  }

 private:
  void Collect(duckdb::QueryNode& node, std::vector<duckdb::BaseTableRef*>& tables) {
    Hide(node);
    duckdb::ParsedExpressionIterator::EnumerateQueryNodeChildren(
        node, [&](auto& expression) { Collect(*expression, tables); },
        [&](duckdb::TableRef& ref) {
          if (ref.type == duckdb::TableReferenceType::BASE_TABLE)
            tables.push_back(&ref.Cast<duckdb::BaseTableRef>());
          if (ref.type == duckdb::TableReferenceType::SUBQUERY)
            Hide(*ref.Cast<duckdb::SubqueryRef>().subquery->node);
        });
  }

  void Collect(duckdb::ParsedExpression& expression, std::vector<duckdb::BaseTableRef*>& tables) {
    if (expression.GetExpressionClass() == duckdb::ExpressionClass::SUBQUERY) {
      Collect(*expression.Cast<duckdb::SubqueryExpression>().subquery->node, tables);
    }
    duckdb::ParsedExpressionIterator::EnumerateChildren(
        expression, [&](duckdb::ParsedExpression& child) { Collect(child, tables); });
  }

  void Hide(const duckdb::QueryNode& node) {
    for (const auto& [name, query] : node.cte_map.map) hidden_.insert(absl::AsciiStrToLower(name));
  }

  Workspace& workspace_;
  DatabaseName database_;
  std::set<std::string> hidden_;
};

duckdb::unique_ptr<duckdb::SubqueryRef> AsSubquery(const std::string& query) {
  duckdb::Parser parser;
  parser.ParseQuery(query);
  if (parser.statements.size() != 1 ||
      parser.statements[0]->type != duckdb::StatementType::SELECT_STATEMENT) {
    ThrowIfError(Status::Invalid("a view must be one plain query"));
  }
  return duckdb::make_uniq<duckdb::SubqueryRef>(
      duckdb::unique_ptr_cast<duckdb::SQLStatement, duckdb::SelectStatement>(
          std::move(parser.statements[0])));
}

// Tells a query that keeps state which column is the table's event time.
Result<std::string> WithRowTime(const TableDefinition& table, const std::string& rows) {
  const ReadingState flink{Dialect::kFlink};
  ARROW_ASSIGN_OR_RAISE(const std::vector<Token> tokens, Tokenizer(table.watermark).Next(flink));
  constexpr size_t kColumn = 2;
  constexpr size_t kExpression = 4;
  if (tokens.size() <= kExpression)
    return Status::Invalid(table.name, " needs WATERMARK FOR a column AS an expression");
  const std::string column = SqlIdentifier(tokens[kColumn].value);
  const Result<std::string> watermark =
      TranslateText(std::string_view(table.watermark)
                        .substr(tokens[kExpression].text.data() - table.watermark.data()),
                    Fragment::kExpression, flink);
  // One that Cowl lacks matters only to a query that goes by it.
  const std::string sql =
      watermark.ok() ? *watermark
                     : absl::StrCat("CASE WHEN error(", SqlLiteral(watermark.status().message()),
                                    ") THEN ", column, " END");
  return absl::StrCat("SELECT * REPLACE (", kMarkFunction, "('rowtime', ", column, ", ", sql,
                      ") AS ", column, ") FROM (", rows, ")");
}

// A table that is joined AS OF a time gives its versions if it can have any, and else is looked up.
Result<std::string> MarkedRelation(Workspace& workspace, const TableDefinition& table,
                                   OptionList hints) {
  const bool is_temporal = hints.values.erase(kTemporalOption) > 0;
  const bool has_versions = table.form == TableDefinition::kView ||
                            ConnectorNamed(table.connector).kind == Connector::kStream ||
                            (!table.watermark.empty() && !table.key.empty());
  if (is_temporal && !has_versions && table.connector == "hudi")
    hints.values[option::kStreaming] = "false";
  ARROW_ASSIGN_OR_RAISE(std::string rows, RelationOf(workspace, table, hints));
  if (workspace.functions->keeps_marks && !table.watermark.empty())
    ARROW_RETURN_NOT_OK(WithRowTime(table, rows).Value(&rows));
  if (!is_temporal || !has_versions) return rows;
  return absl::StrCat("FROM (", rows, ") WHERE ", kMarkFunction, "('versions', true",
                      table.key.empty() ? "" : ", ", QuotedList(table.key), ")");
}

TableRefPtr Expand(Workspace& workspace, const TableDefinition& table, const OptionList& hints) {
  auto ref = AsSubquery(OrThrow(MarkedRelation(workspace, table, hints)));
  DatabaseName home = DatabaseName::Of(table);
  if (!table.query_database.empty()) home.database = table.query_database;
  if (table.form == TableDefinition::kView && home != workspace.current) {
    Qualifier(workspace, home).Visit(*ref->subquery->node);
  }
  return ref;
}

// Spark also names a table by its folder, as hudi.`/lake/t`.
Result<Catalog::Entry> FindReadable(Workspace& workspace, const std::vector<std::string>& parts) {
  const Result<TableName> name = TableName::FromParts(parts);
  if (!name.ok()) return Catalog::Entry();
  ARROW_ASSIGN_OR_RAISE(Catalog::Entry entry, workspace.Find(*name));
  if (entry || name->database != "hudi" || !absl::StrContains(name->table, '/')) return entry;
  return TableDefinition{.name = name->table,
                         .form = TableDefinition::kSpark,
                         .connector = "hudi",
                         .location = name->table};
}

// DuckDB's own Cast does not allow for two bases.
struct NameSource : duckdb::ReplacementScanData, duckdb::TableFunctionInfo {
  explicit NameSource(Workspace& workspace) : workspace(workspace) {}
  Workspace& workspace;
};

TableRefPtr ReplaceName(duckdb::ClientContext&, duckdb::ReplacementScanInput& input,
                        duckdb::optional_ptr<duckdb::ReplacementScanData> data) {
  Workspace& workspace = static_cast<NameSource&>(*data).workspace;
  std::vector<std::string> parts = {input.catalog_name, input.schema_name, input.table_name};
  std::erase(parts, "");
  const Catalog::Entry table = OrThrow(FindReadable(workspace, parts));
  return table ? Expand(workspace, *table, {}) : nullptr;
}

std::vector<std::string> TextsOf(const duckdb::Value& list) {
  std::vector<std::string> texts;
  for (const duckdb::Value& item : duckdb::ListValue::GetChildren(list))
    texts.push_back(item.ToString());
  return texts;
}

TableRefPtr BindWithOptions(duckdb::ClientContext&, duckdb::TableFunctionBindInput& call) {
  Workspace& workspace = static_cast<NameSource&>(*call.info).workspace;
  const std::vector<std::string> parts = TextsOf(call.inputs[0]);
  const Catalog::Entry table = OrThrow(FindReadable(workspace, parts));
  if (!table) ThrowIfError(NoSuchTable({"", absl::StrJoin(parts, ".")}));
  const std::vector<std::string> texts = TextsOf(call.inputs[1]);
  OptionList hints;
  for (size_t i = 0; i + 1 < texts.size(); i += 2) hints.values[texts[i]] = texts[i + 1];
  return Expand(workspace, *table, hints);
}

// Spark's functions take a table's name or its path.
std::string PathOfArgument(Workspace& workspace, const std::string& text) {
  const Catalog::Entry table = OrThrow(FindReadable(workspace, absl::StrSplit(text, '.')));
  if (table) ShareRemoteOptions(workspace, *table);
  return table ? table->location : text;
}

TableRefPtr BindTableChanges(duckdb::ClientContext&, duckdb::TableFunctionBindInput& call) {
  Workspace& workspace = static_cast<NameSource&>(*call.info).workspace;
  std::vector<std::string> texts;
  texts.reserve(call.inputs.size());
  for (const duckdb::Value& value : call.inputs) texts.push_back(value.ToString());
  const std::string form =
      texts.size() == 3 || texts.size() == 4 ? absl::AsciiStrToLower(texts[1]) : "";
  if (form != "latest_state" && form != "cdc") {
    ThrowIfError(
        Status::Invalid("hudi_table_changes takes a table or a path, 'latest_state' or 'cdc', ",
                        "a start and perhaps an end"));
  }
  texts.resize(4);
  const std::string path = PathOfArgument(workspace, texts[0]);
  if (form == "latest_state") return AsSubquery("FROM " + ChangedRows(path, texts[2], texts[3]));
  const auto table = OrThrow(Table::Open(path, {.runtime = workspace.engine->runtime()}));
  return AsSubquery(OrThrow(ChangeLogQuery(*table, texts[2], texts[3])));
}

TableRefPtr BindMetadata(duckdb::ClientContext&, duckdb::TableFunctionBindInput& call) {
  Workspace& workspace = static_cast<NameSource&>(*call.info).workspace;
  return AsSubquery(MetadataQuery(PathOfArgument(workspace, call.inputs[0].ToString())));
}

}  // namespace

void RegisterRelations(Workspace& workspace) {
  using duckdb::LogicalType;
  auto& scans = duckdb::DBConfig::GetConfig(workspace.engine->instance()).replacement_scans;
  scans.emplace(scans.begin(), ReplaceName, duckdb::make_uniq<NameSource>(workspace));

  const LogicalType texts = LogicalType::LIST(LogicalType::VARCHAR);
  duckdb::TableFunction with_options(kTableWithOptions, {texts, texts}, nullptr);
  with_options.bind_replace = BindWithOptions;
  duckdb::TableFunction changes("hudi_table_changes", {}, nullptr);
  changes.varargs = LogicalType::ANY;
  changes.bind_replace = BindTableChanges;
  duckdb::TableFunction metadata("hudi_metadata", {LogicalType::VARCHAR}, nullptr);
  metadata.bind_replace = BindMetadata;
  for (duckdb::TableFunction* function : {&with_options, &changes, &metadata}) {
    function->function_info = duckdb::make_shared_ptr<NameSource>(workspace);
    duckdb::ExtensionLoader(workspace.engine->instance(), "cowl").RegisterFunction(*function);
  }
}

Result<std::string> RelationOf(Workspace& workspace, const TableDefinition& table,
                               const OptionList& hints) {
  if (table.form == TableDefinition::kView) {
    if (table.query.empty())
      return Status::Invalid("the view ", table.name, " cannot read from itself");
    // Hive's and Spark's are stored only as they wrote them.
    ARROW_ASSIGN_OR_RAISE(
        const std::string sql,
        table.sql.empty() ? At(TranslateText(table.query, Fragment::kStatement,
                                             {.dialect = Dialect::kSpark,
                                              .only_respells = workspace.reading.only_respells}),
                               "the view ", table.name)
                          : table.sql);
    if (!hints.values.empty())
      return Status::Invalid(table.name, " is a view, which takes no options and no AS OF");
    std::vector<std::string> names(table.columns.size());
    std::ranges::transform(table.columns, names.begin(), &ColumnDefinition::name);
    return names.empty() ? sql : absl::StrCat("FROM (", sql, ") renamed(", QuotedList(names), ")");
  }
  if (table.connector == "hive")
    return Status::NotImplemented(table.name,
                                  " is a Hive table that is not Hudi's, which Cowl does not read");
  if (table.connector != "hudi") {
    TableDefinition hinted = table;
    ARROW_RETURN_NOT_OK(OverrideOptions(hinted, hints.values, workspace.context()));
    ARROW_ASSIGN_OR_RAISE(const Properties options, ConnectorOptionsOf(workspace, hinted));
    const Connector::Kind kind = ConnectorNamed(table.connector).kind;
    if (kind == Connector::kStream || (kind == Connector::kDatagen && GeneratesForEver(options)) ||
        (options.contains(option::kMonitorInterval) &&
         GetOr(workspace.settings, option::kRuntimeMode) != "batch")) {
      const std::string rows = StreamRows(workspace, {hinted, options});
      for (ColumnDefinition& column : hinted.columns) column.metadata_key.clear();
      return table.columns.empty() ? "FROM " + rows : DeclaredColumns(hinted, rows);
    }
    ARROW_ASSIGN_OR_RAISE(const std::string rows, ConnectorRows(workspace, hinted));
    return table.columns.empty() ? rows : DeclaredColumns(table, "(" + rows + ")");
  }
  ARROW_ASSIGN_OR_RAISE(const std::string scan, HudiScan(workspace, table, hints));
  if (table.form == TableDefinition::kHive) return HiveRelation(workspace, table, scan);
  if (table.form == TableDefinition::kFlink && !table.columns.empty())
    return DeclaredColumns(table, scan);
  if (table.form == TableDefinition::kFlink) return "FROM " + scan;
  std::vector<std::string> partition = table.partition;
  // The partition columns that a sync has registered need not be the table's.
  if (partition.empty() && table.columns.empty() && !table.database.empty()) {
    ARROW_ASSIGN_OR_RAISE(const auto stored,
                          Table::Open(table.location, {.runtime = workspace.engine->runtime()}));
    partition = stored->partition();
  }
  std::erase_if(partition, [](const std::string& name) { return absl::StrContains(name, '.'); });
  if (partition.empty()) return "FROM " + scan;
  const std::string last = QuotedList(partition);
  return absl::StrCat("SELECT * EXCLUDE (", last, "), ", last, " FROM ", scan);
}

std::string WholeRelationOf(const TableDefinition& table, const std::string& scan) {
  std::vector<std::string> walls;
  std::string computed;
  for (const ColumnDefinition& column : table.columns) {
    if (IsWallTime(table, column.name))
      walls.push_back(AsWall(column.name) + " AS " + SqlIdentifier(column.name));
    if (!column.sql.empty())
      absl::StrAppend(&computed, ", (", column.sql, ") AS ", SqlIdentifier(column.name));
  }
  return absl::StrCat("SELECT *", computed, " FROM (SELECT *",
                      walls.empty() ? "" : " REPLACE (" + absl::StrJoin(walls, ", ") + ")",
                      " FROM ", scan, ")");
}

Result<TypePtr> DeclaredType(const TableDefinition& table, const ColumnDefinition& column) {
  return ParseType(column.type, table.form == TableDefinition::kSpark ? PlainTimestamp::kInstant
                                                                      : PlainTimestamp::kWallTime);
}

bool IsWallTime(const TableDefinition& table, const std::string& name) {
  if (table.form != TableDefinition::kFlink || table.connector != "hudi") return false;
  return std::ranges::any_of(table.columns, [&](const ColumnDefinition& column) {
    if (!column.type.starts_with("TIMESTAMP") || !absl::EqualsIgnoreCase(column.name, name))
      return false;
    return DeclaredType(table, column)
        .ValueOr(arrow::null())
        ->Equals(arrow::timestamp(arrow::TimeUnit::MICRO));
  });
}

std::string QuotedList(const std::vector<std::string>& names) {
  return absl::StrJoin(
      names, ", ", [](std::string* out, const std::string& name) { *out += SqlIdentifier(name); });
}

}  // namespace cowl
