#include <filesystem>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <arrow/api.h>
#include <arrow/util/uri.h>

#include "base/columns.h"
#include "publish/hive/hive_layout.h"
#include "sql/statements/hudi_tables.h"
#include "sql/statements/statements.h"
#include "sql/statements/target.h"
#include "storage/location.h"
#include "table/snapshot.h"

namespace cowl {
namespace {

Status WriteNothing(const Target& target, Operation operation,
                    const arrow::FieldVector& added = {}) {
  const auto stage = [&](Transaction& transaction) {
    ARROW_ASSIGN_OR_RAISE(const SchemaPtr stored, target.table->ReadSchema());
    arrow::FieldVector fields = stored->fields();
    for (const FieldPtr& field : added) {
      if (FindField(fields, field->name()) >= 0)
        return Status::Invalid("there is already a column `", field->name(), "`");
      if (!field->nullable())
        return Status::Invalid(
            "a new column cannot be NOT NULL, as the stored rows have no value for it");
      fields.push_back(field);
    }
    ARROW_ASSIGN_OR_RAISE(const auto none,
                          arrow::RecordBatchReader::Make({}, arrow::schema(fields)));
    return transaction.Write(operation, *none);
  };
  return target.Commit(stage).status();
}

Status AddColumns(Workspace& workspace, TableDefinition& table,
                  const std::vector<ColumnDefinition>& added) {
  const TableDefinition before = table;
  // A definition without columns follows the stored ones, and Spark's and Hive's end in partitions.
  for (const ColumnDefinition& column :
       before.columns.empty() ? std::vector<ColumnDefinition>() : added) {
    if (std::ranges::any_of(table.columns, [&](const auto& old) {
          return absl::EqualsIgnoreCase(old.name, column.name);
        })) {
      return Status::Invalid("there is already a column `", column.name, "`");
    }
    const size_t last = table.form == TableDefinition::kFlink
                            ? 0
                            : std::min(table.partition.size(), table.columns.size());
    table.columns.insert(table.columns.end() - last, column);
  }
  if (table.connector != "hudi" || table.form == TableDefinition::kHive) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const auto fields, StoredFields(added));
  ARROW_ASSIGN_OR_RAISE(const Target target, Target::Open(workspace, before));
  return fields.empty() ? Status::OK() : WriteNothing(target, Operation::kUpsert, fields);
}

// Upkeep options go into the table too, so that every writer follows them.
Status ChangeOptions(Workspace& workspace, TableDefinition& table, const AlterTable& alter) {
  if (alter.options.values.empty()) return Status::OK();
  const bool removes = alter.action == AlterTable::kUnsetOptions;
  if (!removes)
    ARROW_RETURN_NOT_OK(ResolveFor(table.connector, alter.options, workspace.context()));
  ARROW_ASSIGN_OR_RAISE(const Properties before,
                        ResolveFor(table.connector, {table.options}, workspace.context()));
  ARROW_RETURN_NOT_OK(OverrideOptions(table, alter.options.values, workspace.context(), removes));
  if (table.connector != "hudi" || table.form == TableDefinition::kHive) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const Target target, Target::Open(workspace, table));
  ARROW_ASSIGN_OR_RAISE(const Properties after,
                        ResolveFor("hudi", {table.options}, workspace.context()));
  std::map<std::string, std::optional<std::string>> remembered;
  for (const OptionSpec& spec : AllOptions()) {
    if (spec.scope != OptionSpec::kRemembered || GetOr(before, spec.key) == GetOr(after, spec.key))
      continue;
    remembered[std::string(spec.key)] =
        after.contains(spec.key) ? std::optional(GetOr(after, spec.key)) : std::nullopt;
  }
  return remembered.empty() ? Status::OK() : target.Remember(remembered);
}

Status DropHudiPartitions(const Target& target, const AlterTable& alter) {
  std::set<std::string> paths;
  for (const auto& [spec, location] : alter.partitions) {
    ARROW_ASSIGN_OR_RAISE(const auto found, target.Partitions(spec));
    if (found.empty() && !alter.is_lenient) {
      return Status::Invalid(target.definition.name,
                             " has no such partition; SHOW PARTITIONS lists them");
    }
    paths.insert(found.begin(), found.end());
  }
  if (paths.empty()) return Status::OK();
  return target
      .Commit([&](Transaction& transaction) {
        return transaction.DropPartitions({paths.begin(), paths.end()});
      })
      .status();
}

