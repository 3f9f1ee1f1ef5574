#include "connectors/files/csv_layout.h"

#include <algorithm>
#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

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

std::vector<Record> Split(std::string_view text, char delimiter) {
  std::vector<Record> records(1);
  bool quoted = false;
  for (size_t i = 0; i < text.size() && records.size() <= kSampleRecords; ++i) {
    Record& record = records.back();
    const char c = text[i];
    if (quoted && c == '"') {
      quoted = text.substr(i, 2) == "\"\"";
      if (quoted) record.cells.back().push_back(text[i++]);
    } else if (!quoted && c == '"' && absl::StripAsciiWhitespace(record.cells.back()).empty()) {
      quoted = true;
      ++record.quoted_cells;
    } else if (!quoted && c == delimiter) {
      record.cells.emplace_back();
    } else if (!quoted && (c == '\n' || c == '\r')) {
      if (text.substr(i, 2) == "\r\n") ++i;
      records.emplace_back();
    } else {
      record.cells.back().push_back(c);
    }
  }
  return records;
}

std::string Letters(std::string_view name) {
  std::string letters = absl::AsciiStrToLower(name);
  std::erase_if(letters, [](char c) { return c == ' ' || c == '-' || c == '_' || c == '\t'; });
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

Result<CsvLayout> CsvLayout::Find(std::string_view head, std::optional<char> delimiter,
                                  const std::vector<std::string>& known) {
  std::map<std::string, std::string> by_letters;
  for (const std::string& name : known) by_letters.emplace(Letters(name), name);
  CsvLayout layout;
  std::optional<Candidate> best;
  for (const char candidate : delimiter ? std::string(1, *delimiter) : std::string(",;\t|")) {
    const Candidate found = FindHeader(Split(head, candidate), by_letters);
    if (best && found.Score() <= best->Score()) continue;
    best = found;
    layout.delimiter = candidate;
  }
  const std::vector<Record> records = Split(head, layout.delimiter);
  const Record& header = records[best->header];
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
    if (same != by_letters.end() && name.find_first_of(" -") != std::string::npos)
      name = same->second;
    const auto is_twin = [&](const std::string& other) {
      return absl::EqualsIgnoreCase(other, name);
    };
    if (!name.empty() && std::ranges::any_of(layout.names, is_twin)) {
      return Status::Invalid("line ", layout.skip, ": two columns are named `", name,
                             "`; rename one");
    }
    layout.names.push_back(std::move(name));
  }
  return layout;
}

std::string_view LineTidier::operator()(std::string_view block) {
  out_.clear();
  for (const char c : block) {
    const char before = std::exchange(previous_, c);
    if (!quoted_ && (c == '\n' || c == '\r')) {
      if (c == '\r' || before != '\r') out_.push_back('\n');
      blanks_.clear();
      line_is_blank_ = true;
    } else if (line_is_blank_ && c != delimiter_ && (c == ' ' || c == '\t')) {
      blanks_.push_back(c);
    } else {
      if (c == '"' && (quoted_ || line_is_blank_ || before == delimiter_ || before == '"')) {
        quoted_ = !quoted_;
      }
      out_.append(std::exchange(blanks_, {})).push_back(c);
      line_is_blank_ = false;
    }
  }
  return out_;
}

}  // namespace cowl
