// Spark's CREATE INDEX, DROP INDEX and SHOW INDEXES, for the metadata table's indexes.
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "base/columns.h"
#include "cowl/services.h"
#include "sql/statements/settings.h"
#include "sql/statements/statements.h"
#include "table/table_store.h"

namespace cowl {
namespace {

// Hudi names the other indexes for their kind.
constexpr std::array<std::string_view, 2> kOtherKinds = {"secondary_index", "expr_index"};

Status ShowIndexes(Workspace& workspace, const IndexNames& ready) {
  CellRows rows;
  for (const std::string& name : ready) {
    const auto* kind = std::ranges::find_if(
        kOtherKinds, [&](std::string_view one) { return name.starts_with(one); });
    if (name != kFilesIndex)
      rows.push_back({name, kind == kOtherKinds.end() ? name : std::string(*kind), ""});
  }
  return workspace.Print({"index_name", "index_type", "col_name"}, rows);
}

Status CreateIndex(Workspace& workspace, const IndexCommand& command, const Table& table,
                   const IndexNames& ready) {
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr schema, table.ReadSchema());
  for (const std::string& column : command.columns) {
    if (!FindPath(schema->fields(), column))
      return Status::Invalid("there is no column `", column, "` among ",
                             ListNames(schema->fields()));
  }
  const std::string name = command.type == kRecordIndex ? kRecordIndex : command.name;
  if (!IsOwnIndex(name)) {
    workspace.context().Notice(
        absl::StrCat("the index ", command.name,
                     " is not built, as Cowl keeps no secondary or expression index; ",
                     "queries give the same rows, and skip files by their statistics"));
    return Status::OK();
  }
  const auto is_same = [](const auto& a, const auto& b) { return absl::EqualsIgnoreCase(a, b); };
  if (name == kRecordIndex && !std::ranges::is_permutation(command.columns, table.key(), is_same)) {
    return Status::Invalid("a record index is on the table's key (",
                           absl::StrJoin(table.key(), ", "), ")");
  }
  if (!ready.contains(name)) return ChangeIndexes(table, {.add = {name}}).status();
  return command.is_lenient ? Status::OK()
                            : Status::AlreadyExists("the index ", name, " already exists");
}

}  // namespace

Status RunIndexCommand(Workspace& workspace, const IndexCommand& command) {
  ARROW_ASSIGN_OR_RAISE(const TableDefinition definition, workspace.Get(command.table));
  if (definition.connector != "hudi")
    return Status::Invalid(definition.name, " is not a Hudi table");
  // The session's options would have an index that is dropped wanted again at once.
  ShareRemoteOptions(workspace, definition);
  ARROW_ASSIGN_OR_RAISE(const auto table,
                        Table::Open(definition.location, {.runtime = workspace.engine->runtime()}));
  const IndexNames& ready = table->store()->opened.metadata.ready;
  if (command.action == IndexCommand::kShow) return ShowIndexes(workspace, ready);
  if (command.action == IndexCommand::kCreate)
    return CreateIndex(workspace, command, *table, ready);
  const bool is_never_built = std::ranges::any_of(
      kOtherKinds, [&](std::string_view kind) { return command.name.starts_with(kind); });
  if (ready.contains(command.name) || (!is_never_built && !command.is_lenient))
    return ChangeIndexes(*table, {.drop = {command.name}}).status();
  if (is_never_built)
    workspace.context().Notice("the index " + command.name + " was not built, so none is dropped");
  return Status::OK();
}

}  // namespace cowl
