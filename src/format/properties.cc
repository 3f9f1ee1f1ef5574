#include "format/properties.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>

#include "base/utf16.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "base/checksum.h"

namespace cowl {
namespace {

constexpr std::string_view kBlanks = " \t\f";
constexpr std::string_view kEscaped = "\t\n\r\f";
constexpr std::string_view kEscapeLetters = "tnrf";

void SkipAny(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

std::string ReadUntil(std::string_view& text, std::string_view stops, bool is_utf8) {
  std::u16string units;
  while (!text.empty() && stops.find(text[0]) == std::string_view::npos) {
    const size_t wide =
        is_utf8 ? std::ranges::find_if(text, absl::ascii_isascii) - text.begin() : 0;
    if (wide > 0) {
      units += ToUtf16(text.substr(0, wide));
      text.remove_prefix(wide);
      continue;
    }
    const char first = text[0];
    text.remove_prefix(1);
    if (first != '\\' || text.empty()) {
      units.push_back(static_cast<uint8_t>(first));
      continue;
    }
    const char second = text[0];
    if (!absl::ascii_isascii(second)) continue;
    text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
    uint32_t unit = 0;
    if (second == '\n' || second == '\r') {
      SkipAny(text, kBlanks);
    } else if (second == 'u' && text.size() >= 4 && absl::SimpleHexAtoi(text.substr(0, 4), &unit)) {
      units.push_back(unit);
      text.remove_prefix(4);
    } else {
      const size_t letter = kEscapeLetters.find(second);
      units.push_back(
          static_cast<uint8_t>(letter == std::string_view::npos ? second : kEscaped[letter]));
    }
  }
  return FromUtf16(units);
}

void Escape(std::string_view text, bool is_key, std::string& out) {
  bool first = true;
  for (const char16_t unit : ToUtf16(text)) {
    if (unit < 0x20 || unit > 0x7E) {
      absl::StrAppendFormat(&out, "\\u%04X", static_cast<unsigned>(unit));
    } else {
      const bool special = std::u16string_view(u"\\:=#!").find(unit) != std::u16string_view::npos;
      if (special || (unit == ' ' && (first || is_key))) out.push_back('\\');
      out.push_back(static_cast<char>(unit));
    }
    first = false;
  }
}

}  // namespace

Properties ParseProperties(std::string_view text, bool is_utf8) {
  Properties properties;
  while (SkipAny(text, " \t\f\r\n"), !text.empty()) {
    if (text[0] == '#' || text[0] == '!') {
      text.remove_prefix(std::min(text.find_first_of("\r\n"), text.size()));
      continue;
    }
    const std::string key = ReadUntil(text, "=: \t\f\r\n", is_utf8);
    SkipAny(text, kBlanks);
    if (text.starts_with('=') || text.starts_with(':')) text.remove_prefix(1);
    SkipAny(text, kBlanks);
    properties[key] = ReadUntil(text, "\r\n", is_utf8);
  }
  return properties;
}

int64_t NumberOr(const Properties& properties, std::string_view key, int64_t fallback) {
  int64_t number = 0;
  return absl::SimpleAtoi(GetOr(properties, key), &number) ? number : fallback;
}

std::string FormatProperties(const Properties& properties) {
  std::string out;
  for (const auto& [key, value] : properties) {
    Escape(key, true, out);
    out.push_back('=');
    Escape(value, false, out);
    out.push_back('\n');
  }
  return out;
}

constexpr std::string_view kPropertiesSeal = "#cowl.checksum=";
constexpr std::string_view kPropertiesEnd = "#cowl.end=here";

std::string FormatSealedProperties(const Properties& properties) {
  std::string text = absl::StrCat(kPropertiesSeal, ChecksumDigits(0), "\n",
                                  FormatProperties(properties), kPropertiesEnd, "\n");
  Seal(text, kPropertiesSeal.size());
  return text;
}

std::string DamageOfProperties(std::string_view text) {
  if (!text.starts_with(kPropertiesSeal) || IsSealed(text, kPropertiesSeal.size())) return "";
  if (const size_t at = FindChangedBit(text, kPropertiesSeal.size()); at != text.npos) {
    const size_t line = text.rfind('\n', at - 1) + 1;
    return absl::StrCat("a bit has changed in the line ",
                        text.substr(line, std::min<size_t>(text.find('\n', at) - line, 80)));
  }
  return absl::StrContains(text, kPropertiesEnd) ? "" : "it is cut short";
}

}  // namespace cowl
