#include "connectors/kafka/json_columns.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <arrow/api.h>

namespace cowl {

using arrow::Type;
using simdjson::ondemand::json_type;

JsonColumn::JsonColumn(FieldPtr field, const FormatOptions& options)
    : field_(std::move(field)), type_(field_->type()->id()), options_(&options) {
  if (field_->name().find_first_of("\"\\") == std::string::npos) plain_name_ = field_->name();
  const TypePtr& type = type_ == Type::MAP ? field_->type()->field(0)->type() : field_->type();
  for (const FieldPtr& child : type->fields()) {
    by_name_.emplace(absl::AsciiStrToLower(child->name()), children_.size());
    children_.emplace_back(type_ == Type::STRUCT ? child : child->WithName(field_->name()),
                           options);
  }
  for (int i = 0; i < type->num_fields(); ++i) by_name_[type->field(i)->name()] = i;
}

void JsonColumn::Attach(arrow::ArrayBuilder& builder) {
  builder_ = &builder;
  if (type_ == Type::MAP) {
    children_[0].Attach(*static_cast<arrow::MapBuilder&>(builder).key_builder());
    children_[1].Attach(*static_cast<arrow::MapBuilder&>(builder).item_builder());
  } else if (type_ == Type::LIST) {
    children_[0].Attach(*static_cast<arrow::ListBuilder&>(builder).value_builder());
  } else {
    for (int i = 0; i < children_.size(); ++i) children_[i].Attach(*builder.child(i));
  }
}

int JsonColumn::FindMember(std::string_view name) const {
  auto found = by_name_.find(name);
  if (found == by_name_.end()) found = by_name_.find(absl::AsciiStrToLower(name));
  return found == by_name_.end() ? -1 : found->second;
}

Status JsonColumn::BeginRow() { return static_cast<arrow::StructBuilder*>(builder_)->Append(); }

Status JsonColumn::AddMembers(simdjson::ondemand::object object, bool fills_in) {
  const int64_t rows = builder_->length();
  int* guess = &first_member_;
  for (auto next : object) {
    simdjson::ondemand::field member = std::move(next);
    // Members mostly come in the order that they had in the last message.
    if (*guess >= children_.size() || member.escaped_key() != children_[*guess].plain_name_ ||
        children_[*guess].plain_name_.empty()) {
      const int found = FindMember(member.unescaped_key());
      if (found < 0) continue;
      *guess = found;
    }
    JsonColumn& child = children_[*guess];
    guess = &child.next_member_;
    if (child.builder_->length() < rows) {
      ARROW_RETURN_NOT_OK(child.Append(member.value()));
    } else if (!fills_in) {
      return Status::Invalid("`", child.field_->name(),
                             "` is in one object twice, letter case aside");
    }
  }
  return Status::OK();
}

Status JsonColumn::EndRow() {
  const int64_t rows = builder_->length();
  for (JsonColumn& child : children_) {
    if (child.builder_->length() == rows) continue;
    if (options_->fails_on_missing)
      return Status::Invalid("it has no field `", child.field_->name(), "`");
    ARROW_RETURN_NOT_OK(child.builder_->AppendNull());
  }
  return Status::OK();
}

Status JsonColumn::AppendMap(Value value) {
  ARROW_RETURN_NOT_OK(static_cast<arrow::MapBuilder*>(builder_)->Append());
  std::set<std::string_view> seen;
  for (auto member : value.get_object()) {
    const std::string_view key = member.unescaped_key();
    if (!seen.insert(key).second) return Status::Invalid("`", key, "` is in one object twice");
    ARROW_RETURN_NOT_OK(children_[0].AppendString(key));
    ARROW_RETURN_NOT_OK(children_[1].Append(member.value()));
  }
  return Status::OK();
}

Status JsonColumn::AppendString(std::string_view text) {
  if (type_ == Type::STRING) return static_cast<arrow::StringBuilder*>(builder_)->Append(text);
  if (type_ != Type::BINARY) return AppendSpelled(text, *field_, options_->zone, *builder_);
  std::string bytes;
  if (!absl::Base64Unescape(text, &bytes))
    return Status::Invalid("column `", field_->name(), "` is given text that is not Base64");
  return static_cast<arrow::BinaryBuilder*>(builder_)->Append(bytes);
}

Status JsonColumn::AppendNumber(Value value) {
  const std::string_view text = absl::StripTrailingAsciiWhitespace(value.raw_json_token());
  int64_t whole = 0;
  double real = 0;
  // A long whole number may not fit a double, which only the slow way finds out.
  if (type_ == Type::DOUBLE && (text.size() < 16 || text.find('.') != std::string_view::npos) &&
      value.get_double().get(real) == simdjson::SUCCESS) {
    return static_cast<arrow::DoubleBuilder*>(builder_)->Append(real);
  }
  const bool is_time = arrow::is_temporal(type_);
  // Debezium gives a date as days.
  const bool counts =
      options_->numbers_are_times || (type_ == Type::DATE32 && options_->name == "debezium-json");
  if ((type_ == Type::INT64 || type_ == Type::INT32 || (is_time && counts)) &&
      value.get_int64().get(whole) == simdjson::SUCCESS) {
    const auto narrow = static_cast<int32_t>(whole);
    if (type_ == Type::INT64) return static_cast<arrow::Int64Builder*>(builder_)->Append(whole);
    if (type_ == Type::TIMESTAMP)
      return static_cast<arrow::TimestampBuilder*>(builder_)->Append(whole);
    if (type_ == Type::TIME64) return static_cast<arrow::Time64Builder*>(builder_)->Append(whole);
    if (narrow == whole) {
      if (type_ == Type::INT32) return static_cast<arrow::Int32Builder*>(builder_)->Append(narrow);
      if (type_ == Type::DATE32)
        return static_cast<arrow::Date32Builder*>(builder_)->Append(narrow);
      return static_cast<arrow::Time32Builder*>(builder_)->Append(narrow);
    }
  }
  if (is_time) {
    return Status::Invalid(
        "column `", field_->name(), "` is given the number ", text.substr(0, 80),
        ", which does not tell its unit; declare it BIGINT, and convert it with TO_TIMESTAMP_LTZ");
  }
  if (type_ == Type::STRING)
    std::ignore = value.get_double().value();  // Throws if it is no number.
  return AppendString(text);
}

Status JsonColumn::Append(Value value) {
  const json_type found = value.type();
  if (found == json_type::string) return AppendString(value.get_string());
  if (found == json_type::number) return AppendNumber(value);
  if (found == json_type::boolean) return AppendString(value.get_bool().value() ? "true" : "false");
  if (found != json_type::object && found != json_type::array) {
    if (!value.is_null()) throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
    return builder_->AppendNull();
  }
  if (found == json_type::object && type_ == Type::STRUCT) {
    ARROW_RETURN_NOT_OK(BeginRow());
    ARROW_RETURN_NOT_OK(AddMembers(value.get_object()));
    return EndRow();
  }
  if (found == json_type::object && type_ == Type::MAP) return AppendMap(value);
  if (found == json_type::array && type_ == Type::LIST) {
    ARROW_RETURN_NOT_OK(static_cast<arrow::ListBuilder*>(builder_)->Append());
    for (auto item : value.get_array()) ARROW_RETURN_NOT_OK(children_[0].Append(item.value()));
    return Status::OK();
  }
  return AppendString(absl::StripTrailingAsciiWhitespace(value.raw_json().value()));
}

}  // namespace cowl
