#include "format/file_names.h"

#include <algorithm>
#include <array>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

namespace cowl {
namespace {

using Parts = std::vector<std::string_view>;

constexpr std::array<std::string_view, 4> kBaseExtensions = {"parquet", "orc", "hfile", "lance"};
constexpr std::array<std::string_view, 12> kActions = {
    "commit", "deltacommit", "replacecommit", "compaction", "clustering", "logcompaction",
    "clean",  "rollback",    "restore",       "savepoint",  "indexing",   "schemacommit"};

bool IsDigits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

}  // namespace

std::string DataFileName::ToString() const {
  if (is_log()) {
    return absl::StrCat(".", file_id, "_", instant, ".log.", log_version, "_", write_token);
  }
  return absl::StrCat(file_id, "_", write_token, "_", instant, ".", extension);
}

// Java parses each of a token's three parts as an int.
std::string DataFileName::TokenOf(std::string_view writer, int32_t attempt) {
  return absl::StrCat(attempt, "-", writer.substr(0, 8), "-", writer.substr(8));
}

std::string DataFileName::TokenInstant() const {
  const Parts parts = absl::StrSplit(write_token, '-');
  const bool is_ours = parts.size() == 3 && parts[1].size() == 8 && parts[2].size() >= 9;
  return is_ours ? absl::StrCat(parts[1], parts[2]) : "";
}

std::string DataFileName::Writer() const {
  const std::string in_token = is_log() ? TokenInstant() : "";
  return in_token.empty() ? instant : in_token;
}

std::optional<DataFileName> DataFileName::Parse(std::string_view name) {
  const Parts dotted = absl::StrSplit(name, '.');
  DataFileName file;
  if (dotted.size() == 2 && std::ranges::count(kBaseExtensions, dotted[1]) > 0) {
    const Parts parts = absl::StrSplit(dotted[0], '_');
    if (parts.size() != 3 || !IsDigits(parts[2])) return std::nullopt;
    return DataFileName{std::string(parts[0]), std::string(parts[2]), std::string(parts[1]),
                        std::string(dotted[1])};
  }
  if (dotted.size() != 4 || !dotted[0].empty() || dotted[2] != "log") return std::nullopt;
  std::tie(file.file_id, file.instant) =
      std::pair<std::string, std::string>(absl::StrSplit(dotted[1], absl::MaxSplits('_', 1)));
  const Parts tail = absl::StrSplit(dotted[3], '_');
  if (!IsDigits(file.instant) || !absl::SimpleAtoi(tail[0], &file.log_version)) return std::nullopt;
  // Early releases marked the change log with a dash.
  if (name.ends_with("-cdc")) return std::nullopt;
  if (tail.size() > 1) file.write_token = tail[1];
  file.extension = "log";
  return file;
}

std::optional<Instant> ParseInstantFileName(std::string_view name) {
  Parts parts = absl::StrSplit(name, '.');
  if (parts.size() == 2 && parts[1] == "inflight") parts = {parts[0], "commit", "inflight"};
  if (parts.size() < 2 || parts.size() > 3) return std::nullopt;
  Instant instant{.action = std::string(parts[1]), .state = InstantState::kCompleted};
  std::tie(instant.time, instant.completion_time) =
      std::pair<std::string, std::string>(absl::StrSplit(parts[0], absl::MaxSplits('_', 1)));
  if (!IsDigits(instant.time) || std::ranges::count(kActions, parts[1]) == 0) return std::nullopt;
  if (parts.size() == 2) return instant;
  if (parts[2] != "requested" && parts[2] != "inflight") return std::nullopt;
  instant.state = parts[2] == "requested" ? InstantState::kRequested : InstantState::kInflight;
  return instant;
}

const char* StateName(InstantState state) {
  return std::array{"REQUESTED", "INFLIGHT", "COMPLETED"}[static_cast<int>(state)];
}

std::string InstantFileName(const Instant& instant) {
  switch (instant.state) {
    case InstantState::kRequested:
      return absl::StrCat(instant.time, ".", instant.action, ".requested");
    case InstantState::kInflight:
      if (instant.action == "commit") return instant.time + ".inflight";
      return absl::StrCat(instant.time, ".", instant.action, ".inflight");
    default:
      return absl::StrCat(instant.time, instant.completion_time.empty() ? "" : "_",
                          instant.completion_time, ".", instant.action);
  }
}

}  // namespace cowl
