#include "sql/statements/hudi_tables.h"

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <arrow/type.h>

#include "base/columns.h"
#include "format/meta_columns.h"
#include "sql/dialect/types.h"
#include "sql/statements/settings.h"
#include "table/table_store.h"

namespace cowl {
namespace {

// What Flink's connector assumes where a definition is silent.
Status AddFlinkDefaults(const TableDefinition& table, const arrow::FieldVector& columns,
                        HudiOptions& options, Context& context) {
  using namespace option;
  std::map<std::string, std::string>& given = options.table.properties;
  if (table.key.empty() && !given.contains(kKey)) {
    const std::string operation = GetOr(options.statement, kWriteOperation);
    if (FindField(columns, "uuid") >= 0) {
      given[kKey] = "uuid";
      context.Notice(table.name + " has no PRIMARY KEY, so its key is uuid, as in Flink");
    } else if (operation != "insert" && operation != "bulk_insert") {
      return Status::Invalid(
          table.name,
          " needs a PRIMARY KEY or, if rows are only ever added, 'write.operation' = 'insert'");
    } else {
      return Status::OK();
    }
  }
  const int ts = FindField(columns, "ts");
  if (ts >= 0 && Comparable::Supports(*columns[ts]->type()) &&
      given.emplace(kOrdering, "ts").second) {
    context.Notice(
        table.name +
        " has no ordering option, so of two rows with one key the greater ts wins, as in Flink");
  }
  const bool is_global = GetOr(options.statement, kGlobalIndex) != "false";
  if (!given.contains(kBuckets) && !table.partition.empty())
    given.emplace(kIndex, is_global ? "GLOBAL_SIMPLE" : "SIMPLE");
  return Status::OK();
}

// Names and nullability aside, which the engines spell differently.
bool IsAlike(const arrow::DataType& a, const arrow::DataType& b) {
  if (arrow::is_decimal(a.id())) return a.Equals(b);
  const bool same_kind = a.id() == b.id() || (arrow::is_time(a.id()) && arrow::is_time(b.id()));
  return same_kind &&
         std::ranges::equal(a.fields(), b.fields(), [](const FieldPtr& x, const FieldPtr& y) {
           return IsAlike(*x->type(), *y->type());
         });
}

Status CheckAgainstStored(const TableDefinition& table, const Table& stored,
                          const HudiOptions& options) {
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr schema, stored.ReadSchema());
  ARROW_ASSIGN_OR_RAISE(const auto declared, StoredFields(table.columns));
  const bool is_hive = table.form == TableDefinition::kHive;
  for (const FieldPtr& column : declared) {
    if (is_hive && std::ranges::count(table.partition, column->name()) > 0) continue;
    const int index = FindField(schema->fields(), column->name());
    if (index < 0) {
      return Status::Invalid("the table at ", stored.path(), " has no column `", column->name(),
                             "`, only ", ListNames(schema->fields()),
                             "; declare its own columns, and add others with ALTER TABLE");
    }
    const arrow::DataType& type = *schema->field(index)->type();
    const bool widens = type.id() == arrow::Type::INT32 || type.id() == arrow::Type::TIMESTAMP;
    if (IsAlike(type, *column->type()) ||
        (is_hive && widens && column->type()->id() == arrow::Type::INT64))
      continue;
    return Status::Invalid("the table at ", stored.path(), " has ", TypeName(type),
                           " as its column `", column->name(),
                           "`; declare its own columns, or none");
  }
  if (is_hive || declared.empty() || stored.partition().empty() || !table.partition.empty() ||
      options.table.properties.contains(option::kPartition)) {
    return Status::OK();
  }
  return Status::Invalid("the table at ", stored.path(), " is partitioned; add PARTITIONED BY (",
                         absl::StrJoin(stored.partition(), ", "), ")");
}

Status OpenDeclared(Workspace& workspace, TableDefinition& table) {
  ARROW_ASSIGN_OR_RAISE(const HudiOptions options, HudiOptions::Of(workspace, table));
  ARROW_ASSIGN_OR_RAISE(const auto stored, Table::Open(table.location, options.table));
  ARROW_RETURN_NOT_OK(CheckAgainstStored(table, *stored, options));
  table.location = stored->path();
  if (table.form == TableDefinition::kHive) return Status::OK();
  table.partition = stored->partition();
  for (const auto& [key, value] : options.table.properties) {
    if (stored->type() == TableType::kMergeOnRead || !absl::StrContains(key, "compact") ||
        key == option::kPayload)
      continue;
    workspace.context().Notice("the compaction options have no effect on " + table.name +
                               ", which is COPY_ON_WRITE");
  }
  return Status::OK();
}

}  // namespace

Result<arrow::FieldVector> StoredFields(const std::vector<ColumnDefinition>& columns) {
  arrow::FieldVector fields;
  for (const ColumnDefinition& column : columns) {
    if (!column.metadata_key.empty() && !IsMetaColumn(column.metadata_key)) {
      return Status::NotImplemented("the metadata ", column.metadata_key,
                                    " is not supported; a Hudi table has ",
                                    absl::StrJoin(kMetaColumns, ", "));
    }
    if (!column.is_physical() || IsMetaColumn(column.name)) continue;
    ARROW_ASSIGN_OR_RAISE(const TypePtr type, ParseType(column.type, PlainTimestamp::kInstant));
    fields.push_back(arrow::field(column.name, type, column.nullable));
  }
  return fields;
}

Status WithHudiTable(Workspace& workspace, TableDefinition& table, bool must_be_new,
                     const std::function<Status()>& next) {
  ShareRemoteOptions(workspace, table);
  ARROW_ASSIGN_OR_RAISE(const auto store,
                        TableStore::Make(table.location, {.runtime = workspace.engine->runtime()}));
  ARROW_ASSIGN_OR_RAISE(const bool exists, store->Exists());
  if (exists && must_be_new) {
    return Status::Invalid(table.location,
                           " already holds a table; use INSERT OVERWRITE, or another location");
  }
  std::shared_ptr<Table> made;
  ARROW_ASSIGN_OR_RAISE(const auto folder, store->storage().Stat(store->path()));
  if (!exists && !table.columns.empty() && table.form != TableDefinition::kHive) {
    ARROW_ASSIGN_OR_RAISE(const auto columns, StoredFields(table.columns));
    ARROW_ASSIGN_OR_RAISE(HudiOptions options,
                          HudiOptions::Of(workspace, table, {}, /*for_creation=*/true));
    options.table.properties.emplace(option::kName, table.name);
    if (table.form == TableDefinition::kSpark)
      options.table.properties.emplace(option::kHiveStyle, "true");
    if (table.form == TableDefinition::kFlink)
      ARROW_RETURN_NOT_OK(AddFlinkDefaults(table, columns, options, workspace.context()));
    const auto created = Table::Create(table.location, arrow::Schema(columns), options.table);
    if (!created.status().IsAlreadyExists() || must_be_new) {
      ARROW_ASSIGN_OR_RAISE(made, created);
    }
  }
  Status status = OpenDeclared(workspace, table);
  if (status.ok()) status = next();
  // A rival may have given the same name to the same folder.
  const Catalog::Entry rival =
      workspace.FindStored(DatabaseName::Of(table).Holding(table.name)).ValueOr(std::nullopt);
  if (status.ok() || !made || (rival && rival->location == table.location)) return status;
  if (made->RemoveIfNeverWritten().ValueOr(false) && !folder)
    std::ignore = store->storage().DeleteIfEmpty(store->path());
  return status;
}

}  // namespace cowl
