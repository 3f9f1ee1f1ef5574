// Paths into JSON, and values to and from it.
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include "sql/functions/jackson.h"
#include "sql/functions/java_numbers.h"
#include "sql/functions/java_times.h"
#include "sql/functions/natives.h"
#include "table/date_pattern.h"

namespace cowl {
namespace {

using duckdb::LogicalType;
using duckdb::Value;

// Names, indexes and one `[*]`. The engines differ on all else, which is refused.
struct JsonPath {
  static constexpr int kByName = -1;
  static constexpr int kEvery = -2;

  explicit JsonPath(std::string_view text) {
    std::string_view rest = text;
    is_lax = absl::StartsWithIgnoreCase(rest, "lax ");
    if (is_lax || absl::StartsWithIgnoreCase(rest, "strict "))
      rest = absl::StripLeadingAsciiWhitespace(rest.substr(rest.find(' ')));
    bool is_known = absl::ConsumePrefix(&rest, "$");
    while (is_known && !rest.empty()) {
      auto& [name, index] = steps.emplace_back("", kByName);
      const std::string_view closer = absl::ConsumePrefix(&rest, "['")  ? "']"
                                      : absl::ConsumePrefix(&rest, "[") ? "]"
                                                                        : "";
      if (closer.empty() && !absl::ConsumePrefix(&rest, ".")) is_known = false;
      name = rest.substr(0, closer.empty() ? rest.find_first_of(".[") : rest.find(closer));
      rest.remove_prefix(name.size());
      if (closer == "]") {
        index = kEvery;
        is_known &= name == "*" ? !std::exchange(has_wildcard, true)
                                : absl::SimpleAtoi(name, &index) && index >= 0;
      }
      is_known &=
          absl::ConsumePrefix(&rest, closer) && !name.empty() && (closer == "]" || name != "*");
    }
    if (!is_known) {
      NativeRow::Fail(absl::StrCat("the JSON path ", text.substr(0, 200),
                                   " is not supported; use $, .name, ['name'], [1] and one [*]"));
    }
  }

  /// Sets `is_spread` if it comes as far as the wildcard.
  std::vector<const JsonNode*> Find(const JsonNode& root, bool is_sparks, bool& is_spread) const {
    std::vector<const JsonNode*> found = {&root};
    for (const auto& [name, index] : steps) {
      is_spread |= index == kEvery && !found.empty();
      std::vector<const JsonNode*> next;
      for (const JsonNode* node : found) {
        const JsonNode* member = index == kByName ? node->Member(name, !is_sparks) : nullptr;
        if (member != nullptr && (!is_sparks || member->kind != JsonNode::kNull))
          next.push_back(member);
        const bool has_items = node->kind == JsonNode::kArray || (index == kEvery && !is_sparks);
        for (int i = 0; has_items && i < node->children.size(); ++i) {
          if (index == i || index == kEvery) next.push_back(&node->children[i]);
        }
      }
      found = std::move(next);
    }
    return found;
  }

