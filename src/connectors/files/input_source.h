#pragma once

#include <memory>

#include "connectors/files/input_file.h"
#include "connectors/files/text_shape.h"
#include "sql/engine/engine.h"

namespace cowl {

/// One input file as rows.
class InputSource {
 public:
  virtual ~InputSource() = default;

  /// For text: reads the whole file and adds what it sees to `shape`.
  virtual Status Survey(Shape& shape) = 0;
  /// The columns that the file has, typed by a plan made from all files' shapes.
  virtual Result<SchemaPtr> Schema(const ColumnPlan& plan) = 0;
  /// Null at the end. Follows Schema, whose plan must still be there. Errors name the place.
  virtual Result<BatchPtr> Next() = 0;
  /// The file and line of a row that Next has returned, counted from 0.
  virtual std::string Locate(int64_t row) const = 0;
};

/// For Parquet, ORC and Avro.
std::unique_ptr<InputSource> MakeTypedSource(InputFile file, Context& context);

/// `known` are names by which the header can be told from the lines above it, and `ordered` the
/// columns of a file that has none.
Result<std::unique_ptr<InputSource>> MakeCsvSource(InputFile file, std::shared_ptr<Engine> engine,
                                                   InputOptions& options,
                                                   const std::vector<std::string>& known,
                                                   const std::vector<std::string>& ordered);

/// JSON leaves nulls out, so the plan's columns that a file never has are null too, except those
/// in `required`.
std::unique_ptr<InputSource> MakeJsonSource(InputFile file, std::shared_ptr<Engine> engine,
                                            std::vector<std::string> required);

/// DuckDB's message for a malformed file, less its advice on options that Cowl does not have.
Status ExplainReaderError(const InputFile& file, const Status& status);

}  // namespace cowl
