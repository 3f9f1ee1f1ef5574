#include "sql/statements/target.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "base/reservation.h"
#include "base/views.h"
#include "format/meta_columns.h"
#include "services/recovery.h"
#include "sql/statements/assignment.h"
#include "sql/statements/relations.h"
#include "table/partition_path.h"
#include "table/snapshot.h"
#include "write/conversion.h"

namespace cowl {
namespace {

// `ROW(1, 'a')` has no names, so members go in order unless all of theirs are the column's.
Result<TypePtr> NamedLike(const TypePtr& given, const TypePtr& wanted) {
  if (given->id() != wanted->id() || !arrow::is_nested(given->id())) return given;
  const std::vector<int> places = MatchColumns(given->fields(), wanted->fields());
  const bool by_name = given->id() == arrow::Type::STRUCT && std::ranges::count(places, -1) == 0;
  if (!by_name && given->num_fields() != wanted->num_fields()) {
    return Status::TypeError("it has the members ", ListNames(wanted->fields()), ", and is given ",
                             given->num_fields());
  }
  arrow::FieldVector fields;
  for (int i = 0; i < given->num_fields(); ++i) {
    const FieldPtr& twin = wanted->field(by_name ? places[i] : i);
    ARROW_ASSIGN_OR_RAISE(const TypePtr type, NamedLike(given->field(i)->type(), twin->type()));
    fields.push_back(given->field(i)->WithName(twin->name())->WithType(type));
  }
  if (given->id() == arrow::Type::STRUCT) return arrow::struct_(fields);
  return given->id() == arrow::Type::MAP ? arrow::MapType::Make(fields[0]) : arrow::list(fields[0]);
}

Result<ArrayPtr> ConvertGiven(const ArrayPtr& values, const arrow::Field& column) {
  if (!arrow::is_nested(values->type_id())) return Convert(values, column);
  ARROW_ASSIGN_OR_RAISE(const TypePtr named, At(NamedLike(values->type(), column.type()),
                                                "column `", column.name(), "`"));
  ARROW_ASSIGN_OR_RAISE(const ArrayPtr renamed, ViewAs(values, named));
  return Convert(renamed, column);
}

}  // namespace

Result<std::vector<int>> Placement::Places(const arrow::FieldVector& columns,
                                           const arrow::FieldVector& query) const {
  std::vector<int> given;
  for (int i = 0; i < query.size(); ++i) {
    if (!IsMetaColumn(query[i]->name())) given.push_back(i);
  }
  std::vector<std::string> names = named;
  std::vector<int> places(columns.size(), -1);
  const std::vector<int> by_name = MatchColumns(columns, query);
  bool covered = named.empty() && !only_in_order;
  for (size_t i = 0; i < columns.size() && named.empty(); ++i) {
    if (fixed.contains(columns[i]->name())) continue;
    names.push_back(columns[i]->name());
    places[i] = by_name[i];
    covered &= by_name[i] >= 0;
  }
  if (given.size() != names.size()) {
    return Status::Invalid("the INSERT gives ", given.size(), " values a row for ", names.size(),
                           " columns (", absl::StrJoin(names, ", "), ")");
  }
  if (covered) return places;
  std::ranges::fill(places, -1);
  for (size_t i = 0; i < names.size(); ++i) {
    const int column = FindField(columns, names[i]);
    if (column < 0)
      return Status::Invalid("there is no column `", names[i], "` among ", ListNames(columns));
    if (places[column] >= 0 || fixed.contains(columns[column]->name())) {
      return Status::Invalid("the column `", names[i], "` is named twice");
    }
    places[column] = given[i];
  }
  return places;
}

Result<Target> Target::Open(Workspace& workspace, TableDefinition definition,
                            const OptionList& hints) {
  if (definition.connector != "hudi" || definition.form == TableDefinition::kHive) {
    return Status::Invalid(
        definition.name,
        definition.form == TableDefinition::kView ? " is a view"
        : definition.connector == "hudi"
            ? " is a Hive table, which only reads; to write, create one USING hudi at its location"
            : " is not a Hudi table");
  }
  ARROW_ASSIGN_OR_RAISE(HudiOptions options, HudiOptions::Of(workspace, definition, hints));
  ARROW_ASSIGN_OR_RAISE(auto table, Table::Open(definition.location, options.table));
  return Target{workspace, std::move(definition), std::move(table), std::move(options.statement)};
}

Result<arrow::FieldVector> Target::Columns() const {
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr stored, table->ReadSchema());
  arrow::FieldVector columns;
  const auto add = [&](const std::string& name) {
    const int index = FindField(stored->fields(), name);
    if (index >= 0) columns.push_back(stored->field(index));
  };
  if (definition.form == TableDefinition::kFlink) {
    for (const ColumnDefinition& column : definition.columns) {
      if (column.is_physical()) add(column.name);
    }
    return definition.columns.empty() ? stored->fields() : columns;
  }
  std::ranges::copy_if(stored->fields(), std::back_inserter(columns), [&](const FieldPtr& field) {
    return std::ranges::count(table->partition(), field->name()) == 0;
  });
  std::ranges::for_each(table->partition(), add);
  return columns;
}

Result<CommitResult> Target::Commit(const std::function<Status(Transaction&)>& stage) const {
  const Reservation of_engine(workspace.context(), workspace.engine_bytes);
  return Transaction::Run(*table, stage);
}

