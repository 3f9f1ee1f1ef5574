#include "sql/statements/workspace.h"

#include <ostream>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <arrow/api.h>

#include "connectors/files/file_scan.h"
#include "sql/dialect/diagnostics.h"
#include "sql/dialect/engine_functions.h"
#include "sql/engine/functions.h"
#include "sql/engine/printer.h"
#include "sql/engine/scan_function.h"
#include "sql/engine/table_functions.h"
#include "sql/statements/connectors.h"
#include "sql/statements/relations.h"
#include "sql/statements/settings.h"
#include "sql/statements/statements.h"
#include "sql/statements/stream_tables.h"

#include "table/options.h"

namespace cowl {

Result<std::unique_ptr<Workspace>> Workspace::Make(SessionOptions options, bool is_fork) {
  if (!options.runtime) {
    ARROW_ASSIGN_OR_RAISE(options.runtime, Runtime::Make());
  }
  const Context& context = options.runtime->context();
  auto self = std::make_unique<Workspace>();
  self->reading.variables = {options.variables.begin(), options.variables.end()};
  self->is_fork_ = is_fork;
  self->streams.emplace(options.runtime->context(),
                        StreamOptions{.drain = options.drain, .reject_path = options.reject_path});
  self->engine_bytes = context.working_bytes * (is_fork ? 2 : 6) / 10;
  // A scan needs little of the memory that is set aside for its thread.
  ARROW_ASSIGN_OR_RAISE(self->engine,
                        Engine::Make(options.runtime, is_fork ? 1 : context.threads,
                                     self->engine_bytes + context.threads * 16 * kMiB));
  ARROW_RETURN_NOT_OK(CatchingDuckDb([&] {
    RegisterTableFunctions(*self->engine);
    RegisterDialectFunctions(*self->engine);
    self->functions = std::make_shared<FunctionState>(options.runtime, /*is_endless=*/is_fork);
    self->functions->on_stateful_mark = [&streams = *self->streams] { streams.NoteEndlessScan(); };
    RegisterEngineFunctions(*self->engine, self->functions);
    RegisterScan(*self->engine, "cowl_offered",
                 [workspace = self.get()] { return workspace->offered; });
    RegisterRelations(*self);
    RegisterFileScan(*self->engine);
    RegisterStreamFunction(*self);
    RegisterJdbcFunction(*self);
    return self->engine->Start("SET TimeZone = 'UTC'").status();
  }));
  ARROW_ASSIGN_OR_RAISE(self->catalogs[kDefaultCatalog].catalog,
                        OpenCatalog(*self, options.catalog));
  return self;
}

Result<std::unique_ptr<Workspace>> Workspace::Fork(std::shared_ptr<Runtime> runtime) {
  ARROW_ASSIGN_OR_RAISE(auto fork, Make({std::move(runtime)}, /*is_fork=*/true));
  fork->parent_ = this;
  fork->current = current;
  fork->reading = reading;
  fork->dialect = dialect;
  fork->settings = settings;
  fork->secrets = secrets;
  fork->format = format;
  ARROW_RETURN_NOT_OK(ApplyToEngine(*fork, ""));
  return fork;
}

std::vector<TableDefinition> Workspace::Borrowed() const {
  std::vector<TableDefinition> tables;
  for (const auto& [key, entry] : borrowed_) {
    if (entry) tables.push_back(*entry);
  }
  return tables;
}

DatabaseName Workspace::DatabaseOf(const TableName& name) const {
  if (name.database.empty()) return current;
  return {name.catalog.empty() ? current.catalog : name.catalog,
          absl::AsciiStrToLower(name.database)};
}

Result<Catalog*> Workspace::CatalogNamed(const std::string& name) const {
  const auto found = catalogs.find(name);
  if (found != catalogs.end()) return found->second.catalog.get();
  return Status::Invalid("there is no catalog ", name, "; CREATE CATALOG makes one");
}

Result<Catalog::Entry> Workspace::FindStored(const TableName& name) const {
  const DatabaseName in = DatabaseOf(name);
  if (!catalogs.contains(in.catalog)) return Catalog::Entry();
  ARROW_ASSIGN_OR_RAISE(Catalog::Entry entry,
                        catalogs.at(in.catalog).catalog->Get(in.database, name.table));
  if (!entry) return entry;
  entry->catalog = in.catalog;
  // Flink stores only its own spelling.
  for (ColumnDefinition& column : entry->columns) {
    if (column.expression.empty() || !column.sql.empty()) continue;
    const Result<std::string> sql =
        TranslateText(column.expression, Fragment::kExpression, {Dialect::kFlink});
    column.sql = sql.ok() ? *sql : "error(" + SqlLiteral(sql.status().message()) + ")";
  }
  return entry;
}

Status Workspace::UpdateStored(const TableName& name,
                               const std::function<Status(Catalog::Entry&)>& change) const {
  const DatabaseName in = DatabaseOf(name);
  ARROW_ASSIGN_OR_RAISE(Catalog * catalog, CatalogNamed(in.catalog));
  return catalog->Update(in.database, name.table, [&](Catalog::Entry& entry) {
    if (entry) entry->catalog = in.catalog;
    ARROW_RETURN_NOT_OK(change(entry));
    if (entry) entry->catalog.clear();
    return Status::OK();
  });
}

Properties Workspace::Unmasked(const TableDefinition& table) const {
  Properties options = table.options;
  const auto known = secrets.find({DatabaseName::Of(table), absl::AsciiStrToLower(table.name)});
  for (auto& [key, value] : options) {
    if (value == kMaskedSecret && known != secrets.end()) value = GetOr(known->second, key, value);
  }
  return options;
}

Workspace::Key Workspace::KeyOf(const TableName& name) const {
  return {DatabaseOf(name), absl::AsciiStrToLower(name.table)};
}

// A temporary name that was given no database is seen from all of them.
std::map<Workspace::Key, TableDefinition>::iterator Workspace::FindLocal(const TableName& name) {
  const auto anywhere = name.database.empty() ? local.find({{}, KeyOf(name).second}) : local.end();
  return anywhere != local.end() ? anywhere : local.find(KeyOf(name));
}

Result<Catalog::Entry> Workspace::FindExactly(const TableName& name) {
  if (is_fork_) {
    Catalog::Entry& entry = borrowed_[{{name.catalog, name.database}, name.table}];
    if (parent_ != nullptr) {
      ARROW_ASSIGN_OR_RAISE(entry, parent_->FindExactly(name));
    }
    return entry;
  }
  const auto found = FindLocal(name);
  ARROW_ASSIGN_OR_RAISE(const Catalog::Entry entry,
                        found != local.end() ? Catalog::Entry(found->second) : FindStored(name));
  return entry && reading.only_respells ? Respelled(*entry) : entry;
}

ReadingState Workspace::RespellingState() const {
  return {.dialect = reading.is_chosen ? reading.dialect : Dialect::kDefault,
          .variables = reading.variables,
          .is_chosen = true,
          .only_respells = true};
}

TableDefinition Workspace::Respelled(TableDefinition table) const {
  const ReadingState state = RespellingState();
  for (ColumnDefinition& column : table.columns) {
    if (absl::StrContains(column.sql, DispatcherOf(Dialect::kFlink)))
      column.sql =
          TranslateText(column.expression, Fragment::kExpression, state).ValueOr(column.sql);
  }
  if (table.form == TableDefinition::kView && table.options.erase(option::kDialect) > 0)
    table.sql = TranslateText(table.query, Fragment::kStatement, state).ValueOr(table.sql);
  return table;
}

Result<Catalog::Entry> Workspace::Find(const TableName& name) {
  ARROW_ASSIGN_OR_RAISE(Catalog::Entry entry, FindExactly(name));
  const bool optimized = absl::EndsWithIgnoreCase(name.table, "_ro");
  if (entry || (!optimized && !absl::EndsWithIgnoreCase(name.table, "_rt"))) return entry;
  ARROW_ASSIGN_OR_RAISE(
      entry, FindExactly({name.database, name.table.substr(0, name.table.size() - 3), nullptr,
                          name.catalog}));
  if (!entry || entry->connector != "hudi") return Catalog::Entry();
  std::erase_if(entry->options, [](const auto& option) {
    return absl::EqualsIgnoreCase(option.first, option::kQueryType) ||
           absl::EqualsIgnoreCase(option.first, option::kStreaming);
  });
  entry->options[option::kQueryType] = optimized ? "read_optimized" : "snapshot";
  return entry;
}

Status NoSuchTable(const TableName& name) {
  return AtPlace(Status::Invalid("there is no table ", name.ToString(), kUnknownTableHint),
                 name.place);
}

Result<TableDefinition> Workspace::Get(const TableName& name) {
  ARROW_ASSIGN_OR_RAISE(Catalog::Entry entry, Find(name));
  if (!entry)
    return AtPlace(CatalogNamed(DatabaseOf(name).catalog).status(), name.place) & NoSuchTable(name);
  return *std::move(entry);
}

Status Workspace::Update(const TableName& name,
                         const std::function<Status(Catalog::Entry&)>& change) {
  const auto found = FindLocal(name);
  if (found == local.end()) return UpdateStored(name, change);
  Catalog::Entry entry = found->second;
  ARROW_RETURN_NOT_OK(change(entry));
  if (entry) {
    found->second = *std::move(entry);
  } else {
    local.erase(found);
  }
  return Status::OK();
}

Result<std::vector<std::string>> Workspace::ListTables(const DatabaseName& in) const {
  ARROW_ASSIGN_OR_RAISE(Catalog * catalog, CatalogNamed(in.catalog));
  ARROW_ASSIGN_OR_RAISE(const auto stored, catalog->ListTables(in.database));
  std::set<std::string> names(stored.begin(), stored.end());
  for (const auto& [key, table] : local) {
    if (key.first.database.empty() ? in == current : key.first == in) names.insert(key.second);
  }
  return std::vector(names.begin(), names.end());
}

Result<std::set<std::string>> Workspace::ScratchTables() {
  std::set<std::string> names;
  if (!may_have_scratch_tables) return names;
  ARROW_ASSIGN_OR_RAISE(const auto result,
                        engine->Start("SELECT lower(table_name) FROM duckdb_tables()"));
  for (const auto& row : *result) names.insert(row.GetValue<std::string>(0));
  return names;
}

Status Workspace::Run(const Sql& sql) {
  ARROW_ASSIGN_OR_RAISE(const auto result, engine->Start(sql));
  may_have_scratch_tables |= result->statement_type == duckdb::StatementType::CREATE_STATEMENT;
  if (result->properties.return_type != duckdb::StatementReturnType::QUERY_RESULT)
    return Status::OK();
  if (collected != nullptr) {
    ARROW_ASSIGN_OR_RAISE(const Reader rows, StreamAsArrow(engine, result));
    return rows->ToTable().Value(collected);
  }
  return PrintResult(*engine, *result, format, *out, prints_header);
}

Result<SchemaPtr> Workspace::SchemaOf(const Sql& query) const {
  ARROW_ASSIGN_OR_RAISE(const Reader none, Stream(query.Within("FROM (", ") LIMIT 0")));
  return none->schema();
}

Result<int64_t> Workspace::Count(const std::string& query) const {
  ARROW_ASSIGN_OR_RAISE(const auto result, engine->Start(query));
  ARROW_ASSIGN_OR_RAISE(const auto chunk, engine->Fetch(*result));
  return chunk->GetValue(0, 0).GetValue<int64_t>();
}

Status Workspace::Print(const BatchPtr& rows) {
  offered = ScanOfBatch(rows);
  return Run({std::string("FROM ") + kOffered});
}

Status Workspace::Print(const std::vector<std::string>& text_columns, const CellRows& rows) {
  arrow::FieldVector fields;
  for (const std::string& name : text_columns) fields.push_back(arrow::field(name, arrow::utf8()));
  ARROW_ASSIGN_OR_RAISE(const BatchPtr batch, ToBatch(fields, rows));
  return Print(batch);
}

Status Workspace::PrintText(const std::string& column, const std::string& text) {
  if (format != OutputFormat::kTable) return Print({column}, {{text}});
  *out << text << '\n' << std::flush;
  return Status::OK();
}

Status Workspace::PrintPlan(const std::string& heading, const Sql& query) {
  ARROW_ASSIGN_OR_RAISE(const auto result, engine->Start(query.Within("EXPLAIN ")));
  std::string text = heading;
  for (const auto& row : *result) text += WithoutFunctionPrefix(row.GetValue<std::string>(1));
  return PrintText("plan", text);
}

}  // namespace cowl
