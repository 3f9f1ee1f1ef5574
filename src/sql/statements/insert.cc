#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/type.h>

#include "base/columns.h"
#include "connectors/streams.h"
#include "sql/dialect/script_reader.h"
#include "sql/statements/assignment.h"
#include "sql/statements/connectors.h"
#include "sql/statements/relations.h"
#include "sql/statements/statements.h"
#include "sql/statements/stream_statements.h"
#include "table/table_store.h"

namespace cowl {
namespace {

Result<Placement> PlacementOf(const Workspace& workspace, const Insert& insert,
                              const arrow::FieldVector& columns,
                              const std::vector<std::string>& partition) {
  Placement placement{.named = insert.columns,
                      .only_in_order = workspace.dialect == Dialect::kFlink};
  for (const auto& [name, value] : insert.partition) {
    const int index = FindField(columns, name);
    if (index < 0 || std::ranges::count(partition, columns[index]->name()) == 0) {
      return Status::Invalid("`", name, "` is not a partition column of ", insert.table.ToString());
    }
    if (value) placement.fixed[columns[index]->name()] = *value;
  }
  return placement;
}

// Whether partitions that get no row are replaced too.
bool OverwritesStatically(const Target& target) {
  const Dialect dialect = target.workspace.dialect;
  const bool by_default = dialect == Dialect::kFlink || dialect == Dialect::kSpark;
  return GetOr(target.options, option::kOverwriteMode, by_default ? "STATIC" : "DYNAMIC") ==
         "STATIC";
}

Operation ChooseOperation(const Target& target, const Insert& insert) {
  using enum Operation;
  const Table& table = *target.table;
  if (insert.overwrite) {
    const bool all =
        table.partition().empty() || (insert.partition.empty() && OverwritesStatically(target));
    return all ? kOverwriteTable : kOverwrite;
  }
  const std::string asked =
      GetOr(target.options, option::kWriteOperation,
            GetOr(target.options, option::kBulkInserts) == "true" ? "bulk_insert" : "");
  if (!asked.empty()) return OperationNamed(asked);
  const TableConfig& config = table.store()->opened;
  const bool appends = config.duplicates != DuplicatePolicy::kKeep ||
                       config.Get(option::kInsertMode) == "non-strict";
  return appends || table.key().empty() ? kInsert : kUpsert;
}

// Spark replaces every folder that has the named partition values, unless it is told not to.
FileOverwrite ReplacedFolders(const Workspace& workspace, const Insert& insert) {
  FileOverwrite replaced{.replaces_written = insert.overwrite};
  const bool is_static = GetOr(workspace.settings, option::kOverwriteMode,
                               workspace.dialect == Dialect::kSpark ? "STATIC" : "") == "STATIC";
  if (!insert.overwrite || !is_static) return replaced;
  replaced.with_folders.emplace();
  for (const auto& [name, value] : insert.partition) {
    if (value) replaced.with_folders->push_back(absl::StrCat("/", name, "=", *value, "/"));
  }
  return replaced;
}

Status InsertIntoConnector(Workspace& workspace, TableDefinition table, const Insert& insert) {
  ARROW_RETURN_NOT_OK(OverrideOptions(table, insert.options.values, workspace.context()));
  arrow::FieldVector columns;
  for (const ColumnDefinition& column : table.columns) {
    if (!column.is_physical()) continue;
    ARROW_ASSIGN_OR_RAISE(const TypePtr type, DeclaredType(table, column));
    columns.push_back(arrow::field(column.name, type));
  }
  ARROW_ASSIGN_OR_RAISE(Placement placement,
                        PlacementOf(workspace, insert, columns, table.partition));
  // In Spark only Hudi looks at the names.
  placement.only_in_order = IsEngines(workspace.dialect);
  ARROW_ASSIGN_OR_RAISE(const Sql query,
                        AsAssigned(workspace, table, insert.query, columns, placement));
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr given, workspace.SchemaOf(query));
  ARROW_ASSIGN_OR_RAISE(const auto places, placement.Places(columns, given->fields()));
  std::vector<std::string> values;
  for (size_t i = 0; i < columns.size(); ++i) {
    const std::string& name = columns[i]->name();
    const std::string value = places[i] >= 0 ? absl::StrCat("#", places[i] + 1)
                              : placement.fixed.contains(name)
                                  ? SqlLiteral(placement.fixed.at(name))
                                  : "NULL";
    values.push_back(value + " AS " + SqlIdentifier(name));
  }
  return WriteToConnector(
      workspace, table,
      absl::StrCat("SELECT ", absl::StrJoin(values, ", "), " FROM (", query.text, ")"),
      ReplacedFolders(workspace, insert));
}

// A stream whose table has a position from before dialects were inferred keeps the meaning that
// wrote its rows, keys and partitions. A new stream notes that it has its engine's.
Result<bool> KeepsEarlierMeaning(const Target& target) {
  if (!IsEngines(target.workspace.dialect)) return false;
  const std::string meaning = target.table->store()->opened.Get(option::kStreamMeaning);
  if (!meaning.empty()) return meaning != "engine";
  ARROW_ASSIGN_OR_RAISE(const Positions stored, target.table->ReadPositions());
  if (stored.empty()) ARROW_RETURN_NOT_OK(target.Remember({{option::kStreamMeaning, "engine"}}));
  return !stored.empty();
}

Status InsertFromStream(const Target& target, const Insert& given, Operation operation) {
  Workspace& workspace = target.workspace;
  const absl::Cleanup restore = [&workspace, reading = workspace.reading,
                                 dialect = workspace.dialect] {
    workspace.reading = reading;
    workspace.dialect = dialect;
  };
  Insert insert = given;
  ARROW_ASSIGN_OR_RAISE(const bool keeps_meaning, KeepsEarlierMeaning(target));
  if (keeps_meaning && !given.text.empty()) {
    workspace.reading = workspace.RespellingState();
    workspace.dialect = workspace.reading.dialect;
    workspace.context().Notice(absl::StrCat("the stream into ", target.definition.name,
                                            " keeps the meaning that it began with, where ",
                                            "DuckDB's rules decide; the table's option ",
                                            option::kStreamMeaning, " = engine changes that"));
    ARROW_ASSIGN_OR_RAISE(const auto statements,
                          ScriptReader(given.text, workspace.reading, nullptr).Rest());
    insert = std::get<Insert>(statements.at(0).frame);
  }
  ARROW_ASSIGN_OR_RAISE(const auto columns, target.Columns());
  ARROW_ASSIGN_OR_RAISE(const Placement placement,
                        PlacementOf(workspace, insert, columns, target.table->partition()));
  return InsertStream(target, insert, placement, operation);
}

Status ExplainInsert(Workspace& workspace, const TableDefinition& table, const Insert& insert) {
  ARROW_ASSIGN_OR_RAISE(std::string state, ExplainStream(workspace, insert.query));
  if (!state.empty() && table.connector == "hudi") {
    ARROW_ASSIGN_OR_RAISE(const Target target, Target::Open(workspace, table, insert.options));
    ARROW_ASSIGN_OR_RAISE(const auto columns, target.Columns());
    ARROW_ASSIGN_OR_RAISE(const Placement placement,
                          PlacementOf(workspace, insert, columns, target.table->partition()));
    ARROW_ASSIGN_OR_RAISE(state, ExplainStream(workspace, insert.query, &target, placement,
                                               ChooseOperation(target, insert)));
  }
  return workspace.PrintPlan(absl::StrCat("Writes to ", table.name, ":\n", state), insert.query);
}

}  // namespace

