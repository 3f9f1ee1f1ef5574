#include <iostream>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/api.h>
#include <duckdb/parser/parser.hpp>

#include "format/meta_columns.h"
#include "sql/dialect/diagnostics.h"
#include "sql/dialect/script_reader.h"
#include "sql/statements/settings.h"
#include "sql/statements/statements.h"
#include "sql/statements/stream_statements.h"

namespace cowl {
namespace {

constexpr std::array kKeywords = {"ALTER",         "CALL",
                                  "CREATE",        "DATABASE",
                                  "DATABASES",     "DELETE",
                                  "DESCRIBE",      "DISTINCT",
                                  "DROP",          "EXPLAIN",
                                  "FROM",          "GROUP",
                                  "HAVING",        "INSERT",
                                  "INTO",          "JOIN",
                                  "LIMIT",         "LOCATION",
                                  "MATCHED",       "MERGE",
                                  "ORDER",         "OVERWRITE",
                                  "PARTITIONED",   "PARTITIONS",
                                  "SELECT",        "SHOW",
                                  "TABLE",         "TABLES",
                                  "TBLPROPERTIES", "TRUNCATE",
                                  "UPDATE",        "USING",
                                  "VALUES",        "WHERE",
                                  "hudi_changes",  "hudi_files",
                                  "hudi_scan",     "hudi_table_changes",
                                  "hudi_timeline"};

Status CheckSyntax(const Sql& sql) {
  return CatchingDuckDb(
      [&] {
        duckdb::Parser().ParseQuery(sql.text);
        return Status::OK();
      },
      sql);
}

// The table that a statement is about, where that may be one in DuckDB's memory.
const TableName* SubjectOf(const Statement& statement) {
  if (const auto* insert = std::get_if<Insert>(&statement.frame)) return &insert->table;
  if (const auto* change = std::get_if<ChangeRows>(&statement.frame)) return &change->table;
  if (const auto* alter = std::get_if<AlterTable>(&statement.frame)) return &alter->table;
  if (const auto* drop = std::get_if<DropTable>(&statement.frame)) return &drop->name;
  if (const auto* index = std::get_if<IndexCommand>(&statement.frame)) return &index->table;
  const auto* show = std::get_if<Show>(&statement.frame);
  return show != nullptr && show->what == Show::kColumns ? &show->name : nullptr;
}

// A table in memory that nothing reads was meant to be stored, as Spark's and Hive's would be.
Status CheckScratchTables(const std::vector<Statement>& statements) {
  for (auto creator = statements.begin(); creator != statements.end(); ++creator) {
    if (!creator->scratch_table) continue;
    const auto is_it = [&](const TableName& name) {
      return absl::EqualsIgnoreCase(name.table, creator->scratch_table->table);
    };
    const auto uses_it = [&](const Statement& later) {
      const bool writes = std::holds_alternative<Insert>(later.frame) ||
                          std::holds_alternative<ChangeRows>(later.frame);
      if (writes && is_it(*SubjectOf(later))) return false;
      return (SubjectOf(later) != nullptr && is_it(*SubjectOf(later))) ||
             std::ranges::any_of(later.tables, is_it);
    };
    if (std::any_of(creator + 1, statements.end(), uses_it)) continue;
    return AtPlace(Status::Invalid(creator->scratch_table->table,
                                   " would be only in memory, and end with the command ",
                                   "unread; add USING hudi to store it, or say TEMPORARY"),
                   creator->place);
  }
  return Status::OK();
}

class DuckDbSession : public Session {
 public:
  DuckDbSession(std::unique_ptr<Workspace> workspace, bool has_one_script)
      : workspace_(std::move(workspace)), has_one_script_(has_one_script) {}

  Status Run(std::string_view script, const std::string& source, OutputFormat format,
             std::ostream& out) override {
    ReadingState state = workspace_->reading;
    BeginStatement();
    const Result<std::vector<Statement>> statements = ScriptReader(script, state, Lookup()).Rest();
    ARROW_RETURN_NOT_OK(Explain(statements.status(), script, source, script.begin()));
    if (has_one_script_)
      ARROW_RETURN_NOT_OK(Explain(CheckScratchTables(*statements), script, source, script.begin()));
    workspace_->format = format;
    workspace_->out = &out;
    workspace_->streams->ExpectOnlyShowing(false);
    // A statement set that fails starts none of its jobs.
    const absl::Cleanup drop_planned = [&] { workspace_->streams->planned().clear(); };
    const auto run = [&](auto step, const std::vector<Statement>& some) {
      for (const Statement& statement : some) {
        const Status status = CatchingDuckDb([&] { return (this->*step)(statement); });
        ARROW_RETURN_NOT_OK(Explain(status, script, source, statement.place));
      }
      return Status::OK();
    };
    ARROW_RETURN_NOT_OK(run(&DuckDbSession::Check, *statements));
    // Each is read again in its turn, when the tables that decide its dialect are what it will
    // meet.
    for (ScriptReader reader(script, workspace_->reading, Lookup()); !reader.AtEnd();) {
      BeginStatement();
      const Result<std::vector<Statement>> next = reader.Next();
      ARROW_RETURN_NOT_OK(Explain(next.status(), script, source, script.begin()));
      ARROW_RETURN_NOT_OK(run(&DuckDbSession::ExecuteAndStart, *next));
    }
    return Status::OK();
  }

