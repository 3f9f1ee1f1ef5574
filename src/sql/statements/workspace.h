#pragma once

#include <iosfwd>
#include <set>

#include "base/cells.h"
#include "base/spill_file.h"
#include "cowl/sql.h"
#include "cowl/stream.h"
#include "sql/dialect/statements.h"
#include "sql/engine/engine.h"
#include "sql/functions/engine_meanings.h"
#include "sql/statements/session_streams.h"

namespace cowl {

struct DatabaseName {
  std::string catalog;
  std::string database;

  static DatabaseName Of(const TableDefinition& table) { return {table.catalog, table.database}; }
  TableName Holding(std::string table) const {
    return {database, std::move(table), nullptr, catalog};
  }
  auto operator<=>(const DatabaseName&) const = default;
};

struct AttachedCatalog {
  std::unique_ptr<Catalog> catalog;
  /// The one that USE CATALOG makes current.
  std::string usual_database = kDefaultDatabase;
  /// No table that is made through it is managed.
  bool is_external = false;
};

/// What a session's statements run against: its names, its settings and its output.
class Workspace {
 public:
  using Reader = std::shared_ptr<arrow::RecordBatchReader>;

  static Result<std::unique_ptr<Workspace>> Make(SessionOptions options, bool is_fork = false);

  /// One for a job's thread, with the same settings. It takes its names from this one until it is
  /// detached, and then keeps those that it has used as they were.
  Result<std::unique_ptr<Workspace>> Fork(std::shared_ptr<Runtime> runtime);
  void Detach() { parent_ = nullptr; }
  bool is_fork() const { return is_fork_; }
  /// The tables and views that a fork has used.
  std::vector<TableDefinition> Borrowed() const;

  Context& context() const { return engine->runtime()->context(); }
  DatabaseName DatabaseOf(const TableName& name) const;
  Result<Catalog*> CatalogNamed(const std::string& name) const;

  /// The session's own names come first, then the catalog's, then `_ro` and `_rt` after either.
  Result<Catalog::Entry> Find(const TableName& name);
  /// The same, but one that is absent is an error.
  Result<TableDefinition> Get(const TableName& name);
  /// Changes an entry, wherever Find would find it.
  Status Update(const TableName& name, const std::function<Status(Catalog::Entry&)>& change);
  /// These two pass over the session's own names.
  Result<Catalog::Entry> FindStored(const TableName& name) const;
  Status UpdateStored(const TableName& name,
                      const std::function<Status(Catalog::Entry&)>& change) const;
  /// In lower case, sorted.
  Result<std::vector<std::string>> ListTables(const DatabaseName& in) const;
  /// A table's options, with those of its secrets that this session has been given.
  Properties Unmasked(const TableDefinition& table) const;
  /// How statements were read before dialects were inferred.
  ReadingState RespellingState() const;
  /// The table, with the meaning that its view or its computed columns have in that state.
  TableDefinition Respelled(TableDefinition table) const;
  /// The tables in DuckDB's memory, in lower case. They hide all others.
  Result<std::set<std::string>> ScratchTables();

  /// Prints the result, if the statement has one.
  Status Run(const Sql& sql);
  Result<Reader> Stream(const Sql& sql) const { return StreamAsArrow(engine, sql); }
  /// Without running it.
  Result<SchemaPtr> SchemaOf(const Sql& query) const;
  Result<SchemaPtr> SchemaOf(const std::string& query) const { return SchemaOf(Sql{query}); }
  /// The one value of a query of one row.
  Result<int64_t> Count(const std::string& query) const;

  Status Print(const BatchPtr& rows);
  Status Print(const std::vector<std::string>& text_columns, const CellRows& rows);
  /// As it is for people, or else as one cell.
  Status PrintText(const std::string& column, const std::string& text);
  Status PrintPlan(const std::string& heading, const Sql& query);

  std::shared_ptr<Engine> engine;
  /// Of the working memory, while it runs a query.
  int64_t engine_bytes = 0;

  std::map<std::string, AttachedCatalog> catalogs;
  DatabaseName current = {kDefaultCatalog, kDefaultDatabase};
  /// By lower-case database and name: temporary tables, and those that hide the catalog's.
  using Key = std::pair<DatabaseName, std::string>;
  Key KeyOf(const TableName& name) const;
  std::map<Key, TableDefinition> local;
  /// What this session has created; a database has an empty name.
  std::set<Key> created;
  bool may_have_scratch_tables = false;

  ReadingState reading;
  /// Of the statement that is running.
  Dialect dialect = Dialect::kDefault;
  std::shared_ptr<FunctionState> functions;
  /// By canonical key.
  Properties settings;
  /// Their values as they were written, for showing.
  Properties spellings;
  /// Those for reaching storage, with their secrets.
  Properties remote_settings;

  /// The options that definitions hold masked, by table.
  std::map<Key, Properties> secrets;

  /// Of text files in other encodings, which the running statement reads.
  std::vector<std::shared_ptr<SpillFile>> file_copies;

  std::optional<SessionStreams> streams;
  /// In a fork, what the stream function gives: a batch of rows or, without one, each stream's
  /// columns by its number.
  std::shared_ptr<Scan> arrived;
  std::map<int64_t, std::shared_ptr<Scan>> bound_streams;
  /// The `jdbc` tables that queries have named. Each keeps its connection.
  std::vector<std::pair<StreamTable, std::shared_ptr<Scan>>> jdbc_tables;

  OutputFormat format = OutputFormat::kTable;
  bool prints_header = true;
  std::ostream* out = nullptr;
  /// If set, results are kept in it, and not printed.
  std::shared_ptr<arrow::Table>* collected = nullptr;
  /// What kOffered reads.
  std::shared_ptr<Scan> offered;
  static constexpr const char* kOffered = "cowl_offered()";

 private:
  std::map<Key, TableDefinition>::iterator FindLocal(const TableName& name);
  Result<Catalog::Entry> FindExactly(const TableName& name);

  bool is_fork_ = false;
  Workspace* parent_ = nullptr;
  std::map<Key, Catalog::Entry> borrowed_;
};

Status NoSuchTable(const TableName& name);

}  // namespace cowl
