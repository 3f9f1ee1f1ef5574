#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/api.h>
#include <duckdb/parser/parser.hpp>

#include "base/columns.h"
#include "cowl/sql.h"
#include "format/meta_columns.h"
#include "sql/insert.h"
#include "sql/printer.h"
#include "sql/scan_function.h"
#include "sql/table_functions.h"
#include "write/evolution.h"

namespace cowl {
namespace {

Status CheckDeclaredColumns(const Table& table, const arrow::FieldVector& columns) {
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr stored, table.ReadSchema());
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr declared, ToTableSchema(arrow::Schema(columns), true));
  for (const FieldPtr& column : declared->fields()) {
    const int index = FindField(stored->fields(), column->name());
    if (index >= 0 && stored->field(index)->type()->id() == column->type()->id()) continue;
    return Status::Invalid("the table at ", table.path(), " has ",
                           index < 0 ? "no" : stored->field(index)->type()->ToString() + " as its",
                           " column `", column->name(), "`; declare its own columns, or none");
  }
  return Status::OK();
}

Result<std::string> ToOneExpression(const std::string& text) {
  ARROW_ASSIGN_OR_RAISE(const auto statements, SplitStatements(text));
  return CatchingDuckDb([&]() -> Result<std::string> {
    const std::string expression = statements.size() == 1 ? ToDuckDbText(statements[0]) : "";

    if (!expression.empty() && duckdb::Parser::ParseExpressionList(expression).size() == 1) {
      return "(" + expression + ")";
    }
    return Status::Invalid("give one condition, such as \"user_id = 42\"");
  });
}

class DuckDbSession : public Session {
 public:
  DuckDbSession(std::shared_ptr<Engine> engine, int64_t engine_bytes)
      : engine_(std::move(engine)), engine_bytes_(engine_bytes) {}

  Status Run(std::string_view script, const std::string& source, OutputFormat format,
             std::ostream& out) override {
    ARROW_ASSIGN_OR_RAISE(const auto statements, At(ParseScript(script), source));
    for (const Statement& statement : statements) {
      ARROW_RETURN_NOT_OK(At(Execute(statement, format, out), source, ": line ", statement.line));
    }
    return Status::OK();
  }

  Result<std::shared_ptr<arrow::RecordBatchReader>> Query(std::string_view sql) override {
    ARROW_ASSIGN_OR_RAISE(const auto statements, ParseScript(sql));
    if (statements.size() != 1 || statements[0].frame.index() != 0) {
      return Status::Invalid("Query takes one query; Run takes scripts and other statements");
    }
    return StreamAsArrow(engine_, statements[0].text);
  }

  Status Print(const BatchPtr& rows, OutputFormat format, std::ostream& out) override {
    ARROW_RETURN_NOT_OK(Offer(ScanOfBatch(rows)));
    ARROW_ASSIGN_OR_RAISE(const auto result, engine_->Start("FROM cowl_offered()"));
    return PrintResult(*engine_, *result, format, out);
  }

  RowChooser Where(std::string condition) override {
    return [this, condition = std::move(condition)](const std::shared_ptr<Scan>& scan)
               -> Result<std::shared_ptr<arrow::RecordBatchReader>> {
      ARROW_ASSIGN_OR_RAISE(const std::string expression, ToOneExpression(condition));
      ARROW_RETURN_NOT_OK(Offer(scan));
      return StreamAsArrow(engine_, absl::StrCat("SELECT ", absl::StrJoin(kMetaColumns, ", "),
                                                 " FROM cowl_offered() WHERE ", expression));
    };
  }

 private:
  // Makes a scan the result of `cowl_offered()`.
  Status Offer(std::shared_ptr<Scan> scan) {
    const bool is_first = !std::exchange(offered_, std::move(scan));
    return CatchingDuckDb([&] {
      if (is_first) RegisterScan(*engine_, "cowl_offered", [this] { return offered_; });
      return Status::OK();
    });
  }

