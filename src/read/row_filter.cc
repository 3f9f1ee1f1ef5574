#include "read/row_filter.h"

#include <cmath>
#include <ranges>

#include <absl/strings/match.h>
#include <arrow/api.h>
#include <arrow/compute/api.h>

#include "base/gather.h"
#include "format/meta_columns.h"
#include "read/conform.h"
#include "table/key_generator.h"

namespace cowl {
namespace {

// The types that every engine prints alike in keys and folder names.
bool HasOneSpelling(const arrow::DataType& type) {
  return type.id() == arrow::Type::STRING || arrow::is_integer(type.id());
}

bool HasKnownGenerator(const TableConfig& config) {
  const std::string& name = config.key_generator;
  return name == "SIMPLE" || name == "COMPLEX" || name == "NON_PARTITION" || name == "TIMESTAMP" ||
         name == "CUSTOM";
}

// The index of the first value that is not less than the row's.
int64_t LowerBound(const Comparable& values, const Comparable& rows, int64_t row) {
  const auto indices = std::views::iota(int64_t{0}, values.array()->length());
  return std::ranges::partition_point(indices,
                                      [&](int64_t i) { return values.Compare(i, rows, row) < 0; }) -
         indices.begin();
}

Result<ArrayPtr> BindValues(const Filter& filter, const TypePtr& type) {
  if (filter.op == Filter::kIsNull || filter.op == Filter::kIsNotNull) {
    return arrow::MakeEmptyArray(type);
  }
  if (!filter.values || (filter.op != Filter::kIn && filter.values->length() != 1)) {
    return Status::Invalid("a comparison takes exactly one value");
  }
  ARROW_ASSIGN_OR_RAISE(ArrayPtr values, arrow::compute::Cast(*filter.values, type));
  ARROW_ASSIGN_OR_RAISE(values, arrow::compute::DropNull(*values));
  ARROW_ASSIGN_OR_RAISE(const ArrayPtr order, arrow::compute::SortIndices(*values));
  return arrow::compute::Take(*values, *order);
}

}  // namespace

bool RowFilter::Condition::Matches(const Comparable& rows, int64_t row) const {
  if (rows.array()->IsNull(row)) return op == Filter::kIsNull;
  if (values.array()->length() == 0) return op == Filter::kIsNotNull;
  if (op == Filter::kIn) {
    const int64_t at = LowerBound(values, rows, row);
    return at < values.array()->length() && values.Compare(at, rows, row) == 0;
  }
  const int order = rows.Compare(row, values, 0);
  if (order == 0) return op == Filter::kLessEqual || op == Filter::kGreaterEqual;
  return (order < 0) == (op == Filter::kLess || op == Filter::kLessEqual);
}

bool RowFilter::Condition::MayMatch(const ColumnStatistics& statistics, int64_t rows) const {
  if (op == Filter::kIsNull) return statistics.nulls != 0;
  if (statistics.nulls == rows) return false;
  const ArrayPtr& ends = statistics.bounds;
  if (op == Filter::kIsNotNull || !ends || !ends->type()->Equals(column->type())) return true;
  const Comparable bounds(ends);
  if (op == Filter::kLess || op == Filter::kLessEqual) return Matches(bounds, 0);
  // Statistics leave NaN out, and it is greater than everything.
  if (arrow::is_floating(column->type()->id())) return true;
  if (op != Filter::kIn) return Matches(bounds, 1);
  const int64_t at = LowerBound(values, bounds, 0);
  return at < values.array()->length() && values.Compare(at, bounds, 1) <= 0;
}

Result<std::shared_ptr<const RowFilter>> RowFilter::Make(const Snapshot& snapshot,
                                                         const arrow::Schema& schema,
                                                         const std::vector<Filter>& filters) {
  const TableConfig& config = snapshot.config();
  auto self = std::make_shared<RowFilter>();
  for (const Filter& filter : filters) {
    const int index = FindField(schema.fields(), filter.column);
    if (index < 0 || !Comparable::Supports(*schema.field(index)->type())) {
      return Status::Invalid("a filter names `", filter.column,
                             "`, which is not a column of a simple type");
    }
    const FieldPtr& column = schema.field(index);
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr values, At(BindValues(filter, column->type()),
                                                    "the filter on `", filter.column, "`"));
    const bool is_key_field = std::ranges::any_of(config.key_fields, [&](const auto& field) {
      return absl::EqualsIgnoreCase(field, column->name());
    });
    const bool on_key = column->name() == kRecordKey ||
                        (is_key_field && !snapshot.HasEarlierKeys() && HasKnownGenerator(config) &&
                         HasOneSpelling(*column->type()));
    self->conditions_.push_back({column, filter.op, Comparable(values), on_key});
  }
  if (config.has_meta_values) ARROW_RETURN_NOT_OK(self->DeriveKeys(config));
  return self;
}

