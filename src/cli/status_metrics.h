#pragma once

#include <string>
#include <vector>

#include "cowl/stream.h"

namespace cowl::cli {

/// In Prometheus's text format.
std::string RenderMetrics(const std::vector<StreamStatus>& streams);

}  // namespace cowl::cli
