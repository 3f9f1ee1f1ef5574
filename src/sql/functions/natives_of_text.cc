// Text by its characters, and bytes by theirs.
#include <numeric>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <unicode/locid.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include "base/utf16.h"
#include "sql/functions/natives.h"

namespace cowl {
namespace {

// Counts an argument's characters or, for bytes, its bytes.
class Characters {
 public:
  Characters(const NativeRow& row, size_t i)
      : text_(row.Text(i)), is_bytes_(row.family(i) == Family::kBytes) {}

  int64_t size() const { return CountOf(text_); }
  int64_t CountOf(std::string_view part) const {
    return is_bytes_ ? std::ssize(part) : std::ranges::count_if(part, IsStart);
  }
  /// From zero; both ends are kept within the text.
  std::string_view Slice(int64_t begin, int64_t end = INT64_MAX) const {
    begin = std::max<int64_t>(begin, 0);
    if (end <= begin) return "";
    const size_t first = Advance(0, begin);
    return text_.substr(first, Advance(first, end - begin) - first);
  }

 private:
  static bool IsStart(char c) { return (c & 0xC0) != 0x80; }
  size_t Advance(size_t offset, int64_t count) const {
    for (; count > 0 && offset < text_.size(); --count) {
      ++offset;
      while (!is_bytes_ && offset < text_.size() && !IsStart(text_[offset])) ++offset;
    }
    return offset;
  }

