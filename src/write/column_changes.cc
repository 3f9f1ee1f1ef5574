#include "write/column_changes.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <arrow/api.h>
#include <arrow/util/key_value_metadata.h>

#include "base/columns.h"
#include "format/avro_limits.h"
#include "read/conform.h"
#include "read/slice_reader.h"
#include "table/schema_versions.h"
#include "table/snapshot.h"
#include "write/conversion.h"
#include "write/operations.h"
#include "write/table_types.h"
#include "write/writability.h"

namespace cowl {
namespace {

bool IsPromotion(const arrow::DataType& from, const arrow::DataType& to) {
  using arrow::Type;
  static const std::multimap<Type::type, Type::type> allowed = {
      {Type::INT32, Type::INT64},       {Type::INT32, Type::FLOAT},
      {Type::INT32, Type::DOUBLE},      {Type::INT64, Type::FLOAT},
      {Type::INT64, Type::DOUBLE},      {Type::FLOAT, Type::DOUBLE},
      {Type::DATE32, Type::STRING},     {Type::BINARY, Type::STRING},
      {Type::STRING, Type::DATE32},     {Type::STRING, Type::BINARY},
      {Type::STRING, Type::DECIMAL128}, {Type::DECIMAL128, Type::STRING}};
  if (from.id() == Type::DECIMAL128 && to.id() == from.id()) {
    const auto& narrow = static_cast<const arrow::DecimalType&>(from);
    const auto& wide = static_cast<const arrow::DecimalType&>(to);
    return wide.scale() >= narrow.scale() &&
           wide.precision() - wide.scale() >= narrow.precision() - narrow.scale();
  }
  if (arrow::is_numeric(from.id()) && (to.id() == Type::STRING || to.id() == Type::DECIMAL128))
    return true;
  const auto [first, last] = allowed.equal_range(from.id());
  return std::any_of(first, last, [&](const auto& pair) { return pair.second == to.id(); });
}

FieldPtr SameColumnIn(const arrow::FieldVector& fields, const arrow::Field& column) {
  const auto found = std::ranges::find_if(fields, [&](const FieldPtr& one) {
    return one->HasMetadata() && one->metadata()->Equals(*column.metadata());
  });
  return found == fields.end() ? nullptr : *found;
}

arrow::FieldVector PartsOf(const arrow::DataType& type) {
  return type.id() == arrow::Type::MAP ? type.field(0)->type()->fields() : type.fields();
}

// What has become of a stored column, and of all within it.
class ColumnComparer {
 public:
  // Returns the old field with its new types.
  Result<FieldPtr> Compare(const FieldPtr& old, const FieldPtr& now, const std::string& path) {
    needs_ids |= !now || now->name() != old->name();
    if (!now) return old;
    const arrow::DataType& type = *old->type();
    if (old->nullable() && !now->nullable())
      return Status::Invalid("`", path,
                             "` cannot become NOT NULL, as stored rows may have no value");
    if (type.id() != now->type()->id() || !arrow::is_nested(type.id())) {
      if (type.Equals(now->type())) return old;
      needs_ids = true;
      if (IsPromotion(type, *now->type())) return old->WithType(now->type());
      return Status::Invalid("`", path, "` cannot change from ", type.ToString(), " to ",
                             now->type()->ToString(), ", which is none of Hudi's promotions");
    }
    arrow::FieldVector parts = PartsOf(type);
    for (FieldPtr& part : parts) {
      ARROW_ASSIGN_OR_RAISE(part, Compare(part, SameColumnIn(PartsOf(*now->type()), *part),
                                          path + "." + part->name()));
    }
    if (type.id() == arrow::Type::MAP)
      return old->WithType(std::make_shared<arrow::MapType>(parts[0], parts[1]));
    return old->WithType(type.id() == arrow::Type::LIST ? arrow::list(parts[0])
                                                        : arrow::struct_(parts));
  }

