#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/avro_schema.h"

namespace cowl {

/// Decodes Avro records straight into Arrow columns, in the types of the writer's schema.
class AvroDecoder {
 public:
  /// Keeps those of the record's fields that are named in `wanted`, in any letter case.
  static Result<std::unique_ptr<AvroDecoder>> Make(AvroTypePtr record,
                                                   const std::vector<std::string>& wanted);
  /// Gives the columns of InputType. Records must fill their bytes exactly.
  static Result<std::unique_ptr<AvroDecoder>> ForInput(AvroTypePtr record,
                                                       const arrow::DataType* wanted);
  virtual ~AvroDecoder() = default;

  virtual const SchemaPtr& schema() const = 0;
  virtual void Reserve(int64_t rows) = 0;
  /// After an error the decoder is of no further use.
  virtual Status Append(std::string_view records, int64_t count = 1) = 0;
  /// A column's last value if that is a text, and else empty; unset for a null.
  virtual std::optional<std::string_view> Last(int column) const = 0;
  /// Returns the rows appended since the last call.
  virtual BatchPtr Finish() = 0;
};

}  // namespace cowl
