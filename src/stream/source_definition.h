#pragma once

#include <absl/time/time.h>

#include "base/status.h"
#include "cowl/runtime.h"
#include "format/properties.h"

namespace cowl {

/// A source's table as a user has declared it.
struct SourceDefinition {
  arrow::FieldVector columns;
  /// The keys of the columns that hold metadata, by column.
  Properties metadata;
  std::vector<std::string> key;
  /// Under their canonical keys.
  Properties options;
  /// The path of a source that is a table.
  std::string location;
  /// The zone of times that name none.
  absl::TimeZone zone;
  /// Its rows are for people, with their kinds, and not for a table.
  bool shows_changes = false;
};

}  // namespace cowl
