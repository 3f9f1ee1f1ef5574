#pragma once

#include "base/context.h"
#include "base/spill_file.h"

namespace cowl {

/// The JSON lines of one commit's bad messages. All but the last few megabytes are on local disk.
class Rejects {
 public:
  Status Add(const std::string& line, const Context& context);
  int64_t memory_bytes() const { return std::ssize(latest_); }

  /// The lines come in parts, each of which fits in memory.
  size_t parts() const { return spilled_.size() + (latest_.empty() ? 0 : 1); }
  Result<std::string> ReadPart(size_t part) const;

  /// Durably writes a file for each part, named for a hash of `identity`. The files of an earlier
  /// try with that identity are replaced or removed, so no message is kept twice.
  Status Keep(Context& context, const std::string& folder, const std::string& identity) const;

 private:
  std::shared_ptr<SpillFile> file_;
  /// The offset and size of each part in the file.
  std::vector<std::pair<int64_t, int64_t>> spilled_;
  std::string latest_;
};

}  // namespace cowl
