// Avro, bare or after the schema id of Confluent's registry, and Debezium's envelope in that.
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <arrow/api.h>

#include "base/bytes.h"
#include "base/columns.h"
#include "base/gather.h"
#include "connectors/kafka/avro_columns.h"
#include "format/avro_decoder.h"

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

// The fields of Debezium's envelope that are read.
TypePtr EnvelopeOf(const arrow::FieldVector& columns) {
  using arrow::field;
  const TypePtr row = arrow::struct_(columns);
  const TypePtr& any = arrow::null();
  const TypePtr source = arrow::struct_(
      {field("ts_ms", any), field("db", any), field("schema", any), field("table", any)});
  return arrow::struct_({field("before", row), field("after", row), field("op", any),
                         field("ts_ms", any), field("source", source)});
}

class AvroFormat : public MessageFormat {
 public:
  AvroFormat(FormatOptions options, AvroTypePtr bare)
      : options_(std::move(options)),
        is_debezium_(IsDebezium(options_.name)),
        wanted_(is_debezium_ ? EnvelopeOf(options_.columns) : arrow::struct_(options_.columns)),
        bare_(std::move(bare)) {
    arrow::FieldVector fields = options_.columns;
    fields.insert(fields.end(), options_.metadata.begin(), options_.metadata.end());
    schema_ = arrow::schema(fields);
  }

  Status Begin() override {
    for (Writer* writer : std::exchange(active_, {})) writer->decoder.reset();
    runs_.clear();
    return Status::OK();
  }

  Status Add(std::string_view message, std::vector<RowKind>& kinds) override {
    int32_t id = 0;
    if (!bare_) {
      ByteReader in(message);
      const bool is_framed = in.Byte() == 0;
      id = in.BigEndian<int32_t>();
      if (!is_framed || !in.ok() || id < 0)
        return Status::Invalid("it does not begin with a schema registry's id");
      message.remove_prefix(5);
    }
    ARROW_ASSIGN_OR_RAISE(Writer * writer, WriterWithId(id));
    AvroDecoder& decoder = *writer->decoder;
    ARROW_RETURN_NOT_OK(decoder.Append(message));
    const int32_t row = writer->rows++;
    if (!is_debezium_) {
      AddRow(runs_, writer->place, row);
      kinds.push_back(RowKind::kInsert);
      return Status::OK();
    }
    const bool has_before = decoder.Last(writer->before).has_value();
    ARROW_ASSIGN_OR_RAISE(const auto changes,
                          KindsOfDebezium(decoder.Last(writer->op).value_or(""), has_before));
    for (const RowKind kind : changes) {
      if (IsRetraction(kind) ? !has_before : !decoder.Last(writer->after))
        return Status::Invalid("its change lacks the row");
      AddRow(runs_, 2 * writer->place + (IsRetraction(kind) ? 0 : 1), row);
      kinds.push_back(kind);
    }
    return Status::OK();
  }

