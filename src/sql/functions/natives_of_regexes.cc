// Java's regular expressions, by ICU, whose syntax is nearly the same.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <unicode/regex.h>

#include "sql/functions/natives.h"

namespace cowl {
namespace {

// Java's classes hold only ASCII, and ICU's of the same names all of Unicode.
constexpr std::pair<std::string_view, std::string_view> kAsciiClasses[] = {
    {"d", "0-9"},
    {"w", "a-zA-Z0-9_"},
    {"s", R"(\x09-\x0D\x20)"},
    {"p{Digit}", "0-9"},
    {"p{Lower}", "a-z"},
    {"p{Upper}", "A-Z"},
    {"p{Alpha}", "a-zA-Z"},
    {"p{Alnum}", "a-zA-Z0-9"},
    {"p{XDigit}", "0-9a-fA-F"},
    {"p{Space}", R"(\x09-\x0D\x20)"},
    {"p{Blank}", R"(\x09\x20)"},
    {"p{Punct}", R"(\x21-\x2F\x3A-\x40\x5B-\x60\x7B-\x7E)"},
    {"p{Graph}", R"(\x21-\x7E)"},
    {"p{Print}", R"(\x20-\x7E)"},
    {"p{Cntrl}", R"(\x00-\x1F\x7F)"}};

// Takes the text after a backslash, and returns how much of it the escape is.
size_t RespellEscape(std::string_view text, std::string& out) {
  for (const auto& [name, members] : kAsciiClasses) {
    if (absl::ascii_tolower(text[0]) != name[0] || !text.substr(1).starts_with(name.substr(1)))
      continue;
    absl::StrAppend(&out, text[0] == name[0] ? "[" : "[^", members, "]");
    return name.size();
  }
  const size_t quoted = text[0] == 'Q' ? text.find("\\E") : 0;
  const size_t length = quoted == std::string_view::npos ? text.size()
                        : quoted > 0                     ? quoted + 2
                                                         : 1;
  absl::StrAppend(&out, "\\", text.substr(0, length));
  return length;
}

std::string ForIcu(std::string_view pattern) {
  const bool has_flags = absl::StrContains(pattern, "(?i") || absl::StrContains(pattern, "(?U");
  if (absl::StrContains(pattern, "(?U") || (has_flags && !absl::StrContains(pattern, "(?iu") &&
                                            !std::ranges::all_of(pattern, [](char c) {
                                              return c != '\xC3' && (c & 0xF0) != 0xD0 &&
                                                     (c & 0xFC) != 0xCC;
                                            })))
    NativeRow::Fail(
        "a regular expression with (?U), or with (?i) and letters past ASCII, is not supported");
  bool has_modes = false;
  for (size_t at = 0; (at = pattern.find("(?", at)) != std::string_view::npos; at += 2) {
    const std::string_view flags = pattern.substr(at + 2);
    has_modes |= flags.find_first_of("smdx") < flags.find_first_not_of("ismdux-");
  }
  std::string out;
  int classes = 0;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const char c = pattern[i];
    if (c == '\\' && i + 1 < pattern.size()) {
      i += RespellEscape(pattern.substr(i + 1), out);
    } else if (classes > 0 && c == ']' && (out.ends_with('[') || out.ends_with("[^")) &&
               pattern[i - 2] != '\\') {
      out += "\\]";
    } else if (classes == 0 && !has_modes && (c == '.' || c == '$')) {
      // ICU ends a line at a vertical tab and a form feed too.
      out += c == '.' ? R"([^\n\r\x85\u2028\u2029])"
                      : R"((?=(?:\r\n|[\n\r\x85\u2028\u2029])?\z)(?<!\r(?=\n)))";
    } else if (c == '[' || (c == ']' && classes > 0)) {
      classes += c == '[' ? 1 : -1;
      out += c;
    } else {
      // ICU has more operators within a class, and takes no closing bracket for itself.
      const bool is_special = classes > 0
                                  ? absl::StrContains(":{}$", c) || (c == '-' && out.ends_with('-'))
                                  : c == ']' || (c == '}' && out.find('{') == std::string::npos);
      absl::StrAppend(&out, is_special ? "\\" : "", std::string_view(&c, 1));
    }
  }
  return out;
}

class JavaRegex {
 public:
  explicit JavaRegex(std::string_view pattern) : pattern_(pattern.substr(0, 200)) {
    matcher_ = std::make_unique<icu::RegexMatcher>(icu::UnicodeString::fromUTF8(ForIcu(pattern)), 0,
                                                   status_);
    Check();
  }

