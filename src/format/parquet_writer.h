#pragma once

#include <deque>

#include <arrow/io/type_fwd.h>
#include <parquet/type_fwd.h>

#include "format/chunk_pages.h"

// What is left to Parquet's own writer.
namespace cowl {

/// With times of day as plain numbers: Spark refuses a whole file that has Parquet's TIME.
SchemaPtr ParquetSchemaOf(arrow::FieldVector fields);

/// The properties under which Java both reads Parquet and copies it without harm.
std::shared_ptr<parquet::WriterProperties> ParquetProperties(arrow::Compression::type codec,
                                                             const arrow::RecordBatch* sample);

/// Writes a plain Parquet file, in row groups of a bounded size.
class ParquetWriter {
 public:
  /// The schema's fields may have ids. `sample` chooses which columns get a dictionary.
  static Result<std::unique_ptr<ParquetWriter>> Open(
      const std::shared_ptr<arrow::io::OutputStream>& out, const SchemaPtr& schema,
      arrow::Compression::type codec, const arrow::RecordBatch& sample);
  ~ParquetWriter();

  Status Add(const arrow::RecordBatch& rows);
  /// Leaves the stream open.
  Status Finish();

 private:
  ParquetWriter();

  SchemaPtr schema_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
  int64_t group_bytes_ = 0;
};

/// A whole Parquet file, for a log block.
Result<BufferPtr> EncodeParquetBlock(arrow::Compression::type codec,
                                     const arrow::RecordBatch& rows);

/// The chunks of a row group that FlatColumnWriter does not take: nested ones, booleans, decimals.
class OtherColumnsWriter {
 public:
  OtherColumnsWriter();
  ~OtherColumnsWriter();

  Status Open(arrow::Compression::type codec, const arrow::RecordBatch& sample);
  Status Add(const arrow::ArrayVector& columns);
  /// By leaf.
  Result<std::deque<EncodedChunk>> Finish();

 private:
  class Collector;

  SchemaPtr schema_;
  std::shared_ptr<Collector> file_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
};

}  // namespace cowl
