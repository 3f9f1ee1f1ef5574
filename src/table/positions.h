#pragma once

#include "table/timeline.h"

// Source positions ride in a commit's extra metadata, and every commit carries all of them on.

namespace cowl {

/// Always written, so that a search back through other writers' commits stops at Cowl's latest.
constexpr const char* kPositionsKey = "cowl.positions";

using Positions = std::map<std::string, std::string>;

/// With `before`, as the commits before that time left them.
Result<Positions> ReadPositions(const Timeline& timeline, const std::string& before = {});
void StorePositions(const Positions& positions, Properties& extra);

/// Whether a position is that of a query which keeps state under the table.
inline bool IsQueryPosition(std::string_view name) { return name.starts_with("query:"); }

/// Only Cowl's commits hold its positions, and all of them do.
bool IsCowlsCommit(const CommitMetadata& commit);

}  // namespace cowl
