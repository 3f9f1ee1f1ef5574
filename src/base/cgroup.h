#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace cowl {

/// The least limit of this process's memory cgroup and those above it, in version 1 or 2. Tests
/// give another `root` in place of the file system's.
std::optional<int64_t> CgroupMemoryLimit(const std::filesystem::path& root = "/");

}  // namespace cowl
