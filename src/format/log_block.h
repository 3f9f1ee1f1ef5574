#pragma once

#include <map>
#include <string>
#include <vector>

#include <arrow/io/type_fwd.h>

#include "format/avro_schema.h"

namespace cowl {

struct LogBlock {
  enum Type { kCommand = 0, kDelete = 1, kAvro = 3, kHFile = 4, kParquet = 5, kCdc = 6 };
  enum Key {
    kInstantTime = 0,
    kTargetInstantTime = 1,
    kSchema = 2,
    kCommandType = 3,
    kCompactedBlockTimes = 4,
    kIsPartial = 7,
  };
  using Header = std::map<int, std::string>;

  std::string Get(Key key) const { return header.contains(key) ? header.at(key) : ""; }

  int type = kCommand;
  Header header;
  int64_t content_offset = 0;
  int64_t content_size = 0;
  /// The digits of the content's checksum. Empty if the block has none.
  std::string checksum;
};

struct ByteRange {
  int64_t offset = 0;
  int64_t size = 0;
};

struct LogIndex {
  std::vector<LogBlock> blocks;
  /// What lay between whole blocks: the remains of writes that died, or damage.
  std::vector<ByteRange> torn;
};

/// Reads the frames and headers of a log file's blocks, but not their content.
Result<LogIndex> IndexLogFile(arrow::io::RandomAccessFile& file);

/// Verifies the checksum, if the block has one.
Result<BufferPtr> ReadBlockContent(arrow::io::RandomAccessFile& file, const LogBlock& block);

Result<bool> IsWholeLogFile(std::string_view content);

/// Returns the bytes written.
Result<int64_t> WriteLogBlock(arrow::io::OutputStream& out, LogBlock::Type type,
                              const LogBlock::Header& header, std::string_view content);

/// The same, in memory.
Result<std::string> EncodeLogBlock(LogBlock::Type type, const LogBlock::Header& header,
                                   std::string_view content);

/// The content of a data block.
std::string EncodeAvroBlock(const AvroType& record, const arrow::RecordBatch& rows);
std::string EncodeAvroBlock(const std::vector<std::string>& records);

/// Streams the records of an Avro data block, which may hold hundreds of megabytes.
class AvroBlockReader {
 public:
  /// Blocks share `window`, since a large buffer for each would fragment the heap.
  AvroBlockReader(arrow::io::RandomAccessFile& file, const LogBlock& block, std::string& window)
      : file_(file),
        at_(block.content_offset),
        end_(at_ + block.content_size),
        expected_checksum_(block.checksum),
        window_(window) {}

  /// Empty at the end. The views last until the next call.
  Result<std::vector<std::string_view>> Next();

 private:
  arrow::io::RandomAccessFile& file_;
  int64_t at_;
  int64_t end_;
  int64_t records_left_ = -1;
  std::string expected_checksum_;
  /// Of the bytes before `at_`.
  uint32_t checksum_ = 0;
  std::string& window_;
};

}  // namespace cowl
