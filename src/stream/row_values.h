#pragma once

#include <arrow/record_batch.h>

#include <optional>
#include <span>
#include <string>

#include "base/status.h"

// Single values of a table's rows as bytes, for matching one row with another.

namespace cowl {

/// Unset for null. Two values of one type, or of two integer types, are equal if their bytes are.
using ValueBytes = std::optional<std::string>;

ValueBytes BytesOfValue(const arrow::Array& values, int64_t row);

/// Makes an array of values whose type is not nested.
Result<ArrayPtr> ArrayOfBytes(std::span<const ValueBytes> values, const TypePtr& type);

/// Appends a value so that a list of them has only one reading.
void AppendDelimited(const ValueBytes& value, std::string& out);
void AppendDelimited(const arrow::Array& values, int64_t row, std::string& out);

/// Gives the rows those columns, matched by name. A column that they lack is null.
Result<BatchPtr> WithColumnsOf(const arrow::RecordBatch& rows, const SchemaPtr& schema);

}  // namespace cowl
