#pragma once

#include <string>

#include "format/avro_schema.h"

namespace cowl {

/// Appends each row as a 4-byte big-endian length and an Avro record, as a data block holds them.
/// The columns must be those of AvroToArrow(record), with nulls only where it allows them.
void EncodeAvroRows(const AvroType& record, const arrow::RecordBatch& rows, std::string& out);

/// Refuses the Avro types that Arrow's do not pin down, and so could not be written back.
Status CheckWritable(const AvroType& record);

}  // namespace cowl