Status Target::Remember(const std::map<std::string, std::optional<std::string>>& changed) const {
  ARROW_ASSIGN_OR_RAISE(const LockedTable locked, LockAndRecover(table->store()));
  ARROW_ASSIGN_OR_RAISE(Properties properties, locked.store().ReadProperties());
  for (const auto& [key, value] : changed) {
    const std::string name = absl::StrCat(option::kRememberedPrefix, key);
    properties.erase(name);
    if (value) properties[name] = *value;
  }
  ARROW_RETURN_NOT_OK(TableConfig::Parse(properties, {}));
  return locked.store().ReplaceProperties(std::move(properties));
}

int ColumnFiller::PlaceOf(const std::string& column) const {
  const int index = FindField(columns, column);
  return index < 0 ? -1 : places[index];
}

ColumnFiller ColumnFiller::Only(const std::vector<std::string>& names) const {
  ColumnFiller some{.fixed = fixed};
  for (const std::string& name : names) {
    const int index = FindField(columns, name);
    if (index < 0) continue;
    some.columns.push_back(columns[index]->WithNullable(true));
    some.places.push_back(places[index]);
  }
  return some;
}

Result<BatchPtr> ColumnFiller::Fill(const arrow::RecordBatch& rows) const {
  const int64_t count = rows.num_rows();
  arrow::ArrayVector arrays;
  for (size_t i = 0; i < columns.size(); ++i) {
    ArrayPtr values = places[i] >= 0 ? rows.column(places[i]) : nullptr;
    if (const auto value = fixed.find(columns[i]->name()); value != fixed.end()) {
      ARROW_ASSIGN_OR_RAISE(values, RepeatText(value->second, count));
    }
    // DuckDB gives a bare NULL the type int.
    if (!values || values->null_count() == count)
      values = std::make_shared<arrow::NullArray>(count);
    ARROW_ASSIGN_OR_RAISE(arrays.emplace_back(), ConvertGiven(values, *columns[i]));
  }
  return arrow::RecordBatch::Make(arrow::schema(columns), count, std::move(arrays));
}

Status Target::Stage(Transaction& transaction, Operation operation, const Sql& query,
                     const arrow::FieldVector& columns, const Placement& placement) const {
  Context& context = workspace.context();
  ARROW_ASSIGN_OR_RAISE(const Sql assigned,
                        AsAssigned(workspace, definition, query, columns, placement));
  ARROW_ASSIGN_OR_RAISE(const auto source, workspace.Stream(assigned));
  ARROW_ASSIGN_OR_RAISE(const auto places, placement.Places(columns, source->schema()->fields()));
  const int64_t rate = NumberOr(options, option::kRateLimit, 0);
  if (rate > 0)
    context.Notice(absl::StrCat(option::kRateLimit, " holds ", definition.name, " to ", rate,
                                " rows a second"));
  const SchemaPtr schema = arrow::schema(columns);
  const ColumnFiller filler{columns, places, placement.fixed};
  Pacer pacer(*context.clock, rate);
  int64_t done = 0;
  auto next = [&]() -> Result<BatchPtr> {
    ARROW_ASSIGN_OR_RAISE(BatchPtr rows, source->Next());
    if (!rows) return rows;
    Result<BatchPtr> filled = filler.Fill(*rows);
    if (const auto row = RowOfError(filled.status())) return AtRow(filled.status(), done + *row);
    done += rows->num_rows();
    context.Report("reading rows", done, 0);
    pacer.Count(rows->num_rows());
    if (!pacer.Wait([&] { return context.cancelled.load(); })) return context.CheckCancelled();
    return filled;
  };
  ARROW_ASSIGN_OR_RAISE(const auto converted, arrow::RecordBatchReader::MakeFromIterator(
                                                  arrow::MakeFunctionIterator(next), schema));
  Status status = transaction.Write(operation, *converted);
  if (const auto row = RowOfError(status)) return At(status, "row ", *row + 1);
  return status;
}

Result<std::vector<std::string>> Target::Partitions(const PartitionSpec& spec) const {
  ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(table->store()));
  const std::vector<std::string>& fields = table->partition();
  if (fields.empty()) return Status::Invalid(definition.name, " has no partitions");
  std::map<size_t, std::string> wanted;
  for (const auto& [name, value] : spec) {
    const auto field = std::ranges::find_if(
        fields, [&](const auto& one) { return absl::EqualsIgnoreCase(one, name); });
    if (field == fields.end()) {
      return Status::Invalid("`", name, "` is not a partition column of ", definition.name,
                             ", which has ", absl::StrJoin(fields, ", "));
    }
    if (value) wanted[field - fields.begin()] = *value == kDefaultPartition ? "" : *value;
  }
  ARROW_ASSIGN_OR_RAISE(const auto slices, snapshot->AllSlices());
  std::vector<std::string> paths;
  for (const FileSlice& slice : slices) {
    if (!paths.empty() && paths.back() == slice.partition) continue;
    const auto values = ParsePartitionPath(snapshot->config(), slice.partition);
    if (!values && !wanted.empty()) {
      return Status::Invalid("the folder ", slice.partition,
                             " does not tell its values apart; use DELETE");
    }
    if (std::ranges::all_of(wanted,
                            [&](const auto& one) { return (*values)[one.first] == one.second; })) {
      paths.push_back(slice.partition);
    }
  }
  return paths;
}

}  // namespace cowl
