#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cowl {

/// JSON as Jackson reads it for the engines: a number keeps its digits, names may repeat, and
/// whatever follows the first value is ignored.
struct JsonNode {
  enum Kind : uint8_t { kNull, kBoolean, kInteger, kFraction, kString, kArray, kObject };

  /// Spark's also takes single quotes, and control characters within strings.
  static std::optional<JsonNode> Parse(std::string_view text, bool is_sparks);

  /// The first member of that name or the last, or null.
  const JsonNode* Member(std::string_view wanted, bool takes_last = false) const;
  /// As Jackson writes it again: with no spaces, and a fraction as a double.
  std::string ToJson() const;
  /// A string's own text, or else ToJson.
  std::string ToText() const { return kind == kString ? text : ToJson(); }

  Kind kind = kNull;
  /// Of a scalar.
  std::string text;
  /// Of an object's member.
  std::string name;
  std::vector<JsonNode> children;
};

std::string JsonString(std::string_view text);

}  // namespace cowl