std::shared_ptr<const RowFilter> RowFilter::ForKeys(std::vector<std::string_view> keys) {
  auto self = std::make_shared<RowFilter>();
  self->keys_ = std::move(keys);
  return self;
}

Status RowFilter::DeriveKeys(const TableConfig& config) {
  const auto values_of = [&](std::string_view name) -> ArrayPtr {
    for (const Condition& condition : conditions_) {
      if (condition.on_key && condition.op == Filter::kIn &&
          absl::EqualsIgnoreCase(condition.column->name(), name)) {
        return condition.values.array();
      }
    }
    return nullptr;
  };
  TableConfig keyed = config;
  keyed.time_partitions.clear();
  if (const ArrayPtr direct = values_of(kRecordKey)) {
    key_storage_ = {direct};
  } else {
    arrow::FieldVector fields;
    arrow::ArrayVector columns;
    for (const std::string& name : config.key_fields) {
      const ArrayPtr values = values_of(name);
      if (!values || (config.key_fields.size() > 1 && values->length() != 1)) return Status::OK();
      fields.push_back(arrow::field(name, values->type()));
      columns.push_back(values);
    }
    if (columns.empty()) return Status::OK();
    const BatchPtr rows =
        arrow::RecordBatch::Make(arrow::schema(fields), columns[0]->length(), columns);
    // A table with one key field does not record whether its keys carry the field's name.
    for (const bool named : {true, false}) {
      if (named ? columns.size() == 1 && config.key_generator == "SIMPLE" : columns.size() > 1)
        continue;
      keyed.named_keys = named;
      ARROW_ASSIGN_OR_RAISE(const KeyGenerator generator, KeyGenerator::Make(keyed));
      const auto keys = generator.RecordKeys(*rows);
      if (!keys.ok()) return Status::OK();
      key_storage_.push_back(*keys);
    }
  }
  keys_.emplace();
  for (const ArrayPtr& keys : key_storage_) {
    for (const auto key : AsStrings(keys)) keys_->push_back(*key);
  }
  // Releases disagree on the bucket of a key that holds a separator.
  const auto is_plain = [&](std::string_view key) {
    const size_t parts = config.key_fields.size();
    return std::ranges::count(key, ',') == parts - 1 && std::ranges::count(key, ':') <= parts;
  };
  if (config.index == IndexType::kBucket && config.index_is_stored && config.buckets > 0 &&
      std::ranges::all_of(*keys_, is_plain)) {
    ARROW_ASSIGN_OR_RAISE(const KeyGenerator generator, KeyGenerator::Make(keyed));
    buckets_.emplace();
    for (const std::string_view key : *keys_) buckets_->insert(generator.Bucket(key));
  }
  return Status::OK();
}

bool RowFilter::MayMatchPartition(const TableConfig& config, const std::string& partition) const {
  const bool plain_folders =
      HasKnownGenerator(config) && std::ranges::count(config.time_partitions, true) == 0 &&
      !config.IsSet("hoodie.datasource.write.slash.separated.date.partitioning") &&
      (config.key_generator != "CUSTOM" || absl::StrContains(config.Get(option::kPartition), ':'));
  return std::ranges::all_of(conditions_, [&](const Condition& condition) {
    const arrow::Field& column = *condition.column;
    ArrayPtr value;
    if (column.name() == kPartitionPath && config.has_meta_values) {
      value = RepeatText(partition, 1).ValueOr(nullptr);
    } else if (plain_folders &&
               (HasOneSpelling(*column.type()) || column.type()->id() == arrow::Type::BOOL ||
                column.type()->id() == arrow::Type::DATE32)) {
      value = PartitionValue(config, partition, column);
    }
    return !value || condition.Matches(Comparable(value), 0);
  });
}

bool RowFilter::MayMatchFileGroup(const std::string& file_id) const {
  const std::optional<int32_t> bucket = BucketOfFileId(file_id);
  return !buckets_ || !bucket || buckets_->contains(*bucket);
}

Result<BatchPtr> RowFilter::Apply(const BatchPtr& rows) const {
  if (conditions_.empty()) return rows;
  std::vector<bool> fails(rows->num_rows());
  for (const Condition& condition : conditions_) {
    const Comparable values(rows->GetColumnByName(condition.column->name()));
    for (int64_t row = 0; row < rows->num_rows(); ++row) {
      if (!fails[row] && !condition.Matches(values, row)) fails[row] = true;
    }
  }
  RowRuns runs;
  for (int32_t row = 0; row < rows->num_rows(); ++row) {
    if (!fails[row]) AddRow(runs, 0, row);
  }
  return Gather(rows, runs);
}

}  // namespace cowl
