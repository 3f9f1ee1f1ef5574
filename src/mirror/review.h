#pragma once

#include "mirror/lake_table.h"

namespace cowl::mirror {

/// The check before a start. It brings the plan's hiding up to date, and changes nothing on the
/// server or in the lake.
Result<MirrorPreview> Review(Plan& plan, std::function<bool()> is_stopping);

/// For people: one name, or the first and how many more.
std::string ListSources(const std::vector<SourceName>& sources);

/// Refuses a table that something else has written, unless the log is to go on where that ended.
Status CheckOwnership(const Plan& plan, const LakeTable& table);

}  // namespace cowl::mirror