  std::vector<std::pair<std::string, int>> steps;
  bool is_lax = false;
  bool has_wildcard = false;
};

const JsonPath& PathOf(NativeRow& row) {
  return row.Compiled(1, [](std::string_view text) { return JsonPath(text); });
}

std::optional<JsonNode> ParsedJson(NativeRow& row, bool is_sparks) {
  std::optional<JsonNode> root = JsonNode::Parse(row.Text(0), is_sparks);
  if (!root && !row.Text(0).empty()) row.Unreadable("JSON");
  return root;
}

std::string JsonArrayOf(const std::vector<const JsonNode*>& nodes) {
  const auto append = [](std::string* out, const JsonNode* node) { *out += node->ToJson(); };
  return absl::StrCat("[", absl::StrJoin(nodes, ",", append), "]");
}

void GetJsonObject(NativeRow& row) {
  const JsonPath& path = PathOf(row);
  const std::optional<JsonNode> root = ParsedJson(row, /*is_sparks=*/true);
  if (!root || !row.Text(1).starts_with('$')) return;
  bool is_spread = false;
  const std::vector<const JsonNode*> found = path.Find(*root, /*is_sparks=*/true, is_spread);
  if (found.size() > 1) row.GiveText(JsonArrayOf(found));
  if (found.size() == 1) row.GiveText(path.has_wildcard ? found[0]->ToJson() : found[0]->ToText());
}

void JsonField(NativeRow& row) {
  const std::optional<JsonNode> root = JsonNode::Parse(row.Text(0), /*is_sparks=*/true);
  const JsonNode* member = root ? root->Member(row.Text(1), /*takes_last=*/true) : nullptr;
  if (member != nullptr && member->kind != JsonNode::kNull) row.GiveText(member->ToText());
}

void JsonArrayLength(NativeRow& row) {
  const std::optional<JsonNode> root = ParsedJson(row, /*is_sparks=*/true);
  if (root && root->kind == JsonNode::kArray) row.GiveInteger(root->children.size());
}

void JsonObjectKeys(NativeRow& row) {
  const std::optional<JsonNode> root = ParsedJson(row, /*is_sparks=*/true);
  if (!root || root->kind != JsonNode::kObject) return;
  std::vector<std::optional<std::string_view>> names;
  names.reserve(root->children.size());
  for (const JsonNode& member : root->children) names.emplace_back(member.name);
  row.GiveTexts(names);
}

// What one of Flink's paths finds. A null is as nothing, and a wildcard finds an array.
struct FlinkMatch {
  explicit FlinkMatch(NativeRow& row)
      : path(PathOf(row)), root(ParsedJson(row, /*is_sparks=*/false)) {
    is_array = root && path.has_wildcard && path.is_lax;
    if (root) found = path.Find(*root, /*is_sparks=*/false, is_array);
    if (!path.has_wildcard && !found.empty() && found[0]->kind == JsonNode::kNull) found.clear();
  }
  bool is_scalar() const {
    return !path.has_wildcard && !found.empty() && found[0]->kind < JsonNode::kArray;
  }