  std::string_view text_;
  bool is_bytes_;
};

std::u32string CodePoints(std::string_view text) {
  const icu::UnicodeString units = icu::UnicodeString::fromUTF8(text);
  std::u32string points;
  for (int i = 0; i < units.length(); i = units.moveIndex32(i, 1))
    points.push_back(units.char32At(i));
  return points;
}

void GiveUnicode(NativeRow& row, const icu::UnicodeString& units) {
  std::string text;
  row.GiveText(units.toUTF8String(text));
}

template <bool kIsUpper>
void ChangeCase(NativeRow& row) {
  const std::string_view text = row.Text(0);
  if (std::ranges::all_of(text, absl::ascii_isascii))
    return row.GiveText(kIsUpper ? absl::AsciiStrToUpper(text) : absl::AsciiStrToLower(text));
  icu::UnicodeString units = icu::UnicodeString::fromUTF8(text);
  GiveUnicode(row, kIsUpper ? units.toUpper(icu::Locale::getRoot())
                            : units.toLower(icu::Locale::getRoot()));
}

void CapitalizeAfterSpaces(NativeRow& row) {
  icu::UnicodeString units;
  char32_t before = ' ';
  for (const char32_t point : CodePoints(row.Text(0))) {
    units.append(static_cast<UChar32>(before == ' ' ? u_totitle(point) : point));
    before = point;
  }
  GiveUnicode(row, units);
}

void CapitalizeWords(NativeRow& row) {
  std::string text(row.Text(0));
  bool begins = true;
  for (char& c : text) {
    c = begins ? absl::ascii_toupper(c) : absl::ascii_tolower(c);
    begins = !absl::ascii_isalnum(c);
  }
  row.GiveText(text);
}

void SparkSubstring(NativeRow& row) {
  const Characters text(row, 0);
  const int64_t position = row.Integer(1);
  const int64_t begin = position > 0 ? position - 1 : position < 0 ? text.size() + position : 0;
  row.GiveText(text.Slice(begin, begin + row.Integer(2)));
}

void FlinkSubstring(NativeRow& row) {
  if (row.Integer(2) < 0) return;
  if (row.Integer(1) < -Characters(row, 0).size()) return row.GiveText("");
  SparkSubstring(row);
}

void FlinkOverlay(NativeRow& row) {
  const Characters text(row, 0);
  const int64_t start = row.Integer(2);
  const int64_t length = row.Integer(3);
  if (start <= 0 || start > text.size()) return row.GiveText(row.Text(0));
  const bool has_rest = length > 0 && start + length <= text.size();
  row.GiveText(absl::StrCat(text.Slice(0, start - 1), row.Text(1),
                            has_rest ? text.Slice(start - 1 + length) : ""));
}

// `@locate(part, text, from)`.
void LocatePart(NativeRow& row) {
  if (row.Integer(2) < 1) return row.GiveInteger(0);
  if (row.Text(0).empty()) return row.GiveInteger(1);
  const Characters text(row, 1);
  const std::string_view rest = text.Slice(row.Integer(2) - 1);
  const size_t found = rest.find(row.Text(0));
  row.GiveInteger(
      found == std::string_view::npos ? 0 : row.Integer(2) + text.CountOf(rest.substr(0, found)));
}

void CheckMadeSize(int64_t count, size_t bytes) {
  if (count > 0 && bytes > kMaxMadeSize / count)
    NativeRow::Fail(absl::StrCat("a text of over ", kMaxMadeSize >> 20, " MiB would be made"));
}

std::string Repeated(std::string_view text, int64_t count) {
  CheckMadeSize(count, text.size());
  std::string all;
  for (; count > 0 && !text.empty(); --count) all += text;
  return all;
}

template <bool kIsLeft>
void PadText(NativeRow& row) {
  const Characters text(row, 0);
  const Characters pad(row, 2);
  const int64_t missing = row.Integer(1) - text.size();
  if (missing <= 0 || pad.size() == 0) return row.GiveText(text.Slice(0, row.Integer(1)));
  const std::string padding =
      absl::StrCat(Repeated(row.Text(2), missing / pad.size()), pad.Slice(0, missing % pad.size()));
  row.GiveText(kIsLeft ? absl::StrCat(padding, row.Text(0)) : absl::StrCat(row.Text(0), padding));
}

void ReverseText(NativeRow& row) {
  GiveUnicode(row, icu::UnicodeString::fromUTF8(row.Text(0)).reverse());
}

// Delimiters may overlap, as they do in Spark.
void SubstringIndex(NativeRow& row) {
  const std::string_view text = row.Text(0);
  const std::string_view mark = row.Text(1);
  const int64_t count = row.Integer(2);
  if (mark.empty() || count == 0) return row.GiveText("");
  size_t at = count > 0 ? std::string_view::npos : text.size() + 1;
  for (int64_t left = std::abs(count); left > 0; --left) {
    at = count > 0 ? text.find(mark, at + 1)
         : at == 0 ? std::string_view::npos
                   : text.rfind(mark, at - 1);
    if (at == std::string_view::npos) return row.GiveText(text);
  }
  row.GiveText(count > 0 ? text.substr(0, at) : text.substr(at + mark.size()));
}

void SplitPart(NativeRow& row) {
  const int64_t number = row.Integer(2);
  if (number == 0) NativeRow::Fail("the parts of split_part are counted from 1");
  std::vector<std::string_view> parts = {row.Text(0)};
  if (!row.Text(1).empty()) parts = absl::StrSplit(row.Text(0), row.Text(1));
  const int64_t index = number > 0 ? number - 1 : std::ssize(parts) + number;
  row.GiveText(index >= 0 && index < std::ssize(parts) ? parts[index] : "");
}

void SplitIndex(NativeRow& row) {
  if (row.Text(0).empty()) return;
  std::vector<std::string_view> parts;
  if (row.Text(1).empty()) {
    parts = absl::StrSplit(row.Text(0), absl::ByAnyChar(" \t\n\v\f\r"));
  } else {
    parts = absl::StrSplit(row.Text(0), row.Text(1));
  }
  if (row.Integer(2) >= 0 && row.Integer(2) < std::ssize(parts))
    row.GiveText(parts[row.Integer(2)]);
}

// Java finds an empty text before each character, and at the end.
void ReplaceText(NativeRow& row) {
  if (!row.Text(1).empty())
    return row.GiveText(absl::StrReplaceAll(row.Text(0), {{row.Text(1), row.Text(2)}}));
  CheckMadeSize(std::ssize(row.Text(0)), row.Text(2).size());
  std::string text;
  for (const char c : row.Text(0)) {
    if ((c & 0xC0) != 0x80) text += row.Text(2);
    text += c;
  }
  row.GiveText(absl::StrCat(text, row.Text(2)));
}

void EditDistance(NativeRow& row) {
  const std::u32string a = CodePoints(row.Text(0));
  const std::u32string b = CodePoints(row.Text(1));
  if (a.size() * b.size() > size_t{4} * kMaxMadeSize)
    NativeRow::Fail("levenshtein's texts are too long");
  std::vector<int> costs(b.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (const char32_t point : a) {
    int diagonal = costs[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const int best =
          std::min({costs[j] + 1, costs[j - 1] + 1, diagonal + (point != b[j - 1] ? 1 : 0)});
      diagonal = std::exchange(costs[j], best);
    }
  }
  row.GiveInteger(costs.back());
}

// `@mask(text, for capitals, for small letters, for digits, for the rest)`; null keeps them.
void MaskText(NativeRow& row) {
  icu::UnicodeString units;
  for (const char32_t point : CodePoints(row.Text(0))) {
    const size_t i = u_isupper(point) ? 1 : u_islower(point) ? 2 : u_isdigit(point) ? 3 : 4;
    units.append(row.IsNull(i) ? icu::UnicodeString(static_cast<UChar32>(point))
                               : icu::UnicodeString::fromUTF8(row.Text(i)));
  }
  GiveUnicode(row, units);
}

// Nulls are left out.
void JoinTexts(NativeRow& row) {
  std::string text;
  bool is_first = true;
  const duckdb::Value items = row.ValueOf(0);
  for (const duckdb::Value& item : duckdb::ListValue::GetChildren(items)) {
    if (item.IsNull()) continue;
    absl::StrAppend(&text, std::exchange(is_first, false) ? "" : row.Text(1),
                    duckdb::StringValue::Get(item));
  }
  row.GiveText(text);
}

void JavaHashCode(NativeRow& row) {
  uint32_t hash = 0;
  for (const char16_t unit : ToUtf16(row.Text(0))) hash = 31 * hash + unit;
  row.GiveInteger(hash);
}

constexpr Native kTextNatives[] = {
    {"upper", Native::kText, ChangeCase<true>},
    {"lower", Native::kText, ChangeCase<false>},
    {"capitalize_after_spaces", Native::kText, CapitalizeAfterSpaces},
    {"capitalize_words", Native::kText, CapitalizeWords},
    {"spark_substring", Native::kAsFirst, SparkSubstring},
    {"flink_substring", Native::kText, FlinkSubstring},
    {"flink_overlay", Native::kText, FlinkOverlay},
    {"locate", Native::kInt, LocatePart},
    {"repeat", Native::kText,
     [](NativeRow& row) { row.GiveText(Repeated(row.Text(0), row.Integer(1))); }},
    {"lpad", Native::kAsFirst, PadText<true>},
    {"rpad", Native::kAsFirst, PadText<false>},
    {"reverse", Native::kText, ReverseText},
    {"substring_index", Native::kText, SubstringIndex},
    {"split_part", Native::kText, SplitPart},
    {"split_index", Native::kText, SplitIndex},
    {"replace", Native::kText, ReplaceText},
    {"levenshtein", Native::kInt, EditDistance},
    {"mask", Native::kText, MaskText, 1},
    {"join", Native::kText, JoinTexts},
    {"hash_code", Native::kInt, JavaHashCode},
    {"first_byte", Native::kInt,
     [](NativeRow& row) {
       row.GiveInteger(row.Text(0).empty() ? 0 : static_cast<int8_t>(row.Text(0)[0]));
     }},
};

}  // namespace

std::span<const Native> TextNatives() { return kTextNatives; }

}  // namespace cowl
