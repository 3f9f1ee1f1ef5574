#pragma once

#include <memory>
#include <string>

#include <parquet/metadata.h>

#include "format/bloom_filter.h"
#include "format/row_group_encoder.h"

namespace cowl {

/// Splices encoded row groups into a base file, adding the constant meta columns, the key range
/// and the bloom filter. For one thread at a time.
class BaseFileWriter {
 public:
  static Result<std::unique_ptr<BaseFileWriter>> Make(std::shared_ptr<arrow::io::OutputStream> out,
                                                      const BaseFileLayout& layout,
                                                      std::string partition, std::string name);

  int64_t rows() const { return rows_; }
  int64_t bytes() const { return bytes_; }

  Status Append(const EncodedRowGroup& group);
  /// Writes the footer and closes the stream.
  Status Finish();

 private:
  BaseFileWriter() = default;
  Status Splice(const EncodedRowGroup& group);
  Status Copy(const EncodedChunk& from, parquet::ColumnChunkMetaDataBuilder& chunk);

  std::shared_ptr<arrow::io::OutputStream> out_;
  BaseFileLayout layout_;
  std::string partition_;
  std::string name_;
  std::shared_ptr<parquet::SchemaDescriptor> descriptor_;
  std::unique_ptr<parquet::FileMetaDataBuilder> metadata_;

  int64_t rows_ = 0;
  int64_t bytes_ = 0;
  BloomFilterBuilder bloom_;
  std::string min_key_;
  std::string max_key_;
  bool repeats_key_column_ = true;
};

}  // namespace cowl
