#include <arrow/io/interfaces.h>
#include <arrow/util/compression.h>

#include "base/bytes.h"
#include "base/checksum.h"
#include "format/hfile.h"

namespace cowl {
namespace {

constexpr std::string_view kIndexMagic = "IDXROOT2";

// The row, no family, the latest time, and the type of a put.
void PutCellKey(std::string& out, std::string_view row) {
  PutBigEndian<int16_t>(out, row.size());
  out.append(row).push_back(0);
  PutBigEndian<int64_t>(out, INT64_MAX);
  out.push_back(4);
}

std::string CellKeyOf(std::string_view row) {
  std::string key;
  PutCellKey(key, row);
  return key;
}

void PutProtobufBytes(std::string& out, int field, std::string_view bytes) {
  PutVarint(out, field * 8 + 2);
  PutVarint(out, bytes.size());
  out.append(bytes);
}

template <typename T>
std::string BigEndianBytes(T value) {
  std::string bytes;
  PutBigEndian(bytes, value);
  return bytes;
}

}  // namespace

Result<std::unique_ptr<HFileWriter>> HFileWriter::Make(arrow::io::OutputStream& out,
                                                       std::string schema, bool is_base_file) {
  std::unique_ptr<HFileWriter> self(new HFileWriter(out));
  self->schema_ = std::move(schema);
  if (is_base_file) self->bloom_.emplace();
  ARROW_ASSIGN_OR_RAISE(self->codec_, arrow::util::Codec::Create(arrow::Compression::GZIP, 1));
  return self;
}

Status HFileWriter::Add(std::string_view key, std::string_view value) {
  constexpr size_t kBlockBytes = 64 << 10;
  constexpr size_t kKeyOverhead = 12;
  if (key.size() > INT16_MAX)
    return Status::Invalid("a key of ", key.size(), " bytes is over an HFile's limit of 32,767");
  if (entries_ > 0 && key <= last_key_) return Status::Invalid("the key ", key, " is out of order");
  if (entries_++ == 0) first_key_ = key;
  last_key_ = key;
  block_keys_.Add(key);
  PutBigEndian<int32_t>(cells_, key.size() + kKeyOverhead);
  PutBigEndian<int32_t>(cells_, value.size());
  PutCellKey(cells_, key);
  cells_.append(value).push_back(0);
  return cells_.size() < kBlockBytes ? Status::OK() : FlushCells();
}

Status HFileWriter::WriteBlock(std::string_view magic, std::string_view content) {
  constexpr int64_t kChecksumSpan = 16384;
  constexpr char kCrc32 = 1;
  const auto* plain = reinterpret_cast<const uint8_t*>(content.data());
  std::string packed(codec_->MaxCompressedLen(content.size(), plain), '\0');
  ARROW_ASSIGN_OR_RAISE(const int64_t size,
                        codec_->Compress(content.size(), plain, packed.size(),
                                         reinterpret_cast<uint8_t*>(packed.data())));
  const int64_t checked = hfile::kHeaderSize + size;
  std::string block(magic);
  PutBigEndian<int32_t>(block, size + 4 * ((checked + kChecksumSpan - 1) / kChecksumSpan));
  PutBigEndian<int32_t>(block, content.size());
  PutBigEndian<int64_t>(block, magic == hfile::kDataMagic ? last_block_ : -1);
  block.push_back(kCrc32);
  PutBigEndian<int32_t>(block, kChecksumSpan);
  PutBigEndian<int32_t>(block, checked);
  block.append(packed, 0, size);
  for (int64_t at = 0; at < checked; at += kChecksumSpan) {
    PutBigEndian<uint32_t>(
        block,
        Checksum({block.data() + at, static_cast<size_t>(std::min(kChecksumSpan, checked - at))}));
  }
  offset_ += std::ssize(block);
  plain_bytes_ += hfile::kHeaderSize + std::ssize(content);
  return out_.Write(block);
}

Status HFileWriter::WriteIndexed(std::string_view magic, std::string_view content,
                                 std::string_view key, std::string& index) {
  const int64_t start = offset_;
  ARROW_RETURN_NOT_OK(WriteBlock(magic, content));
  PutBigEndian(index, start);
  PutBigEndian<int32_t>(index, offset_ - start);
  // Hadoop's variable-length number: past 127, a count of bytes comes first.
  if (key.size() > INT8_MAX) index += {static_cast<char>(-114), static_cast<char>(key.size() >> 8)};
  index.push_back(static_cast<char>(key.size()));
  index.append(key);
  return Status::OK();
}

Status HFileWriter::FlushCells() {
  if (cells_.empty()) return Status::OK();
  const int64_t start = offset_;
  const ArrayPtr keys = block_keys_.Finish();
  ARROW_RETURN_NOT_OK(
      WriteIndexed(hfile::kDataMagic, cells_, CellKeyOf(AsStrings(keys).GetView(0)), index_));
  cells_.clear();
  last_block_ = start;
  ++blocks_;
  if (!bloom_) return Status::OK();
  std::vector<uint32_t> hashes;
  BloomFilterBuilder::Hash(AsStrings(keys), hashes);
  bloom_->Add(hashes);
  return Status::OK();
}

std::string HFileWriter::EncodeInfo() const {
  std::map<std::string, std::string> info = {
      {"schema", schema_},
      {"KEY_VALUE_VERSION", BigEndianBytes<int32_t>(1)},
      {"MAX_MEMSTORE_TS_KEY", BigEndianBytes<int64_t>(0)},
      {"hfile.CREATE_TIME_TS", BigEndianBytes<int64_t>(0)},
      {"hfile.AVG_KEY_LEN", BigEndianBytes<int32_t>(last_key_.size())},
      {"hfile.AVG_VALUE_LEN", BigEndianBytes<int32_t>(plain_bytes_ / (entries_ + 1))}};
  if (entries_ > 0) info["hfile.LASTKEY"] = CellKeyOf(last_key_);
  if (bloom_) {
    info.insert({{"minRecordKey", first_key_},
                 {"maxRecordKey", last_key_},
                 {"bloomFilterTypeCode", "SIMPLE"}});
  }
  std::string pairs;
  for (const auto& [name, value] : info) {
    std::string pair;
    PutProtobufBytes(pair, 1, name);
    PutProtobufBytes(pair, 2, value);
    PutProtobufBytes(pairs, 1, pair);
  }
  std::string content = "PBUF";
  PutVarint(content, pairs.size());
  return content + pairs;
}

Status HFileWriter::Finish() {
  using namespace hfile;
  ARROW_RETURN_NOT_OK(FlushCells());
  std::string meta_index;
  if (bloom_)
    ARROW_RETURN_NOT_OK(WriteIndexed("METABLKc", bloom_->Finish(), "bloomFilter", meta_index));
  std::map<int, uint64_t> fields = {{kIndexOffset, offset_},
                                    {kIndexSize, index_.size()},
                                    {kDataBlocks, blocks_},
                                    {kMetaBlocks, bloom_ ? 1 : 0},
                                    {kEntries, entries_},
                                    {kIndexLevels, 1},
                                    {kFirstDataBlock, entries_ > 0 ? 0 : -1},
                                    {kLastDataBlock, last_block_},
                                    {kCodec, kGzip}};
  ARROW_RETURN_NOT_OK(WriteBlock(kIndexMagic, index_));
  ARROW_RETURN_NOT_OK(WriteBlock(kIndexMagic, meta_index));
  fields[kInfoOffset] = offset_;
  ARROW_RETURN_NOT_OK(WriteBlock(kInfoMagic, EncodeInfo()));
  fields[kPlainSize] = plain_bytes_ + kTrailerSize;
  std::string message;
  for (const auto& [field, value] : fields) {
    PutVarint(message, uint64_t{8} * field);
    PutVarint(message, value);
  }
  PutProtobufBytes(message, kComparator, "org.apache.hudi.io.storage.HoodieHBaseKVComparator");
  std::string trailer(kTrailerMagic);
  PutVarint(trailer, message.size());
  trailer.append(message).resize(kTrailerSize - 4);
  PutBigEndian<int32_t>(trailer, 0x03000003);  // Version 3.3.
  offset_ += kTrailerSize;
  return out_.Write(trailer);
}

}  // namespace cowl
