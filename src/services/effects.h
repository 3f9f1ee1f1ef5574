#pragma once

#include "cowl/services.h"
#include "table/timeline.h"

namespace cowl {

void ReportWritten(const std::string& time, const std::vector<WriteStat>& stats, Effects& effects);
void ReportDeleted(const FilesByPartition& files, Effects& effects);

}  // namespace cowl
