#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/status.h"
#include "cowl/files.h"

namespace cowl {

/// Follows a CSV file's quotes, a byte at a time.
struct CsvQuoting {
  /// `begins_cell`: nothing but blanks is before it in its cell.
  void Step(char c, bool begins_cell) {
    const bool has_closed = std::exchange(is_just_closed, false);
    if (std::exchange(is_escaped, false)) return;
    is_escaped = is_quoted && c == escape && escape != quote;
    if (c != quote || quote == '\0' || !(is_quoted || begins_cell || has_closed)) return;
    is_just_closed = is_quoted;
    is_quoted = !is_quoted;
  }

  char delimiter = ',';
  /// NUL for none.
  char quote = '"';
  char escape = '"';
  bool is_quoted = false;
  bool is_escaped = false;
  bool is_just_closed = false;
};

/// Where a CSV file's table begins. DuckDB's own sniffer is not asked, since it reads a file with
/// one ragged row as a single column, or drops its first rows, without a word.
struct CsvLayout {
  /// `head` is the start of the file. `known` are column names to expect.
  static Result<CsvLayout> Find(std::string_view head, const InputOptions& options,
                                const std::vector<std::string>& known);

  /// Whether the header has all of these names, in any letter case.
  bool Names(const std::vector<std::string>& wanted) const;
  /// The separator and the quotes, as arguments of DuckDB's reader.
  std::string ReaderArguments() const;

  CsvQuoting quoting;
  /// How many of the header's cells are known names.
  size_t known_names = 0;
  /// Trimmed; one may be empty. A name that is a known one but for its punctuation becomes that.
  /// Without a header they are all empty.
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
  explicit LineTidier(CsvQuoting quoting) : quoting_(quoting) {}
  /// Takes a file's blocks in order. The result lasts until the next call.
  std::string_view operator()(std::string_view block);

 private:
  CsvQuoting quoting_;
  char previous_ = '\n';
  bool line_is_blank_ = true;
  std::string blanks_;
  std::string out_;
};

}  // namespace cowl
