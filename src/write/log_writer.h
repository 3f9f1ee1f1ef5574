#pragma once

#include "write/base_sink.h"
#include "write/write_plan.h"

namespace cowl {

/// Writes a group's rows, then its deletes, as one new log file. `stat` has its place and counts.
Status WriteLogFile(WriteContext& context, GroupPlan& group, WriteStat stat);

}  // namespace cowl
