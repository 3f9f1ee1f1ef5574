#pragma once

#include "connectors/kafka/message_format.h"

namespace cowl {

/// Gives values that an AvroDecoder has read a declared column's type, by what their schema says of
/// them. It is a TypeError if no such value could fit.
Result<ArrayPtr> AsDeclared(const ArrayPtr& values, const Encoding& encoding,
                            const FieldPtr& column, const FormatOptions& options);

}  // namespace cowl
