#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/type.h>

#include "base/columns.h"
#include "connectors/streams.h"
#include "sql/statements/connectors.h"
#include "sql/statements/statements.h"
#include "sql/statements/stream_statements.h"
#include "table/table_store.h"

namespace cowl {
namespace {

Result<Placement> PlacementOf(const Workspace& workspace, const Insert& insert,
                              const arrow::FieldVector& columns,
                              const std::vector<std::string>& partition) {
  Placement placement{.named = insert.columns,
                      .only_in_order = workspace.reading.dialect == Dialect::kFlink};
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
  const Dialect dialect = target.workspace.reading.dialect;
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

Status InsertIntoConnector(Workspace& workspace, TableDefinition table, const Insert& insert) {
  ARROW_RETURN_NOT_OK(OverrideOptions(table, insert.options.values, workspace.context()));
  arrow::FieldVector columns;
  for (const ColumnDefinition& column : table.columns) {
    if (column.is_physical()) columns.push_back(arrow::field(column.name, arrow::null()));
  }
  ARROW_ASSIGN_OR_RAISE(const Placement placement,
                        PlacementOf(workspace, insert, columns, table.partition));
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr given, workspace.SchemaOf(insert.query.text));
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
      absl::StrCat("SELECT ", absl::StrJoin(values, ", "), " FROM (", insert.query.text, ")"),
      insert.overwrite);
}

}  // namespace

Status RunInsert(Workspace& workspace, const TableDefinition& table, const Insert& insert,
                 bool explains) {
  if (explains) return workspace.PrintPlan("Writes to " + table.name + ":\n", insert.query);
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
  const auto streaming = [&] {
    ARROW_ASSIGN_OR_RAISE(const auto columns, target.Columns());
    ARROW_ASSIGN_OR_RAISE(const Placement placement,
                          PlacementOf(workspace, insert, columns, target.table->partition()));
    return InsertStream(target, insert.query, placement, operation);
  };
  return workspace.streams->RunUnlessStreaming(
      /*only_shows=*/false, [&] { return target.Commit(stage).status(); }, streaming);
}

}  // namespace cowl
