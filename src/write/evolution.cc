#include "write/evolution.h"

#include <absl/strings/match.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "format/avro_schema.h"
#include "format/meta_columns.h"
#include "read/slice_reader.h"
#include "write/conversion.h"
#include "write/table_types.h"

namespace cowl {
namespace {

using arrow::Type;

class Evolver {
 public:
  /// A long became a double, which not every long survives.
  bool may_round = false;

  TypePtr Evolve(const TypePtr& stored, const TypePtr& mapped) {
    const Type::type from = stored->id();
    const Type::type to = mapped->id();
    if (from == Type::INT32 && to == Type::INT64) return mapped;
    if (arrow::is_floating(to) && from != to &&
        (from == Type::INT32 || from == Type::INT64 || from == Type::FLOAT)) {
      may_round |= from == Type::INT64;
      return arrow::float64();
    }
    if (from != to || !arrow::is_nested(from)) return stored;
    if (from == Type::STRUCT) return arrow::struct_(Evolve(stored->fields(), mapped->fields()));
    const auto item = [&](const TypePtr& type) {
      return from == Type::LIST ? type->field(0) : type->field(0)->type()->field(1);
    };
    const FieldPtr evolved =
        item(stored)->WithType(Evolve(item(stored)->type(), item(mapped)->type()));
    return from == Type::LIST ? arrow::list(evolved) : arrow::map(arrow::utf8(), evolved);
  }

  arrow::FieldVector Evolve(arrow::FieldVector stored, const arrow::FieldVector& mapped) {
    const std::vector<int> places = MatchColumns(mapped, stored);
    for (size_t i = 0; i < mapped.size(); ++i) {
      if (places[i] < 0) {
        stored.push_back(mapped[i]);
      } else {
        FieldPtr& field = stored[places[i]];
        field = field->WithType(Evolve(field->type(), mapped[i]->type()));
      }
    }
    return stored;
  }
};

Status CheckStoredValuesFit(const std::shared_ptr<const Snapshot>& snapshot, const FieldPtr& stored,
                            const FieldPtr& widened) {
  ARROW_ASSIGN_OR_RAISE(const auto slices, snapshot->AllSlices());
  for (const FileSlice& slice : slices) {
    ARROW_ASSIGN_OR_RAISE(auto reader,
                          SliceReader::Open(snapshot, slice, {arrow::schema({stored})}));
    while (true) {
      ARROW_ASSIGN_OR_RAISE(const SliceBatch batch, reader->Next());
      if (!batch.rows) break;
      if (Convert(batch.rows->column(0), *widened).ok()) continue;
      return Status::Invalid("column `", stored->name(), "` cannot change from long to double, as ",
                             "it holds numbers that a double would round; cast the input instead");
    }
  }
  return Status::OK();
}

}  // namespace

arrow::FieldVector WidenColumns(arrow::FieldVector columns, const arrow::FieldVector& others) {
  return Evolver().Evolve(std::move(columns), others);
}

Result<TableSchema> EvolveSchema(const std::shared_ptr<const Snapshot>& snapshot,
                                 const TableSchema& current, const arrow::Schema& input) {
  const TableConfig& config = snapshot->config();
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr mapped, ToTableSchema(input, /*all_nullable=*/true));
  const auto among = [](const std::vector<std::string>& names, const std::string& name) {
    return std::ranges::any_of(
        names, [&](const auto& n) { return absl::EqualsIgnoreCase(ColumnOfPath(n), name); });
  };
  arrow::FieldVector fields = current.data->fields();
  const std::vector<int> places = MatchColumns(mapped->fields(), fields);
  for (int i = 0; i < mapped->num_fields(); ++i) {
    const FieldPtr& column = mapped->field(i);
    if (places[i] < 0) {
      if (!absl::EqualsIgnoreCase(column->name(), kIsDeleted)) fields.push_back(column);
      continue;
    }
    Evolver evolver;
    const FieldPtr stored = fields[places[i]];
    const FieldPtr widened = stored->WithType(evolver.Evolve(stored->type(), column->type()));
    // A wider type would spell keys and folders differently, and deletes keep their value's class.
    const bool names_rows =
        among(config.key_fields, stored->name()) || among(config.partition_fields, stored->name());
    if (among(config.ordering_fields, stored->name()) ||
        (names_rows && widened->type()->id() != Type::INT64)) {
      continue;
    }
    if (evolver.may_round) ARROW_RETURN_NOT_OK(CheckStoredValuesFit(snapshot, stored, widened));
    fields[places[i]] = widened;
  }
  const arrow::Schema evolved(fields);
  if (evolved.Equals(*current.data) && !current.avro.empty()) return current;
  ARROW_ASSIGN_OR_RAISE(const std::string avro, ArrowToAvro(evolved, config.name, current.avro));
  return TableSchema::FromAvro(avro);
}

Result<TableSchema> ReplaceSchema(const Snapshot& snapshot, const arrow::Schema& columns) {
  const TableConfig& config = snapshot.config();
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr mapped, ToTableSchema(columns, /*all_nullable=*/true));
  for (const auto* names :
       {&config.key_fields, &config.partition_fields, &config.ordering_fields}) {
    for (const std::string& name : *names) {
      if (mapped->GetFieldIndex(ColumnOfPath(name)) < 0)
        return Status::Invalid(snapshot.store().path(), " cannot do without `", name,
                               "`, by which it is keyed, partitioned or ordered; use a new table");
    }
  }
  ARROW_ASSIGN_OR_RAISE(const std::string avro, ArrowToAvro(*mapped, config.name, ""));
  return TableSchema::FromAvro(avro);
}

}  // namespace cowl
