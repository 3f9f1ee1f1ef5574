// Plain JSON, and the envelopes of Debezium, Canal and Maxwell.
#include <regex>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <arrow/api.h>

#include "connectors/kafka/json_columns.h"

namespace cowl {
namespace {

namespace ondemand = simdjson::ondemand;

// A regular expression that is mostly asked about the same few names.
class NameFilter {
 public:
  explicit NameFilter(const std::string& pattern) {
    if (!pattern.empty()) pattern_.emplace(pattern);
  }

  bool Passes(std::string_view name) {
    if (!pattern_) return true;
    if (known_.size() > 10'000) known_.clear();
    const auto [entry, is_new] = known_.try_emplace(name.substr(0, 255));
    if (is_new) entry->second = std::regex_match(entry->first, *pattern_);
    return entry->second;
  }

 private:
  std::optional<std::regex> pattern_;
  absl::flat_hash_map<std::string, bool> known_;
};

class JsonFormat : public MessageFormat {
 public:
  JsonFormat(FormatOptions options, std::optional<Encoding> given)
      : options_(std::move(options)),
        type_(arrow::struct_(options_.columns)),
        row_(arrow::field("row", type_), options_, nulled_values),
        databases_(options_.databases),
        tables_(options_.tables),
        given_(std::move(given)),
        reads_wrapper_(!options_.columns.empty() &&
                       std::ranges::all_of(options_.columns, [](const FieldPtr& column) {
                         return column->name() == "schema" || column->name() == "payload";
                       })) {}

  Status Begin() override {
    ARROW_ASSIGN_OR_RAISE(builder_, arrow::MakeBuilder(type_));
    row_.Attach(*builder_);
    metadata_.clear();
    nulled_values = 0;
    for (const FieldPtr& field : options_.metadata) {
      ARROW_ASSIGN_OR_RAISE(metadata_.emplace_back(), arrow::MakeBuilder(field->type()));
    }
    return Status::OK();
  }

  Status Add(std::string_view message, std::vector<RowKind>& kinds) override {
    // A registry's serializer puts a schema's id before JSON too.
    if (message.size() > 5 && message[0] == 0 && (message[5] == '{' || message[5] == '['))
      message.remove_prefix(5);
    absl::ConsumePrefix(&message, "\xEF\xBB\xBF");
    // The parser reads a little past the end.
    if (padded_.size() < message.size() + simdjson::SIMDJSON_PADDING)
      padded_.resize(message.size() + simdjson::SIMDJSON_PADDING);
    std::ranges::copy(message, padded_.begin());
    kinds_ = &kinds;
    try {
      const std::string_view text(padded_.data(), message.size());
      return options_.name == "json" ? AddPlain(text) : AddEnvelope(text);
    } catch (const simdjson::simdjson_error&) {
      return Status::Invalid("it is not a well-formed JSON object",
                             message.starts_with('\0') ? ", and may be avro-confluent" : "");
    }
  }

  Result<arrow::ArrayVector> Finish() override {
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr rows, builder_->Finish());
    arrow::ArrayVector columns = static_cast<const arrow::StructArray&>(*rows).fields();
    for (const auto& builder : metadata_) {
      ARROW_ASSIGN_OR_RAISE(columns.emplace_back(), builder->Finish());
    }
    return columns;
  }

 private:
  // An object's members, as they are written, less those that are null.
  using Members = absl::flat_hash_map<std::string_view, std::string_view>;

  // `text` is part of the message. The last document ends here.
  ondemand::document Parse(std::string_view text) {
    return parser_.iterate(text.data(), text.size(), padded_.data() + padded_.size() - text.data());
  }

  static void ExpectEnd(ondemand::document& document) {
    if (!document.at_end()) throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
  }

  // Says how the next rows are spelled: by a message's own schema or, with none, by the given one.
  Status Bind(std::string_view schema) {
    if (schema.empty() || schema == "{}") {
      if (options_.meet_schema && options_.columns.empty()) {
        return Status::NotImplemented("it has no schema from which to make a table; give ",
                                      "--source-avro-schema-path");
      }
      bound_schema_.clear();
      row_.Bind(given_ ? &*given_ : nullptr);
      return Status::OK();
    }
    if (schema == bound_schema_) return Status::OK();
    auto known = schemas_.find(schema);
    if (known == schemas_.end()) {
      ARROW_ASSIGN_OR_RAISE(const Json json, ParseJson(schema));
      ARROW_ASSIGN_OR_RAISE(Encoding row, options_.name == "canal-json"
                                              ? Encoding::OfCanal(json)
                                              : Encoding::OfConnect(json));
      row = RowOf(row, options_.name);
      if (row.children.empty() && options_.columns.size() == 1 && options_.name == "json")
        row = {.names = {options_.columns[0]->name()}, .children = {row}};
      if (options_.meet_schema) ARROW_RETURN_NOT_OK(options_.meet_schema(row));
      row_.Bind(nullptr);
      if (schemas_.size() >= 256) schemas_.clear();
      known = schemas_.emplace(schema, std::move(row)).first;
    }
    bound_schema_ = schema;
    row_.Bind(&known->second);
    return Status::OK();
  }

