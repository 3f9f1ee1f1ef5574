// Avro, bare or after the schema id of Confluent's registry.
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include "base/gather.h"
#include "connectors/kafka/message_format.h"
#include "format/avro_decoder.h"
#include "write/conversion.h"

namespace cowl {
namespace {

// What Flink's `avro` format writes for a declared column.
Json FlinkSchemaOf(const arrow::Field& field, const std::string& name) {
  using arrow::Type;
  const arrow::DataType& type = *field.type();
  static const std::map<Type::type, std::pair<const char*, const char*>> plain = {
      {Type::BOOL, {"boolean", ""}},
      {Type::INT32, {"int", ""}},
      {Type::INT64, {"long", ""}},
      {Type::FLOAT, {"float", ""}},
      {Type::DOUBLE, {"double", ""}},
      {Type::STRING, {"string", ""}},
      {Type::DATE32, {"int", "date"}},
      {Type::TIME32, {"int", "time-millis"}},
      {Type::TIME64, {"int", "time-millis"}},
      {Type::TIMESTAMP, {"long", "timestamp-millis"}}};
  Json schema = {{"type", "bytes"}};
  if (const auto found = plain.find(type.id()); found != plain.end()) {
    schema = {{"type", found->second.first}, {"logicalType", found->second.second}};
  } else if (const auto* decimal = dynamic_cast<const arrow::DecimalType*>(&type)) {
    schema.update({{"logicalType", "decimal"},
                   {"precision", decimal->precision()},
                   {"scale", decimal->scale()}});
  } else if (type.id() == Type::LIST) {
    schema = {{"type", "array"}, {"items", FlinkSchemaOf(*type.field(0), name)}};
  } else if (type.id() == Type::MAP) {
    schema = {{"type", "map"}, {"values", FlinkSchemaOf(*type.field(0)->type()->field(1), name)}};
  } else if (type.id() == Type::STRUCT) {
    schema = {{"type", "record"}, {"name", name}, {"fields", Json::array()}};
    for (const FieldPtr& member : type.fields()) {
      const std::string inner = absl::StrCat(name, "_", schema["fields"].size());
      schema["fields"].push_back(
          {{"name", member->name()}, {"type", FlinkSchemaOf(*member, inner)}});
    }
  }
  return field.nullable() ? Json::array({"null", schema}) : schema;
}

class AvroFormat : public MessageFormat {
 public:
  AvroFormat(FormatOptions options, AvroTypePtr bare)
      : options_(std::move(options)),
        schema_(arrow::schema(options_.columns)),
        bare_(std::move(bare)) {}

  Status Begin() override {
    decoders_.clear();
    places_.clear();
    runs_.clear();
    return Status::OK();
  }

  Status Add(std::string_view message, std::vector<RowKind>& kinds) override {
    int32_t id = 0;
    if (!bare_) {
      if (message.size() < 5 || message[0] != 0)
        return Status::Invalid("it does not begin with a schema registry's id");
      for (const char byte : message.substr(1, 4))
        id = static_cast<int32_t>(static_cast<uint32_t>(id) << 8 | static_cast<uint8_t>(byte));
      message.remove_prefix(5);
    }
    if (!places_.contains(id)) {
      ARROW_ASSIGN_OR_RAISE(const AvroTypePtr writer, bare_ ? bare_ : SchemaWithId(id));
      ARROW_ASSIGN_OR_RAISE(auto decoder,
                            AvroDecoder::Make(writer, schema_->field_names(), /*checks_end=*/true));
      places_[id] = {static_cast<int32_t>(decoders_.size()), 0};
      decoders_.push_back(std::move(decoder));
    }
    auto& [decoder, rows] = places_[id];
    AddRow(runs_, decoder, rows++);
    kinds.push_back(RowKind::kInsert);
    return decoders_[decoder]->Append(message);
  }

