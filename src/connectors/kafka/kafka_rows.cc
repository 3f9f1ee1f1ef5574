#include "connectors/kafka/kafka_rows.h"

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <arrow/api.h>
#include <arrow/compute/api.h>

#include "base/columns.h"
#include "connectors/kafka/placeholders.h"
#include "connectors/kafka/schema_registry.h"
#include "format/avro_schema.h"
#include "storage/location.h"
#include "table/options.h"
#include "write/conversion.h"
#include "write/table_types.h"

namespace cowl {
namespace {

const std::map<std::string, TypePtr>& MessageMetadata() {
  static const std::map<std::string, TypePtr> types = {
      {"topic", arrow::utf8()},
      {"partition", arrow::int64()},
      {"offset", arrow::int64()},
      {"leader-epoch", arrow::int64()},
      {"timestamp", arrow::timestamp(arrow::TimeUnit::MILLI, "UTC")},
      {"timestamp-type", arrow::utf8()},
      {"headers", arrow::map(arrow::utf8(), arrow::binary())}};
  return types;
}

// Of several headers with one name, the last counts.
Status AppendHeaders(const rd_kafka_message_t& message, arrow::MapBuilder& builder) {
  std::map<std::string_view, std::pair<const void*, size_t>> found;
  rd_kafka_headers_t* headers = nullptr;
  const bool has_any = rd_kafka_message_headers(&message, &headers) == RD_KAFKA_RESP_ERR_NO_ERROR;
  for (size_t i = 0; has_any && i < rd_kafka_header_cnt(headers); ++i) {
    const char* name = nullptr;
    std::pair<const void*, size_t> value;
    rd_kafka_header_get_all(headers, i, &name, &value.first, &value.second);
    found[name] = value;
  }
  ARROW_RETURN_NOT_OK(builder.Append());
  auto& values = static_cast<arrow::BinaryBuilder&>(*builder.item_builder());
  for (const auto& [name, value] : found) {
    ARROW_RETURN_NOT_OK(static_cast<arrow::StringBuilder*>(builder.key_builder())->Append(name));
    ARROW_RETURN_NOT_OK(
        value.first == nullptr
            ? values.AppendNull()
            : values.Append(std::string_view(static_cast<const char*>(value.first), value.second)));
  }
  return Status::OK();
}

Status AppendMetadata(const rd_kafka_message_t& message, const std::string& key,
                      absl::TimeZone wall_zone, arrow::ArrayBuilder& builder) {
  if (key == "headers") return AppendHeaders(message, static_cast<arrow::MapBuilder&>(builder));
  if (key == "topic")
    return static_cast<arrow::StringBuilder&>(builder).Append(rd_kafka_topic_name(message.rkt));
  if (!key.starts_with("timestamp")) {
    const int64_t value = key == "offset"      ? message.offset
                          : key == "partition" ? message.partition
                                               : rd_kafka_message_leader_epoch(&message);
    return value < 0 ? builder.AppendNull()
                     : static_cast<arrow::Int64Builder&>(builder).Append(value);
  }
  rd_kafka_timestamp_type_t type = RD_KAFKA_TIMESTAMP_NOT_AVAILABLE;
  const int64_t time = rd_kafka_message_timestamp(&message, &type);
  if (key == "timestamp-type") {
    return static_cast<arrow::StringBuilder&>(builder).Append(
        std::array{"NoTimestampType", "CreateTime", "LogAppendTime"}[type]);
  }
  if (time < 0) return builder.AppendNull();
  return static_cast<arrow::TimestampBuilder&>(builder).Append(
      time + int64_t{1000} * wall_zone.At(absl::FromUnixMillis(time)).offset);
}

// A -1 in `rows` gives a null.
Result<ArrayPtr> Spread(const ArrayPtr& values, const std::vector<int32_t>& rows) {
  if (values->length() == rows.size() && std::ranges::count(rows, -1) == 0) return values;
  arrow::Int32Builder indices;
  for (const int32_t row : rows)
    ARROW_RETURN_NOT_OK(row < 0 ? indices.AppendNull() : indices.Append(row));
  ARROW_ASSIGN_OR_RAISE(const ArrayPtr chosen, indices.Finish());
  return arrow::compute::Take(*values, *chosen);
}

Result<FormatOptions> FormatOptionsOf(const KafkaTable& table, bool is_key, Context& context) {
  const Properties& options = table.options;
  const auto get = [&](std::string_view ending, std::string_view fallback = {}) {
    return FormatOption(options, is_key, ending, fallback);
  };
  FormatOptions format{
      .name = GetOr(options, is_key ? option::kKeyFormat : option::kValueFormat, "json"),
      .zone = table.zone,
      .fails_on_missing = get(".fail-on-missing-field") == "true",
      .is_avros_json = get(".encoding") == "json",
      .binary_mode = get(".binary.handling.mode"),
      .delimiter = get(".field-delimiter", ","),
      .null_literal = get(".null-literal"),
      .databases = get(".database.include"),
      .tables = get(".table.include"),
      .avro_schema = get(".schema", get(".avro-schema")),
      .notice = [&context](const std::string& text) { context.Notice(text); }};
  if (!is_key && options.contains(option::kSchemaFile)) {
    ARROW_ASSIGN_OR_RAISE(format.avro_schema,
                          ReadSchemaFile(options.at(option::kSchemaFile), context));
  }
  const Properties client = ClientProperties(options);
  const SchemaRegistry registry{get(".url", GetOr(client, "schema.registry.url")),
                                get(".user-info", GetOr(client, "basic.auth.user.info")),
                                get(".token"), get(".truststore.location")};
  if (!registry.urls.empty())
    format.find_schema = [registry](int32_t id) { return registry.FindSchema(id); };
  return format;
}

}  // namespace

Result<std::string> ReadSchemaFile(const std::string& name, Context& context) {
  ARROW_ASSIGN_OR_RAISE(const std::string text, ReadLocated(name, context));
  return std::string(absl::StripPrefix(text, "\xEF\xBB\xBF"));
}

Result<arrow::FieldVector> ColumnsOfAvroSchema(const std::string& text, const std::string& format) {
  ARROW_ASSIGN_OR_RAISE(const AvroTypePtr record, ParseInputSchema({text}));
  if (record->kind != AvroType::kRecord) return Status::Invalid("the Avro schema is not a record");
  const Encoding whole = Encoding::OfAvro(*record);
  ARROW_ASSIGN_OR_RAISE(arrow::FieldVector columns, RowOf(whole, format).Columns());
  // A schema that a table can have as it is keeps its required fields, and its units of time.
  const SchemaPtr strict = AvroToArrow(*record).ValueOr(arrow::schema({}));
  for (FieldPtr& column : columns) {
    const FieldPtr own = strict->GetFieldByName(column->name());
    const Result<SchemaPtr> stored =
        own ? ToTableSchema(arrow::Schema({own}), /*all_nullable=*/true) : arrow::schema({});
    if (stored.ok() && (*stored)->Equals(arrow::Schema({column}))) column = own;
  }
  return columns;
}

std::string FormatOption(const Properties& options, bool is_key, std::string_view ending,
                         std::string_view fallback) {
  for (const auto& [key, value] : options) {
    const bool is_clients = key.starts_with("properties.") || key.starts_with("kafka.");
    if (!is_clients && key.ends_with(ending) && key.starts_with("key.") == is_key) return value;
  }
  return std::string(fallback);
}

Result<std::unique_ptr<KafkaRows>> KafkaRows::Make(
    const KafkaTable& table, Context& context, std::function<Status(const Encoding&)> meet_schema) {
  using namespace option;
  auto self = std::make_unique<KafkaRows>();
  self->is_upsert_ = table.is_upsert;
  self->zone_ = table.zone;
  ARROW_ASSIGN_OR_RAISE(FormatOptions values, FormatOptionsOf(table, /*is_key=*/false, context));
  ARROW_ASSIGN_OR_RAISE(FormatOptions keys, FormatOptionsOf(table, /*is_key=*/true, context));
  arrow::FieldVector columns = table.columns;
  values.meet_schema = std::move(meet_schema);
  if (columns.empty() && !table.evolves) {
    if (values.avro_schema.empty())
      return Status::Invalid("the topic's columns are not known; declare them, or give ",
                             kSchemaFile);
    const std::string place = GetOr(table.options, kSchemaFile, "the Avro schema");
    ARROW_ASSIGN_OR_RAISE(columns, At(ColumnsOfAvroSchema(values.avro_schema, values.name), place));
  }
  const std::vector<std::string> key =
      table.is_upsert
          ? table.key
          : SplitList(absl::StrReplaceAll(GetOr(table.options, kKeyFields), {{";", ","}}));
  if (table.is_upsert &&
      (key.empty() || !table.options.contains(kKeyFormat) || IsChangeFormat(values.name)))
    return Status::Invalid("upsert-kafka needs a PRIMARY KEY, a ", kKeyFormat, ", and a plain ",
                           kValueFormat);
  if (key.empty() == table.options.contains(kKeyFormat))
    return Status::Invalid("give both ", kKeyFormat, " and ", kKeyFields, ", or neither");
  for (const std::string& name : key) {
    const int index = FindField(columns, name);
    if (index < 0) return Status::Invalid(kKeyFields, " names `", name, "`, which is not a column");
    keys.columns.push_back(columns[index]->WithName(
        std::string(absl::StripPrefix(name, GetOr(table.options, kKeyPrefix)))));
  }
  const bool values_have_key = GetOr(table.options, kValueFields) != "EXCEPT_KEY";
  for (const FieldPtr& column : columns) {
    Origin& origin = self->origins_.emplace_back(Origin::kValue, values.columns.size(),
                                                 GetOr(table.metadata, column->name()));
    const auto in_key = std::ranges::find_if(
        key, [&](const auto& name) { return absl::EqualsIgnoreCase(name, column->name()); });
    if (origin.metadata_key.starts_with("value.")) {
      origin.column = static_cast<int>(values.metadata.size());
      values.metadata.push_back(column->WithName(origin.metadata_key));
    } else if (MessageMetadata().contains(origin.metadata_key)) {
      origin.part = Origin::kMessage;
    } else if (!origin.metadata_key.empty()) {
      return Status::NotImplemented(
          "the metadata ", origin.metadata_key, " is not supported; Kafka has ",
          absl::StrJoin(MessageMetadata(), ", ",
                        [](std::string* out, const auto& one) { *out += one.first; }));
    } else {
      if (in_key == key.end() || values_have_key) values.columns.push_back(column);
      // A tombstone has no other place for its key.
      if (in_key != key.end() && (table.is_upsert || !values_have_key))
        origin = {Origin::kKey, static_cast<int>(in_key - key.begin())};
    }
  }
  for (Origin& origin : self->origins_) {
    if (origin.metadata_key.starts_with("value."))
      origin.column += static_cast<int>(values.columns.size());
  }
  self->schema_ = arrow::schema(columns);
  self->is_debezium_ = IsDebezium(values.name);
  values.may_match_none = !key.empty() && !values_have_key;
  ARROW_ASSIGN_OR_RAISE(self->values_, MessageFormat::Make(std::move(values)));
  if (table.is_upsert || (!key.empty() && !values_have_key)) {
    ARROW_ASSIGN_OR_RAISE(self->keys_, MessageFormat::Make(std::move(keys)));
  }
  return self;
}

Result<ArrayPtr> KafkaRows::MetadataOf(std::span<const KafkaEvent> messages,
                                       const std::vector<int32_t>& message_of_row,
                                       const std::string& key, const arrow::Field& column) const {
  ARROW_ASSIGN_OR_RAISE(const auto builder, arrow::MakeBuilder(MessageMetadata().at(key)));
  const auto* time = dynamic_cast<const arrow::TimestampType*>(column.type().get());
  const absl::TimeZone wall_zone =
      time != nullptr && time->timezone().empty() ? zone_ : absl::UTCTimeZone();
  for (const int32_t message : message_of_row)
    ARROW_RETURN_NOT_OK(AppendMetadata(*messages[message], key, wall_zone, *builder));
  ARROW_ASSIGN_OR_RAISE(ArrayPtr values, builder->Finish());
  if (key == "timestamp" && time == nullptr) {
    ARROW_ASSIGN_OR_RAISE(values, values->View(arrow::int64()));
  }
  return Convert(values, column);
}

std::string KafkaRows::NameOf(std::string_view topic, int32_t partition) {
  return absl::StrCat(topic, ":", partition);
}

Result<Changes> KafkaRows::Decode(std::span<const KafkaEvent> messages) {
  Changes changes;
  ARROW_RETURN_NOT_OK(values_->Begin());
  if (keys_) ARROW_RETURN_NOT_OK(keys_->Begin());
  // For each row; -1 where the message lacks that part.
  std::vector<int32_t> message_of_row;
  std::vector<int32_t> value_rows;
  std::vector<int32_t> key_rows;
  std::vector<RowKind> key_kinds;
  int32_t value_count = 0;
  for (int32_t i = 0; i < messages.size(); ++i) {
    const rd_kafka_message_t& message = *messages[i];
    if (i == 0 || message.rkt != messages[i - 1]->rkt ||
        message.partition != messages[i - 1]->partition)
      changes.partitions.emplace_back(changes.kinds.size(),
                                      NameOf(rd_kafka_topic_name(message.rkt), message.partition));
    if (message.payload != nullptr) {
      ARROW_RETURN_NOT_OK(
          values_->Add({static_cast<const char*>(message.payload), message.len}, changes.kinds));
      while (value_rows.size() < changes.kinds.size()) value_rows.push_back(value_count++);
    } else if (is_upsert_) {
      changes.kinds.push_back(RowKind::kDelete);
      value_rows.push_back(-1);
    }
    changes.empty_messages += message_of_row.size() == changes.kinds.size() ? 1 : 0;
    message_of_row.resize(changes.kinds.size(), i);
    if (!keys_ || key_rows.size() == changes.kinds.size()) continue;
    const size_t key_row = key_kinds.size();
    if (message.key != nullptr)
      ARROW_RETURN_NOT_OK(
          At(keys_->Add({static_cast<const char*>(message.key), message.key_len}, key_kinds),
             "its key"));
    const bool has_key = key_kinds.size() == key_row + 1;
    if (!has_key && (is_upsert_ || message.key != nullptr))
      return Status::Invalid("it needs one key, and has ", key_kinds.size() - key_row);
    key_rows.resize(changes.kinds.size(), has_key ? static_cast<int32_t>(key_row) : -1);
  }
  ARROW_ASSIGN_OR_RAISE(const arrow::ArrayVector values, values_->Finish());
  ARROW_ASSIGN_OR_RAISE(const arrow::ArrayVector keys,
                        keys_ ? keys_->Finish() : arrow::ArrayVector());
  changes.nulled_values = values_->nulled_values;
  arrow::ArrayVector columns;
  for (int i = 0; i < schema_->num_fields(); ++i) {
    const Origin& origin = origins_[i];
    const arrow::Field& field = *schema_->field(i);
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr column,
                          origin.part == Origin::kValue ? Spread(values[origin.column], value_rows)
                          : origin.part == Origin::kKey
                              ? Spread(keys[origin.column], key_rows)
                              : MetadataOf(messages, message_of_row, origin.metadata_key, field));
    for (int64_t row = 0; !field.nullable() && column->null_count() > 0 && row < column->length();
         ++row) {
      if (column->IsNull(row) && !IsRetraction(changes.kinds[row]))
        return Status::Invalid("it has no value for `", field.name(), "`, which may not be null");
    }
    if (is_debezium_) FindOmitted(*column, i, changes);
    columns.push_back(column);
  }
  changes.rows = arrow::RecordBatch::Make(schema_, std::ssize(changes.kinds), std::move(columns));
  return changes;
}

}  // namespace cowl
