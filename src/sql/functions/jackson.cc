#include "sql/functions/jackson.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/strip.h>

#include "base/utf16.h"
#include "sql/functions/java_numbers.h"

namespace cowl {
namespace {

constexpr std::string_view kEscapeLetters = "\"\\bfnrt/'";
constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t/'";

class JacksonReader {
 public:
  JacksonReader(std::string_view text, bool is_sparks) : rest_(text), is_sparks_(is_sparks) {}

  bool Read(JsonNode& node, int depth) {
    // Jackson's own limit.
    if (depth > 1000) return false;
    if (Accept("[")) return ReadChildren(node, JsonNode::kArray, "]", depth);
    if (Accept("{")) return ReadChildren(node, JsonNode::kObject, "}", depth);
    if (SeesQuote()) {
      node.kind = JsonNode::kString;
      return ReadString(node.text);
    }
    node.text = rest_.substr(0, rest_.find_first_of(",]} \t\r\n"));
    rest_.remove_prefix(node.text.size());
    node.kind = node.text == "null"                                   ? JsonNode::kNull
                : node.text == "true" || node.text == "false"         ? JsonNode::kBoolean
                : node.text.find_first_of(".eE") == std::string::npos ? JsonNode::kInteger
                                                                      : JsonNode::kFraction;
    return node.kind <= JsonNode::kBoolean || IsNumber(node.text);
  }

 private:
  static bool IsNumber(std::string_view text) {
    absl::ConsumePrefix(&text, "-");
    const size_t point = text.find('.');
    return !text.empty() && absl::ascii_isdigit(text[0]) && absl::ascii_isdigit(text.back()) &&
           (text[0] != '0' || text.size() == 1 || !absl::ascii_isdigit(text[1])) &&
           (point == std::string_view::npos || absl::ascii_isdigit(text[point + 1])) &&
           ParseJavaDouble(text);
  }

  bool Accept(std::string_view mark) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    return absl::ConsumePrefix(&rest_, mark);
  }
  bool SeesQuote() {
    return Accept("") && (rest_.starts_with('"') || (is_sparks_ && rest_.starts_with('\'')));
  }

  bool ReadChildren(JsonNode& node, JsonNode::Kind kind, std::string_view closer, int depth) {
    node.kind = kind;
    if (Accept(closer)) return true;
    do {
      JsonNode& child = node.children.emplace_back();
      if (kind == JsonNode::kObject && !(SeesQuote() && ReadString(child.name) && Accept(":")))
        return false;
      if (!Read(child, depth + 1)) return false;
    } while (Accept(","));
    return Accept(closer);
  }

  bool ReadString(std::string& text) {
    std::u16string units;
    for (size_t i = 1; i < rest_.size(); ++i) {
      if (std::string unit; rest_.substr(i).starts_with("\\u")) {
        if (!absl::HexStringToBytes(rest_.substr(i + 2, 4), &unit) || unit.size() != 2)
          return false;
        units.push_back(static_cast<uint8_t>(unit[0]) << 8 | static_cast<uint8_t>(unit[1]));
        i += 5;
        continue;
      }
      if (!units.empty()) text += FromUtf16(std::exchange(units, {}));
      if (rest_[i] == rest_[0]) {
        rest_.remove_prefix(i + 1);
        return true;
      }
      if (rest_[i] != '\\') {
        if (static_cast<uint8_t>(rest_[i]) < ' ' && !is_sparks_) return false;
        text += rest_[i];
        continue;
      }
      const size_t letter =
          ++i < rest_.size() ? kEscapeLetters.find(rest_[i]) : std::string_view::npos;
      if (letter == std::string_view::npos) return false;
      text += kEscaped[letter];
    }
    return false;
  }

  std::string_view rest_;
  const bool is_sparks_;
};

void AppendNode(const JsonNode& node, std::string& out) {
  if (node.kind < JsonNode::kArray) {
    out += node.kind == JsonNode::kString     ? JsonString(node.text)
           : node.kind == JsonNode::kFraction ? JavaText(*ParseJavaDouble(node.text))
           : node.text == "-0"                ? "0"
                                              : node.text;
    return;
  }
  out += node.kind == JsonNode::kArray ? '[' : '{';
  for (const JsonNode& child : node.children) {
    if (&child != node.children.data()) out += ',';
    if (node.kind == JsonNode::kObject) absl::StrAppend(&out, JsonString(child.name), ":");
    AppendNode(child, out);
  }
  out += node.kind == JsonNode::kArray ? ']' : '}';
}

}  // namespace

std::optional<JsonNode> JsonNode::Parse(std::string_view text, bool is_sparks) {
  JsonNode node;
  if (!JacksonReader(text, is_sparks).Read(node, 0)) return std::nullopt;
  return node;
}

const JsonNode* JsonNode::Member(std::string_view wanted, bool takes_last) const {
  const JsonNode* found = nullptr;
  for (const JsonNode& child : children) {
    if (kind == kObject && child.name == wanted && (found == nullptr || takes_last)) found = &child;
  }
  return found;
}

std::string JsonNode::ToJson() const {
  std::string out;
  AppendNode(*this, out);
  return out;
}

std::string JsonString(std::string_view text) {
  std::string out = "\"";
  for (const char c : text) {
    if (const size_t letter = kEscaped.substr(0, 7).find(c); letter != std::string_view::npos) {
      absl::StrAppend(&out, "\\", kEscapeLetters.substr(letter, 1));
    } else if (static_cast<uint8_t>(c) < ' ') {
      absl::StrAppendFormat(&out, "\\u%04X", c);
    } else {
      out += c;
    }
  }
  return out + '"';
}

}  // namespace cowl
