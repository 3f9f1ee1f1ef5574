#include "base/cgroup.h"

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

namespace cowl {

std::optional<int64_t> CgroupMemoryLimit(const std::filesystem::path& root) {
  std::optional<int64_t> least;
  const auto read_upwards = [&](const char* mount, std::filesystem::path group, const char* file) {
    // A container sees its own cgroup as the mount's root, whatever path the host gives it.
    for (;; group = group.parent_path()) {
      int64_t bytes = 0;
      if (std::ifstream(root / mount / group / file) >> bytes)
        least = std::min(least.value_or(bytes), bytes);
      if (group.empty()) return;
    }
  };
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() < 3) continue;
    const std::filesystem::path group = std::filesystem::path(fields[2]).relative_path();
    if (fields[1].empty()) read_upwards("sys/fs/cgroup", group, "memory.max");
    if (absl::StrContains(fields[1], "memory"))
      read_upwards("sys/fs/cgroup/memory", group, "memory.limit_in_bytes");
  }
  return least;
}

}  // namespace cowl
