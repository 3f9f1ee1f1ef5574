#pragma once

#include "write/base_sink.h"
#include "write/write_plan.h"

namespace cowl {

/// For a table with `hoodie.table.cdc.enabled`: writes what a finished rewrite of the group has
/// changed, and notes it in `stat`. Java works out the changes of logs and new groups by itself.
Status WriteChangeLog(WriteContext& context, const GroupPlan& group, WriteStat& stat);

}  // namespace cowl
