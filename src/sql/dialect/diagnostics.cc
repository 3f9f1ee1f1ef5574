#include "sql/dialect/diagnostics.h"

#include <algorithm>
#include <functional>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>

namespace cowl {
namespace {

struct Place : arrow::StatusDetail {
  explicit Place(const char* at) : at(at) {}
  const char* type_id() const override { return "cowl place"; }
  std::string ToString() const override { return "in a script"; }
  const char* at;
};

bool BeginsCharacter(char c) { return (c & 0xC0) != 0x80; }

// Past the first word that marks a secret, or npos.
size_t SecretMarkEnd(std::string_view text) {
  const std::string lower = absl::AsciiStrToLower(text);
  size_t end = std::string::npos;
  for (const std::string_view word :
       {"password", "passwd", "secret", "token", "jaas", "credential", "jdbc_url", "jdbcurl",
        "access.key", "user.info", "user-info", "key.pem", "keystore.key"}) {
    const size_t at = lower.find(word);
    if (at != std::string::npos) end = std::min(end, at + word.size());
  }
  // An address may hold a login.
  const size_t url = lower.find("url");
  return lower.find('@', lower.find("://", url)) != std::string::npos ? std::min(end, url + 3)
                                                                      : end;
}

// The script may not parse, so this goes by its text: after a secret's key, the rest of the line is
// hidden, and so is the next line if the value is still to come.
std::string MaskedLine(std::string_view script, size_t start, size_t end) {
  std::string line(script.substr(start, end - start));
  const std::string_view above = absl::StripTrailingAsciiWhitespace(script.substr(0, start));
  const std::string_view previous = above.substr(above.rfind('\n') + 1);
  const bool value_follows =
      MentionsSecret(previous) &&
      (previous.ends_with('=') || absl::StripLeadingAsciiWhitespace(line).starts_with('='));
  const size_t from = value_follows ? 0 : line.find_first_of("='\"", SecretMarkEnd(line));
  for (size_t i = from; i < line.size(); ++i) {
    if (!absl::StrContains("='\" ", line[i])) line[i] = '*';
  }
  return line;
}

// Spaces as wide as the text. Chinese characters and emoji take two cells.
std::string Under(std::string_view text) {
  std::string spaces;
  for (const char c : text) {
    if (BeginsCharacter(c))
      spaces.append(static_cast<uint8_t>(c) >= 0xE3 ? 2 : 1, c == '\t' ? c : ' ');
  }
  return spaces;
}

}  // namespace

Status AtPlace(const Status& status, const char* place) {
  if (status.ok() || status.detail() || place == nullptr) return status;
  return status.WithDetail(std::make_shared<Place>(place));
}

Status Explain(const Status& status, std::string_view script, const std::string& source,
               const char* fallback) {
  constexpr size_t kShownBytes = 100;
  if (status.ok() || status.IsCancelled()) return status;
  const auto* place = dynamic_cast<const Place*>(status.detail().get());
  const bool is_ours = place != nullptr && std::less_equal()(script.begin(), place->at) &&
                       std::less_equal()(place->at, script.end());
  const size_t offset = (is_ours ? place->at : fallback) - script.begin();
  const std::string_view before = script.substr(0, offset);
  size_t start = before.rfind('\n') + 1;
  if (before.substr(start).starts_with("\xEF\xBB\xBF")) start += 3;
  const std::string line =
      MaskedLine(script, start, std::min(script.find_first_of("\r\n", offset), script.size()));
  const size_t at = offset - start;
  size_t first = at - std::min(at, kShownBytes);
  size_t last = std::min(at + kShownBytes, line.size());
  while (first < at && !BeginsCharacter(line[first])) ++first;
  while (last < line.size() && !BeginsCharacter(line[last])) ++last;
  const Status explained = status.WithMessage(
      source, ": line ", 1 + std::ranges::count(before, '\n'), ", column ",
      1 + std::ranges::count_if(before.substr(start), BeginsCharacter), ": ", status.message(),
      "\n  ", line.substr(first, last - first), "\n  ", Under(line.substr(first, at - first)), "^");
  return place != nullptr ? explained.WithDetail(nullptr) : explained;
}

bool MentionsSecret(std::string_view text) { return SecretMarkEnd(text) != std::string::npos; }

}  // namespace cowl
