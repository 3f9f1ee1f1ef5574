#pragma once

#include <memory>

#include <parquet/type_fwd.h>

#include "base/status.h"

namespace parquet {
class RowGroupReader;
}

namespace cowl {

/// Reads a top-level chunk of numbers or strings. Parquet's library decodes the pages; its own way
/// from there to Arrow arrays, a builder call for each value, costs more than the decoding.
class FlatColumnReader {
 public:
  /// Null unless the leaf's values are decimals, or are held in `type` just as they are stored.
  static std::unique_ptr<FlatColumnReader> Make(parquet::RowGroupReader& group, int leaf,
                                                const TypePtr& type);
  virtual ~FlatColumnReader() = default;

  /// Exactly that many. It throws what Parquet's library does.
  virtual Result<ArrayPtr> Read(int64_t rows) = 0;
};

}  // namespace cowl