  Result<std::shared_ptr<arrow::RecordBatchReader>> Query(std::string_view sql) override {
    ReadingState state = workspace_->reading;
    BeginStatement();
    ARROW_ASSIGN_OR_RAISE(const auto statements, ScriptReader(sql, state, Lookup()).Rest());
    if (statements.size() != 1 || statements[0].frame.index() != 0 || statements[0].explains) {
      return Status::Invalid("Query takes one query; Run takes scripts and other statements");
    }
    workspace_->streams->ExpectOnlyShowing(true);
    return workspace_->Stream(
        {.text = statements[0].whole.text, .is_engines = statements[0].whole.is_engines});
  }

  Result<std::shared_ptr<arrow::Table>> Collect(std::string_view script) override {
    ARROW_ASSIGN_OR_RAISE(auto last, arrow::Table::MakeEmpty(arrow::schema({})));
    workspace_->collected = &last;
    const Status status = Run(script, "SQL", OutputFormat::kJsonl, std::cout);
    workspace_->collected = nullptr;
    ARROW_RETURN_NOT_OK(status);
    return last;
  }

  Status AwaitStreams() override { return workspace_->streams->Await(); }
  std::vector<Status> TakeFailures() override { return workspace_->streams->TakeFailures(); }

  Status Print(const BatchPtr& rows, OutputFormat format, std::ostream& out) override {
    workspace_->format = format;
    workspace_->out = &out;
    return workspace_->Print(rows);
  }

  RowChooser Where(std::string condition) override {
    return [this, condition = std::move(condition)](
               const std::shared_ptr<Scan>& scan) -> Result<Workspace::Reader> {
      Tokenizer tokenizer(condition);
      ARROW_ASSIGN_OR_RAISE(const auto tokens, tokenizer.Next(workspace_->reading));
      if (tokens.empty() || !tokenizer.AtEnd())
        return Status::Invalid("give one condition, such as \"user_id = 42\"");
      Translation translation{.dialect = workspace_->reading.dialect};
      ARROW_ASSIGN_OR_RAISE(const Sql sql, Translate(tokens, Fragment::kExpression, translation));
      workspace_->offered = scan;
      return workspace_->Stream(
          {absl::StrCat("SELECT ", absl::StrJoin(kMetaColumns, ", "), " FROM ", Workspace::kOffered,
                        " WHERE (", sql.text, ")")});
    };
  }

  bool IsComplete(std::string_view text) const override {
    return EndsStatement(text, workspace_->reading) &&
           !HasOpenStatementSet(text, workspace_->reading);
  }

  std::vector<std::string> Completions(std::string_view start) override {
    using Names = std::vector<std::string>;
    Names names = workspace_->catalogs.at(workspace_->current.catalog)
                      .catalog->ListDatabases()
                      .ValueOr(Names());
    names.insert(names.end(), kKeywords.begin(), kKeywords.end());
    for (const std::string& name : workspace_->ListTables(workspace_->current).ValueOr(Names())) {
      const Result<TableDefinition> table = workspace_->Get({"", name});
      if (!table.ok()) continue;
      names.push_back(table->name);
      for (const ColumnDefinition& column : table->columns) names.push_back(column.name);
      if (!table->columns.empty()) continue;
      const Result<Target> target = Target::Open(*workspace_, *table);
      for (const FieldPtr& field :
           target.ok() ? target->Columns().ValueOr(arrow::FieldVector()) : arrow::FieldVector())
        names.push_back(field->name());
    }
    std::erase_if(
        names, [&](const std::string& name) { return !absl::StartsWithIgnoreCase(name, start); });
    std::ranges::sort(names);
    names.erase(std::ranges::unique(names).begin(), names.end());
    return names;
  }

 private:
  // What can be known to be wrong before anything has run.
  Status Check(const Statement& statement) {
    Context& context = workspace_->context();
    if (statement.frame.index() == 0) return CheckSyntax(statement.whole);
    for (const Sql& part : statement.parts) ARROW_RETURN_NOT_OK(CheckSyntax(part));
    if (const auto* create = std::get_if<CreateTable>(&statement.frame))
      return CheckCreate(*create, context);
    if (const auto* set = std::get_if<Set>(&statement.frame)) return CheckSetting(*set, context);
    const auto* call = std::get_if<Call>(&statement.frame);
    return call != nullptr ? CheckCall(*call) : Status::OK();
  }

  TableLookup Lookup() const {
    return [this](const TableName& name) -> Catalog::Entry {
      Catalog::Entry table = workspace_->Find(name).ValueOr(Catalog::Entry());
      // Spark also names a table by its folder.
      if (table || name.database != "hudi") return table;
      return TableDefinition{.form = TableDefinition::kSpark};
    };
  }

