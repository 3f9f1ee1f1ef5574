#pragma once

#include <string_view>

#include "base/status.h"

namespace cowl {

/// Scratch space on local disk. It has no name, so it is gone however the process ends.
/// Thread-safe.
class SpillFile {
 public:
  static Result<std::shared_ptr<SpillFile>> Make(const std::string& folder);
  virtual ~SpillFile() = default;

  /// Returns the offset written at.
  virtual Result<int64_t> Append(std::string_view bytes) = 0;
  virtual Result<BufferPtr> Read(int64_t offset, int64_t size) = 0;
  /// A path by which this process can open the file.
  virtual std::string path() const = 0;
};

}  // namespace cowl
