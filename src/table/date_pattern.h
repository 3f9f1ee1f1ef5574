#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/time/time.h>

#include "base/status.h"

namespace cowl {

/// A Java pattern such as `yyyy/MM/dd`, with the names and the weeks of the United States.
class DatePattern {
 public:
  /// Whose letters it has, and how strictly it reads.
  enum Library {
    /// For key generators.
    kJoda,
    /// java.time, but that a number may have fewer digits than its letters.
    kJavaTime,
    /// java.time as Spark uses it, which has no letters for weeks.
    kSpark,
    /// java.time as Flink uses it: the 30th of February is its last day.
    kFlink,
    /// SimpleDateFormat, which reads only the start of a text. The first carries a number that is
    /// too large into the next field, and the second refuses it.
    kSimple,
    kSimpleStrict,
  };

  static Result<DatePattern> Make(std::string_view pattern, Library library = kJoda);

  void Format(absl::Time time, absl::TimeZone zone, std::string& out) const;

  /// Refuses a pattern with a letter that is only for printing.
  Status CheckParses() const;
  /// An offset in the text replaces `zone`.
  std::optional<absl::Time> Parse(std::string_view text, absl::TimeZone& zone) const;

 private:
  struct Token {
    char letter;  ///< 0 for a literal; `[` and `]` enclose what is optional.
    int count;
    std::string literal;
  };
  struct Fields;

  bool is_simple() const { return library_ == kSimple || library_ == kSimpleStrict; }
  void FormatField(const Token& token, absl::Time time, absl::TimeZone zone,
                   std::string& out) const;
  int TakeField(size_t index, std::string_view& text) const;
  bool ParseField(size_t index, std::string_view& text, Fields& fields) const;
  /// Reads up to the end of the pattern or of an optional part, and leaves `index` there.
  bool ParsePart(size_t& index, std::string_view& text, Fields& fields) const;

  Library library_ = kJoda;
  std::vector<Token> tokens_;
};

}  // namespace cowl
