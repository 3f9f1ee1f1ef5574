#pragma once

#include "base/status.h"
#include "format/properties.h"

namespace cowl::mirror {

struct SourceUrl {
  /// `mysql` or `postgresql`.
  std::string scheme;
  /// The database connectors' options for the parts that it has.
  Properties options;
};

/// No error repeats the text, which may hold a password.
Result<SourceUrl> ParseSourceUrl(std::string_view text);

/// The connectors' options for `--start-from`.
Result<Properties> ParseStartPoint(std::string_view text, bool is_mysql);

}  // namespace cowl::mirror
