#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"
#include "cowl/files.h"

// Numbers and dates as people and spreadsheets spell them.

namespace cowl {

/// A number in the plain spelling that parsers take.
struct PlainNumber {
  std::string text;
  int whole_digits = 0;
  int fraction_digits = 0;
  int significant_digits = 0;
  /// It has no mark and no exponent.
  bool is_integer = true;
  /// An exponent, NaN or infinity.
  bool needs_double = false;
  bool grouped = false;
  /// A leading zero or plus, or groups parted by spaces: it may well be a code or a phone number.
  bool looks_like_code = false;
};

std::optional<PlainNumber> ParseNumber(std::string_view text, DecimalMark mark);

struct DateTime {
  /// In UTC if it had an offset.
  int64_t micros = 0;
  bool has_time = false;
  bool has_offset = false;
  bool short_year = false;
  /// It had digits past the microsecond, which no table holds.
  bool too_precise = false;
};

std::optional<DateTime> ParseDateTime(std::string_view text, DateOrder order);
std::optional<bool> ParseBoolean(std::string_view text);

/// `NULL`, `\N`, `NA` and the like, which stand for null in a column that is not text.
bool IsNullWord(std::string_view text);

struct Spelling {
  DecimalMark mark = DecimalMark::kPoint;
  /// Unset: dates that read both ways are refused.
  std::optional<DateOrder> order;
};

/// Appends the value that `text` spells in the builder's type, exactly or not at all, but that
/// nanoseconds are cut.
Status AppendText(std::string_view text, const Spelling& spelling, const arrow::DataType& type,
                  arrow::ArrayBuilder& builder);

}  // namespace cowl
