#pragma once

#include "base/status.h"

namespace cowl {

/// The columns as a table stores them: in Hudi's types, without meta columns.
/// Refuses by name what Avro cannot hold. With `all_nullable`, nothing stays required.
Result<SchemaPtr> ToTableSchema(const arrow::Schema& input, bool all_nullable);

}  // namespace cowl