  Status Execute(const Statement& statement, OutputFormat format, std::ostream& out) {
    if (const auto* create = std::get_if<CreateTable>(&statement.frame)) return Create(*create);
    if (const auto* insert = std::get_if<Insert>(&statement.frame)) {
      const auto table = tables_.find(absl::AsciiStrToLower(insert->table));
      if (table != tables_.end()) return Write(*table->second, *insert);
    }
    ARROW_ASSIGN_OR_RAISE(const auto result, engine_->Start(statement.text));
    if (result->statement_type == duckdb::StatementType::DROP_STATEMENT) ForgetDropped();
    if (result->properties.return_type != duckdb::StatementReturnType::QUERY_RESULT)
      return Status::OK();
    return PrintResult(*engine_, *result, format, out);
  }

  void ForgetDropped() {
    std::erase_if(tables_, [this](const auto& entry) {
      return !engine_->Start("DESCRIBE " + SqlIdentifier(entry.first)).ok();
    });
  }

  Status Create(const CreateTable& create) {
    const std::string name = absl::AsciiStrToLower(create.name);
    if (tables_.contains(name)) {
      return create.if_not_exists ? Status::OK()
                                  : Status::Invalid("the table ", create.name, " already exists");
    }
    TableOptions options = create.options;
    options.runtime = engine_->runtime();
    ARROW_ASSIGN_OR_RAISE(const bool exists, Table::Exists(create.path));
    std::shared_ptr<Table> table;
    if (exists || create.columns.empty()) {
      ARROW_ASSIGN_OR_RAISE(table, Table::Open(create.path, options));
      ARROW_RETURN_NOT_OK(CheckDeclaredColumns(*table, create.columns));
    } else {
      options.properties.emplace("hoodie.table.name", create.name);
      ARROW_ASSIGN_OR_RAISE(table,
                            Table::Create(create.path, arrow::Schema(create.columns), options));
    }
    const Status viewed =
        engine_
            ->Start(absl::StrCat("CREATE VIEW ", SqlIdentifier(create.name), " AS FROM hudi_scan(",
                                 SqlLiteral(table->path()), ")"))
            .status();
    if (!viewed.ok() && !exists) std::ignore = table->RemoveIfNeverWritten();
    if (viewed.ok()) tables_[name] = std::move(table);
    return viewed;
  }

  Status Write(const Table& table, const Insert& insert) {
    // The query and the write run at once, and share one budget.
    Context& context = engine_->runtime()->context();
    context.working_bytes -= engine_bytes_;
    const absl::Cleanup restore = [&] { context.working_bytes += engine_bytes_; };
    return RunInsert(engine_, table, insert).status();
  }

  std::shared_ptr<Engine> engine_;
  int64_t engine_bytes_;
  std::shared_ptr<Scan> offered_;
  /// By lower-case name. Each is a view in DuckDB too.
  std::map<std::string, std::shared_ptr<Table>> tables_;
};

}  // namespace

Result<std::unique_ptr<Session>> Session::Make(SessionOptions options) {
  if (!options.runtime) {
    ARROW_ASSIGN_OR_RAISE(options.runtime, Runtime::Make());
  }
  const Context& context = options.runtime->context();
  const int64_t engine_bytes = context.working_bytes * 6 / 10;
  // A scan needs little of the memory that is set aside for its thread.
  ARROW_ASSIGN_OR_RAISE(auto engine, Engine::Make(options.runtime, context.threads,
                                                  engine_bytes + context.threads * 16 * kMiB));
  ARROW_RETURN_NOT_OK(CatchingDuckDb([&] {
    RegisterTableFunctions(*engine);
    return engine->Start("SET TimeZone = 'UTC'").status();
  }));
  return std::make_unique<DuckDbSession>(std::move(engine), engine_bytes);
}

}  // namespace cowl
