#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "cowl/stream.h"

namespace cowl::cli {

struct StreamSample {
  int64_t rows_read;
  int64_t lag;
};

/// One a second, oldest first, by stream.
using History = std::map<int, std::deque<StreamSample>>;

/// A whole HTML page, which has no script and loads nothing.
std::string RenderPage(const std::vector<StreamStatus>& streams, const History& history);

}  // namespace cowl::cli
