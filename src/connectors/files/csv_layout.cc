#include "connectors/files/csv_layout.h"

#include <algorithm>
#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "cowl/sql.h"
#include "format/avro_schema.h"

namespace cowl {
namespace {

constexpr size_t kSampleRecords = 100;

struct Record {
  std::vector<std::string> cells = {""};
  size_t quoted_cells = 0;

  size_t Filled() const {
    return std::ranges::count_if(
        cells, [](const auto& cell) { return !absl::StripAsciiWhitespace(cell).empty(); });
  }
};

std::vector<Record> Split(std::string_view text, CsvQuoting quoting) {
  std::vector<Record> records(1);
  for (size_t i = 0; i < text.size() && records.size() <= kSampleRecords; ++i) {
    Record& record = records.back();
    const char c = text[i];
    const CsvQuoting before = quoting;
    quoting.Step(c, !quoting.is_quoted && absl::StripAsciiWhitespace(record.cells.back()).empty());
    if (quoting.is_quoted != before.is_quoted && !before.is_just_closed) {
      record.quoted_cells += quoting.is_quoted ? 1 : 0;
    } else if (!quoting.is_quoted && c == quoting.delimiter) {
      record.cells.emplace_back();
    } else if (!quoting.is_quoted && (c == '\n' || c == '\r')) {
      if (text.substr(i, 2) == "\r\n") ++i;
      records.emplace_back();
    } else if (!quoting.is_escaped) {
      record.cells.back().push_back(c);
    }
  }
  return records;
}

std::string Letters(std::string_view name) {
  std::string letters = absl::AsciiStrToLower(name);
  std::erase_if(letters, [](char c) { return absl::ascii_isascii(c) && !absl::ascii_isalnum(c); });
  return letters;
}

struct Candidate {
  size_t known_names = 0;
  size_t agreeing_rows = 0;
  size_t width = 0;
  size_t header = 0;

  auto Score() const { return std::tuple(known_names, width > 1 ? agreeing_rows : 0, width); }
};

// The header is the first record with the most known names or, failing that, the first that is
// not mostly empty.
Candidate FindHeader(const std::vector<Record>& records,
                     const std::map<std::string, std::string>& known) {
  size_t fullest = 0;
  for (const Record& record : records) fullest = std::max(fullest, record.Filled());
  Candidate best;
  while (best.header + 1 < records.size() && 2 * records[best.header].Filled() <= fullest)
    ++best.header;
  for (size_t i = 0; i < records.size(); ++i) {
    const size_t names = std::ranges::count_if(
        records[i].cells, [&](const std::string& cell) { return known.contains(Letters(cell)); });
    if (names > best.known_names) best = {.known_names = names, .header = i};
  }
  best.width = records[best.header].cells.size();
  best.agreeing_rows = std::ranges::count_if(
      records, [&](const Record& record) { return record.cells.size() == best.width; });
  return best;
}

}  // namespace

Result<CsvLayout> CsvLayout::Find(std::string_view head, const InputOptions& options,
                                  const std::vector<std::string>& known) {
  std::map<std::string, std::string> by_letters;
  for (const std::string& name : known) by_letters.emplace(Letters(name), name);
  CsvLayout layout;
  std::optional<Candidate> best;
  const char quote = options.quote.value_or('"');
  if (quote == '\0' && options.escape)
    return Status::NotImplemented("an escape without quotes is not supported");
  if (options.has_header == false) by_letters.clear();
  by_letters.erase("");
  for (const char candidate :
       options.delimiter ? std::string(1, *options.delimiter) : std::string(",;\t|\x01")) {
    const CsvQuoting quoting{candidate, quote, options.escape.value_or(quote)};
    const Candidate found = FindHeader(Split(head, quoting), by_letters);
    if (best && found.Score() <= best->Score()) continue;
    best = found;
    layout.quoting = quoting;
  }
  const std::vector<Record> records = Split(head, layout.quoting);
  const Record& header = records[best->header];
  layout.known_names = best->known_names;
  if (options.has_header == false) {
    layout.names.resize(header.cells.size());
    return layout;
  }
  if (header.Filled() == 0)
    return Status::Invalid("it is empty; a CSV file needs at least a header");
  layout.skip = static_cast<int64_t>(best->header) + 1;
  layout.has_title = std::any_of(records.begin(), records.begin() + best->header,
                                 [](const Record& record) { return record.Filled() > 0; });
  layout.quotes_everything = header.quoted_cells >= header.Filled();
  layout.header = header.cells;
  layout.spaced = std::all_of(header.cells.begin() + 1, header.cells.end(),
                              [](const std::string& cell) { return cell.starts_with(' '); });
  for (const std::string& cell : header.cells) {
    std::string name(absl::StripAsciiWhitespace(cell));
    const auto same = by_letters.find(Letters(name));
    const bool is_stored = std::ranges::count(known, ToAvroName(name)) > 0;
    if (same != by_letters.end() && !IsAvroName(name) && !is_stored) name = same->second;
    const auto is_twin = [&](const std::string& other) {
      return !other.empty() && absl::EqualsIgnoreCase(ToAvroName(other), ToAvroName(name));
    };
    if (!name.empty() && std::ranges::any_of(layout.names, is_twin)) {
      return Status::Invalid("line ", layout.skip, ": two columns are named `", name,
                             "`; rename one");
    }
    layout.names.push_back(std::move(name));
  }
  return layout;
}

bool CsvLayout::Names(const std::vector<std::string>& wanted) const {
  return std::ranges::all_of(wanted, [&](const std::string& name) {
    return std::ranges::any_of(names,
                               [&](const auto& own) { return absl::EqualsIgnoreCase(own, name); });
  });
}

std::string CsvLayout::ReaderArguments() const {
  const auto literal = [](char c) { return SqlLiteral(std::string(c == '\0' ? 0 : 1, c)); };
  return absl::StrCat("auto_detect = false, header = false, delim = ", literal(quoting.delimiter),
                      ", quote = ", literal(quoting.quote), ", escape = ", literal(quoting.escape),
                      ", skip = ", skip);
}

std::string_view LineTidier::operator()(std::string_view block) {
  out_.clear();
  for (const char c : block) {
    const char before = std::exchange(previous_, c);
    if (!quoting_.is_quoted && (c == '\n' || c == '\r')) {
      if (c == '\r' || before != '\r') out_.push_back('\n');
      quoting_.Step(c, false);
      blanks_.clear();
      line_is_blank_ = true;
    } else if (line_is_blank_ && c != quoting_.delimiter && (c == ' ' || c == '\t')) {
      blanks_.push_back(c);
    } else {
      quoting_.Step(c, line_is_blank_ || before == quoting_.delimiter);
      out_.append(std::exchange(blanks_, {})).push_back(c);
      line_is_blank_ = false;
    }
  }
  return out_;
}

}  // namespace cowl