  // Each writer's rows take the declared types, and then go back into their messages' order.
  Result<arrow::ArrayVector> Finish() override {
    if (runs_.empty()) {
      ARROW_ASSIGN_OR_RAISE(const BatchPtr none, arrow::RecordBatch::MakeEmpty(schema_));
      return none->columns();
    }
    arrow::RecordBatchVector batches;
    for (const Writer* writer : active_) {
      const BatchPtr written = writer->decoder->Finish();
      for (const int image :
           is_debezium_ ? std::vector{writer->before, writer->after} : std::vector{-1}) {
        ARROW_ASSIGN_OR_RAISE(
            const auto row,
            image < 0 ? written->ToStructArray()
                      : std::static_pointer_cast<arrow::StructArray>(written->column(image)));
        ARROW_ASSIGN_OR_RAISE(arrow::ArrayVector columns, Declared(*row, writer->row));
        for (const FieldPtr& field : options_.metadata) {
          ARROW_ASSIGN_OR_RAISE(columns.emplace_back(), MetadataOf(*written, field));
        }
        batches.push_back(arrow::RecordBatch::Make(schema_, written->num_rows(), columns));
      }
    }
    ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, Gather(schema_, batches, runs_));
    return rows->columns();
  }

 private:
  struct Writer {
    AvroTypePtr record;
    Encoding row;
    /// These are for the messages since Begin, if it has written any of them.
    std::unique_ptr<AvroDecoder> decoder;
    int32_t place = 0;
    int32_t rows = 0;
    /// Among the decoder's columns, for Debezium.
    int before = -1;
    int after = -1;
    int op = -1;
  };

  // A fault of a schema is that of all its messages, so none of them is to be set aside for it.
  static Status SchemaFault(const Status& status, int32_t id) {
    return status.IsInvalid() || status.IsNotImplemented()
               ? Status::TypeError("its schema, ", id, ": ", status.message())
               : status;
  }

  Result<Writer*> WriterWithId(int32_t id) {
    if (!writers_.contains(id)) {
      Result<AvroTypePtr> record = bare_;
      if (!bare_) {
        ARROW_ASSIGN_OR_RAISE(const auto texts, options_.find_schema(id));
        record = ParseInputSchema(texts);
      }
      ARROW_RETURN_NOT_OK(SchemaFault(record.status(), id));
      // A key may be one value.
      if ((*record)->kind != AvroType::kRecord && options_.columns.size() == 1) {
        record = std::make_shared<const AvroType>(AvroType{.kind = AvroType::kRecord,
                                                           .names = {options_.columns[0]->name()},
                                                           .children = {*record}});
      }
      Encoding row = RowOf(Encoding::OfAvro(**record), options_.name);
      if (options_.meet_schema) ARROW_RETURN_NOT_OK(options_.meet_schema(row));
      writers_[id] = {*record, std::move(row)};
    }
    Writer& writer = writers_[id];
    if (writer.decoder) return &writer;
    auto decoder = AvroDecoder::ForInput(writer.record, wanted_.get());
    ARROW_RETURN_NOT_OK(SchemaFault(decoder.status(), id));
    const SchemaPtr read = (*decoder)->schema();
    writer.before = read->GetFieldIndex("before");
    writer.after = read->GetFieldIndex("after");
    writer.op = read->GetFieldIndex("op");
    const auto is_row = [&](int column) {
      return column >= 0 && read->field(column)->type()->id() == arrow::Type::STRUCT;
    };
    if (is_debezium_ &&
        (writer.op < 0 || !is_row(writer.before) ||
         !read->field(writer.before)
              ->type()
              ->Equals(is_row(writer.after) ? read->field(writer.after)->type() : arrow::null())))
      return Status::TypeError("its schema, ", id, ", is not that of Debezium's changes");
    if ((is_debezium_ ? read->field(writer.after)->type()->fields() : read->fields()).empty() &&
        (bare_ || options_.avro_schema.empty()))
      ARROW_RETURN_NOT_OK(MatchesNoColumn(options_));
    writer.decoder = std::move(*decoder);
    writer.place = static_cast<int32_t>(active_.size());
    writer.rows = 0;
    return active_.emplace_back(&writer);
  }

  Result<arrow::ArrayVector> Declared(const arrow::StructArray& written,
                                      const Encoding& row) const {
    arrow::ArrayVector columns;
    for (const FieldPtr& column : options_.columns) {
      const int place = FindField(written.type()->fields(), column->name());
      ARROW_ASSIGN_OR_RAISE(const ArrayPtr values, place < 0 ? Defaults(column, written.length())
                                                             : written.GetFlattenedField(place));
      const Encoding* encoding =
          place < 0 ? nullptr : row.Member(written.type()->field(place)->name());
      ARROW_ASSIGN_OR_RAISE(
          columns.emplace_back(),
          encoding == nullptr ? values : AsDeclared(values, *encoding, column, options_));
    }
    return columns;
  }

  Result<ArrayPtr> MetadataOf(const arrow::RecordBatch& envelopes, const FieldPtr& column) const {
    const std::string& pointer = MetadataPointers(options_.name).at(column->name());
    const auto path = arrow::FieldRef::FromDotPath(absl::StrReplaceAll(pointer, {{"/", "."}}));
    const Result<ArrayPtr> values = path->GetOneFlattened(envelopes);
    if (!values.ok()) return arrow::MakeArrayOfNull(column->type(), envelopes.num_rows());
    const bool is_time = (*values)->type_id() == arrow::Type::INT64;
    return AsDeclared(*values, is_time ? Encoding{Encoding::kInstant, 1000} : Encoding(), column,
                      options_);
  }

  // For a column that a writer's schema lacks: what the reader's gives it, or null.
  Result<ArrayPtr> Defaults(const FieldPtr& column, int64_t rows) const {
    const Json reader = ParseJson(options_.avro_schema).ValueOr(Json());
    for (const Json& field : Member(reader, "fields")) {
      if (!absl::EqualsIgnoreCase(TextOf(Member(field, "name")), column->name()) ||
          Member(field, "default").is_null())
        continue;
      ARROW_ASSIGN_OR_RAISE(const auto json, MakeJsonFormat({.name = "json",
                                                             .columns = {column},
                                                             .is_avros_json = true,
                                                             .avro_schema = options_.avro_schema}));
      std::vector<RowKind> kinds;
      ARROW_RETURN_NOT_OK(json->Begin());
      ARROW_RETURN_NOT_OK(
          At(json->Add(ToText(Json::object({{column->name(), field["default"]}})), kinds),
             "the schema's default"));
      ARROW_ASSIGN_OR_RAISE(const arrow::ArrayVector one, json->Finish());
      return Gather(column->type(), one, RowRuns(rows, {0, 0, 1}));
    }
    return arrow::MakeArrayOfNull(column->type(), rows);
  }

  const FormatOptions options_;
  const bool is_debezium_;
  const TypePtr wanted_;
  const AvroTypePtr bare_;
  SchemaPtr schema_;
  /// By schema id.
  std::map<int32_t, Writer> writers_;
  std::vector<Writer*> active_;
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
    ARROW_ASSIGN_OR_RAISE(bare, At(ParseInputSchema({options.avro_schema}), "the Avro schema"));
  } else if (!options.find_schema) {
    return Status::Invalid("the ", options.name, " format needs ", options.name, ".url");
  }
  return std::make_unique<AvroFormat>(std::move(options), std::move(bare));
}

}  // namespace cowl
