#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "table/config.h"

namespace cowl {

constexpr std::string_view kDefaultPartition = "__HIVE_DEFAULT_PARTITION__";

/// Appends one field's part of a partition path. An empty value stands for null too.
void AppendPartitionValue(const TableConfig& config, size_t field, std::string_view value,
                          std::string& path);

/// Refuses a path that folders cannot hold as it is, or that would leave the table.
Status CheckPartitionPath(std::string_view path);

/// Refuses a path that would keep Java Hudi and Hive from opening the table. A table that already
/// has one can still be read, and have those rows deleted.
Status CheckPartitionPathForJava(std::string_view path);

/// Each field's text, empty for the default partition; nullopt if the path can be read in more
/// than one way.
std::optional<std::vector<std::string>> ParsePartitionPath(const TableConfig& config,
                                                           std::string_view path);

}  // namespace cowl