  bool needs_ids = false;
};

// Each value must read as the new type, and give the old value back. So must not only those that
// a query shows, but also those that later rows hide.
Status CheckValuesSurvive(const std::shared_ptr<const Snapshot>& snapshot, const FieldPtr& old,
                          const FieldPtr& retyped) {
  const auto check = [&](const SliceBatch& batch) -> Status {
    const ArrayPtr values = batch.rows->column(0);
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr changed,
                          Conform(values, retyped->type(), retyped->type()));
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr back, Conform(changed, old->type(), old->type()));
    if (back->Equals(values, arrow::EqualOptions().nans_equal(true))) return Status::OK();
    return Status::Invalid("a value would not stay as it is");
  };
  ARROW_ASSIGN_OR_RAISE(const auto slices, snapshot->AllSlices());
  for (const FileSlice& slice : slices) {
    Status status = VisitSlice(snapshot, slice, {arrow::schema({old})}, check);
    if (status.ok())
      status = VisitSlice(snapshot, slice, {arrow::schema({retyped})},
                          [](const SliceBatch&) { return Status::OK(); });
    if (!status.IsInvalid()) ARROW_RETURN_NOT_OK(status);
    if (status.ok()) continue;
    return Status::Invalid("`", old->name(), "` cannot become ", retyped->type()->ToString(), ": ",
                           status.message(), "; choose a wider type, or mend the rows and compact");
  }
  return Status::OK();
}

bool NamesOrOrdersRows(const TableConfig& config, const std::string& column) {
  const auto is_it = [&](const std::string& name) {
    return absl::EqualsIgnoreCase(ColumnOfPath(name), column);
  };
  return std::ranges::any_of(config.key_fields, is_it) ||
         std::ranges::any_of(config.partition_fields, is_it) ||
         std::ranges::any_of(config.ordering_fields, is_it) || is_it(config.merge.delete_field);
}

}  // namespace

Status CommitColumnChanges(const std::shared_ptr<const Snapshot>& snapshot,
                           const ChangeColumns& change) {
  ARROW_RETURN_NOT_OK(CheckWritable(*snapshot));
  const TableConfig& config = snapshot->config();
  const TableSchema& schema = snapshot->schema();
  ARROW_ASSIGN_OR_RAISE(const Json last, schema.history
                                             ? schema.history->current()
                                             : SchemaWithIds(schema.data->fields(), {}, "0"));
  const arrow::FieldVector before = WithColumnIds(schema.data->fields(), last);
  arrow::FieldVector after = before;
  ARROW_RETURN_NOT_OK(change(after));
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr valid,
                        ToTableSchema(arrow::Schema(after), /*all_nullable=*/false));
  if (after.empty() || valid->num_fields() != after.size())
    return Status::Invalid("a table needs a column, and none with a meta column's name");
  ColumnComparer all;
  for (const FieldPtr& old : before) {
    ColumnComparer one;
    ARROW_ASSIGN_OR_RAISE(const FieldPtr retyped,
                          one.Compare(old, SameColumnIn(after, *old), old->name()));
    if (one.needs_ids && NamesOrOrdersRows(config, old->name())) {
      return Status::Invalid("`", old->name(), "` keys, partitions or orders the table, so it ",
                             "cannot be renamed, dropped or retyped; copy the rows to a new table");
    }
    if (!retyped->type()->Equals(old->type()))
      ARROW_RETURN_NOT_OK(CheckValuesSurvive(snapshot, old, retyped));
    all.needs_ids |= one.needs_ids;
  }
  if (!all.needs_ids && arrow::Schema(after).Equals(*schema.data)) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const AvroTypePtr record, ParseAvroSchema(schema.avro));
  if (all.needs_ids && (HasLimitedValues(*record) || config.drops_partition_columns)) {
    return Status::NotImplemented(
        "a table with Avro enums, fixed bytes or dropped partition columns ",
        "can only gain columns; copy the rows to a new table");
  }
  ARROW_ASSIGN_OR_RAISE(const std::string avro,
                        ArrowToAvro(arrow::Schema(after), config.name, schema.avro));
  ARROW_ASSIGN_OR_RAISE(const auto commit,
                        PendingCommit::Start(snapshot, ActionOf(config, /*replaces=*/false)));
  CommitMetadata metadata{.operation = "ALTER_SCHEMA", .extra = {{"schema", avro}}};
  if (all.needs_ids || schema.history) {
    ARROW_ASSIGN_OR_RAISE(const Json next, SchemaWithIds(after, last, commit->time()));
    metadata.extra["latest_schema"] = ToText(next);
  }
  Footprint footprint;
  footprint.changes_schema_or_positions = true;
  footprint.redefines_columns = all.needs_ids;
  ARROW_RETURN_NOT_OK(commit->Complete(std::move(metadata), footprint));
  if (all.needs_ids && !schema.history) {
    snapshot->store().context().Notice(
        absl::StrCat(snapshot->store().path(),
                     " now has a schema history; other engines must read and write it ",
                     "with hoodie.schema.on.read.enable=true"));
  }
  return Status::OK();
}

}  // namespace cowl
