#pragma once

#include <functional>
#include <string_view>

#include "base/status.h"

namespace cowl {

/// Visits every cell of an HFile, in key order. The views last for the call.
Status ReadHFile(std::string_view file,
                 const std::function<Status(std::string_view key, std::string_view value)>& visit);

}  // namespace cowl
