#include "write/row_preparer.h"

#include <absl/strings/str_join.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "format/meta_columns.h"
#include "read/merge.h"
#include "table/java_text.h"
#include "table/partition_path.h"
#include "write/conversion.h"

namespace cowl {
namespace {

Status CheckNewPartition(const TableConfig& config, const std::string& path) {
  if (config.drops_partition_columns && !ParsePartitionPath(config, path)) {
    return Status::Invalid("the table keeps it only in its folders, and ", path,
                           " does not tell the values apart; leave the slashes out");
  }
  return CheckPartitionPathForJava(path);
}

}  // namespace

int32_t PartitionBuckets::AddPartition(const std::string& path) {
  const auto [entry, added] = partition_ids_.try_emplace(path, partitions_.size());
  if (added) {
    partitions_.push_back(path);
    partition_bucket_ids_.emplace_back();
  }
  return entry->second;
}

int32_t PartitionBuckets::AddPartitionBucket(int32_t partition, int32_t bucket) {
  std::vector<int32_t>& ids = partition_bucket_ids_[partition];
  if (bucket >= ids.size()) ids.resize(bucket + 1, -1);
  if (ids[bucket] < 0) {
    ids[bucket] = size();
    partition_buckets_.push_back({partition, bucket});
  }
  return ids[bucket];
}

Result<RowPreparer> RowPreparer::Make(const KeyGenerator& generator, const SchemaPtr& schema,
                                      int old_columns, const arrow::Schema& input, bool deleting) {
  const TableConfig& config = generator.config();
  RowPreparer self;
  self.generator_ = &generator;
  self.deleting_ = deleting;
  self.flag_source_ = FindField(input.fields(), kIsDeleted);
  const auto lacks = [&](const std::string& name) {
    return FindField(input.fields(), ColumnOfPath(name)) < 0;
  };
  const auto missing = [&](std::string_view role, const std::string& name,
                           std::string_view remedy) {
    return Status::Invalid("the table's ", role, "column `", name, "` is not among the input's (",
                           ListNames(input.fields()), ")", remedy);
  };
  for (const std::string& name : config.key_fields) {
    if (lacks(name)) return missing("key ", name, "");
  }
  if (deleting && config.key_fields.empty()) {
    self.key_source_ = FindField(input.fields(), kRecordKey);
    if (self.key_source_ < 0) return missing("key ", kRecordKey, "; its keys are generated");
  }
  arrow::FieldVector fields = schema->fields();
  if (deleting) {
    self.knows_partitions_ = std::ranges::none_of(config.partition_fields, lacks);
    std::set<int> needed;
    for (const auto* names :
         {&config.key_fields, &config.partition_fields, &config.ordering_fields}) {
      for (const std::string& name : *names) needed.insert(FindField(fields, ColumnOfPath(name)));
    }
    needed.erase(-1);
    fields.clear();
    for (const int index : needed) fields.push_back(schema->field(index)->WithNullable(true));
  }
  self.columns_ = deleting ? arrow::schema(fields) : schema;
  self.sources_ = MatchColumns(fields, input.fields());
  for (size_t i = 0; i < old_columns && !deleting; ++i) {
    const std::string& name = fields[i]->name();
    if (self.sources_[i] >= 0 || name == kIsDeleted) continue;
    if (std::ranges::count(ColumnsOfPaths(config.partition_fields), name) > 0)
      return missing("partition ", name, "");
    if (config.null_for_missing && fields[i]->nullable()) continue;
    return missing(
        "", name, "; add it, or set hoodie.write.set.null.for.missing.columns=true to store nulls");
  }
  return self;
}

Result<PreparedRows> RowPreparer::Prepare(const arrow::RecordBatch& input,
                                          PartitionBuckets& partition_buckets) const {
  const TableConfig& config = generator_->config();
  const int64_t count = input.num_rows();
  PreparedRows rows;
  arrow::ArrayVector columns;
  for (int i = 0; i < columns_->num_fields(); ++i) {
    const arrow::Field& field = *columns_->field(i);
    ArrayPtr values = sources_[i] >= 0 ? input.column(sources_[i]) : nullptr;
    if (!values) {
      const auto filler = field.name() == kIsDeleted ? arrow::MakeScalar(false)
                                                     : arrow::MakeNullScalar(arrow::null());
      ARROW_ASSIGN_OR_RAISE(values, arrow::MakeArrayFromScalar(*filler, count));
    }
    ARROW_ASSIGN_OR_RAISE(columns.emplace_back(), Convert(values, field));
  }
  rows.data = arrow::RecordBatch::Make(columns_, count, std::move(columns));
  if (key_source_ >= 0) {
    const arrow::Field key(kRecordKey, arrow::utf8(), /*nullable=*/false);
    ARROW_ASSIGN_OR_RAISE(rows.keys, Convert(input.column(key_source_), key));
  } else if (!config.key_fields.empty()) {
    ARROW_ASSIGN_OR_RAISE(rows.keys, generator_->RecordKeys(*rows.data));
  }
  ARROW_RETURN_NOT_OK(SetFlags(input, rows));

  RowPartitions partitions{{""}, std::vector<int32_t>(count)};
  if (knows_partitions_) {
    ARROW_ASSIGN_OR_RAISE(partitions, generator_->Partitions(*rows.data));
  }
  std::vector<int32_t> ids;
  ids.reserve(partitions.paths.size());
  for (const std::string& path : partitions.paths) {
    if (const Status status = deleting_ ? Status::OK() : CheckNewPartition(config, path);
        !status.ok()) {
      const auto first = std::ranges::find(partitions.of_row, std::ssize(ids));
      return AtRow(
          At(status, "the partition column `", absl::StrJoin(config.partition_fields, "`, `"), "`"),
          first - partitions.of_row.begin());
    }
    ids.push_back(partition_buckets.AddPartition(path));
  }
  rows.partition_buckets.resize(count);
  const bool has_buckets = config.index == IndexType::kBucket;
  for (int64_t row = 0; row < count; ++row) {
    const int32_t bucket = has_buckets ? generator_->Bucket(AsStrings(rows.keys).GetView(row)) : 0;
    rows.partition_buckets[row] =
        partition_buckets.AddPartitionBucket(ids[partitions.of_row[row]], bucket);
  }
  return rows;
}

Status RowPreparer::SetFlags(const arrow::RecordBatch& input, PreparedRows& rows) const {
  rows.flags.assign(input.num_rows(), deleting_ ? kDeletes : 0);
  if (flag_source_ >= 0 && !deleting_) {
    ARROW_ASSIGN_OR_RAISE(
        const ArrayPtr flags,
        Convert(input.column(flag_source_), arrow::Field(kIsDeleted, arrow::boolean())));
    for (int64_t row = 0; row < flags->length(); ++row) {
      if (static_cast<const arrow::BooleanArray&>(*flags)[row] == true) rows.flags[row] = kDeletes;
    }
  }
  const TableConfig& config = generator_->config();
  if (const int marked = FindField(columns_->fields(), config.merge.delete_field); marked >= 0) {
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr texts, ToJavaText(rows.data->column(marked)));
    for (int64_t row = 0; row < texts->length(); ++row) {
      if (AsStrings(texts)[row] == config.merge.delete_marker) rows.flags[row] = kDeletes;
    }
  }
  for (const std::string& name : config.ordering_fields) {
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr values, ValuesAt(*rows.data, name));
    if (!values) continue;
    rows.ordering.push_back(values);
    for (int64_t row = 0; values->null_count() > 0 && row < values->length(); ++row) {
      if (values->IsValid(row)) continue;
      if ((rows.flags[row] & kDeletes) != 0) {
        rows.flags[row] |= kUnordered;
      } else if (!config.merge.ordering.empty()) {
        // Java's readers and compactions fail on such a row.
        return AtRow(Status::Invalid("the ordering column `", name, "` is null, so the row cannot ",
                                     "be ranked against others of its key; give it a value"),
                     row);
      }
    }
  }
  return Status::OK();
}

}  // namespace cowl
