#include "read/conform.h"

#include <absl/strings/match.h>
#include <arrow/api.h>
#include <arrow/compute/cast.h>

#include "format/parquet_file.h"
#include "table/java_text.h"
#include "table/partition_path.h"

namespace cowl {
namespace {

using arrow::TimestampType;
using arrow::Type;

// Hudi before 1.1 marked millisecond values as microseconds. A value too large to be milliseconds
// is one that really is microseconds.
Result<ArrayPtr> RepairMillis(const ArrayPtr& stored, const TypePtr& target) {
  constexpr int64_t kYear10000Millis = 253'402'300'800'000;
  ARROW_ASSIGN_OR_RAISE(BufferPtr values,
                        arrow::AllocateBuffer(8 * (stored->offset() + stored->length())));
  auto* millis = values->mutable_data_as<int64_t>() + stored->offset();
  for (int64_t i = 0; i < stored->length(); ++i) {
    const int64_t value = stored->data()->GetValues<int64_t>(1)[i];
    millis[i] = value >= kYear10000Millis || value <= -kYear10000Millis ? value / 1000 : value;
  }
  return arrow::MakeArray(arrow::ArrayData::Make(target, stored->length(),
                                                 {stored->null_bitmap(), values},
                                                 stored->null_count(), stored->offset()));
}

Result<ArrayPtr> ConformTimestamp(const ArrayPtr& stored, const TypePtr& target) {
  const auto& from = static_cast<const TimestampType&>(*stored->type());
  const auto& to = static_cast<const TimestampType&>(*target);
  if (from.unit() == arrow::TimeUnit::MICRO && to.unit() == arrow::TimeUnit::MILLI &&
      from.timezone() != kInt96Zone) {
    return RepairMillis(stored, target);
  }
  ARROW_ASSIGN_OR_RAISE(auto zoned, stored->View(arrow::timestamp(from.unit(), to.timezone())));
  return arrow::compute::Cast(*zoned, target);
}

Result<ArrayPtr> ConformPrimitive(const ArrayPtr& stored, const TypePtr& target) {
  const Type::type from = stored->type_id();
  if (from == Type::TIMESTAMP && target->id() == Type::TIMESTAMP) {
    return ConformTimestamp(stored, target);
  }
  if (target->id() == Type::STRING && arrow::is_floating(from)) return ToJavaText(stored);
  arrow::compute::CastOptions options;
  options.allow_float_truncate = arrow::is_integer(from);  // As Hudi's own promotion does.
  return arrow::compute::Cast(*stored, target, options);
}

Result<ArrayPtr> ConformStruct(const ArrayPtr& stored, const TypePtr& named,
                               const TypePtr& target) {
  auto data = stored->data()->Copy();
  data->type = target;
  data->child_data.clear();
  for (int i = 0; i < target->num_fields(); ++i) {
    const int source = FindField(stored->type()->fields(), named->field(i)->name());
    const TypePtr& type = target->field(i)->type();
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr member,
                          source < 0 ? arrow::MakeArrayOfNull(type, data->offset + data->length)
                                     : Conform(arrow::MakeArray(stored->data()->child_data[source]),
                                               named->field(i)->type(), type));
    data->child_data.push_back(member->data());
  }
  return arrow::MakeArray(data);
}

int PartitionIndex(const TableConfig& config, const std::string& column) {
  for (int i = 0; i < config.partition_fields.size(); ++i) {
    if (absl::EqualsIgnoreCase(config.partition_fields[i], column)) return i;
  }
  return -1;
}

}  // namespace

Result<ArrayPtr> Conform(const ArrayPtr& stored, const TypePtr& named, const TypePtr& target) {
  const Type::type from = stored->type_id();
  if (stored->type()->Equals(target) && (named == target || named->Equals(target))) return stored;
  if (from == Type::NA) return arrow::MakeArrayOfNull(target, stored->length());
  if (from == Type::EXTENSION) {
    return Conform(static_cast<const arrow::ExtensionArray&>(*stored).storage(), named, target);
  }
  if (!arrow::is_nested(target->id())) return ConformPrimitive(stored, target);
  if (from == Type::STRUCT && target->id() == from) return ConformStruct(stored, named, target);
  if (from == Type::LARGE_LIST || from == Type::FIXED_SIZE_LIST) {
    ARROW_ASSIGN_OR_RAISE(auto list,
                          arrow::compute::Cast(*stored, arrow::list(stored->type()->field(0))));
    return Conform(list, named, target);
  }
  if (from != target->id()) {
    return Status::Invalid("it is stored as ", stored->type()->ToString(), ", not as ",
                           target->ToString());
  }
  auto data = stored->data()->Copy();
  data->type = target;
  TypePtr item = named->field(0)->type();
  if (from == Type::MAP) {
    // A map's key and value are matched by place, whatever they are called.
    const arrow::FieldVector& pair = stored->type()->field(0)->type()->fields();
    item = arrow::struct_(
        {pair[0]->WithType(item->field(0)->type()), pair[1]->WithType(item->field(1)->type())});
  }
  ARROW_ASSIGN_OR_RAISE(const ArrayPtr items, Conform(arrow::MakeArray(data->child_data[0]), item,
                                                      target->field(0)->type()));
  data->child_data = {items->data()};
  return arrow::MakeArray(data);
}

