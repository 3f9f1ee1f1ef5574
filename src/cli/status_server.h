#pragma once

#include <memory>
#include <string>

#include "cli/commands.h"

namespace cowl::cli {

/// Answers until it is destroyed.
class StatusServer {
 public:
  virtual ~StatusServer() = default;
};

/// Tells of the runtime's streams. Null if `address` is empty.
arrow::Result<std::unique_ptr<StatusServer>> ServeStatus(const std::string& address,
                                                         Environment& environment);

}  // namespace cowl::cli
