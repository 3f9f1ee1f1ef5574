#include "connectors/kafka/json_columns.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "base/utf16.h"
#include "format/text_values.h"
#include "write/conversion.h"

#include "connectors/kafka/placeholders.h"

namespace cowl {
namespace {

using arrow::Type;
using simdjson::ondemand::json_type;

// Java and JavaScript may cut a text within a character, which then becomes U+FFFD.
std::string_view TextIn(JsonColumn::Value& value) {
  return value.get_string(/*allow_replacement=*/true);
}

// The branch that plain JSON of this type means; past the last if none does.
size_t BranchFor(json_type found, std::string_view token, const Encoding& branches) {
  const bool is_whole = token.find_first_of(".eE") == std::string_view::npos;
  const auto fits = [&](const Encoding& branch) {
    const Type::type id = branch.type ? branch.type->id() : Type::NA;
    return found == json_type::string    ? arrow::is_binary_like(id)
           : found == json_type::boolean ? id == Type::BOOL
           : found == json_type::array   ? id == Type::LIST
           : found == json_type::object  ? id == Type::STRUCT || id == Type::MAP
                                         : arrow::is_floating(id) || id == Type::DECIMAL128 ||
                                               (is_whole && arrow::is_integer(id));
  };
  return std::ranges::find_if(branches.children, fits) - branches.children.begin();
}

}  // namespace

JsonColumn::JsonColumn(FieldPtr field, const FormatOptions& options, int64_t& nulled_values)
    : field_(std::move(field)),
      type_(field_->type()->id()),
      options_(&options),
      nulled_values_(&nulled_values),
      // Maxwell writes every instant in UTC, with no offset.
      zone_(options.name == "maxwell-json" ? absl::UTCTimeZone() : options.zone) {
  if (field_->name().find_first_of("\"\\") == std::string::npos) plain_name_ = field_->name();
  const TypePtr& type = type_ == Type::MAP ? field_->type()->field(0)->type() : field_->type();
  for (const FieldPtr& child : type->fields()) {
    children_.emplace_back(type_ == Type::STRUCT ? child : child->WithName(field_->name()), options,
                           nulled_values);
  }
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

void JsonColumn::Bind(const Encoding* encoding) {
  if (std::exchange(encoding_, encoding) == encoding) return;
  kind_ = encoding != nullptr ? encoding->kind : Encoding::kPlain;
  const bool has_item =
      encoding != nullptr && encoding->names.empty() && encoding->children.size() == 1;
  for (JsonColumn& child : children_) {
    if (type_ == Type::STRUCT) {
      child.Bind(encoding != nullptr ? encoding->Member(child.field_->name()) : nullptr);
    } else {
      child.Bind(has_item && &child == &children_.back() ? encoding->children.data() : nullptr);
    }
  }
}

JsonColumn::Match JsonColumn::FindMember(std::string_view escaped_name) {
  if (const auto known = matches_.find(escaped_name); known != matches_.end()) return known->second;
  const std::string name = TextOf(ParseJson(absl::StrCat("\"", escaped_name, "\"")).ValueOr(""));
  const arrow::FieldVector& fields = field_->type()->fields();
  Match match{FindField(fields, name)};
  if (match.child < 0) match.child = FindField(fields, ToAvroName(name));
  match.is_exact = match.child >= 0 && fields[match.child]->name() == name;
  if (matches_.size() > 10'000) matches_.clear();
  if (escaped_name.size() < 1000) matches_.emplace(escaped_name, match);
  return match;
}

Status JsonColumn::BeginRow() { return static_cast<arrow::StructBuilder*>(builder_)->Append(); }

// A member of a column's very name goes before one that has it in another letter case.
Result<bool> JsonColumn::AddMembers(simdjson::ondemand::object object, bool fills_in) {
  const int64_t rows = builder_->length();
  const auto twice = [](const JsonColumn& child) {
    return Status::Invalid("`", child.field_->name(),
                           "` is in one object twice, letter case aside");
  };
  int* guess = &first_member_;
  bool has_exact = false;
  bool has_inexact = false;
  bool has_other = false;
  for (auto next : object) {
    simdjson::ondemand::field member = std::move(next);
    // Members mostly come in the order that they had in the last message.
    if (*guess >= children_.size() || member.escaped_key() != children_[*guess].plain_name_ ||
        children_[*guess].plain_name_.empty()) {
      const Match match = FindMember(member.escaped_key());
      (match.child < 0 ? has_other : has_inexact) |= !match.is_exact;
      if (!match.is_exact) continue;
      *guess = match.child;
    }
    JsonColumn& child = children_[*guess];
    guess = &child.next_member_;
    has_exact = true;
    if (child.builder_->length() < rows) {
      ARROW_RETURN_NOT_OK(child.Append(member.value()));
    } else if (!fills_in) {
      return twice(child);
    }
  }
  if (!has_inexact) return has_exact || !has_other;
  std::vector<bool> is_taken(children_.size());
  std::ignore = object.reset().value();
  for (auto next : object) {
    simdjson::ondemand::field member = std::move(next);
    const Match match = FindMember(member.escaped_key());
    if (match.child < 0 || match.is_exact) continue;
    JsonColumn& child = children_[match.child];
    if (is_taken[match.child]) return twice(child);
    if (child.builder_->length() == rows) continue;
    is_taken[match.child] = true;
    ARROW_RETURN_NOT_OK(child.Append(member.value()));
  }
  return true;
}

Status JsonColumn::EndRow() {
  const int64_t rows = builder_->length();
  for (JsonColumn& child : children_) {
    if (child.builder_->length() == rows) continue;
    if (options_->fails_on_missing && kind_ != Encoding::kUnion)
      return Status::Invalid("it has no field `", child.field_->name(), "`");
    ARROW_RETURN_NOT_OK(child.builder_->AppendNull());
  }
  return Status::OK();
}

Status JsonColumn::AppendMap(Value value) {
  ARROW_RETURN_NOT_OK(static_cast<arrow::MapBuilder*>(builder_)->Append());
  if (value.type() == json_type::array) {
    // Kafka Connect gives pairs where the keys are not texts.
    for (auto pair : value.get_array()) {
      size_t side = 0;
      for (Value item : pair.get_array()) {
        if (side < 2 && (side == 1 || !item.is_null()))
          ARROW_RETURN_NOT_OK(children_[side].Append(item));
        ++side;
      }
      if (side != 2 || children_[0].builder_->length() != children_[1].builder_->length())
        return appender().CannotTake("an array that is not of keys and values");
    }
    return Status::OK();
  }
  std::set<std::string_view> seen;
  for (auto member : value.get_object()) {
    const std::string_view key = member.unescaped_key(/*allow_replacement=*/true);
    if (!seen.insert(key).second) return Status::Invalid("`", key, "` is in one object twice");
    ARROW_RETURN_NOT_OK(children_[0].AppendString(key));
    ARROW_RETURN_NOT_OK(children_[1].Append(member.value()));
  }
  return Status::OK();
}

// In its modes `base64` and `hex`, Debezium says only that the value is a text.
Status JsonColumn::AppendBytes(std::string_view text) {
  constexpr size_t kClearlyHex = 16;
  // In those modes its placeholder is not encoded.
  if (IsPlaceholderText(text)) return static_cast<arrow::BinaryBuilder*>(builder_)->Append(text);
  const std::string& mode = options_->binary_mode;
  bool is_hex = mode == "hex";
  if (mode.empty() &&
      (kind_ == Encoding::kText || (kind_ != Encoding::kBytes && IsDebezium(options_->name))) &&
      !text.empty() && text.size() % 2 == 0 &&
      text.find_first_not_of("0123456789abcdef") == std::string::npos) {
    is_hex = text.size() % 4 != 0 || text.size() >= kClearlyHex;
    if (!is_hex && kind_ == Encoding::kText) {
      return appender().CannotTake(absl::StrCat(
          "\"", text, "\", which could be hex or Base64; give debezium-json.binary.handling.mode"));
    }
  }
  std::string bytes;
  const bool is_read =
      is_hex ? absl::HexStringToBytes(text, &bytes)
             : absl::Base64Unescape(text, &bytes) || absl::WebSafeBase64Unescape(text, &bytes);
  if (!is_read)
    return appender().CannotTake(is_hex ? "text that is not hex" : "text that is not Base64");
  return static_cast<arrow::BinaryBuilder*>(builder_)->Append(bytes);
}

// An Avro schema does not say whether its decimal comes in Base64 or as digits, so the text does.
Status JsonColumn::AppendDecimal(std::string_view text) {
  std::string bytes;
  const bool is_base64 = text.size() % 4 == 0 && absl::Base64Unescape(text, &bytes);
  const bool prefers_digits = !options_->avro_schema.empty() && !IsDebezium(options_->name) &&
                              ParseNumber(text, DecimalMark::kPoint);
  return is_base64 && !prefers_digits ? appender().Decimal(bytes, encoding_->size)
                                      : appender().Spelled(text);
}

Status JsonColumn::AppendString(std::string_view text) {
  if (kind_ <= Encoding::kText && type_ == Type::STRING)
    return static_cast<arrow::StringBuilder*>(builder_)->Append(text);
  if (options_->is_avros_json && (kind_ == Encoding::kBytes || kind_ == Encoding::kDecimal)) {
    if (kind_ == Encoding::kBytes) return appender().Text({Encoding::kLatin1}, text);
    const std::u16string units = ToUtf16(text);
    return appender().Decimal(std::string(units.begin(), units.end()), encoding_->size);
  }
  if (kind_ == Encoding::kDecimal) return AppendDecimal(text);
  if (std::string bytes; kind_ == Encoding::kBits && absl::Base64Unescape(text, &bytes))
    return appender().Bits(bytes, encoding_->size);
  if (kind_ == Encoding::kIsoText || (kind_ >= Encoding::kLabels && kind_ != Encoding::kUnion))
    return appender().Text(*encoding_, text);
  if (type_ == Type::BINARY) return AppendBytes(text);
  if (arrow::is_temporal(type_)) {
    if (text.starts_with("0000-00-00") && IsChangeFormat(options_->name)) {
      ++*nulled_values_;
      return builder_->AppendNull();
    }
    const std::string_view fraction = text.substr(std::min(text.find('.'), text.size()));
    if (fraction.size() > 7 && absl::ascii_isdigit(fraction[7]) && fraction[7] != '0' &&
        fraction.find_first_not_of("0123456789", 1) > 7)
      options_->notice(NanosecondsNotice(field_->name()));
  }
  Status status = appender().Spelled(text);
  if (status.ok() || type_ != Type::DECIMAL128 || encoding_ != nullptr ||
      !IsDebezium(options_->name) || ParseNumber(text, DecimalMark::kPoint))
    return status;
  return status.WithMessage(status.message(), "; a decimal in Base64 does not tell its scale, so ",
                            "have Debezium send schemas, or give ", "an Avro schema");
}

Status JsonColumn::AppendNumber(Value value) {
  const std::string_view text = absl::StripTrailingAsciiWhitespace(value.raw_json_token());
  int64_t whole = 0;
  double real = 0;
  if (kind_ >= Encoding::kDays && kind_ <= Encoding::kInstant &&
      value.get_int64().get(whole) == simdjson::SUCCESS) {
    if (encoding_->size > 1'000'000 && whole % 1000 != 0 && arrow::is_temporal(type_))
      options_->notice(NanosecondsNotice(field_->name()));
    return appender().Count(*encoding_, whole);
  }
  if (kind_ >= Encoding::kBitNumber && kind_ != Encoding::kUnion) return AppendString(text);
  // A long whole number may not fit a double, which only the slow way finds out.
  if (type_ == Type::DOUBLE && (text.size() < 16 || text.find('.') != std::string_view::npos) &&
      value.get_double().get(real) == simdjson::SUCCESS) {
    return static_cast<arrow::DoubleBuilder*>(builder_)->Append(real);
  }
  if (type_ == Type::INT64 || type_ == Type::INT32) {
    if (value.get_int64().get(whole) == simdjson::SUCCESS) {
      if (type_ == Type::INT64) return static_cast<arrow::Int64Builder*>(builder_)->Append(whole);
      if (const auto narrow = static_cast<int32_t>(whole); narrow == whole)
        return static_cast<arrow::Int32Builder*>(builder_)->Append(narrow);
    } else if (text.find_first_of("eE") != std::string_view::npos &&
               value.get_double().get(real) == simdjson::SUCCESS && std::abs(real) < 0x1p53 &&
               real == std::floor(real)) {
      // Java and Go give a large double an exponent, though it is whole.
      return appender().Spelled(absl::StrCat(static_cast<int64_t>(real)));
    }
  }
  // With no schema, Debezium's number for a date can only be days, within the years 0 to 9999.
  if (type_ == Type::DATE32 && encoding_ == nullptr && IsDebezium(options_->name) &&
      value.get_int64().get(whole) == simdjson::SUCCESS && whole >= -719'528 && whole <= 2'932'896)
    return appender().Count({Encoding::kDays}, whole);
  if (arrow::is_temporal(type_)) {
    return Status::Invalid(
        "column `", field_->name(), "` is given the number ", text.substr(0, 80),
        ", which does not tell its unit; declare it BIGINT, and convert it with TO_TIMESTAMP_LTZ");
  }
  if (type_ == Type::BINARY) return appender().CannotTake("a number; declare it BIGINT");
  if (type_ == Type::STRING)
    std::ignore = value.get_double().value();  // Throws if it is no number.
  return appender().Spelled(text);
}

// A decimal with a scale of its own, or a geometry.
Status JsonColumn::AppendOneOfDebezium(simdjson::ondemand::object object) {
  std::optional<int64_t> number;
  std::optional<std::string> bytes;
  for (auto member : object) {
    const std::string_view name = member.escaped_key();
    Value value = member.value();
    if (value.is_null()) continue;
    if (name == "scale" || name == "srid") number = value.get_int64();
    if ((name == "value" || name == "wkb") &&
        !absl::Base64Unescape(TextIn(value), &bytes.emplace()))
      bytes.reset();
  }
  const bool is_geometry = kind_ == Encoding::kGeometry || type_ == Type::BINARY;
  if (!bytes || (!is_geometry && !number)) return appender().CannotTake("an object");
  return is_geometry ? appender().Geometry(*bytes, number.value_or(0))
                     : appender().Decimal(*bytes, *number);
}

Status JsonColumn::AppendUnion(Value value, size_t branch) {
  if (branch >= encoding_->children.size())
    return appender().CannotTake("a value that fits no branch of its union");
  const Encoding* const whole = encoding_;
  const int member = type_ == Type::STRUCT
                         ? FindField(field_->type()->fields(), absl::StrCat("member", branch))
                         : -1;
  JsonColumn& taker = member < 0 ? *this : children_[member];
  if (member >= 0) ARROW_RETURN_NOT_OK(BeginRow());
  taker.Bind(&whole->children[branch]);
  const Status status = taker.AppendBare(value);
  Bind(whole);
  return status.ok() && member >= 0 ? EndRow() : status;
}

// Avro's JSON wraps a union's value in an object that names its branch.
Status JsonColumn::Append(Value value) {
  if (encoding_ == nullptr || (encoding_->branch.empty() && kind_ != Encoding::kUnion))
    return AppendBare(value);
  const json_type found = value.type();
  if (found == json_type::object && value.count_fields() == 1) {
    for (size_t i = 0; i < (kind_ == Encoding::kUnion ? encoding_->names.size() : 1); ++i) {
      const std::string& name = kind_ == Encoding::kUnion ? encoding_->names[i] : encoding_->branch;
      // The first name follows the brace's token, and differs from this one before the text ends.
      const std::string quoted = absl::StrCat("\"", name, "\"");
      if (std::strncmp(value.raw_json_token().end(), quoted.c_str(), quoted.size()) != 0) continue;
      for (auto member : value.get_object()) {
        ARROW_RETURN_NOT_OK(kind_ == Encoding::kUnion ? AppendUnion(member.value(), i)
                                                      : AppendBare(member.value()));
      }
      return Status::OK();
    }
  }
  if (kind_ != Encoding::kUnion || found == json_type::null) return AppendBare(value);
  return AppendUnion(value, BranchFor(found, value.raw_json_token(), *encoding_));
}

Status JsonColumn::AppendBare(Value value) {
  const json_type found = value.type();
  if (found == json_type::string) return AppendString(TextIn(value));
  if (found == json_type::number) return AppendNumber(value);
  if (found == json_type::boolean)
    return appender().Spelled(value.get_bool().value() ? "true" : "false");
  if (found != json_type::object && found != json_type::array) {
    if (!value.is_null()) throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
    return builder_->AppendNull();
  }
  if (found == json_type::object && type_ == Type::STRUCT) {
    ARROW_RETURN_NOT_OK(BeginRow());
    ARROW_RETURN_NOT_OK(AddMembers(value.get_object()));
    return EndRow();
  }
  if (type_ == Type::MAP) return AppendMap(value);
  if (found == json_type::array && type_ == Type::LIST) {
    ARROW_RETURN_NOT_OK(static_cast<arrow::ListBuilder*>(builder_)->Append());
    for (auto item : value.get_array()) ARROW_RETURN_NOT_OK(children_[0].Append(item.value()));
    return Status::OK();
  }
  if (found == json_type::object && (kind_ == Encoding::kVariableDecimal ||
                                     (IsDebezium(options_->name) && type_ != Type::STRING)))
    return AppendOneOfDebezium(value.get_object());
  if (type_ == Type::BINARY) return appender().CannotTake("an array or an object");
  return appender().Spelled(absl::StripTrailingAsciiWhitespace(value.raw_json().value()));
}

}  // namespace cowl
