#pragma once

#include <arrow/io/type_fwd.h>
#include <arrow/util/type_fwd.h>

#include "base/columns.h"
#include "format/bloom_filter.h"
#include "format/log_block.h"

// HBase's sorted file, in version 3: the metadata table's base files and log blocks.
namespace cowl {

namespace hfile {
constexpr int64_t kTrailerSize = 4096;
constexpr int64_t kHeaderSize = 33;
constexpr std::string_view kTrailerMagic = "TRABLK\"$";
constexpr std::string_view kDataMagic = "DATABLK*";
constexpr std::string_view kInfoMagic = "FILEINF2";
enum Codec { kGzip = 1, kNone = 2 };
/// The numbers of the trailer's protobuf fields.
enum Field {
  kInfoOffset = 1,
  kIndexOffset = 2,
  kIndexSize = 3,
  kPlainSize = 4,
  kDataBlocks = 5,
  kMetaBlocks = 6,
  kEntries = 7,
  kIndexLevels = 8,
  kFirstDataBlock = 9,
  kLastDataBlock = 10,
  kComparator = 11,
  kCodec = 12,
};
}  // namespace hfile

/// A cursor that only moves forward, and holds one block. It starts before the first cell.
class HFileReader {
 public:
  static Result<std::unique_ptr<HFileReader>> Open(
      std::shared_ptr<arrow::io::RandomAccessFile> file, ByteRange range);

  Status Next();
  /// To the first cell whose key is not less, unless it is past that already.
  Status Seek(std::string_view key);
  bool at_end() const { return at_end_; }
  /// These last until the next move.
  std::string_view key() const { return key_; }
  std::string_view value() const { return value_; }

  /// An entry of the file's info; empty if there is none.
  Result<std::string> ReadInfo(std::string_view name);

 private:
  struct Block {
    std::string magic;
    std::string content;
    int64_t end = 0;
  };
  /// A block's first key, or one just before it, and its offset.
  using Index = std::vector<std::pair<std::string, int64_t>>;

  HFileReader() = default;
  Result<Block> ReadBlock(int64_t offset);
  Status ReadIndex();
  Status ReadIndexLevel(Index& index);

  std::shared_ptr<arrow::io::RandomAccessFile> file_;
  /// Without the trailer.
  ByteRange range_;
  std::map<uint64_t, int64_t> trailer_;
  std::shared_ptr<arrow::util::Codec> codec_;
  std::optional<Index> index_;
  /// Unset once it has passed over blocks.
  std::optional<int64_t> cells_read_ = 0;
  Block block_;
  std::string_view rest_;
  std::string_view key_;
  std::string_view value_;
  bool has_begun_ = false;
  bool at_end_ = false;
};

/// Writes the form that both HBase's reader and Hudi's own take. The stream must outlive it.
class HFileWriter {
 public:
  /// A base file also has its range of keys and a bloom filter.
  static Result<std::unique_ptr<HFileWriter>> Make(arrow::io::OutputStream& out, std::string schema,
                                                   bool is_base_file);

  /// Keys must ascend, as bytes.
  Status Add(std::string_view key, std::string_view value);
  Status Finish();
  int64_t entries() const { return entries_; }
  int64_t bytes() const { return offset_; }

 private:
  explicit HFileWriter(arrow::io::OutputStream& out) : out_(out) {}
  Status WriteBlock(std::string_view magic, std::string_view content);
  /// Enters the block in `index` under that key.
  Status WriteIndexed(std::string_view magic, std::string_view content, std::string_view key,
                      std::string& index);
  Status FlushCells();
  std::string EncodeInfo() const;

  arrow::io::OutputStream& out_;
  std::string schema_;
  std::shared_ptr<arrow::util::Codec> codec_;
  std::optional<BloomFilterBuilder> bloom_;
  std::string cells_;
  TextColumn block_keys_;
  std::string index_;
  std::string first_key_;
  std::string last_key_;
  int64_t offset_ = 0;
  int64_t last_block_ = -1;
  int64_t blocks_ = 0;
  int64_t entries_ = 0;
  int64_t plain_bytes_ = 0;
};

/// Visits every cell of an HFile, in key order. The views last for the call.
Status ReadHFile(std::string_view file,
                 const std::function<Status(std::string_view key, std::string_view value)>& visit);

}  // namespace cowl