  const JsonPath& path;
  const std::optional<JsonNode> root;
  std::vector<const JsonNode*> found;
  bool is_array = false;
};

void FlinkJsonValue(NativeRow& row) {
  if (const FlinkMatch match(row); match.is_scalar()) row.GiveText(match.found[0]->ToText());
}

void FlinkJsonOutcome(NativeRow& row) {
  const FlinkMatch match(row);
  row.GiveText(match.is_scalar() ? "found" : match.path.is_lax ? "empty" : "error");
}

void FlinkJsonQuery(NativeRow& row) {
  const FlinkMatch match(row);
  if (match.is_array) return row.GiveText(JsonArrayOf(match.found));
  if (!match.found.empty() && !match.is_scalar()) row.GiveText(match.found[0]->ToJson());
}

void JsonKind(NativeRow& row) {
  if (const std::optional<JsonNode> root = JsonNode::Parse(row.Text(0), /*is_sparks=*/false))
    row.GiveText(root->kind == JsonNode::kArray    ? "array"
                 : root->kind == JsonNode::kObject ? "object"
                                                   : "scalar");
}

// For Flink's files: a member's text as it was written. `@json_member(object, name, kind of
// column)`.
void MemberOfFile(NativeRow& row) {
  const std::optional<JsonNode> root = JsonNode::Parse(row.Text(0), /*is_sparks=*/false);
  if (!root) return;
  const JsonNode* member = root->Member(row.Text(1), /*takes_last=*/true);
  for (const JsonNode& other : root->children) {
    if (member != nullptr || !absl::EqualsIgnoreCase(other.name, row.Text(1))) continue;
    NativeRow::Fail(
        absl::StrCat("the JSON has the member \"", other.name, "\" for the column `", row.Text(1),
                     "`, which Flink would leave null; give the column the same letter case"));
  }
  if (member == nullptr || member->kind == JsonNode::kNull) return;
  if (row.Text(2) == "boolean" && !absl::EqualsIgnoreCase(member->text, "true") &&
      !absl::EqualsIgnoreCase(member->text, "false")) {
    NativeRow::Fail(absl::StrCat(
        "the JSON has ", member->ToJson().substr(0, 100), " for the column `", row.Text(1),
        "`, which Flink would read as false; declare another type, and cast it"));
  }
  row.GiveText(member->kind < JsonNode::kArray ? member->text : member->ToJson());
}

// Unset if the JSON is not of that type.
std::optional<Value> ScalarFromJson(const JsonNode& node, const LogicalType& type, NativeRow& row) {
  const bool is_number = node.kind == JsonNode::kInteger || node.kind == JsonNode::kFraction;
  const bool is_string = node.kind == JsonNode::kString;
  Value value(node.text);
  std::optional<int64_t> whole;
  switch (FamilyOf(type)) {
    case Family::kText:
      return Value(node.ToText());
    case Family::kBoolean:
      return node.kind == JsonNode::kBoolean ? std::optional(Value::BOOLEAN(node.text == "true"))
                                             : std::nullopt;
    case Family::kInteger:
      return node.kind == JsonNode::kInteger && value.DefaultTryCastAs(type) ? std::optional(value)
                                                                             : std::nullopt;
    case Family::kReal:
      if (!is_number && node.text != "NaN" && node.text != "Infinity" && node.text != "-Infinity")
        return std::nullopt;
      return Value::DOUBLE(*ParseJavaDouble(node.text)).DefaultCastAs(type);
    case Family::kDecimal:
      if (const auto number =
              is_number || is_string ? BigDecimal::Parse(node.text) : std::nullopt) {
        value = Value(number->Rescaled(duckdb::DecimalType::GetScale(type)).ToString());
        if (value.DefaultTryCastAs(type)) return value;
      }
      return std::nullopt;
    case Family::kBytes:
      if (std::string bytes; is_string && absl::Base64Unescape(node.text, &bytes))
        return Value::BLOB_RAW(bytes);
      return std::nullopt;
    case Family::kDate:
      if (is_string) whole = ParseSparkDate(node.text);
      break;
    default:
      absl::TimeZone zone = row.zone();
      if (is_string) whole = ParseSparkWall(node.text, zone, row.shared().Now());
      if (FamilyOf(type) != Family::kInstant) break;
      if (whole) whole = ToInstant(*whole, zone);
      if (int64_t seconds = 0;
          node.kind == JsonNode::kInteger && absl::SimpleAtoi(node.text, &seconds))
        whole = static_cast<int64_t>(static_cast<uint64_t>(seconds) * kMicrosPerSecond);
  }
  return whole ? std::optional(Value::Numeric(type, *whole)) : std::nullopt;
}

// A struct's member that does not fit is null. One item that does not makes its array or map null.
std::optional<Value> FromJson(const JsonNode& node, const LogicalType& type, NativeRow& row) {
  if (node.kind == JsonNode::kNull) return Value(type);
  if (!type.IsNested()) return ScalarFromJson(node, type, row);
  const Family family = FamilyOf(type);
  if (node.kind != (family == Family::kArray ? JsonNode::kArray : JsonNode::kObject))
    return std::nullopt;
  duckdb::vector<Value> values;
  if (family == Family::kStruct) {
    for (const auto& [name, member_type] : duckdb::StructType::GetChildTypes(type)) {
      const JsonNode* member = node.Member(name, /*takes_last=*/true);
      const auto value =
          member != nullptr ? FromJson(*member, member_type, row) : Value(member_type);
      if (!value) row.Unreadable("JSON of the schema's type");
      values.push_back(value.value_or(Value(member_type)));
    }
    return Value::STRUCT(type, std::move(values));
  }
  const LogicalType& item =
      family == Family::kArray ? ItemOf(type) : duckdb::MapType::ValueType(type);
  duckdb::vector<Value> keys;
  for (const JsonNode& child : node.children) {
    std::optional<Value> value = FromJson(child, item, row);
    if (!value) return std::nullopt;
    values.push_back(*std::move(value));
    keys.emplace_back(child.name);
  }
  if (family == Family::kArray) return Value::LIST(item, std::move(values));
  return Value::MAP(duckdb::MapType::KeyType(type), item, std::move(keys), std::move(values));
}

void SparkFromJson(NativeRow& row) {
  if (absl::StripAsciiWhitespace(row.Text(0)).empty()) return;
  const LogicalType& type = row.result_type();
  std::optional<JsonNode> root = ParsedJson(row, /*is_sparks=*/true);
  if (root && root->kind == JsonNode::kObject && row.result_family() == Family::kArray &&
      FamilyOf(ItemOf(type)) == Family::kStruct)
    root = JsonNode{.kind = JsonNode::kArray, .children = {*root}};
  std::optional<Value> value =
      root && root->kind != JsonNode::kNull ? FromJson(*root, type, row) : std::nullopt;
  // What is not an object gives a struct of nulls.
  if (!value && row.result_family() == Family::kStruct)
    value = FromJson({.kind = JsonNode::kObject}, type, row);
  if (value) row.GiveValue(*value);
}

class JsonWriter {
 public:
  JsonWriter(NativeRow& row, bool is_flink) : row_(row), is_flink_(is_flink) {}

