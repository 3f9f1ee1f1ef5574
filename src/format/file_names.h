#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cowl/instant.h"

namespace cowl {

constexpr std::string_view kPartitionMetadataFile = ".hoodie_partition_metadata";
/// After a log's name, it makes that of a change log, which is part of no slice.
constexpr std::string_view kChangeLogSuffix = ".cdc";

struct DataFileName {
  std::string file_id;
  /// For a log file before table version 8, its slice's base instant.
  std::string instant;
  std::string write_token;
  /// `parquet`, `orc`, `log` and so on.
  std::string extension;
  int log_version = 0;

  bool is_log() const { return extension == "log"; }
  std::string ToString() const;

  /// Before version 8 a log's name does not say who wrote it, so Cowl's write token does.
  static std::string TokenOf(std::string_view writer, int32_t attempt = 0);
  /// The instant in such a token; empty for any other.
  std::string TokenInstant() const;
  /// The instant that wrote it, as far as its name tells.
  std::string Writer() const;

  /// Takes base and log files, and nothing else that lies beside them.
  static std::optional<DataFileName> Parse(std::string_view name);
};

std::optional<Instant> ParseInstantFileName(std::string_view name);
std::string InstantFileName(const Instant& instant);

/// As Hudi spells it.
const char* StateName(InstantState state);

}  // namespace cowl
