#pragma once

#include <arrow/io/type_fwd.h>

#include "base/status.h"
#include "format/properties.h"

namespace cowl {

/// An input file whose columns have types of their own, read from its start to its end.
class BatchFile {
 public:
  virtual ~BatchFile() = default;

  /// A few megabytes of rows, or null at the end. It may throw, as its library does.
  virtual Result<BatchPtr> Next() = 0;

  SchemaPtr schema;
  /// Spark's keys, from the file's own metadata.
  Properties metadata;
  /// 0 if it is not known.
  int64_t rows = 0;
  bool has_cut_nanoseconds = false;
};

using FilePtr = std::shared_ptr<arrow::io::RandomAccessFile>;

constexpr const char* kSparkVersionKey = "org.apache.spark.version";
constexpr const char* kSparkZoneKey = "org.apache.spark.timeZone";
/// These say that dates and times, or INT96 times, are in the Julian calendar before 1582.
constexpr const char* kLegacyDatesKey = "org.apache.spark.legacyDateTime";
constexpr const char* kLegacyInt96Key = "org.apache.spark.legacyINT96";

Result<std::unique_ptr<BatchFile>> OpenAvroFile(FilePtr file);

}  // namespace cowl