  // Each writer's rows take the declared types, and then go back into their messages' order.
  Result<arrow::ArrayVector> Finish() override {
    if (decoders_.empty()) {
      ARROW_ASSIGN_OR_RAISE(const BatchPtr none, arrow::RecordBatch::MakeEmpty(schema_));
      return none->columns();
    }
    arrow::RecordBatchVector batches;
    for (const auto& decoder : decoders_) {
      const BatchPtr written = decoder->Finish();
      const std::vector<int> places = MatchColumns(options_.columns, written->schema()->fields());
      arrow::ArrayVector columns;
      for (size_t i = 0; i < places.size(); ++i) {
        ARROW_ASSIGN_OR_RAISE(const ArrayPtr values,
                              places[i] >= 0 ? written->column(places[i])
                                             : Defaults(options_.columns[i], written->num_rows()));
        const Result<ArrayPtr> converted =
            Convert(values, *options_.columns[i]->WithNullable(true));
        // Another message's schema may fit.
        if (!converted.ok()) return Status::Invalid(converted.status().message());
        columns.push_back(*converted);
      }
      batches.push_back(arrow::RecordBatch::Make(schema_, written->num_rows(), std::move(columns)));
    }
    ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, Gather(schema_, batches, runs_));
    return rows->columns();
  }

 private:
  // For a column that a writer's schema lacks: what the reader's gives it, or null.
  Result<ArrayPtr> Defaults(const FieldPtr& column, int64_t rows) const {
    const Json reader = ParseJson(options_.avro_schema).ValueOr(Json());
    for (const Json& field : Member(reader, "fields")) {
      if (!absl::EqualsIgnoreCase(TextOf(Member(field, "name")), column->name()) ||
          Member(field, "default").is_null())
        continue;
      ARROW_ASSIGN_OR_RAISE(
          const auto json,
          MakeJsonFormat({.name = "json", .columns = {column}, .numbers_are_times = true}));
      std::vector<RowKind> kinds;
      ARROW_RETURN_NOT_OK(json->Begin());
      ARROW_RETURN_NOT_OK(
          At(json->Add(ToText(Json::object({{column->name(), field["default"]}})), kinds),
             "the schema's default"));
      ARROW_ASSIGN_OR_RAISE(const arrow::ArrayVector one, json->Finish());
      return Gather(column->type(), one, RowRuns(rows, {0, 0, 1}));
    }
    return std::make_shared<arrow::NullArray>(rows);
  }

  Result<AvroTypePtr> SchemaWithId(int32_t id) {
    if (const auto found = known_.find(id); found != known_.end()) return found->second;
    ARROW_ASSIGN_OR_RAISE(const std::string text, options_.find_schema(id));
    ARROW_ASSIGN_OR_RAISE(const AvroTypePtr parsed, At(ParseAvroSchema(text), "its schema, ", id));
    return known_[id] = parsed;
  }

  FormatOptions options_;
  SchemaPtr schema_;
  AvroTypePtr bare_;
  std::map<int32_t, AvroTypePtr> known_;

  std::vector<std::unique_ptr<AvroDecoder>> decoders_;
  /// By schema id: its decoder, and the rows in that.
  std::map<int32_t, std::pair<int32_t, int32_t>> places_;
  RowRuns runs_;
};

}  // namespace

Result<std::unique_ptr<MessageFormat>> MakeAvroFormat(FormatOptions options) {
  AvroTypePtr bare;
  if (options.name == "avro") {
    if (options.avro_schema.empty()) {
      const arrow::Field row("record", arrow::struct_(options.columns), /*nullable=*/false);
      options.avro_schema = ToText(FlinkSchemaOf(row, "record"));
    }
    ARROW_ASSIGN_OR_RAISE(bare, At(ParseAvroSchema(options.avro_schema), "the Avro schema"));
    ARROW_RETURN_NOT_OK(At(AvroToArrow(*bare), "the Avro schema"));
  } else if (!options.find_schema) {
    return Status::Invalid("the avro-confluent format needs avro-confluent.url");
  }
  return std::make_unique<AvroFormat>(std::move(options), std::move(bare));
}

}  // namespace cowl
