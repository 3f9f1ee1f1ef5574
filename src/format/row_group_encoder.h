#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <arrow/io/type_fwd.h>
#include <arrow/util/type_fwd.h>
#include <parquet/type_fwd.h>

#include "base/status.h"

namespace cowl {

struct EncodedChunk;
class FlatColumnWriter;
class OtherColumnsWriter;

/// What all base files of a write share.
struct BaseFileLayout {
  /// What a file holds, with the meta columns and with field ids.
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
  /// By leaf column, less the meta columns that need no encoding.
  std::vector<std::shared_ptr<const EncodedChunk>> chunks;
  int64_t bytes = 0;
  /// The chunk of the record key: its own, or that of the column that it repeats.
  int key_chunk = 0;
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
  std::shared_ptr<parquet::SchemaDescriptor> leaves_;
  /// By top-level column. Null for those of `others_`.
  std::vector<std::unique_ptr<FlatColumnWriter>> flat_;
  std::unique_ptr<OtherColumnsWriter> others_;
};

}  // namespace cowl