  void BeginStatement() {
    workspace_->functions->Report();
    workspace_->file_copies.clear();
    for (const auto& [name, attached] : workspace_->catalogs) attached.catalog->BeginStatement();
  }

  Status ExecuteAndStart(const Statement& statement) {
    workspace_->dialect = statement.dialect;
    ARROW_RETURN_NOT_OK(Execute(statement));
    workspace_->functions->Report();
    return statement.continues_set ? Status::OK() : workspace_->streams->StartPlanned();
  }

  Status Execute(const Statement& statement) {
    Workspace& workspace = *workspace_;
    const auto& frame = statement.frame;
    bool is_duckdbs = frame.index() == 0;
    if (const TableName* subject = SubjectOf(statement);
        subject != nullptr && subject->database.empty()) {
      ARROW_ASSIGN_OR_RAISE(const auto scratch, workspace.ScratchTables());
      is_duckdbs = scratch.contains(absl::AsciiStrToLower(subject->table));
    }
    if (is_duckdbs && !statement.explains) return RunInDuckDb(statement.whole);
    if (is_duckdbs) {
      ARROW_ASSIGN_OR_RAISE(const std::string state, ExplainStream(workspace, statement.whole));
      return workspace.PrintPlan(state, statement.whole);
    }
    if (const auto* insert = std::get_if<Insert>(&frame)) {
      ARROW_ASSIGN_OR_RAISE(const TableDefinition table, workspace.Get(insert->table));
      return RunInsert(workspace, table, *insert, statement.explains);
    }
    if (const auto* change = std::get_if<ChangeRows>(&frame))
      return RunChangeRows(workspace, *change, statement.explains);
    if (const auto* create = std::get_if<CreateTable>(&frame))
      return WithSecrets(create->name, create->options, create->like,
                         [&] { return RunCreate(workspace, *create); });
    if (const auto* alter = std::get_if<AlterTable>(&frame))
      return WithSecrets(alter->table, alter->options, alter->table,
                         [&] { return RunAlter(workspace, *alter); });
    if (const auto* drop = std::get_if<DropTable>(&frame)) return RunDrop(workspace, *drop);
    if (const auto* command = std::get_if<DatabaseCommand>(&frame))
      return RunDatabaseCommand(workspace, *command);
    if (const auto* command = std::get_if<CatalogCommand>(&frame))
      return RunCatalogCommand(workspace, *command);
    if (const auto* command = std::get_if<IndexCommand>(&frame))
      return RunIndexCommand(workspace, *command);
    if (const auto* show = std::get_if<Show>(&frame)) return RunShow(workspace, *show);
    if (const auto* set = std::get_if<Set>(&frame)) return RunSet(workspace, *set);
    return RunCall(workspace, std::get<Call>(frame));
  }

  // The table keeps those of `like` too, and if the statement fails, those that it had.
  Status WithSecrets(const TableName& name, const OptionList& options,
                     const std::optional<TableName>& like, const std::function<Status()>& run) {
    auto& all = workspace_->secrets;
    Properties secrets = options.secrets;
    if (like) secrets.merge(Properties(all[workspace_->KeyOf(*like)]));
    std::swap(all[workspace_->KeyOf(name)], secrets);
    Status status = run();
    if (!status.ok()) all[workspace_->KeyOf(name)] = secrets;
    return status;
  }

  // Nobody is to take a table in memory for one that is stored.
  Status RunInDuckDb(const Sql& sql) {
    if (!absl::StartsWithIgnoreCase(sql.text, "CREATE"))
      return ShowQuery(*workspace_, sql, Audience::kForeground);
    ARROW_ASSIGN_OR_RAISE(const auto before, workspace_->ScratchTables());
    ARROW_RETURN_NOT_OK(workspace_->Run(sql));
    ARROW_ASSIGN_OR_RAISE(const auto after, workspace_->ScratchTables());
    for (const std::string& name : after) {
      if (before.contains(name)) continue;
      ARROW_ASSIGN_OR_RAISE(const Catalog::Entry other, workspace_->Find({"", name}));
      if (other) {
        ARROW_RETURN_NOT_OK(workspace_->engine->Start("DROP TABLE " + SqlIdentifier(name)));
        return Status::AlreadyExists(name, " already exists; drop it, or choose another name");
      }
      workspace_->context().Notice(
          name + " is only in memory, and ends with the command; add USING hudi to store it");
    }
    return Status::OK();
  }

  std::unique_ptr<Workspace> workspace_;
  const bool has_one_script_;
};

}  // namespace

Result<std::unique_ptr<Session>> Session::Make(SessionOptions options) {
  ARROW_ASSIGN_OR_RAISE(auto workspace, Workspace::Make(options));
  if (!options.dialect.empty())
    ARROW_RETURN_NOT_OK(RunSet(*workspace, {option::kDialect, options.dialect}));
  return std::make_unique<DuckDbSession>(std::move(workspace), options.has_one_script);
}

}  // namespace cowl
