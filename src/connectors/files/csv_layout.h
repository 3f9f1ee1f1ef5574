#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace cowl {

/// Where a CSV file's table begins. DuckDB's own sniffer is not asked, since it reads a file with
/// one ragged row as a single column, or drops its first rows, without a word.
struct CsvLayout {
  /// `head` is the start of the file. `known` are column names to expect.
  static Result<CsvLayout> Find(std::string_view head, std::optional<char> delimiter,
                                const std::vector<std::string>& known);

  char delimiter = ',';
  /// Trimmed; one may be empty. A name that is a known one but for its punctuation becomes that.
  std::vector<std::string> names;
  /// The header's cells, as written.
  std::vector<std::string> header;
  /// Records before the first row: titles, blank lines and the header.
  int64_t skip = 0;
  bool has_title = false;
  /// Such a file cannot tell an empty string from null.
  bool quotes_everything = false;
  /// Each separator is followed by a space.
  bool spaced = false;
};

/// Outside quotes, gives all lines one ending and empties those that hold only blanks.
class LineTidier {
 public:
  explicit LineTidier(char delimiter) : delimiter_(delimiter) {}
  /// Takes a file's blocks in order. The result lasts until the next call.
  std::string_view operator()(std::string_view block);

 private:
  char delimiter_;
  char previous_ = '\n';
  bool quoted_ = false;
  bool line_is_blank_ = true;
  std::string blanks_;
  std::string out_;
};

}  // namespace cowl
