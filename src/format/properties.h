#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace cowl {

using Properties = std::map<std::string, std::string, std::less<>>;

/// Java's properties syntax. Java's own files are Latin-1 with `\uXXXX` escapes; the map is UTF-8.
Properties ParseProperties(std::string_view text, bool is_utf8 = false);
std::string FormatProperties(const Properties& properties);

/// With a checksum in comments, which Java drops when it rewrites the file.
std::string FormatSealedProperties(const Properties& properties);
/// Says how the text was cut or had a bit changed; empty if neither. Other edits are the user's.
std::string DamageOfProperties(std::string_view text);

int64_t NumberOr(const Properties& properties, std::string_view key, int64_t fallback);

inline std::string GetOr(const Properties& properties, std::string_view key,
                         std::string_view fallback = {}) {
  const auto found = properties.find(key);
  return found == properties.end() ? std::string(fallback) : found->second;
}

}  // namespace cowl
