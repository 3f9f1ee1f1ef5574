#pragma once

#include "format/avro_schema.h"

// Avro's enums and fixed bytes, which Cowl shows as text and as binary. They take only some values.
namespace cowl {

bool HasLimitedValues(const AvroType& type);

/// The field of that Avro type as files hold it: its fixed bytes have their size.
FieldPtr WithFixedSizes(const FieldPtr& field, const AvroType& type);

/// Refuses a text that is not among its enum's symbols, and bytes of another size than theirs.
Status CheckLimitedValues(const AvroType& type, const ArrayPtr& values);

}  // namespace cowl
