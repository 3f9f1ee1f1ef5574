#pragma once

#include "mirror/lake_table.h"

namespace cowl::mirror {

/// The check before a start. It brings the mirror's hiding up to date, and changes nothing on the
/// server or in the lake. A dry run fails for any table that would be paused.
Result<MirrorPreview> Preflight(MirrorConfig& mirror, std::function<bool()> is_stopping,
                                bool is_dry_run = false);

/// For a message: the one name, or the first and how many more there are.
std::string ListSources(const std::vector<SourceName>& sources);

}  // namespace cowl::mirror
