// DuckDB splits and checks the file; simdjson then walks each object, since it gives numbers as
// they were written.

#include <simdjson.h>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include "connectors/files/input_source.h"
#include "format/avro_schema.h"
#include "format/meta_columns.h"

namespace cowl {
namespace {

using simdjson::ondemand::json_type;
using JsonValue = simdjson::ondemand::value;

std::string_view RawText(JsonValue& value) {
  return absl::StripTrailingAsciiWhitespace(value.raw_json().value());
}

Status See(JsonValue value, Shape& shape, int depth) {
  if (depth > kMaxNesting) return Status::Invalid("it is nested over ", kMaxNesting, " deep");
  switch (value.type().value()) {
    case json_type::null:
      break;
    case json_type::array:
      shape.Item();
      for (JsonValue item : value.get_array())
        ARROW_RETURN_NOT_OK(See(item, *shape.item, depth + 1));
      break;
    case json_type::object:
      shape.has_objects = true;
      for (auto member : value.get_object()) {
        std::string_view name = member.unescaped_key();
        std::string renamed;
        if (depth == 0 && !IsAvroName(name)) {
          shape.renamed.emplace(name);
          name = renamed = ToAvroName(std::string(name));
        }
        if (depth > 0)
          shape.is_map |= shape.members.size() >= Shape::kMostMembers || !IsAvroName(name);
        if (shape.members.size() > kMaxColumns)
          return Status::Invalid("there are over ", kMaxColumns, " columns");
        if (!shape.is_map) ARROW_RETURN_NOT_OK(See(member.value(), shape.Member(name), depth + 1));
      }
      break;
    case json_type::string:
      shape.has_scalars = true;
      shape.values.See(value.get_string(), /*is_text=*/true);
      break;
    default:
      shape.has_scalars = true;
      shape.values.See(RawText(value), /*is_text=*/false);
  }
  return Status::OK();
}

Status Append(JsonValue value, const ColumnPlan& plan, arrow::ArrayBuilder& builder);

Status AppendStruct(JsonValue value, const ColumnPlan& plan, arrow::StructBuilder& builder) {
  ARROW_RETURN_NOT_OK(builder.Append());
  for (auto member : value.get_object()) {
    const std::string_view name = member.unescaped_key();
    const int index = plan.Find(name);
    if (index < 0)
      return Status::Invalid("column `", plan.field->name(), "` cannot take the member `", name,
                             "`");
    arrow::ArrayBuilder& child = *builder.field_builder(index);
    if (child.length() == builder.length()) {
      return Status::Invalid("`", name, "` is in one object twice, letter case aside; remove one");
    }
    ARROW_RETURN_NOT_OK(Append(member.value(), plan.children[index], child));
  }
  for (int i = 0; i < builder.num_fields(); ++i) {
    arrow::ArrayBuilder& child = *builder.field_builder(i);
    if (child.length() < builder.length()) ARROW_RETURN_NOT_OK(child.AppendNull());
  }
  return Status::OK();
}

Status AppendMap(JsonValue value, const ColumnPlan& plan, arrow::MapBuilder& builder) {
  ARROW_RETURN_NOT_OK(builder.Append());
  std::set<std::string_view> seen;
  for (auto member : value.get_object()) {
    const std::string_view key = member.unescaped_key();
    if (!seen.insert(key).second)
      return Status::Invalid("`", key, "` is in one object twice; remove one");
    ARROW_RETURN_NOT_OK(static_cast<arrow::StringBuilder*>(builder.key_builder())->Append(key));
    ARROW_RETURN_NOT_OK(Append(member.value(), plan.children[0], *builder.item_builder()));
  }
  return Status::OK();
}

Status Append(JsonValue value, const ColumnPlan& plan, arrow::ArrayBuilder& builder) {
  const json_type found = value.type();
  const arrow::Type::type wanted = plan.field->type()->id();
  if (found == json_type::null && value.is_null()) return builder.AppendNull();
  if (found == json_type::object && wanted == arrow::Type::STRUCT) {
    return AppendStruct(value, plan, static_cast<arrow::StructBuilder&>(builder));
  }
  if (found == json_type::object && wanted == arrow::Type::MAP) {
    return AppendMap(value, plan, static_cast<arrow::MapBuilder&>(builder));
  }
  if (found == json_type::array && wanted == arrow::Type::LIST) {
    auto& list = static_cast<arrow::ListBuilder&>(builder);
    ARROW_RETURN_NOT_OK(list.Append());
    for (JsonValue item : value.get_array()) {
      ARROW_RETURN_NOT_OK(Append(item, plan.children[0], *list.value_builder()));
    }
    return Status::OK();
  }
  return AppendCell(found == json_type::string ? value.get_string().value() : RawText(value), plan,
                    builder);
}

class JsonSource : public InputSource {
 public:
  JsonSource(InputFile file, std::shared_ptr<Engine> engine, std::vector<std::string> required)
      : file_(std::move(file)), engine_(std::move(engine)), required_(std::move(required)) {
    const std::string head = std::exchange(file_.head, {});
    const std::string_view text = absl::StripLeadingAsciiWhitespace(head);
    const std::string_view line = absl::StripAsciiWhitespace(text.substr(0, text.find('\n')));
    if (text.starts_with('[')) layout_ = "array";
    if (line == "{" || line.ends_with(',') || absl::StrContains(line, '\r'))
      layout_ = text.starts_with('[') ? "array" : "unstructured";
  }