ArrayPtr PartitionValue(const TableConfig& config, const std::string& partition,
                        const arrow::Field& column) {
  const int index = PartitionIndex(config, column.name());
  const auto values = ParsePartitionPath(config, partition);
  if (index < 0 || !values || (*values)[index].empty()) return nullptr;
  const auto text = RepeatText((*values)[index], 1);
  const TypePtr& type = column.type();
  const auto value = text.ok() ? arrow::compute::Cast(**text, type) : text;
  if (value.ok() || type->id() != Type::TIMESTAMP) return value.ValueOr(nullptr);
  const auto number = arrow::compute::Cast(**text, arrow::int64());
  return number.ok() ? (*number)->View(type).ValueOr(nullptr) : nullptr;
}

FileColumns::FileColumns(const Snapshot& snapshot, SchemaPtr wanted, const std::string& partition,
                         const std::string& instant)
    : snapshot_(snapshot),
      wanted_(std::move(wanted)),
      partition_(partition),
      named_(wanted_->fields()) {
  if (const auto& history = snapshot.schema().history) {
    // The members that key or order a table are never renamed.
    for (FieldPtr& field : named_) {
      if (!absl::StrContains(field->name(), '.')) field = history->NamedAt(field, instant);
    }
  }
}

void FileColumns::Redirect(int column, const std::string& stored_name) {
  named_[column] = named_[column]->WithName(stored_name);
}

Result<ArrayPtr> FileColumns::Absent(int column, int64_t rows) const {
  const arrow::Field& field = *wanted_->field(column);
  const TableConfig& config = snapshot_.config();
  if (!config.drops_partition_columns || PartitionIndex(config, field.name()) < 0) {
    return arrow::MakeArrayOfNull(field.type(), rows);
  }
  if (const ArrayPtr value = PartitionValue(config, partition_, field)) {
    ARROW_ASSIGN_OR_RAISE(const auto scalar, value->GetScalar(0));
    return arrow::MakeArrayFromScalar(*scalar, rows);
  }
  const auto values = ParsePartitionPath(config, partition_);
  if (values && (*values)[PartitionIndex(config, field.name())].empty()) {
    return arrow::MakeArrayOfNull(field.type(), rows);
  }
  return Status::Invalid("it is not stored, and the folder ", partition_, " does not give it");
}

Result<BatchPtr> FileColumns::Conform(const arrow::RecordBatch& stored,
                                      std::vector<bool>* present) {
  if (bound_ != stored.schema()) {
    bound_ = stored.schema();
    sources_.clear();
    for (const FieldPtr& field : named_) {
      const int exact = bound_->GetFieldIndex(field->name());
      sources_.push_back(exact >= 0 ? exact : FindField(bound_->fields(), field->name()));
    }
  }
  const TableConfig& config = snapshot_.config();
  arrow::ArrayVector columns;
  for (int i = 0; i < named_.size(); ++i) {
    const arrow::Field& field = *wanted_->field(i);
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr values, sources_[i] >= 0
                                                     ? stored.column(sources_[i])
                                                     : ValuesAt(stored, named_[i]->name()));
    if (present != nullptr) present->push_back(values != nullptr);
    Result<ArrayPtr> column = values ? cowl::Conform(values, named_[i]->type(), field.type())
                                     : Absent(i, stored.num_rows());
    const int partition = column.ok() || !lenient ? -1 : PartitionIndex(config, field.name());
    if (partition >= 0 && config.time_partitions[partition]) {
      snapshot_.store().context().Notice("in some files, Spark overwrote the column `" +
                                         field.name() +
                                         "` with its folder's name; it reads as null there, and "
                                         "_hoodie_partition_path has the name");
      column = arrow::MakeArrayOfNull(field.type(), stored.num_rows());
    }
    ARROW_ASSIGN_OR_RAISE(columns.emplace_back(), At(column, "column `", field.name(), "`"));
  }
  return arrow::RecordBatch::Make(wanted_, stored.num_rows(), std::move(columns));
}

}  // namespace cowl