Status RunInsert(Workspace& workspace, const TableDefinition& table, const Insert& insert,
                 bool explains) {
  if (explains) return ExplainInsert(workspace, table, insert);
  if (table.connector != "hudi" && table.form != TableDefinition::kView)
    return InsertIntoConnector(workspace, table, insert);
  ARROW_ASSIGN_OR_RAISE(const Target target, Target::Open(workspace, table, insert.options));
  const Operation operation = ChooseOperation(target, insert);
  const auto stage = [&](Transaction& transaction) {
    ARROW_ASSIGN_OR_RAISE(const auto columns, target.Columns());
    ARROW_ASSIGN_OR_RAISE(const Placement placement,
                          PlacementOf(workspace, insert, columns, target.table->partition()));
    ARROW_RETURN_NOT_OK(target.Stage(transaction, operation, insert.query, columns, placement));
    const bool names_one =
        !placement.fixed.empty() && placement.fixed.size() == target.table->partition().size();
    if (!insert.overwrite || operation != Operation::kOverwrite ||
        !(names_one || OverwritesStatically(target)))
      return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const auto replaced, target.Partitions(insert.partition));
    return transaction.DropPartitions(replaced);
  };
  const auto streaming = [&] { return InsertFromStream(target, insert, operation); };
  return workspace.streams->RunUnlessStreaming(
      /*only_shows=*/false, [&] { return target.Commit(stage).status(); }, streaming);
}

}  // namespace cowl