  Status AddObject(ondemand::object object) {
    kinds_->push_back(RowKind::kInsert);
    ARROW_RETURN_NOT_OK(row_.BeginRow());
    ARROW_ASSIGN_OR_RAISE(const bool matches, row_.AddMembers(object));
    if (!matches) ARROW_RETURN_NOT_OK(MatchesNoColumn(options_));
    return row_.EndRow();
  }

  // Whether it begins as Kafka Connect's wrapper does.
  bool MayBeWrapped(std::string_view text) const {
    text = absl::StripLeadingAsciiWhitespace(text);
    if (reads_wrapper_ || !absl::ConsumePrefix(&text, "{")) return false;
    text = absl::StripLeadingAsciiWhitespace(text);
    return text.starts_with("\"schema\"") || text.starts_with("\"payload\"");
  }

  Status AddWrapped(std::string_view text, Members& wrapper) {
    const std::string_view payload = wrapper["payload"];
    if (payload.empty()) return Status::OK();
    ARROW_RETURN_NOT_OK(Bind(wrapper["schema"]));
    if (payload.starts_with('{')) return AddImage(RowKind::kInsert, payload);
    if (options_.columns.size() != 1)
      return Status::Invalid("its payload is one value, which takes one column");
    kinds_->push_back(RowKind::kInsert);
    ARROW_RETURN_NOT_OK(row_.BeginRow());
    ondemand::document document = Parse(text);
    return row_.AddOnlyMember(document["payload"]);
  }

  Status AddPlain(std::string_view text, bool may_have_lines = true) {
    if (MayBeWrapped(text) && absl::StrContains(text, "\"payload\"") &&
        absl::StrContains(text, "\"schema\"")) {
      Members wrapper = MembersOf(text);
      const size_t others = wrapper.size() - wrapper.count("schema") - wrapper.count("payload");
      if (others == 0 && (!wrapper.contains("schema") || wrapper["schema"].starts_with('{')))
        return AddWrapped(text, wrapper);
    }
    ARROW_RETURN_NOT_OK(Bind(""));
    ondemand::document document = Parse(text);
    if (document.type() == ondemand::json_type::array) {
      for (auto item : document.get_array()) ARROW_RETURN_NOT_OK(AddObject(item.get_object()));
    } else {
      ARROW_RETURN_NOT_OK(AddObject(document.get_object()));
    }
    if (document.at_end()) return Status::OK();
    // One message may hold an object on each line.
    const size_t next = document.current_location().value() - text.data();
    const size_t end = absl::StripTrailingAsciiWhitespace(text.substr(0, next)).size();
    if (!may_have_lines || !absl::StrContains(text.substr(end, next - end), '\n'))
      ExpectEnd(document);
    for (const std::string_view line :
         absl::StrSplit(text.substr(next), '\n', absl::SkipWhitespace()))
      ARROW_RETURN_NOT_OK(AddPlain(line, /*may_have_lines=*/false));
    return Status::OK();
  }

  Members MembersOf(std::string_view text) {
    Members members;
    ondemand::document document = Parse(text);
    for (auto member : document.get_object()) {
      const std::string_view name = member.escaped_key();
      const std::string_view value =
          absl::StripTrailingAsciiWhitespace(member.value().raw_json().value());
      if (value != "null") members.emplace(name, value);
    }
    ExpectEnd(document);
    return members;
  }

  // An array's items, or else the value alone.
  std::vector<std::string_view> ItemsOf(std::string_view text) {
    if (!text.starts_with('[')) return {text};
    std::vector<std::string_view> items;
    ondemand::document document = Parse(text);
    for (auto item : document.get_array()) items.push_back(item.raw_json());
    return items;
  }

  static std::string Unquoted(std::string_view text) {
    if (text.starts_with('"') && text.find('\\') != text.npos)
      return TextOf(ParseJson(text).ValueOr(Json()));
    return std::string(absl::StripSuffix(absl::StripPrefix(text, "\""), "\""));
  }

  // `changed`, if there is one, has the values that differ from `image`.
  Status AddImage(RowKind kind, std::string_view image, std::string_view changed = {}) {
    if (image.empty()) return Status::Invalid("its change lacks the row");
    kinds_->push_back(kind);
    ARROW_RETURN_NOT_OK(row_.BeginRow());
    if (!changed.empty() && changed != "null") {
      ondemand::document document = Parse(changed);
      ARROW_RETURN_NOT_OK(row_.AddMembers(document.get_object()));
    }
    ondemand::document document = Parse(image);
    ARROW_ASSIGN_OR_RAISE(const bool matches,
                          row_.AddMembers(document.get_object(), /*fills_in=*/!changed.empty()));
    if (!matches) ARROW_RETURN_NOT_OK(MatchesNoColumn(options_));
    return row_.EndRow();
  }

