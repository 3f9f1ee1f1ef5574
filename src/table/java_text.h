#pragma once

#include <string>
#include <string_view>

#include "base/status.h"

namespace cowl {

/// Values as Java's Avro key generators print them. Nulls stay null.
Result<ArrayPtr> ToJavaText(const ArrayPtr& values);

/// `String.hashCode`.
int32_t JavaHash(std::string_view utf8);

}  // namespace cowl
