#include "table/java_text.h"

#include <charconv>
#include <cmath>
#include <span>

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <arrow/api.h>
#include <arrow/compute/cast.h>

#include "base/columns.h"
#include "base/utf16.h"

namespace cowl {
namespace {

template <typename T>
std::string RealText(T value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  const bool plain = value == 0 || (std::abs(value) >= T(1e-3) && std::abs(value) < T(1e7));
  char buffer[64];
  const auto format = plain ? std::chars_format::fixed : std::chars_format::scientific;
  const std::string text(buffer, std::to_chars(buffer, std::end(buffer), value, format).ptr);
  const size_t exponent = text.find('e');
  std::string digits = text.substr(0, exponent);
  if (digits.find('.') == std::string::npos) digits += ".0";
  return plain ? digits : absl::StrCat(digits, "E", std::stoi(text.substr(exponent + 1)));
}

template <typename Array>
Result<ArrayPtr> RealsToText(const arrow::Array& values) {
  arrow::StringBuilder builder;
  for (const auto value : static_cast<const Array&>(values)) {
    ARROW_RETURN_NOT_OK(value ? builder.Append(RealText(*value)) : builder.AppendNull());
  }
  return builder.Finish();
}

// For values without nulls. Arrow's cast, which takes any, costs several times as much.
template <typename Integer>
ArrayPtr IntegersToText(const arrow::ArrayData& values) {
  constexpr int kMostDigits = std::numeric_limits<Integer>::digits10 + 2;
  TextColumn texts;
  texts.bytes.resize(values.length * kMostDigits);
  texts.offsets.reserve(values.length + 1);
  char* to = texts.bytes.data();
  for (const Integer value : std::span(values.GetValues<Integer>(1), values.length)) {
    to = std::to_chars(to, to + kMostDigits, value).ptr;
    texts.offsets.push_back(static_cast<int32_t>(to - texts.bytes.data()));
  }
  texts.bytes.resize(texts.offsets.back());
  texts.bytes.shrink_to_fit();
  return texts.Finish();
}

Result<ArrayPtr> BytesToText(const arrow::BinaryArray& values) {
  arrow::StringBuilder builder;
  for (const auto value : values) {
    ARROW_RETURN_NOT_OK(value ? builder.Append(absl::BytesToHexString(*value))
                              : builder.AppendNull());
  }
  return builder.Finish();
}

}  // namespace

Result<ArrayPtr> ToJavaText(const ArrayPtr& values) {
  ArrayPtr stored = values;
  switch (values->type_id()) {
    case arrow::Type::STRING:
      return values;
    case arrow::Type::BINARY:
      return BytesToText(static_cast<const arrow::BinaryArray&>(*values));
    case arrow::Type::FLOAT:
      return RealsToText<arrow::FloatArray>(*values);
    case arrow::Type::DOUBLE:
      return RealsToText<arrow::DoubleArray>(*values);
    case arrow::Type::TIME32:
    case arrow::Type::TIME64:
    case arrow::Type::TIMESTAMP: {
      const TypePtr integer = values->type()->byte_width() == 4 ? arrow::int32() : arrow::int64();
      ARROW_ASSIGN_OR_RAISE(stored, values->View(integer));
      break;
    }
    default:
      // Arrow prints integers, booleans, dates and decimals as Java does.
      break;
  }
  if (stored->null_count() == 0) {
    if (stored->type_id() == arrow::Type::INT32) return IntegersToText<int32_t>(*stored->data());
    if (stored->type_id() == arrow::Type::INT64) return IntegersToText<int64_t>(*stored->data());
  }
  return arrow::compute::Cast(*stored, arrow::utf8());
}

int32_t JavaHash(std::string_view utf8) {
  uint32_t hash = 0;
  uint32_t all = 0;
  const auto* at = reinterpret_cast<const uint8_t*>(utf8.data());
  const auto* end = at + utf8.size();
  // Four bytes a step, to shorten the chain of multiplications.
  for (; end - at >= 4; at += 4) {
    hash = 923521 * hash + (29791U * at[0] + 961U * at[1] + 31U * at[2] + at[3]);
    all |= at[0] | at[1] | at[2] | at[3];
  }
  for (; at != end; ++at) {
    hash = 31 * hash + *at;
    all |= *at;
  }
  if (all >= 0x80) {
    hash = 0;
    for (const char16_t unit : ToUtf16(utf8)) hash = 31 * hash + unit;
  }
  return static_cast<int32_t>(hash);
}

}  // namespace cowl