  /// The text must last while it is searched.
  JavaRegex& Over(std::string_view text) {
    text_ = text;
    input_.adoptInstead(utext_openUTF8(input_.orphan(), text.data(), text.size(), &status_));
    matcher_->reset(input_.getAlias());
    // A unit is ten thousand steps, so this is a second or so, and more for a long text.
    matcher_->setTimeLimit(5000 + text.size() / 100, status_);
    matcher_->setStackLimit(64 << 20, status_);
    return *this;
  }

  bool Find() {
    const bool is_found = matcher_->find(status_) != 0;
    Check();
    return is_found;
  }
  int groups() const { return matcher_->groupCount(); }
  size_t begin() { return matcher_->start64(status_); }
  size_t end() { return matcher_->end64(status_); }
  /// Unset if the group took no part in the match.
  std::optional<std::string_view> Group(int64_t number) {
    if (number < 0 || number > groups())
      NativeRow::Fail(absl::StrCat("the regular expression ", pattern_, " has no group ", number));
    const int64_t first = matcher_->start64(number, status_);
    if (first < 0) return std::nullopt;
    return text_.substr(first, matcher_->end64(number, status_) - first);
  }

  /// As String.split. A limit that is not above zero is none.
  std::vector<std::optional<std::string_view>> Split(int64_t limit) {
    std::vector<std::optional<std::string_view>> parts;
    size_t done = 0;
    while ((limit <= 0 || std::ssize(parts) + 1 < limit) && Find()) {
      if (end() == 0) continue;
      parts.emplace_back(text_.substr(done, begin() - done));
      done = end();
    }
    parts.emplace_back(text_.substr(done));
    return parts;
  }

 private:
  void Check() {
    if (U_SUCCESS(status_)) return;
    const UErrorCode error = std::exchange(status_, U_ZERO_ERROR);
    const bool is_slow = error == U_REGEX_TIME_OUT || error == U_REGEX_STACK_OVERFLOW;
    NativeRow::Fail(absl::StrCat("the regular expression ", pattern_,
                                 is_slow ? " takes too long on one value; make it backtrack less"
                                         : " is not valid, or has a part that is not supported"));
  }

