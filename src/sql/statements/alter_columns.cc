// ALTER TABLE's changes of columns: in the stored table, and in its definition.
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "services/iceberg_sync.h"
#include "services/recovery.h"
#include "sql/dialect/types.h"
#include "sql/statements/hudi_tables.h"
#include "sql/statements/statements.h"
#include "sql/statements/target.h"
#include "write/column_changes.h"

namespace cowl {
namespace {

using ColumnEdit = AlterTable::ColumnEdit;

// Applies an edit to a list of fields or of definitions. `change` adds to one, or makes it anew.
template <typename Column>
Status EditAmong(std::vector<Column>& columns, const ColumnEdit& edit,
                 const std::function<const std::string&(const Column&)>& name_of,
                 const std::function<Status(Column&)>& change) {
  const auto find = [&](const std::string& name) {
    return std::ranges::find_if(
        columns, [&](const Column& one) { return absl::EqualsIgnoreCase(name_of(one), name); });
  };
  const auto found = find(edit.path.back());
  const std::string name = absl::StrJoin(edit.path, ".");
  if ((found != columns.end()) == edit.adds)
    return Status::Invalid(edit.adds ? "there is already a column `" : "there is no column `", name,
                           "`");
  Column column = edit.adds ? Column() : *found;
  auto place = edit.adds ? columns.end() : columns.erase(found);
  if (edit.drops) return Status::OK();
  if (!edit.new_name.empty() && find(edit.new_name) != columns.end())
    return Status::Invalid("there is already a column `", edit.new_name, "`");
  ARROW_RETURN_NOT_OK(change(column));
  if (edit.after) {
    place = edit.after->empty() ? columns.begin() : find(*edit.after);
    if (!edit.after->empty() && place == columns.end())
      return Status::Invalid("there is no column `", *edit.after, "` to put `", name, "` after");
    if (!edit.after->empty()) ++place;
  }
  columns.insert(place, std::move(column));
  return Status::OK();
}

Status EditField(const ColumnEdit& edit, FieldPtr& field) {
  if (edit.adds && edit.is_nullable == false)
    return Status::Invalid(
        "a new column cannot be NOT NULL, as the stored rows have no value for it");
  if (!edit.type.empty()) {
    ARROW_ASSIGN_OR_RAISE(const auto stored, StoredFields({{"column", edit.type}}));
    const TypePtr& type = stored[0]->type();
    if (!edit.adds && arrow::is_nested(type->id()) && !type->Equals(field->type()))
      return Status::NotImplemented(
          "a nested type changes a member at a time, such as a.b, a.element or a.value");
    if (edit.adds) field = arrow::field(edit.path.back(), type);
    if (!arrow::is_nested(type->id())) field = field->WithType(type);
  }
  if (!edit.new_name.empty()) field = field->WithName(edit.new_name);
  field = field->WithNullable(edit.is_nullable.value_or(field->nullable()));
  return Status::OK();
}

Status EditFields(arrow::FieldVector& fields, const ColumnEdit& edit, size_t depth) {
  if (depth + 1 == edit.path.size())
    return EditAmong<FieldPtr>(fields, edit, &arrow::Field::name, std::bind_front(EditField, edit));
  const int index = FindField(fields, edit.path[depth]);
  const TypePtr type = index < 0 ? arrow::null() : fields[index]->type();
  const bool is_map = type->id() == arrow::Type::MAP;
  const bool is_item = type->id() != arrow::Type::STRUCT && depth + 2 == edit.path.size();
  if (!arrow::is_nested(type->id()) ||
      (is_map && absl::EqualsIgnoreCase(edit.path[depth + 1], "key")) ||
      (is_item && (edit.adds || edit.drops || edit.after || !edit.new_name.empty())))
    return Status::Invalid("`", absl::StrJoin(edit.path, "."), "` is not a member of a struct");
  arrow::FieldVector parts = is_map ? type->field(0)->type()->fields() : type->fields();
  const bool has_items = type->id() != arrow::Type::STRUCT;
  const std::string item_name = parts.back()->name();
  if (has_items) parts.back() = parts.back()->WithName(is_map ? "value" : "element");
  ARROW_RETURN_NOT_OK(EditFields(parts, edit, depth + 1));
  if (has_items) parts.back() = parts.back()->WithName(item_name);
  fields[index] =
      fields[index]->WithType(is_map ? std::make_shared<arrow::MapType>(parts[0], parts[1])
                              : type->id() == arrow::Type::LIST ? arrow::list(parts[0])
                                                                : arrow::struct_(parts));
  return Status::OK();
}

Status EditDefinition(TableDefinition& table, const ColumnEdit& edit) {
  if (table.columns.empty()) return Status::OK();
  if (edit.path.size() > 1) {
    const auto column = std::ranges::find_if(table.columns, [&](const ColumnDefinition& one) {
      return one.is_physical() && absl::EqualsIgnoreCase(one.name, edit.path[0]);
    });
    if (column == table.columns.end())
      return Status::Invalid("there is no column `", edit.path[0], "`");
    ARROW_ASSIGN_OR_RAISE(arrow::FieldVector fields, StoredFields({*column}));
    ARROW_RETURN_NOT_OK(EditFields(fields, edit, 0));
    column->type = TypeName(*fields[0]->type());
    return Status::OK();
  }
  ARROW_RETURN_NOT_OK(EditAmong<ColumnDefinition>(
      table.columns, edit, &ColumnDefinition::name, [&](ColumnDefinition& column) {
        if (edit.adds || !edit.new_name.empty())
          column.name = edit.adds ? edit.path[0] : edit.new_name;
        if (!edit.type.empty()) column.type = edit.type;
        column.nullable = edit.is_nullable.value_or(column.nullable);
        column.comment = edit.comment.value_or(column.comment);
        return Status::OK();
      }));
  // Spark's and Hive's columns end in their partitions.
  if (table.form != TableDefinition::kFlink) {
    std::ranges::stable_partition(table.columns, [&](const ColumnDefinition& column) {
      return std::ranges::count(table.partition, column.name) == 0;
    });
  }
  return Status::OK();
}

}  // namespace

Status EditColumns(Workspace& workspace, TableDefinition& table, const AlterTable& alter) {
  const TableDefinition before = table;
  const auto only_comments = [](const ColumnEdit& edit) {
    return !edit.adds && !edit.drops && !edit.after && !edit.is_nullable && edit.type.empty() &&
           edit.new_name.empty();
  };
  const bool is_stored = !std::ranges::all_of(alter.edits, only_comments);
  if (is_stored && (table.connector != "hudi" || table.form == TableDefinition::kHive)) {
    return Status::NotImplemented(
        "only a Hudi table's own columns can be renamed, dropped, moved or ", "retyped; drop ",
        table.name, ", and declare it again");
  }
  for (const ColumnEdit& edit : alter.edits) ARROW_RETURN_NOT_OK(EditDefinition(table, edit));
  if (!is_stored) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const Target target, Target::Open(workspace, before));
  // A plan's files are named for its time, by which readers choose the columns' names.
  ARROW_ASSIGN_OR_RAISE(auto snapshot, Snapshot::Load(target.table->store()));
  if (std::ranges::any_of(snapshot->timeline().entries(), [](const TimelineEntry& entry) {
        return entry.is_pending() && entry.instant.action == "compaction";
      })) {
    ARROW_RETURN_NOT_OK(Compact(*target.table));
    ARROW_ASSIGN_OR_RAISE(snapshot, Snapshot::Load(target.table->store()));
  }
  ARROW_RETURN_NOT_OK(CommitColumnChanges(snapshot, [&](arrow::FieldVector& fields) {
    for (const ColumnEdit& edit : alter.edits) ARROW_RETURN_NOT_OK(EditFields(fields, edit, 0));
    return Status::OK();
  }));
  const auto& store = target.table->store();
  // The change has landed, and may have left the metadata table to be built anew.
  if (const Status built = LoadForWriting(store).status(); !built.ok()) {
    store->context().Notice(absl::StrCat("the columns of ", store->path(), " are changed, and the ",
                                         "next write finishes its upkeep: ", built.message()));
  }
  KeepAnyView(store);
  return Status::OK();
}

}  // namespace cowl
