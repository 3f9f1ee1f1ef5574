// Plain JSON, and the envelopes of Debezium, Canal and Maxwell.
#include <regex>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <arrow/api.h>

#include "connectors/kafka/json_columns.h"

namespace cowl {
namespace {

namespace ondemand = simdjson::ondemand;

// Where an envelope has the metadata that Flink offers, by key.
const Properties& MetadataPointers(const std::string& format) {
  static const std::map<std::string, Properties> pointers = {
      {"debezium-json",
       {{"value.ingestion-timestamp", "/ts_ms"},
        {"value.source.timestamp", "/source/ts_ms"},
        {"value.source.database", "/source/db"},
        {"value.source.schema", "/source/schema"},
        {"value.source.table", "/source/table"}}},
      {"canal-json",
       {{"value.ingestion-timestamp", "/ts"},
        {"value.event-timestamp", "/es"},
        {"value.database", "/database"},
        {"value.table", "/table"}}},
      {"maxwell-json",
       {{"value.ingestion-timestamp", "/ts"},
        {"value.database", "/database"},
        {"value.table", "/table"}}}};
  return pointers.at(format);
}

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
  explicit JsonFormat(FormatOptions options)
      : options_(std::move(options)),
        type_(arrow::struct_(options_.columns)),
        row_(arrow::field("row", type_), options_),
        databases_(options_.databases),
        tables_(options_.tables) {}

  Status Begin() override {
    ARROW_ASSIGN_OR_RAISE(builder_, arrow::MakeBuilder(type_));
    row_.Attach(*builder_);
    metadata_.clear();
    for (const FieldPtr& field : options_.metadata) {
      ARROW_ASSIGN_OR_RAISE(metadata_.emplace_back(), arrow::MakeBuilder(field->type()));
    }
    return Status::OK();
  }

  Status Add(std::string_view message, std::vector<RowKind>& kinds) override {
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

  Status AddObject(ondemand::object object) {
    kinds_->push_back(RowKind::kInsert);
    ARROW_RETURN_NOT_OK(row_.BeginRow());
    ARROW_RETURN_NOT_OK(row_.AddMembers(object));
    return row_.EndRow();
  }

  Status AddPlain(std::string_view text) {
    ondemand::document document = Parse(text);
    if (document.type() == ondemand::json_type::array) {
      for (auto item : document.get_array()) ARROW_RETURN_NOT_OK(AddObject(item.get_object()));
    } else {
      ARROW_RETURN_NOT_OK(AddObject(document.get_object()));
    }
    ExpectEnd(document);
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

  static std::string_view Unquoted(std::string_view text) {
    return absl::StripSuffix(absl::StripPrefix(text, "\""), "\"");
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
    ARROW_RETURN_NOT_OK(row_.AddMembers(document.get_object(), /*fills_in=*/!changed.empty()));
    return row_.EndRow();
  }

  Status AddDebezium(Members& change) {
    const std::string_view op = Unquoted(change["op"]);
    if (op == "c" || op == "r") return AddImage(RowKind::kInsert, change["after"]);
    if (op == "d") return AddImage(RowKind::kDelete, change["before"]);
    if (op == "m") return Status::OK();
    if (op != "u") return Unknown("op", op);
    if (!change["before"].empty())
      ARROW_RETURN_NOT_OK(AddImage(RowKind::kBefore, change["before"]));
    return AddImage(RowKind::kAfter, change["after"]);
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
          change["isDdl"] == "true" || type == "query" || absl::StrContains(type, '-');
      return has_no_rows && type != "truncate" ? Status::OK() : Unknown("type", type);
    }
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

  Status Unknown(std::string_view member, std::string_view value) const {
    if (value.empty())
      return Status::Invalid("it has no `", member, "`, so it is not ", options_.name);
    return Status::Invalid("its `", member, "` is ", value.substr(0, 80),
                           ", which is not an insert, an update or a delete");
  }

  Status AddEnvelope(std::string_view text) {
    Members change = MembersOf(text);
    const bool is_debezium = options_.name == "debezium-json";
    if (is_debezium && change.contains("payload")) {
      text = change["payload"];
      change = MembersOf(text);
    }
    ARROW_RETURN_NOT_OK(is_debezium ? AddDebezium(change) : AddCanalOrMaxwell(change));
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
        ARROW_RETURN_NOT_OK(found.starts_with("null")
                                ? metadata_[i]->AppendNull()
                                : AppendSpelled(value, field, options_.zone, *metadata_[i]));
      }
    }
    return Status::OK();
  }

  FormatOptions options_;
  TypePtr type_;
  JsonColumn row_;
  NameFilter databases_;
  NameFilter tables_;

  ondemand::parser parser_;
  std::string padded_;
  std::unique_ptr<arrow::ArrayBuilder> builder_;
  std::vector<std::unique_ptr<arrow::ArrayBuilder>> metadata_;
  std::vector<RowKind>* kinds_ = nullptr;
};

}  // namespace

Result<std::unique_ptr<MessageFormat>> MakeJsonFormat(FormatOptions options) {
  for (const FieldPtr& field : options.metadata) {
    const Properties& known = MetadataPointers(options.name);
    if (known.contains(field->name())) continue;
    return Status::NotImplemented(
        "the metadata ", field->name(), " is not supported; ", options.name, " has ",
        absl::StrJoin(known, ", ", [](std::string* out, const auto& one) { *out += one.first; }));
  }
  return At(Catching([&]() -> Result<std::unique_ptr<MessageFormat>> {
              return std::make_unique<JsonFormat>(std::move(options));
            }),
            "the databases or tables to include");
}

}  // namespace cowl
