#include "connectors/kafka/placeholders.h"

#include <span>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/api.h>

namespace cowl {
namespace {

constexpr std::string_view kUnavailable = "__debezium_unavailable_value";

}  // namespace

bool IsPlaceholderText(std::string_view text) {
  static const auto spellings = [] {
    absl::flat_hash_set<std::string> all = {
        absl::StrCat("{\"", kUnavailable, "\":\"", kUnavailable, "\"}"),
        absl::StrCat("[",
                     absl::StrJoin(std::vector<int>(kUnavailable.begin(), kUnavailable.end()), ","),
                     "]")};
    for (const std::string& one : {std::string(kUnavailable), absl::Base64Escape(kUnavailable),
                                   absl::BytesToHexString(kUnavailable),
                                   std::string("b68a35a7-17ad-35b3-af2a-ae46edb4545a")})
      all.insert({one, absl::StrCat("[\"", one, "\"]")});
    return all;
  }();
  return text.size() >= kUnavailable.size() && text.size() < 128 && spellings.contains(text);
}

namespace {

bool IsPlaceholder(const arrow::Array& values, int64_t row) {
  if (values.IsNull(row)) return false;
  if (arrow::is_binary_like(values.type_id()))
    return IsPlaceholderText(static_cast<const arrow::BinaryArray&>(values).GetView(row));
  if (values.type_id() != arrow::Type::LIST && values.type_id() != arrow::Type::MAP) return false;
  const auto& lists = static_cast<const arrow::ListArray&>(values);
  const arrow::Array& items = values.type_id() == arrow::Type::MAP
                                  ? *static_cast<const arrow::MapArray&>(values).keys()
                                  : *lists.values();
  const int32_t first = lists.value_offset(row);
  // An array of numbers has its letters' codes.
  const auto are_codes = [&]<typename Numbers>(const Numbers* numbers) {
    return numbers != nullptr &&
           std::ranges::equal(kUnavailable,
                              std::span(numbers->raw_values() + first, lists.value_length(row)));
  };
  return (lists.value_length(row) == 1 && IsPlaceholder(items, first)) ||
         are_codes(dynamic_cast<const arrow::Int32Array*>(&items)) ||
         are_codes(dynamic_cast<const arrow::Int64Array*>(&items));
}

}  // namespace

void FindOmitted(const arrow::Array& values, int column, Changes& changes) {
  for (int32_t row = 0; row < values.length(); ++row) {
    if (!IsRetraction(changes.kinds[row]) && IsPlaceholder(values, row))
      changes.omitted[column].push_back(row);
  }
}

}  // namespace cowl
