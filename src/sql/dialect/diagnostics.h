#pragma once

#include <string>
#include <string_view>

#include "base/status.h"
#include "cowl/sql.h"

namespace cowl {

/// Blames a byte of the script, unless the error already says more than its message.
Status AtPlace(const Status& status, const char* place);

template <typename T>
Result<T> AtPlace(Result<T> result, const char* place) {
  if (result.ok()) return result;
  return AtPlace(result.status(), place);
}

/// Adds the source's name, the line and column, and the line itself with a caret under it.
/// `fallback` is the place of an error that has none in this script.
Status Explain(const Status& status, std::string_view script, const std::string& source,
               const char* fallback);

constexpr const char* kMaskedSecret = "******";

}  // namespace cowl