  Status AddDebezium(Members& change, std::string_view schema) {
    ARROW_ASSIGN_OR_RAISE(const auto kinds,
                          KindsOfDebezium(Unquoted(change["op"]), !change["before"].empty()));
    if (!kinds.empty()) ARROW_RETURN_NOT_OK(Bind(schema));
    for (const RowKind kind : kinds)
      ARROW_RETURN_NOT_OK(AddImage(kind, change[IsRetraction(kind) ? "before" : "after"]));
    return Status::OK();
  }

  // Canal has lists of rows where Maxwell has one.
  Status AddCanalOrMaxwell(Members& change) {
    if (!databases_.Passes(Unquoted(change["database"])) ||
        !tables_.Passes(Unquoted(change["table"])))
      return Status::OK();
    const std::string type = absl::AsciiStrToLower(Unquoted(change["type"]));
    const bool inserts = type == "insert" || type == "bootstrap-insert" || type == "init";
    if (!inserts && type != "update" && type != "delete") {
      const bool has_no_rows =
          change["isDdl"] == "true" || type == "query" || absl::StrContains(type, '-') ||
          (!type.empty() && (change["data"].empty() || change["data"] == "[]"));
      return has_no_rows && type != "truncate" ? Status::OK() : Unknown(type);
    }
    ARROW_RETURN_NOT_OK(Bind(options_.name == "canal-json" ? change["mysqlType"] : ""));
    const auto rows = ItemsOf(change["data"]);
    const auto old = ItemsOf(change["old"]);
    for (size_t i = 0; i < rows.size(); ++i) {
      if (type == "update")
        ARROW_RETURN_NOT_OK(AddImage(RowKind::kBefore, rows[i], i < old.size() ? old[i] : ""));
      ARROW_RETURN_NOT_OK(AddImage(inserts            ? RowKind::kInsert
                                   : type == "update" ? RowKind::kAfter
                                                      : RowKind::kDelete,
                                   rows[i]));
    }
    return Status::OK();
  }

  Status Unknown(std::string_view type) const {
    if (type.empty()) return Status::Invalid("it has no `type`, so it is not ", options_.name);
    return Status::Invalid("its `type` is ", type.substr(0, 80),
                           ", which is not an insert, an update or a delete");
  }

  Status AddEnvelope(std::string_view text) {
    Members change = MembersOf(text);
    const bool is_debezium = options_.name == "debezium-json";
    std::string_view schema;
    // Some converters wrap a tombstone too.
    if (is_debezium && change.empty() && absl::StrContains(text, "\"payload\""))
      return Status::OK();
    if (is_debezium && change.contains("payload")) {
      schema = change["schema"];
      text = change["payload"];
      change = MembersOf(text);
    }
    ARROW_RETURN_NOT_OK(is_debezium ? AddDebezium(change, schema) : AddCanalOrMaxwell(change));
    for (size_t i = 0; i < metadata_.size(); ++i) {
      const arrow::Field& field = *options_.metadata[i];
      ondemand::document document = Parse(text);
      std::string_view found = "null";
      std::ignore = document.at_pointer(MetadataPointers(options_.name).at(field.name()))
                        .raw_json()
                        .get(found);
      std::string value(Unquoted(absl::StripTrailingAsciiWhitespace(found)));
      if (int64_t count = 0;
          field.type()->id() == arrow::Type::TIMESTAMP && absl::SimpleAtoi(value, &count)) {
        const absl::Time time = options_.name == "maxwell-json" ? absl::FromUnixSeconds(count)
                                                                : absl::FromUnixMillis(count);
        value = absl::FormatTime(time, absl::UTCTimeZone());
      }
      while (metadata_[i]->length() < builder_->length()) {
        ARROW_RETURN_NOT_OK(
            found.starts_with("null")
                ? metadata_[i]->AppendNull()
                : (ColumnAppender{field, options_.zone, *metadata_[i]}.Spelled(value)));
      }
    }
    return Status::OK();
  }

  FormatOptions options_;
  TypePtr type_;
  JsonColumn row_;
  NameFilter databases_;
  NameFilter tables_;
  const std::optional<Encoding> given_;
  /// The columns are those of Kafka Connect's wrapper, so it is not taken off.
  const bool reads_wrapper_;
  /// By their text.
  std::map<std::string, Encoding, std::less<>> schemas_;
  std::string bound_schema_;

  ondemand::parser parser_;
  std::string padded_;
  std::unique_ptr<arrow::ArrayBuilder> builder_;
  std::vector<std::unique_ptr<arrow::ArrayBuilder>> metadata_;
  std::vector<RowKind>* kinds_ = nullptr;
};

}  // namespace

Result<std::unique_ptr<MessageFormat>> MakeJsonFormat(FormatOptions options) {
  std::optional<Encoding> given;
  if (!options.avro_schema.empty()) {
    ARROW_ASSIGN_OR_RAISE(const auto record,
                          At(ParseInputSchema({options.avro_schema}), "the Avro schema"));
    given = RowOf(Encoding::OfAvro(*record), options.name);
  }
  return At(Catching([&]() -> Result<std::unique_ptr<MessageFormat>> {
              return std::make_unique<JsonFormat>(std::move(options), std::move(given));
            }),
            "the databases or tables to include");
}

}  // namespace cowl
