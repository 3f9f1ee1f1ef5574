#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <arrow/io/type_fwd.h>
#include <arrow/util/type_fwd.h>
#include <parquet/type_fwd.h>

#include "base/status.h"

namespace cowl {

/// What all base files of a write share.
struct BaseFileLayout {
  /// With the meta columns.
  SchemaPtr schema;
  std::string avro_schema;
  arrow::Compression::type codec = arrow::Compression::ZSTD;
  /// The index in `schema` of a column that the record key may simply repeat, or -1.
  int key_column = -1;
};

/// Rows on their way into a file. The partition path and file name are added by the file.
struct StampedRows {
  /// Null if the row group is given one commit time for all of its rows.
  ArrayPtr commit_times;
  ArrayPtr seqnos;
  ArrayPtr keys;
  /// The table's own columns.
  BatchPtr data;
};

/// A row group that is not yet part of any file.
struct EncodedRowGroup {
  /// A Parquet file of one row group, less the meta columns that need no encoding, as the buffers
  /// that make it up, by offset.
  std::map<int64_t, BufferPtr> buffers;
  int64_t bytes = 0;
  std::shared_ptr<parquet::FileMetaData> metadata;
  std::optional<std::string> commit_time;
  bool repeats_key_column = false;

  int64_t rows = 0;
  std::vector<uint32_t> key_hashes;
  std::string min_key;
  std::string max_key;
};

/// Encodes a row group in memory, so that many threads can work on one file.
class RowGroupEncoder {
 public:
  /// `first` is a sample of the rows. With `repeats_key_column` the caller promises that every
  /// row's key equals its value in the layout's key column.
  static Result<std::unique_ptr<RowGroupEncoder>> Make(const BaseFileLayout& layout,
                                                       const StampedRows& first,
                                                       std::optional<std::string> commit_time,
                                                       bool repeats_key_column);
  ~RowGroupEncoder();

  Status Add(const StampedRows& rows);
  Result<EncodedRowGroup> Finish();

 private:
  RowGroupEncoder();
  arrow::ArrayVector Columns(const StampedRows& rows) const;

  EncodedRowGroup group_;
  SchemaPtr schema_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
};

/// With times of day as plain numbers: Spark refuses a whole file that has Parquet's TIME.
SchemaPtr ParquetSchemaOf(arrow::FieldVector fields);

/// The properties under which Java both reads Parquet and copies it without harm.
std::shared_ptr<parquet::WriterProperties> ParquetProperties(arrow::Compression::type codec,
                                                             const arrow::RecordBatch* sample);

/// A whole Parquet file, for a log block.
Result<BufferPtr> EncodeParquetBlock(const BaseFileLayout& layout, const arrow::RecordBatch& rows);

}  // namespace cowl
