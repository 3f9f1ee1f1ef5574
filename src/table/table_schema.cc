#include "table/table_schema.h"

#include <ranges>

#include <arrow/type.h>

#include "base/columns.h"
#include "format/avro_schema.h"
#include "format/meta_columns.h"
#include "format/parquet_file.h"

namespace cowl {
namespace {

void SetColumns(arrow::FieldVector fields, TableSchema& schema) {
  std::erase_if(fields, [](const FieldPtr& field) { return IsMetaColumn(field->name()); });
  schema.data = arrow::schema(fields);
  for (const char* name : kMetaColumns | std::views::reverse) {
    fields.insert(fields.begin(), arrow::field(name, arrow::utf8()));
  }
  schema.full = arrow::schema(fields);
}

// Services repeat the schema of their planning time, which a write may since have changed.
std::string LatestExtra(std::span<const TimelineEntry> commits, std::string_view key) {
  std::string of_service;
  for (const TimelineEntry& commit : commits | std::views::reverse) {
    std::string value = GetOr(commit.metadata->extra, key);
    if (!value.starts_with('{')) continue;
    if (!commit.metadata->is_service()) return value;
    if (of_service.empty()) of_service = std::move(value);
  }
  return of_service;
}

Result<TableSchema> FromDataFile(const TableStore& store, std::span<const TimelineEntry> commits) {
  TableSchema schema;
  SetColumns({}, schema);
  for (const TimelineEntry& commit : commits | std::views::reverse) {
    for (const WriteStat& stat : commit.metadata->stats) {
      if (!stat.file_name.ends_with(".parquet")) continue;
      const std::string path = store.PathOf(JoinPath(stat.partition, stat.file_name));
      ARROW_ASSIGN_OR_RAISE(auto input, store.storage().Open(path));
      ARROW_ASSIGN_OR_RAISE(auto file, ParquetFile::Open(std::move(input), path));
      if (const auto avro = file->Footer("parquet.avro.schema")) {
        return At(TableSchema::FromAvro(*avro), path);
      }
      SetColumns(file->schema()->fields(), schema);
      return schema;
    }
  }
  return schema;
}

// Such a table's commits leave the columns out, and its creation schema may give their types.
void AddDroppedPartitionColumns(const TableConfig& config, TableSchema& schema) {
  const auto created = TableSchema::FromAvro(config.Get(option::kCreateSchema));
  arrow::FieldVector fields = schema.data->fields();
  for (const std::string& name : config.partition_fields) {
    if (FindField(fields, name) >= 0) continue;
    const FieldPtr known = created.ok() ? created->data->GetFieldByName(name) : nullptr;
    fields.push_back(arrow::field(name, known ? known->type() : arrow::utf8()));
  }
  SetColumns(fields, schema);
}

}  // namespace

Result<TableSchema> TableSchema::FromAvro(std::string_view avro) {
  ARROW_ASSIGN_OR_RAISE(const AvroTypePtr record, ParseAvroSchema(avro));
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr columns, AvroToArrow(*record));
  TableSchema schema;
  SetColumns(columns->fields(), schema);
  schema.avro = avro;
  if (schema.data->num_fields() < columns->num_fields()) {
    ARROW_ASSIGN_OR_RAISE(schema.avro, ArrowToAvro(*schema.data, "table", avro));
  }
  return schema;
}

Result<TableSchema> TableSchema::AsStored(const TableConfig& config) const {
  if (!config.drops_partition_columns) return *this;
  arrow::FieldVector fields = data->fields();
  for (const std::string& name : config.partition_fields) {
    if (const int index = FindField(fields, name); index >= 0) fields.erase(fields.begin() + index);
  }
  ARROW_ASSIGN_OR_RAISE(const std::string stored,
                        ArrowToAvro(arrow::Schema(fields), config.name, avro));
  return FromAvro(stored);
}

Result<TableSchema> ResolveSchema(const TableStore& store, const TableConfig& config,
                                  std::span<const TimelineEntry> commits) {
  std::string avro = LatestExtra(commits, "schema");
  if (avro.empty()) avro = config.Get(option::kCreateSchema);
  ARROW_ASSIGN_OR_RAISE(TableSchema schema,
                        avro.empty() ? FromDataFile(store, commits)
                                     : At(TableSchema::FromAvro(avro), store.path(), "'s schema"));
  if (const std::string by_id = LatestExtra(commits, "latest_schema"); !by_id.empty()) {
    ARROW_ASSIGN_OR_RAISE(schema.history, At(SchemaHistory::Load(store, by_id), store.path()));
    SetColumns(schema.history->schema()->fields(), schema);
  }
  if (config.drops_partition_columns) AddDroppedPartitionColumns(config, schema);
  return schema;
}

}  // namespace cowl
