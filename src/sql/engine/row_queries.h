#pragma once

#include <memory>
#include <string>

#include "cowl/runtime.h"
#include "stream/transform.h"

namespace cowl {

/// Makes transforms of select lists and conditions. They share one DuckDB instance, which is costly
/// to make, and take turns at it. Thread-safe.
class RowQueries {
 public:
  /// The instance is made at the first call to Compile.
  static std::shared_ptr<RowQueries> Make(std::shared_ptr<Runtime> runtime, std::string zone);
  virtual ~RowQueries() = default;

  /// Both are in Flink's spelling, and the condition may be empty. Of two results with one name,
  /// the later stands where the earlier would.
  virtual Result<std::unique_ptr<Transform>> Compile(const SchemaPtr& input,
                                                     const std::string& list,
                                                     const std::string& condition) = 0;
};

}  // namespace cowl
