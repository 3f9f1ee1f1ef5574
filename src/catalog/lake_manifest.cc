#include "catalog/lake_manifest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace cowl {
namespace {

constexpr int kStoredFormat = 1;

}  // namespace

Result<Json> ParseStored(std::string_view text, std::string_view what) {
  ARROW_ASSIGN_OR_RAISE(Json json, At(ParseJson(text), what));
  if (IntegerOf(Member(json, "format")) == kStoredFormat) return json;
  return Status::NotImplemented(what, " is of a later Cowl's form; upgrade this one");
}

std::string ToStored(Json json) {
  json["format"] = kStoredFormat;
  return ToText(json);
}

std::string DigestOfCheckpoint(const std::string& text) {
  return std::to_string(XXH3_64bits(text.data(), text.size()));
}

}  // namespace cowl
