#include "write/writability.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include "format/avro_encoder.h"
#include "format/meta_columns.h"
#include "metadata/building.h"
#include "read/slice_reader.h"

namespace cowl {
namespace {

// Empty if there is none.
Result<std::string> FindObstacle(const Snapshot& snapshot, bool upgrading) {
  const TableConfig& config = snapshot.config();
  const TableStore& store = snapshot.store();
  const bool upgradable = config.version >= 3 && config.version <= 5;
  if (config.version != 6 && config.version < 8 && !(upgradable && upgrading)) {
    return absl::StrCat("it is of table version ", config.version, ", and Cowl writes 6, 8 and 9",
                        upgradable ? "; run `cowl table upgrade` on it" : "");
  }
  ARROW_ASSIGN_OR_RAISE(const auto hashing,
                        store.storage().List(store.PathOf(".hoodie/.bucket_index")));
  if (!hashing.empty()) return "it uses the consistent-hashing bucket index";
  for (const char* key : {"hoodie.datasource.write.slash.separated.date.partitioning",
                          "hoodie.partition.metafile.use.base.format"}) {
    if (config.IsSet(key)) return std::string("it has ") + key + "=true";
  }
  if (!config.has_meta_values) return "it has hoodie.populate.meta.fields=false";
  if (const TableSchema& schema = snapshot.schema(); schema.history) {
    const auto plain = TableSchema::FromAvro(schema.avro);
    if (!plain.ok() || !plain->data->Equals(*schema.data) || config.drops_partition_columns)
      return "its schema-on-read columns are not those of its last commit; write to it once in "
             "Spark";
  }
  if (!config.merge.custom.empty()) return "it is merged by Java code, " + config.merge.custom;
  if (config.merge.binlog_ordering) return "it is ordered by Debezium's binlog positions";
  const std::string& generator = config.key_generator;
  if (absl::StrContains(generator, '.') || generator == "USER_PROVIDED") {
    return "its keys are made by Java code, " + generator;
  }
  if (std::string obstacle = config.ObstacleToDropping(); !obstacle.empty()) return obstacle;
  if (config.index == IndexType::kBucket && (config.buckets == 0 || config.key_fields.empty())) {
    return std::string("the bucket index needs a key and ") + option::kBuckets;
  }
  return FindMetadataObstacle(snapshot);
}

// Keys and folders of text and integers leave no choice, unless a lone key is a complex one.
bool LeavesNoChoice(const Snapshot& snapshot) {
  const TableConfig& config = snapshot.config();
  const arrow::FieldVector& fields = snapshot.schema().data->fields();
  const auto is_plain = [&](const std::string& name) {
    const FieldPtr field = FindPath(fields, name);
    return field &&
           (field->type()->id() == arrow::Type::STRING || arrow::is_integer(field->type()->id()));
  };
  const std::string& generator = config.key_generator;
  const bool recorded = generator == "SIMPLE" || generator == "NON_PARTITION" ||
                        (generator == "COMPLEX" && config.key_fields.size() > 1);
  return recorded && std::ranges::all_of(config.key_fields, is_plain) &&
         std::ranges::all_of(config.partition_fields, is_plain) &&
         (config.index != IndexType::kBucket || config.index_is_stored);
}

// Describes the first stored row that the generator would put elsewhere; empty if there is none.
Result<std::string> FindMismatch(const KeyGenerator& generator, const FileSlice& slice,
                                 const arrow::RecordBatch& rows) {
  const TableConfig& config = generator.config();
  const ArrayPtr stored_keys = rows.GetColumnByName(kRecordKey);
  ARROW_ASSIGN_OR_RAISE(const ArrayPtr keys,
                        config.key_fields.empty() ? stored_keys : generator.RecordKeys(rows));
  ARROW_ASSIGN_OR_RAISE(const RowPartitions partitions, generator.Partitions(rows));
  for (int64_t row = 0; row < rows.num_rows(); ++row) {
    const std::string stored = AsStrings(stored_keys).GetString(row);
    if (const std::string key = AsStrings(keys).GetString(row); key != stored) {
      return absl::StrCat("the stored key ", stored, " would now be ", key);
    }
    if (const std::string& path = partitions.paths[partitions.of_row[row]];
        path != slice.partition) {
      return absl::StrCat("the key ", stored, ", stored in ", slice.partition, ", would now go in ",
                          path);
    }
    if (config.index == IndexType::kBucket &&
        generator.Bucket(stored) != BucketOfFileId(slice.file_id)) {
      return "the key " + stored + " is not in the bucket that " + option::kBuckets + "=" +
             std::to_string(config.buckets) + " gives it";
    }
  }
  return "";
}

Status Refuse(const Snapshot& snapshot, const std::string& cause) {
  return Status::NotImplemented("Cowl cannot write to ", snapshot.store().path(), ": ", cause);
}

}  // namespace

Status CheckWritable(const Snapshot& snapshot, bool upgrading) {
  ARROW_ASSIGN_OR_RAISE(const std::string obstacle, FindObstacle(snapshot, upgrading));
  if (!obstacle.empty()) return Refuse(snapshot, obstacle);
  if (snapshot.schema().avro.empty()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const AvroTypePtr record, ParseAvroSchema(snapshot.schema().avro));
  return At(CheckWritable(*record), snapshot.store().path());
}

Result<KeyGenerator> ChooseKeyGenerator(const std::shared_ptr<const Snapshot>& snapshot) {
  constexpr int kSampledSlices = 4;
  constexpr int64_t kSampledRows = 64;
  TableConfig config = snapshot->config();
  ARROW_ASSIGN_OR_RAISE(KeyGenerator generator, KeyGenerator::Make(config));
  if (LeavesNoChoice(*snapshot) || snapshot->HasEarlierKeys()) return generator;

  const SchemaPtr& full = snapshot->schema().full;
  std::set<int> indices = {full->GetFieldIndex(kRecordKey)};
  for (const auto* names : {&config.key_fields, &config.partition_fields}) {
    for (const std::string& name : *names)
      indices.insert(FindField(full->fields(), ColumnOfPath(name)));
  }
  indices.erase(-1);
  arrow::FieldVector fields;
  for (const int index : indices) fields.push_back(full->field(index));
  ARROW_ASSIGN_OR_RAISE(const auto partitions, snapshot->Partitions());
  int sampled = 0;
  for (const std::string& partition : partitions) {
    ARROW_ASSIGN_OR_RAISE(auto slices, snapshot->Slices(partition, /*names_damaged=*/true));
    for (FileSlice& slice : slices) {
      if (slice.base) slice.logs.clear();
      ARROW_ASSIGN_OR_RAISE(auto reader,
                            SliceReader::Open(snapshot, slice, {arrow::schema(fields)}));
      ARROW_ASSIGN_OR_RAISE(const SliceBatch batch, reader->Next());
      if (!batch.rows) continue;
      const BatchPtr rows = batch.rows->Slice(0, kSampledRows);
      Result<std::string> mismatch = FindMismatch(generator, slice, *rows);
      if (sampled == 0 && mismatch != std::string() && config.key_fields.size() == 1) {
        config.named_keys = !config.named_keys;
        ARROW_ASSIGN_OR_RAISE(KeyGenerator other, KeyGenerator::Make(config));
        if (FindMismatch(other, slice, *rows) == std::string()) {
          generator = std::move(other);
          mismatch = std::string();
        }
      }
      if (mismatch != std::string()) {
        return Refuse(*snapshot, mismatch.ValueOr(mismatch.status().message()) +
                                     "; give the key and index options that it was written with");
      }
      if (++sampled == kSampledSlices) return generator;
    }
  }
  return generator;
}

}  // namespace cowl