  std::string pattern_;
  UErrorCode status_ = U_ZERO_ERROR;
  std::unique_ptr<icu::RegexMatcher> matcher_;
  icu::LocalUTextPointer input_;
  std::string_view text_;
};

JavaRegex& RegexAt(NativeRow& row, size_t i) {
  return *row.Compiled(i, [](std::string_view text) { return std::make_unique<JavaRegex>(text); });
}

// The first argument is the text, and the second the pattern.
JavaRegex& Searching(NativeRow& row) { return RegexAt(row, 1).Over(row.Text(0)); }

template <bool kIsFlink>
void FirstGroup(NativeRow& row) {
  JavaRegex& regex = Searching(row);
  if (!regex.Find() || (kIsFlink && (row.Integer(2) < 0 || row.Integer(2) > regex.groups())))
    return;
  if (const auto group = regex.Group(row.Integer(2))) row.GiveText(*group);
}

void AllGroups(NativeRow& row) {
  std::vector<std::optional<std::string_view>> groups;
  for (JavaRegex& regex = Searching(row); regex.Find();)
    groups.emplace_back(regex.Group(row.Integer(2)).value_or(""));
  row.GiveTexts(groups);
}

void MatchPosition(NativeRow& row) {
  JavaRegex& regex = Searching(row);
  if (!regex.Find()) return row.GiveInteger(0);
  row.GiveInteger(1 + icu::UnicodeString::fromUTF8(row.Text(0).substr(0, regex.begin())).length());
}

void AppendReplacement(JavaRegex& regex, std::string_view replacement, std::string& out) {
  for (size_t i = 0; i < replacement.size(); ++i) {
    const char c = replacement[i];
    if (c != '\\' && c != '$') {
      out += c;
      continue;
    }
    ++i;
    if (i == replacement.size() || (c == '$' && !absl::ascii_isdigit(replacement[i])))
      NativeRow::Fail("in a replacement, $ takes a group's number, and a backslash a character");
    if (c == '\\') {
      out += replacement[i];
      continue;
    }
    int group = replacement[i] - '0';
    while (i + 1 < replacement.size() && absl::ascii_isdigit(replacement[i + 1]) &&
           10 * group + (replacement[i + 1] - '0') <= regex.groups())
      group = 10 * group + (replacement[++i] - '0');
    out += regex.Group(group).value_or("");
  }
}

// The last argument says whether the replacement may name groups, as Flink's may not.
void ReplaceMatches(NativeRow& row) {
  std::string out;
  size_t done = 0;
  for (JavaRegex& regex = Searching(row); regex.Find(); done = regex.end()) {
    out += row.Text(0).substr(done, regex.begin() - done);
    row.Integer(3) != 0 ? AppendReplacement(regex, row.Text(2), out) : void(out += row.Text(2));
    if (out.size() > kMaxMadeSize)
      NativeRow::Fail("regexp_replace would make a text of over 256 MiB");
  }
  row.GiveText(absl::StrCat(out, row.Text(0).substr(done)));
}

void SplitAtMatches(NativeRow& row) {
  std::vector<std::optional<std::string_view>> parts = Searching(row).Split(row.Integer(2));
  // Spark splits at an empty pattern into characters, and no more than the limit.
  if (row.Text(1).empty() && !row.Text(0).empty()) {
    parts = Searching(row).Split(0);
    parts.pop_back();
    if (row.Integer(2) > 0) parts.resize(std::min<int64_t>(std::ssize(parts), row.Integer(2)));
  }
  row.GiveTexts(parts);
}

// As String.split with no limit, which drops empty parts at the end.
std::vector<std::optional<std::string_view>> SplitTrimmed(JavaRegex& regex, std::string_view text) {
  auto parts = regex.Over(text).Split(0);
  while (!text.empty() && !parts.empty() && parts.back()->empty()) parts.pop_back();
  return parts;
}

void FlinkTextToMap(NativeRow& row) {
  std::map<std::string_view, std::optional<std::string_view>> entries;
  for (const auto& pair : SplitTrimmed(RegexAt(row, 1), row.Text(0))) {
    const auto sides = RegexAt(row, 2).Over(*pair).Split(2);
    entries[*sides[0]] = sides.size() > 1 ? sides[1] : std::nullopt;
  }
  duckdb::vector<duckdb::Value> keys;
  duckdb::vector<duckdb::Value> values;
  const duckdb::LogicalType text = duckdb::LogicalType::VARCHAR;
  for (const auto& [key, value] : entries) {
    keys.emplace_back(std::string(key));
    values.push_back(value ? duckdb::Value(std::string(*value)) : duckdb::Value(text));
  }
  row.GiveValue(duckdb::Value::MAP(text, text, keys, values));
}

void IsSimilar(NativeRow& row) {
  const auto compile = [](std::string_view pattern) {
    std::string regex;
    bool is_in_class = false;
    for (const char c : pattern) {
      if (c == '[' || c == ']') is_in_class = c == '[';
      if (!is_in_class && (c == '%' || c == '_')) {
        regex += c == '%' ? ".*" : ".";
      } else {
        absl::StrAppend(&regex, c == '\\' || c == '$' ? "\\" : "", std::string_view(&c, 1));
      }
    }
    return std::make_unique<JavaRegex>(absl::StrCat("(?s)\\A(?:", regex, ")\\z"));
  };
  row.GiveInteger(row.Compiled(1, compile)->Over(row.Text(0)).Find() ? 1 : 0);
}

constexpr Native kRegexNatives[] = {
    {"regexp_find", Native::kBoolean,
     [](NativeRow& row) { row.GiveInteger(Searching(row).Find() ? 1 : 0); }},
    {"regexp_group", Native::kText, FirstGroup<false>},
    {"regexp_group_or_null", Native::kText, FirstGroup<true>},
    {"regexp_groups", Native::kTexts, AllGroups},
    {"regexp_position", Native::kInt, MatchPosition},
    {"regexp_replace", Native::kText, ReplaceMatches},
    {"regexp_split", Native::kTexts, SplitAtMatches},
    {"flink_str_to_map", Native::kAsLast, FlinkTextToMap},
    {"similar", Native::kBoolean, IsSimilar},
};

}  // namespace

std::span<const Native> RegexNatives() { return kRegexNatives; }

}  // namespace cowl