// By the place of each column among the table's partition columns.
Result<std::map<size_t, std::string>> HiveValues(const TableDefinition& table,
                                                 const PartitionSpec& spec) {
  std::map<size_t, std::string> values;
  for (const auto& [name, value] : spec) {
    const auto found = std::ranges::find_if(
        table.partition, [&](const auto& one) { return absl::EqualsIgnoreCase(one, name); });
    if (found == table.partition.end()) {
      return Status::Invalid(
          "`", name, "` is not a partition column of ", table.name, ", which has ",
          table.partition.empty() ? "none" : absl::StrJoin(table.partition, ", "));
    }
    values[found - table.partition.begin()] = *value;
  }
  return values;
}

Status AddHivePartition(Context& context, TableDefinition& table, const PartitionSpec& spec,
                        const std::string& location, bool is_lenient) {
  ARROW_ASSIGN_OR_RAISE(const auto given, HiveValues(table, spec));
  if (given.size() != table.partition.size()) {
    return Status::Invalid("a partition needs a value for each of ",
                           absl::StrJoin(table.partition, ", "));
  }
  std::vector<std::string> values;
  values.reserve(given.size());
  for (const auto& [place, value] : given) values.push_back(value);
  const std::string name = HivePartitionName(table, values);
  if (std::ranges::any_of(table.partitions,
                          [&](const auto& old) { return old.second == values; })) {
    return is_lenient ? Status::OK()
                      : Status::AlreadyExists("the partition ", name, " already exists");
  }
  const bool is_relative = !location.starts_with('/') && !absl::StrContains(location, ":/");
  ARROW_ASSIGN_OR_RAISE(
      Location folder,
      Locate(location.empty() ? JoinPath(table.location, name) : location, context));
  if (is_relative && !PathWithin(table.location, folder.path)) {
    ARROW_ASSIGN_OR_RAISE(folder, Locate(JoinPath(table.location, location), context));
  }
  const std::string within = PathWithin(table.location, folder.path).value_or("");
  if (within.empty()) {
    return Status::Invalid(folder.path, " is not within ", table.location, ", the folder of ",
                           table.name);
  }
  if (table.partitions.emplace(within, values).second) return Status::OK();
  return Status::Invalid(folder.path, " is already another partition of ", table.name);
}

// MSCK REPAIR knows only folders that are named `column=value`.
Status FindHivePartitions(Workspace& workspace, TableDefinition& table) {
  ARROW_ASSIGN_OR_RAISE(const auto stored,
                        Table::Open(table.location, {.runtime = workspace.engine->runtime()}));
  ARROW_ASSIGN_OR_RAISE(const auto folders, (Target{workspace, table, stored}.Partitions()));
  for (const std::string& folder : folders) {
    if (table.partitions.contains(folder)) continue;
    PartitionSpec spec;
    for (const std::string_view part : absl::StrSplit(folder, '/')) {
      const std::pair<std::string, std::string> pair =
          absl::StrSplit(part, absl::MaxSplits('=', 1));
      spec.emplace_back(pair.first, arrow::util::UriUnescape(pair.second));
    }
    ARROW_RETURN_NOT_OK(At(AddHivePartition(workspace.context(), table, spec,
                                            JoinPath(table.location, folder), /*is_lenient=*/true),
                           "the folder ", folder,
                           " needs ALTER TABLE ... ADD PARTITION ... LOCATION"));
  }
  return Status::OK();
}

Status AlterHivePartitions(Workspace& workspace, TableDefinition& table, const AlterTable& alter) {
  ShareRemoteOptions(workspace, table);
  if (alter.action == AlterTable::kFindPartitions) return FindHivePartitions(workspace, table);
  for (const auto& [spec, location] : alter.partitions) {
    if (alter.action == AlterTable::kAddPartitions) {
      ARROW_RETURN_NOT_OK(
          AddHivePartition(workspace.context(), table, spec, location, alter.is_lenient));
      continue;
    }
    ARROW_ASSIGN_OR_RAISE(const auto values, HiveValues(table, spec));
    const size_t dropped = std::erase_if(table.partitions, [&](const auto& old) {
      return std::ranges::all_of(
          values, [&](const auto& one) { return old.second.at(one.first) == one.second; });
    });
    if (dropped == 0 && !alter.is_lenient)
      return Status::Invalid(table.name, " has no such partition; SHOW PARTITIONS lists them");
  }
  return Status::OK();
}

