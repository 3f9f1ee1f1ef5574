#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "format/avro_schema.h"

namespace cowl {

/// Decodes Avro records straight into Arrow columns, in the types of the writer's schema.
class AvroDecoder {
 public:
  /// Keeps those of the record's fields that are named in `wanted`, in any letter case.
  /// With `checks_end`, a record must fill its bytes exactly.
  static Result<std::unique_ptr<AvroDecoder>> Make(AvroTypePtr record,
                                                   const std::vector<std::string>& wanted,
                                                   bool checks_end = false);
  virtual ~AvroDecoder() = default;

  virtual void Reserve(int64_t rows) = 0;
  /// After an error the decoder is of no further use.
  virtual Status Append(std::string_view record) = 0;
  /// Returns the rows appended since the last call.
  virtual BatchPtr Finish() = 0;
};

}  // namespace cowl