  std::string Write(const Value& value) {
    if (value.IsNull()) return "null";
    switch (FamilyOf(value.type())) {
      case Family::kBoolean:
      case Family::kInteger:
        return value.ToString();
      case Family::kDecimal: {
        BigDecimal number = *BigDecimal::Parse(value.ToString());
        while (is_flink_ && number.scale > 0 && number.digits % 10 == 0)
          number = number.Rescaled(number.scale - 1);
        std::string text = number.ToJavaString();
        if (!is_flink_ || !text.ends_with('0') || number.digits == 0 || number.scale > 0)
          return text;
        // Flink drops the zeros of a whole number too.
        const size_t sign = number.digits < 0 ? 1 : 0;
        const size_t exponent = text.size() - sign - 1;
        text.resize(text.find_last_not_of('0') + 1);
        if (text.size() > sign + 1) text.insert(sign + 1, ".");
        return absl::StrCat(text, "E+", exponent);
      }
      case Family::kReal: {
        const std::string text =
            JavaText(value.GetValue<double>(), value.type() == LogicalType::FLOAT);
        return std::isfinite(value.GetValue<double>()) ? text : JsonString(text);
      }
      case Family::kArray: {
        const auto append = [&](std::string* out, const Value& item) { *out += Write(item); };
        return absl::StrCat("[", absl::StrJoin(duckdb::ListValue::GetChildren(value), ",", append),
                            "]");
      }
      case Family::kMap:
      case Family::kStruct:
        return Object(MembersOf(value));
      default:
        return value.type().IsJSONType() ? duckdb::StringValue::Get(value)
                                         : JsonString(TextOf(value));
    }
  }

  /// Flink sorts the names.
  std::string Object(std::vector<std::pair<std::string, Value>> members) {
    if (is_flink_) std::ranges::stable_sort(members, {}, &std::pair<std::string, Value>::first);
    const auto append = [&](std::string* out, const auto& member) {
      absl::StrAppend(out, JsonString(member.first), ":", Write(member.second));
    };
    return absl::StrCat("{", absl::StrJoin(members, ",", append), "}");
  }