// A managed table's folder goes with it, so that its old name can be used again.
Status RenameTable(Workspace& workspace, const AlterTable& alter, TableDefinition table) {
  TableName name = alter.new_name;
  if (name.database.empty()) name = workspace.DatabaseOf(alter.table).Holding(name.table);
  if (workspace.DatabaseOf(name) != workspace.DatabaseOf(alter.table))
    return Status::NotImplemented("RENAME TO cannot move a table to another database");
  ARROW_ASSIGN_OR_RAISE(const Catalog::Entry taken, workspace.Find(name));
  if (taken) return Status::AlreadyExists(name.ToString(), " already exists");
  ARROW_ASSIGN_OR_RAISE(Catalog * catalog,
                        workspace.CatalogNamed(workspace.DatabaseOf(name).catalog));
  if (table.is_mirrored || !catalog->SyncOptionsFor(table).empty() ||
      (table.managed && IsRemoteUri(table.location))) {
    return Status::NotImplemented("RENAME TO is not supported for a table of a metastore or a ",
                                  "mirror; declare its LOCATION under the new name");
  }
  table.name = name.table;
  const std::string old_location = table.location;
  if (table.managed)
    table.location = JoinPath(ParentPath(old_location), absl::AsciiStrToLower(name.table));
  const auto move = [&](const std::string& from, const std::string& to) {
    std::error_code error;
    if (from != to) std::filesystem::rename(from, to, error);
    return error ? Status::IOError("cannot move ", from, " to ", to, ": ", error.message())
                 : Status::OK();
  };
  if (workspace.secrets.contains(workspace.KeyOf(alter.table)))
    workspace.secrets[workspace.KeyOf(name)] = workspace.secrets[workspace.KeyOf(alter.table)];
  if (workspace.local.contains(workspace.KeyOf(alter.table))) {
    ARROW_RETURN_NOT_OK(move(old_location, table.location));
    workspace.local[workspace.KeyOf(name)] = table;
  } else {
    ARROW_RETURN_NOT_OK(workspace.UpdateStored(name, [&](Catalog::Entry& entry) {
      if (entry) return Status::AlreadyExists(name.ToString(), " already exists");
      entry = table;
      return move(old_location, table.location);
    }));
  }
  workspace.created.erase(workspace.KeyOf(alter.table));
  return workspace.Update(alter.table, [](Catalog::Entry& entry) {
    entry.reset();
    return Status::OK();
  });
}

}  // namespace

std::string HivePartitionName(const TableDefinition& table,
                              const std::vector<std::string>& values) {
  std::string name;
  for (size_t i = 0; i < std::min(values.size(), table.partition.size()); ++i) {
    name = JoinPath(name, table.partition[i] + "=" + values[i]);
  }
  return name;
}

Status RunAlter(Workspace& workspace, const AlterTable& alter) {
  using enum AlterTable::Action;
  ARROW_ASSIGN_OR_RAISE(const TableDefinition found, workspace.Get(alter.table));
  if (alter.action == kRename) return RenameTable(workspace, alter, found);
  const bool on_partitions = alter.action == kAddPartitions || alter.action == kDropPartitions ||
                             alter.action == kFindPartitions;
  const auto is_placed = [](const auto& partition) { return !partition.second.empty(); };
  if (found.connector == "filesystem" && on_partitions) {
    if (alter.action == kDropPartitions || std::ranges::any_of(alter.partitions, is_placed))
      return Status::NotImplemented("the partitions of ", found.name,
                                    " are its column=value folders; move or delete those");
    workspace.context().Notice("the partitions of " + found.name +
                               " follow from its folders, so none need be added");
    return Status::OK();
  }
  if (alter.action == kTruncate || (on_partitions && found.form != TableDefinition::kHive)) {
    ARROW_ASSIGN_OR_RAISE(const Target target, Target::Open(workspace, found));
    if (alter.action == kTruncate) return WriteNothing(target, Operation::kOverwriteTable);
    if (alter.action == kDropPartitions) return DropHudiPartitions(target, alter);
    for (const auto& [spec, location] : alter.partitions)
      ARROW_RETURN_NOT_OK(target.Partitions(spec));
    workspace.context().Notice("the partitions of " + found.name +
                               " follow from its rows, so none need be added");
    return Status::OK();
  }
  return workspace.Update(alter.table, [&](Catalog::Entry& table) {
    if (!table) return NoSuchTable(alter.table);
    if (table->form == TableDefinition::kView) return Status::Invalid(table->name, " is a view");
    if (on_partitions) return AlterHivePartitions(workspace, *table, alter);
    if (alter.action == kEditColumns) return EditColumns(workspace, *table, alter);
    return alter.action == kAddColumns ? AddColumns(workspace, *table, alter.columns)
                                       : ChangeOptions(workspace, *table, alter);
  });
}

}  // namespace cowl