  Status Survey(Shape& shape) override {
    for (bool more = true; more;) {
      ARROW_ASSIGN_OR_RAISE(more, ReadChunk([&](JsonValue value) { return See(value, shape, 0); }));
      engine_->runtime()->context().Report("checking " + file_.name, next_row_, 0);
    }
    total_rows_ = std::exchange(next_row_, 0);
    for (const std::string& name : std::exchange(shape.renamed, {}))
      engine_->runtime()->context().Notice(RenamingNotice(name));
    shape_ = &shape;
    return Status::OK();
  }

  Result<SchemaPtr> Schema(const ColumnPlan& plan) override {
    plan_ = &plan;
    arrow::FieldVector fields;
    kept_.clear();
    for (int i = 0; i < plan.children.size(); ++i) {
      const std::string& name = plan.children[i].field->name();
      if (total_rows_ > 0 && shape_->Find(name) == nullptr) {
        const auto is_it = [&](const std::string& other) {
          return absl::EqualsIgnoreCase(other, name);
        };
        if (std::ranges::any_of(required_, is_it) || name == kIsDeleted) continue;
        engine_->runtime()->context().Notice(
            absl::StrCat(file_.name, " has no `", name, "`; it is null in these rows"));
      }
      kept_.push_back(i);
      fields.push_back(plan.children[i].field);
    }
    return schema_ = arrow::schema(fields);
  }

  Result<BatchPtr> Next() override {
    ARROW_ASSIGN_OR_RAISE(auto builder, arrow::MakeBuilder(plan_->field->type()));
    ARROW_ASSIGN_OR_RAISE(const bool more, ReadChunk([&](JsonValue value) {
                            return Append(value, *plan_, *builder);
                          }));
    if (!more) return nullptr;
    engine_->runtime()->context().Report("reading " + file_.name, next_row_, total_rows_);
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr rows, builder->Finish());
    arrow::ArrayDataVector columns;
    for (const int index : kept_) columns.push_back(rows->data()->child_data[index]);
    return arrow::RecordBatch::Make(schema_, rows->length(), std::move(columns));
  }

  std::string Locate(int64_t row) const override {
    if (layout_ != "newline_delimited") return absl::StrCat(file_.name, ", object ", row + 1);
    int64_t line = 1;
    bool blank = true;
    std::ignore = file_.Scan([&](std::string_view block) {
      for (const char c : block) {
        if (!absl::ascii_isspace(c) && std::exchange(blank, false) && row-- == 0) return false;
        line += c == '\n';
        blank |= c == '\n';
      }
      return true;
    });
    return absl::StrCat(file_.name, ", line ", line);
  }

 private:
  // Visits a few megabytes of objects. Returns false at the end.
  Result<bool> ReadChunk(const std::function<Status(JsonValue)>& visit) {
    constexpr int64_t kBatchBytes = 4 * kMiB;
    if (!result_) {
      const auto started = engine_->Start(
          absl::StrCat(file_.ReaderCall("read_json_objects"), ", format = '", layout_, "'",
                       // A malformed line then comes as a null, and we can name it; DuckDB's own
                       // count is one off.
                       layout_ == "newline_delimited" ? ", ignore_errors = true)" : ")"));
      if (!started.ok()) return ExplainReaderError(file_, started.status());
      result_ = *started;
    }
    if (!chunk_) {
      auto fetched = engine_->Fetch(*result_);
      if (!fetched.ok()) return ExplainReaderError(file_, fetched.status());
      chunk_ = std::move(*fetched);
      row_ = 0;
    }
    if (!chunk_) {
      result_.reset();
      return false;
    }
    const Status malformed =
        Status::Invalid("it is not one well-formed JSON object; correct or remove it");
    simdjson::ondemand::parser parser;
    std::string padded;
    const auto* texts = duckdb::FlatVector::GetData<duckdb::string_t>(chunk_->data[0]);
    for (int64_t bytes = 0; row_ < chunk_->size() && bytes < kBatchBytes; ++row_, ++next_row_) {
      Status status;
      try {
        if (duckdb::FlatVector::IsNull(chunk_->data[0], row_)) {
          status = malformed;
        } else {
          padded.assign(texts[row_].GetData(), texts[row_].GetSize());
          bytes += std::ssize(padded);
          padded.reserve(padded.size() + simdjson::SIMDJSON_PADDING);
          simdjson::ondemand::document document = parser.iterate(padded);
          status = document.type() == json_type::object ? visit(document.get_value()) : malformed;
          if (status.ok() && !document.at_end()) status = malformed;
        }
      } catch (const simdjson::simdjson_error&) {
        status = malformed;
      }
      if (!status.ok()) return At(status, Locate(next_row_));
    }
    if (row_ == chunk_->size()) chunk_.reset();
    return true;
  }

  InputFile file_;
  std::shared_ptr<Engine> engine_;
  std::vector<std::string> required_;
  std::string layout_ = "newline_delimited";
  std::shared_ptr<duckdb::QueryResult> result_;
  /// The objects at hand, and the next of them.
  duckdb::unique_ptr<duckdb::DataChunk> chunk_;
  size_t row_ = 0;
  int64_t next_row_ = 0;
  int64_t total_rows_ = 0;

  const Shape* shape_ = nullptr;
  const ColumnPlan* plan_ = nullptr;
  std::vector<int> kept_;
  SchemaPtr schema_;
};

}  // namespace

std::unique_ptr<InputSource> MakeJsonSource(InputFile file, std::shared_ptr<Engine> engine,
                                            std::vector<std::string> required) {
  return std::make_unique<JsonSource>(std::move(file), std::move(engine), std::move(required));
}

}  // namespace cowl
