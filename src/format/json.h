#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "base/status.h"

// Reads metadata in which any member may be missing, null or of another type.

namespace cowl {

using Json = nlohmann::json;

/// Refuses nesting deep enough to overflow the stack when the value is copied or printed.
Result<Json> ParseJson(std::string_view text);
std::string ToText(const Json& json);

inline const Json& Member(const Json& object, std::string_view name) {
  static const Json null;
  const auto found = object.find(name);
  return found == object.end() ? null : *found;
}

inline std::string TextOf(const Json& json) {
  return json.is_string() ? json.get<std::string>() : "";
}

inline int64_t IntegerOf(const Json& json) {
  return json.is_number_integer() ? json.get<int64_t>() : 0;
}

template <typename T>
Result<T> ParseJsonAs(std::string_view text) {
  ARROW_ASSIGN_OR_RAISE(const Json json, ParseJson(text));
  return Catching([&]() -> Result<T> { return json.get<T>(); });
}

/// An object that has members, with a checksum as one more.
std::string ToSealedText(const Json& object);
/// Verifies the checksum, if there is one.
Result<Json> ParseSealedJson(std::string_view text);

}  // namespace cowl
