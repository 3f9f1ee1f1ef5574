#include "write/base_sink.h"

#include <charconv>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <arrow/api.h>
#include <arrow/compute/cast.h>

#include "base/columns.h"
#include "base/gather.h"
#include "format/avro_limits.h"
#include "format/meta_columns.h"
#include "table/schema_versions.h"
#include "write/value_limit.h"
#include "write/write_plan.h"

namespace cowl {
namespace {

std::string NewFileId(const TableConfig& config, int32_t bucket, Random& random) {
  // Any other id starts with a letter, so that it is never taken for a bucket's.
  const std::string head = config.index == IndexType::kBucket
                               ? absl::StrFormat("%08d", bucket)
                               : absl::StrFormat("%08x", random() | 0xA0000000);
  const uint32_t middle = random();
  return absl::StrFormat("%s-%04x-4%03x-%04x-%04x%08x-0", head, middle >> 16, middle & 0xFFF,
                         0x8000 | (random() & 0x3FFF), random() & 0xFFFF, random());
}

// The value that all rows have, if there is one.
std::optional<std::string> OnlyValue(const arrow::StringArray& values) {
  const std::string_view first = values.GetView(0);
  const auto same = [&](const std::optional<std::string_view>& value) { return value == first; };
  return std::all_of(values.begin(), values.end(), same) ? std::optional<std::string>(first)
                                                         : std::nullopt;
}

// Counts in decimal on the text itself.
void AddNumbered(std::string text, int64_t first, int64_t count, TextColumn& column) {
  const size_t start = text.size();
  absl::StrAppend(&text, first);
  column.bytes.reserve(count * (text.size() + 2));
  column.offsets.reserve(count + 1);
  for (; count > 0; --count) {
    column.Add(text);
    size_t digit = text.size();
    while (digit > start && text[digit - 1] == '9') text[--digit] = '0';
    if (digit == start) {
      text.insert(start, "1");
    } else {
      ++text[digit - 1];
    }
  }
}

}  // namespace

int KeyColumnOf(const TableConfig& config, const TableSchema& schema) {
  if (config.key_fields.size() != 1 || config.named_keys || config.drops_partition_columns)
    return -1;
  const int index = FindField(schema.full->fields(), config.key_fields[0]);
  const bool usable = index >= 0 && schema.full->field(index)->nullable() &&
                      schema.full->field(index)->type()->id() == arrow::Type::STRING;
  return usable ? index : -1;
}

Result<BaseFileLayout> LayoutOf(const Snapshot& snapshot, const TableSchema& schema) {
  const TableConfig& config = snapshot.config();
  BaseFileLayout layout{schema.full, "", config.codec, KeyColumnOf(config, schema)};
  if (schema.avro.empty()) return layout;
  ARROW_ASSIGN_OR_RAISE(const TableSchema stored, schema.AsStored(config));
  ARROW_ASSIGN_OR_RAISE(layout.avro_schema, AddMetaFields(stored.avro));
  ARROW_ASSIGN_OR_RAISE(const AvroTypePtr record, ParseAvroSchema(layout.avro_schema));
  ARROW_ASSIGN_OR_RAISE(auto fields, WithFieldIds(stored, snapshot.schema().history.get()));
  for (size_t i = 0; i < fields.size(); ++i) {
    if (HasLimitedValues(*record->children[i]))
      fields[i] = WithFixedSizes(fields[i], *record->children[i]);
  }
  layout.schema = arrow::schema(fields);
  return layout;
}

Result<BatchPtr> WriteContext::AsStored(const BatchPtr& data) const {
  ARROW_ASSIGN_OR_RAISE(const AvroTypePtr record, ParseAvroSchema(layout.avro_schema));
  if (!snapshot->config().drops_partition_columns && !HasLimitedValues(*record)) return data;
  const arrow::FieldVector fields(layout.schema->fields().begin() + kMetaCount,
                                  layout.schema->fields().end());
  arrow::ArrayVector columns;
  for (size_t i = 0; i < fields.size(); ++i) {
    const ArrayPtr values = data->GetColumnByName(fields[i]->name());
    ARROW_RETURN_NOT_OK(At(CheckLimitedValues(*record->children[kMetaCount + i], values),
                           "column `", fields[i]->name(), "`"));
    ARROW_ASSIGN_OR_RAISE(columns.emplace_back(), arrow::compute::Cast(*values, fields[i]->type()));
  }
  return arrow::RecordBatch::Make(arrow::schema(fields), data->num_rows(), std::move(columns));
}

int64_t WriteContext::RowGroupBytes() const {
  return std::min(24 * kMiB, snapshot->config().max_file_bytes / 4);
}

std::shared_ptr<BaseSink> BaseSink::ForGroup(WriteContext& context, WriteStat stat) {
  std::shared_ptr<BaseSink> sink(new BaseSink(context));
  sink->stat_ = std::move(stat);
  return sink;
}

std::shared_ptr<BaseSink> BaseSink::ForNewGroups(WriteContext& context, std::string partition,
                                                 int32_t bucket) {
  auto sink = ForGroup(context, {.partition = std::move(partition)});
  sink->is_new_ = true;
  sink->bucket_ = bucket;
  return sink;
}

Status BaseSink::Open(const std::string& write_token) {
  const TableConfig& config = context_.snapshot->config();
  const Slot& slot = context_.slot;
  // So that the same slot of a later write can fill it.
  const bool is_confined = slot.index >= 0 && config.index != IndexType::kBucket;
  for (bool draws = is_new_; draws;) {
    stat_.file_id = NewFileId(config, bucket_, *context_.snapshot->store().context().random);
    draws = is_confined && Slot::OfKey(stat_.file_id, slot.count) != slot.index;
  }
  const DataFileName name{stat_.file_id, context_.commit.time(), write_token, "parquet"};
  stat_.file_name = name.ToString();
  ARROW_ASSIGN_OR_RAISE(auto out, context_.commit.CreateFile(stat_.partition, name, is_new_));
  return BaseFileWriter::Make(std::move(out), context_.layout, stat_.partition, stat_.file_name)
      .Value(&file_);
}

Status BaseSink::Close() {
  const std::unique_ptr<BaseFileWriter> file = std::move(file_);
  ARROW_RETURN_NOT_OK(file->Finish());
  stat_.rows = file->rows();
  if (is_new_) stat_.inserts = stat_.rows;
  stat_.bytes = stat_.file_size = file->bytes();
  context_.commit.AddStat(stat_);
  return Status::OK();
}

Status BaseSink::Append(const EncodedRowGroup& group) {
  const TableConfig& config = context_.snapshot->config();
  const std::lock_guard lock(mutex_);
  if (file_ && is_new_ && config.index != IndexType::kBucket &&
      file_->bytes() + group.bytes > config.max_file_bytes) {
    ARROW_RETURN_NOT_OK(Close());
  }
  if (!file_) ARROW_RETURN_NOT_OK(Open(context_.commit.Token()));
  return file_->Append(group);
}

Status BaseSink::Finish() {
  const std::lock_guard lock(mutex_);
  // A group that lost its last row needs an empty file, or its previous one stays current.
  // The attempts of a distributed task are told apart by their own tokens.
  if (!file_ && !is_new_)
    ARROW_RETURN_NOT_OK(
        Open(context_.commit.attempt() == 0 ? kEmptiedToken : context_.commit.Token()));
  return file_ ? Close() : Status::OK();
}

StampedRows Stamper::Stamp(const BatchPtr& staged) {
  const int64_t count = staged->num_rows();
  const int columns = context_.data_schema->num_fields();
  TextColumn seqnos;
  AddNumbered(absl::StrCat(context_.commit.time(), "_", task_, "_"), next_row_, count, seqnos);
  next_row_ += count;
  StampedRows rows{.seqnos = seqnos.Finish()};
  if (staged->num_columns() > columns) {
    rows.keys = staged->column(columns);
  } else if (context_.layout.key_column >= 0) {
    rows.keys = staged->column(context_.layout.key_column - kMetaCount);
  } else {
    rows.keys = rows.seqnos;  // Hudi's generated keys have this very form.
  }
  const auto first = staged->columns().begin();
  rows.data = arrow::RecordBatch::Make(context_.data_schema, count,
                                       arrow::ArrayVector(first, first + columns));
  return rows;
}

Status RowGroupWriter::Add(const StampedRows& rows) {
  ARROW_RETURN_NOT_OK(CheckValueSizes(context_.snapshot->store().context(), *rows.data));
  ARROW_ASSIGN_OR_RAISE(const BatchPtr data, context_.AsStored(rows.data));
  const int64_t count = data->num_rows();
  const int64_t row_bytes = 1 + RowBytes(*data) / count;
  const int64_t step = 1 + context_.RowGroupBytes() / 4 / row_bytes;
  for (int64_t first = 0; first < count; first += step) {
    const int64_t length = std::min(step, count - first);
    const auto slice = [&](const ArrayPtr& column) {
      return column ? column->Slice(first, length) : nullptr;
    };
    ARROW_RETURN_NOT_OK(AddSlice({slice(rows.commit_times), slice(rows.seqnos), slice(rows.keys),
                                  data->Slice(first, length)},
                                 length * row_bytes));
  }
  return Status::OK();
}

Status RowGroupWriter::AddSlice(StampedRows rows, int64_t bytes) {
  const int key_column = context_.layout.key_column - kMetaCount;
  if (may_repeat_key_) {
    const ArrayPtr twin = key_column >= 0 ? rows.data->column(key_column) : nullptr;
    const bool shared = twin && twin->data()->buffers == rows.keys->data()->buffers &&
                        twin->offset() == rows.keys->offset();
    may_repeat_key_ = shared || (twin && twin->Equals(*rows.keys));
    if (!may_repeat_key_) ARROW_RETURN_NOT_OK(Flush());
  }
  std::optional<std::string> time;
  if (!mixed_) {
    time = rows.commit_times ? OnlyValue(AsStrings(rows.commit_times)) : context_.commit.time();
  }
  if (commit_time_ && time != commit_time_) {
    // A constant commit time is nearly free, but not worth a trail of small row groups.
    mixed_ = bytes_ < context_.RowGroupBytes() / 4;
    if (mixed_) time.reset();
    ARROW_RETURN_NOT_OK(Flush());
  }
  if (!encoder_) commit_time_ = time;
  if (!commit_time_ && !rows.commit_times) {
    ARROW_ASSIGN_OR_RAISE(rows.commit_times,
                          RepeatText(context_.commit.time(), rows.keys->length()));
  }
  if (!encoder_) {
    ARROW_ASSIGN_OR_RAISE(
        encoder_, RowGroupEncoder::Make(context_.layout, rows, commit_time_, may_repeat_key_));
  }
  ARROW_RETURN_NOT_OK(encoder_->Add(rows));
  bytes_ += bytes;
  // Tasks are sized to one row group, so some slack saves a small last one.
  return bytes_ > context_.RowGroupBytes() * 5 / 4 ? Flush() : Status::OK();
}

Status RowGroupWriter::Flush() {
  if (!encoder_) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const EncodedRowGroup group, std::exchange(encoder_, nullptr)->Finish());
  commit_time_.reset();
  bytes_ = 0;
  return sink_.Append(group);
}

}  // namespace cowl
