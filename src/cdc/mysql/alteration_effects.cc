// What an ALTER TABLE does to values. A column is taken to be rewritten unless it is known not to
// be.

#include "cdc/mysql/table_definition.h"

namespace cowl::mysql {
namespace {

bool KeepsText(const ColumnDefinition& old, const ColumnDefinition& now) {
  constexpr int kMostCharacterBytes = 4;
  constexpr int kLongest = 4;
  const bool is_converted = old.charset != now.charset;
  if (is_converted && (old.charset == "binary" || now.charset != "utf8mb4")) return false;
  if (now.type != "text")
    return old.type == now.type &&
           (old.type == "varchar" ? old.size <= now.size : old.size == now.size);
  if (old.type == "varchar")
    return int64_t{kMostCharacterBytes} * old.size < int64_t{1} << (8 * now.length_bytes);
  const int old_length_bytes = old.length_bytes == 0 ? kLongest : old.length_bytes;
  const bool may_grow = is_converted && !old.charset.starts_with("utf8");
  return old.type == "text" &&
         now.length_bytes >= std::min(old_length_bytes + (may_grow ? 1 : 0), kLongest);
}

}  // namespace

bool KeepsValues(const ColumnDefinition& old, const ColumnDefinition& now) {
  constexpr std::array kIntegers = {"tinyint", "smallint", "mediumint", "int", "bigint"};
  const auto rank = [&](const ColumnDefinition& column) {
    return std::ranges::find(kIntegers, column.type);
  };
  // Outside strict mode, nulls become zeros. Numbering replaces zeros and nulls.
  if ((now.is_required && !old.is_required) || (now.is_numbered && !old.is_numbered)) return false;
  if (rank(old) != kIntegers.end() && rank(now) != kIntegers.end())
    return rank(old) <= rank(now) && old.is_unsigned == now.is_unsigned;
  if (!old.charset.empty() || !now.charset.empty()) return KeepsText(old, now);
  const bool can_grow =
      old.type == "decimal" || old.type.starts_with("time") || old.type == "datetime";
  return old.type == now.type && old.scale == now.scale && old.is_unsigned == now.is_unsigned &&
         (can_grow ? old.size <= now.size : old.size == now.size) &&
         std::ranges::mismatch(old.labels, now.labels).in1 == old.labels.end();
}

}  // namespace cowl::mysql