 private:
  std::vector<std::pair<std::string, Value>> MembersOf(const Value& value) {
    std::vector<std::pair<std::string, Value>> members;
    if (FamilyOf(value.type()) == Family::kMap) {
      for (const Value& entry : duckdb::MapValue::GetChildren(value)) {
        const auto& sides = duckdb::StructValue::GetChildren(entry);
        if (FamilyOf(sides[0].type()) != Family::kText &&
            FamilyOf(sides[0].type()) != Family::kInteger)
          NativeRow::Fail("a map becomes JSON only if its keys are texts or integers");
        members.emplace_back(sides[0].ToString(), sides[1]);
      }
      return members;
    }
    const auto& values = duckdb::StructValue::GetChildren(value);
    for (size_t i = 0; i < values.size(); ++i) {
      std::string name = duckdb::StructType::GetChildName(value.type(), i);
      if (name.empty()) name = is_flink_ ? absl::StrCat("EXPR$", i) : absl::StrCat("col", i + 1);
      if (is_flink_ || !values[i].IsNull()) members.emplace_back(name, values[i]);
    }
    return members;
  }

  std::string TextOf(const Value& value) {
    static const DatePattern with_zone =
        *DatePattern::Make("yyyy-MM-dd'T'HH:mm:ss.SSSXXX", DatePattern::kSpark);
    const Family family = FamilyOf(value.type());
    if (family == Family::kText) return duckdb::StringValue::Get(value);
    if (family == Family::kBytes) return absl::Base64Escape(duckdb::StringValue::Get(value));
    if (family == Family::kDate && !is_flink_) return DateText(value.GetValueUnsafe<int32_t>());
    if (is_flink_ || (family != Family::kInstant && family != Family::kWallTime))
      NativeRow::Fail(ShownType(value.type()) + " in JSON is not supported; cast it to STRING");
    std::string text;
    with_zone.Format(absl::FromUnixMicros(value.GetValueUnsafe<int64_t>()),
                     family == Family::kInstant ? row_.zone() : absl::UTCTimeZone(), text);
    if (family == Family::kWallTime) text.pop_back();
    return text;
  }

  NativeRow& row_;
  const bool is_flink_;
};

// The first argument of these two says whether nulls are kept.
void MakeJsonObject(NativeRow& row) {
  std::map<std::string, Value> members;
  for (size_t i = 1; i < row.size(); i += 2) {
    if (row.IsNull(i)) NativeRow::Fail("a key of JSON_OBJECT is null");
    if (!row.IsNull(i + 1) || row.Integer(0) != 0)
      members[std::string(row.Text(i))] = row.ValueOf(i + 1);
  }
  row.GiveText(JsonWriter(row, /*is_flink=*/true).Object({members.begin(), members.end()}));
}

void MakeJsonArray(NativeRow& row) {
  std::vector<std::string> items;
  for (size_t i = 1; i < row.size(); ++i) {
    if (!row.IsNull(i) || row.Integer(0) != 0)
      items.push_back(JsonWriter(row, /*is_flink=*/true).Write(row.ValueOf(i)));
  }
  row.GiveText(absl::StrCat("[", absl::StrJoin(items, ","), "]"));
}

constexpr Native kJsonNatives[] = {
    {"get_json_object", Native::kText, GetJsonObject},
    {"json_field", Native::kText, JsonField},
    {"json_array_length", Native::kInt, JsonArrayLength},
    {"json_object_keys", Native::kTexts, JsonObjectKeys},
    {"json_value", Native::kText, FlinkJsonValue},
    {"json_outcome", Native::kText, FlinkJsonOutcome},
    {"json_query", Native::kText, FlinkJsonQuery},
    {"json_exists", Native::kBoolean,
     [](NativeRow& row) {
       const FlinkMatch match(row);
       row.GiveInteger(match.is_array || !match.found.empty() ? 1 : 0);
     }},
    {"json_kind", Native::kText, JsonKind},
    {"json_member", Native::kText, MemberOfFile},
    {"from_json", Native::kAsLast, SparkFromJson},
    {"to_json", Native::kText,
     [](NativeRow& row) {
       row.GiveText(JsonWriter(row, row.Text(1) == "flink").Write(row.ValueOf(0)));
     }},
    {"json_object", Native::kText, MakeJsonObject, 1},
    {"json_array", Native::kText, MakeJsonArray, 1},
};

}  // namespace

std::span<const Native> JsonNatives() { return kJsonNatives; }

}  // namespace cowl
