#pragma once

#include <arrow/record_batch.h>

#include <memory>
#include <vector>

#include "format/avro_decoder.h"
#include "format/parquet_file.h"
#include "read/conform.h"
#include "read/merge.h"

namespace cowl {

/// A data or delete block that is part of a snapshot.
struct LiveBlock {
  const DataFile* file;
  LogBlock block;

  bool is_partial() const { return block.Get(LogBlock::kIsPartial) == "true"; }
};

/// A slice's blocks in merge order, less those uncommitted, rolled back or compacted away.
Result<std::vector<LiveBlock>> FindLiveBlocks(const Snapshot& snapshot, const FileSlice& slice);

/// Whether any live block deletes keys.
Result<bool> HasDeletes(const Snapshot& snapshot, const FileSlice& slice);

struct LogBatch {
  /// Null at the end.
  BatchPtr rows;
  /// For a delete block, whose rows have only keys and ordering values.
  std::vector<uint8_t> delete_flags;
  /// For a partial block, the columns that it holds.
  std::vector<bool> present;

  Result<ArrayPtr> Keys(const MergeRule& rule) const;
  Result<std::vector<uint8_t>> Flags(const MergeRule& rule) const;
};

/// Streams the rows of blocks, in the table's types. Its arguments must outlive it.
class LogBatchReader {
 public:
  LogBatchReader(const Snapshot& snapshot, const FileSlice& slice, const MergeRule& rule,
                 const std::vector<LiveBlock>& blocks, SchemaPtr columns);

  Result<LogBatch> Next();

 private:
  Status OpenBlock(const LiveBlock& live);
  Result<BatchPtr> NextOfBlock();
  Result<BatchPtr> ReadWholeBlock(const LogBlock& block, std::vector<uint8_t>& flags);
  Result<BatchPtr> ReadHFileBlock(std::string_view content);

  const Snapshot& snapshot_;
  const FileSlice& slice_;
  const MergeRule& rule_;
  const std::vector<LiveBlock>& blocks_;
  SchemaPtr columns_;
  size_t current_ = 0;

  const DataFile* open_file_ = nullptr;
  std::shared_ptr<arrow::io::RandomAccessFile> input_;
  std::optional<FileColumns> mapping_;
  std::string parsed_schema_;
  AvroTypePtr record_;
  std::unique_ptr<AvroDecoder> decoder_;
  std::string window_;
  std::optional<AvroBlockReader> avro_;
  std::shared_ptr<ParquetFile> parquet_;
  std::unique_ptr<arrow::RecordBatchReader> row_group_;
  int next_row_group_ = 0;
};

}  // namespace cowl
