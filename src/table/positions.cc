#include "table/positions.h"

#include <ranges>

namespace cowl {
namespace {

// Hudi Streamer's checkpoints keep their own keys, where it looks for them.
bool IsStreamerKey(std::string_view name) {
  return name.starts_with("deltastreamer.checkpoint.") || name.starts_with("streamer.checkpoint.");
}

// Returns whether the search can stop.
Result<bool> Collect(const std::vector<TimelineEntry>& entries, const std::string& before,
                     Positions& positions) {
  for (const TimelineEntry& entry : entries | std::views::reverse) {
    if (!entry.metadata || (!before.empty() && entry.instant.time >= before)) continue;
    const Properties& extra = entry.metadata->extra;
    // One commit's checkpoint keys belong together.
    if (positions.empty()) {
      std::ranges::copy_if(extra, std::inserter(positions, positions.end()),
                           [](const auto& item) { return IsStreamerKey(item.first); });
    }
    if (!extra.contains(kPositionsKey)) continue;
    ARROW_ASSIGN_OR_RAISE(const Json stored, At(ParseJson(GetOr(extra, kPositionsKey)),
                                                "the positions in commit ", entry.instant.time));
    for (const auto& [name, value] : stored.items()) positions[name] = TextOf(value);
    return true;
  }
  return false;
}

}  // namespace

Result<Positions> ReadPositions(const Timeline& timeline, const std::string& before) {
  Positions positions;
  ARROW_ASSIGN_OR_RAISE(const bool found, Collect(timeline.entries(), before, positions));
  if (!found) {
    ARROW_ASSIGN_OR_RAISE(const auto archived, timeline.LatestArchivedWrites(
                                                   before.empty() ? "9" : before, IsCowlsCommit));
    ARROW_RETURN_NOT_OK(Collect(archived, before, positions));
  }
  return positions;
}

bool IsCowlsCommit(const CommitMetadata& commit) { return commit.extra.contains(kPositionsKey); }

void StorePositions(const Positions& positions, Properties& extra) {
  Json own = Json::object();
  for (const auto& [name, value] : positions) {
    if (IsStreamerKey(name)) {
      extra[name] = value;
    } else {
      own[name] = value;
    }
  }
  extra[kPositionsKey] = ToText(own);
}

}  // namespace cowl
