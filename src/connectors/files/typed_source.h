#pragma once

#include "connectors/files/input_file.h"
#include "format/batch_file.h"

namespace cowl {

/// Opens Parquet, ORC or Avro on local disk. Errors name the file.
Result<std::unique_ptr<BatchFile>> OpenBatchFile(const InputFile& input);

/// Its next rows with the values that their writer meant, and without nanoseconds.
Result<BatchPtr> NextAsMeant(BatchFile& file, const std::string& name, Context& context);
/// The columns of those.
Result<arrow::FieldVector> ColumnsAsMeant(const BatchFile& file);

}  // namespace cowl
