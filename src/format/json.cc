#include "format/json.h"

#include "base/checksum.h"

namespace cowl {

Result<Json> ParseJson(std::string_view text) {
  constexpr int kMaxDepth = 512;
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (!in_string) depth += (c == '[' || c == '{') - (c == ']' || c == '}');
    if (depth > kMaxDepth) return Status::Invalid("JSON is nested over ", kMaxDepth, " deep");
  }
  return Catching([&]() -> Result<Json> { return Json::parse(text); });
}

std::string ToText(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

static std::string SealOfJson() { return "{\"" + std::string(kChecksumKey) + "\":\""; }

std::string ToSealedText(const Json& object) {
  std::string text = ToText(object).replace(0, 1, SealOfJson() + ChecksumDigits(0) + "\",");
  Seal(text, SealOfJson().size());
  return text;
}

Result<Json> ParseSealedJson(std::string_view text) {
  if (text.starts_with(SealOfJson()) && !IsSealed(text, SealOfJson().size()))
    return Damaged("its checksum is wrong");
  return ParseJson(text);
}

}  // namespace cowl
