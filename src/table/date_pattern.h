#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/time/time.h>

#include "base/status.h"

namespace cowl {

/// A Java pattern such as `yyyy/MM/dd`, with English names.
class DatePattern {
 public:
  /// Key generators use Joda's letters, and SQL's functions those of java.time.
  enum Library { kJoda, kJavaTime };

  static Result<DatePattern> Make(std::string_view pattern, Library library = kJoda);

  void Format(absl::Time time, absl::TimeZone zone, std::string& out) const;
  /// An offset in the text replaces `zone`.
  std::optional<absl::Time> Parse(std::string_view text, absl::TimeZone& zone) const;

 private:
  struct Token {
    char letter;  ///< 0 for a literal.
    int count;
    std::string literal;
  };
  Library library_ = kJoda;
  std::vector<Token> tokens_;
};

/// Takes a region such as `Asia/Shanghai`, or an offset such as `GMT+8:00`.
Result<absl::TimeZone> LoadZone(std::string_view name);

}  // namespace cowl
