#include <arrow/io/memory.h>
#include <arrow/util/compression.h>

#include "base/bytes.h"
#include "format/hfile.h"

namespace cowl {
namespace {

Status DamagedHFile() { return Status::Invalid("the HFile is damaged"); }

// Hadoop's variable-length form, for a number that is not negative.
int64_t ReadHadoopNumber(ByteReader& in) {
  const auto first = in.BigEndian<int8_t>();
  if (first >= -112) return first;
  uint64_t value = 0;
  for (const char byte : in.Take(-112 - first)) value = value << 8 | static_cast<uint8_t>(byte);
  return static_cast<int64_t>(value);
}

// A cell's key is its row, and then parts that Hudi leaves alike.
std::string_view RowOfKey(std::string_view key, ByteReader& outer) {
  ByteReader in(key);
  const std::string_view row = in.Take(in.BigEndian<int16_t>());
  if (!in.ok()) outer.Fail();
  return row;
}

// Of a protobuf field that has a length.
std::string_view TakeField(ByteReader& in) {
  in.Varint();
  return in.Take(in.Varint());
}

}  // namespace

Result<std::unique_ptr<HFileReader>> HFileReader::Open(
    std::shared_ptr<arrow::io::RandomAccessFile> file, ByteRange range) {
  using namespace hfile;
  if (range.size < kTrailerSize) return DamagedHFile();
  range.size -= kTrailerSize;
  ARROW_ASSIGN_OR_RAISE(const BufferPtr tail,
                        file->ReadAt(range.offset + range.size, kTrailerSize));
  const std::string_view bytes(*tail);
  ByteReader outer(bytes);
  if (outer.Take(8) != kTrailerMagic || bytes.size() != kTrailerSize) return DamagedHFile();
  if (bytes.back() != 3) return Status::NotImplemented("only HFile version 3 is supported");
  std::unique_ptr<HFileReader> self(new HFileReader());
  self->file_ = std::move(file);
  self->range_ = range;
  self->trailer_[kCodec] = kNone;
  ByteReader in(outer.Take(outer.Varint()));
  while (in.remaining() > 0) {
    const uint64_t tag = in.Varint();
    const auto value = self->trailer_[tag / 8] = static_cast<int64_t>(in.Varint());
    if (tag % 8 == 2) in.Take(value);
  }
  if (!in.ok() || !outer.ok()) return DamagedHFile();
  if (self->trailer_[kCodec] == kNone) return self;
  if (self->trailer_[kCodec] != kGzip)
    return Status::NotImplemented("HFile codec ", self->trailer_[kCodec], " is not supported");
  ARROW_ASSIGN_OR_RAISE(self->codec_, arrow::util::Codec::Create(arrow::Compression::GZIP));
  return self;
}

Result<HFileReader::Block> HFileReader::ReadBlock(int64_t offset) {
  using hfile::kHeaderSize;
  constexpr int64_t kMostGzipGrowth = 1032;
  if (offset < 0 || offset > range_.size - kHeaderSize) return DamagedHFile();
  ARROW_ASSIGN_OR_RAISE(const BufferPtr header, file_->ReadAt(range_.offset + offset, kHeaderSize));
  ByteReader in{std::string_view(*header)};
  Block block{std::string(in.Take(8))};
  const int64_t stored_size = in.BigEndian<int32_t>();
  const int64_t plain_size = in.BigEndian<int32_t>();
  in.Take(8 + 1 + 4);  // The previous block's offset, and the checksums' type and span.
  const int64_t size = in.BigEndian<int32_t>() - kHeaderSize;
  block.end = offset + kHeaderSize + stored_size;
  if (!in.ok() || size < 0 || size > stored_size || block.end > range_.size || plain_size < 0 ||
      plain_size > kMostGzipGrowth * size)
    return DamagedHFile();
  ARROW_ASSIGN_OR_RAISE(const BufferPtr data,
                        file_->ReadAt(range_.offset + offset + kHeaderSize, size));
  block.content = codec_ ? std::string(plain_size, '\0') : data->ToString();
  if (!codec_) return block;
  auto* const plain = reinterpret_cast<uint8_t*>(block.content.data());
  if (codec_->Decompress(data->size(), data->data(), plain_size, plain) != plain_size)
    return DamagedHFile();
  return block;
}

Status HFileReader::Next() {
  using namespace hfile;
  has_begun_ = true;
  while (rest_.empty()) {
    at_end_ = trailer_[kEntries] == 0 || block_.end > trailer_[kLastDataBlock];
    if (at_end_)
      return !cells_read_ || cells_read_ == trailer_[kEntries] ? Status::OK() : DamagedHFile();
    ARROW_ASSIGN_OR_RAISE(block_, ReadBlock(block_.end));
    if (block_.magic == kDataMagic) rest_ = block_.content;
  }
  ByteReader in(rest_);
  const auto key_size = in.BigEndian<int32_t>();
  const auto value_size = in.BigEndian<int32_t>();
  key_ = RowOfKey(in.Take(key_size), in);
  value_ = in.Take(value_size);
  in.Byte();  // The version, which Hudi leaves at 0.
  rest_ = in.Take(in.remaining());
  if (cells_read_) ++*cells_read_;
  return in.ok() ? Status::OK() : DamagedHFile();
}

Status HFileReader::ReadIndexLevel(Index& index) {
  int64_t last = -1;
  for (const auto& [first_key, offset] : std::exchange(index, {})) {
    if (offset <= std::exchange(last, offset)) return DamagedHFile();
    ARROW_ASSIGN_OR_RAISE(const Block block, ReadBlock(offset));
    ByteReader ends(block.content);
    const int64_t count = ends.BigEndian<int32_t>();
    ByteReader in = ends;
    in.Take(4 * (count + 1));
    int64_t start = ends.BigEndian<int32_t>();
    for (int64_t i = 0; i < count && in.ok(); ++i) {
      const int64_t end = ends.BigEndian<int32_t>();
      const auto at = in.BigEndian<int64_t>();
      in.Take(4);
      index.emplace_back(RowOfKey(in.Take(end - std::exchange(start, end) - 12), in), at);
    }
    if (!in.ok()) return DamagedHFile();
  }
  return Status::OK();
}

Status HFileReader::ReadIndex() {
  using namespace hfile;
  constexpr int64_t kMostLevels = 16;
  ARROW_ASSIGN_OR_RAISE(const Block root, ReadBlock(trailer_[kIndexOffset]));
  ByteReader in(root.content);
  Index index;
  for (int64_t i = 0; i < trailer_[kDataBlocks] && in.ok(); ++i) {
    const auto at = in.BigEndian<int64_t>();
    in.Take(4);
    index.emplace_back(RowOfKey(in.Take(ReadHadoopNumber(in)), in), at);
  }
  if (!in.ok() || trailer_[kIndexLevels] > kMostLevels) return DamagedHFile();
  for (int64_t level = 1; level < trailer_[kIndexLevels]; ++level)
    ARROW_RETURN_NOT_OK(ReadIndexLevel(index));
  if (!std::ranges::is_sorted(index)) return DamagedHFile();
  index_ = std::move(index);
  return Status::OK();
}

Status HFileReader::Seek(std::string_view key) {
  if (has_begun_ && (at_end_ || key_ >= key)) return Status::OK();
  if (!key.empty() && trailer_[hfile::kLastDataBlock] > 0) {
    if (!index_) ARROW_RETURN_NOT_OK(ReadIndex());
    const auto after = std::ranges::partition_point(
        *index_, [&](const auto& entry) { return entry.first <= key; });
    if (after != index_->begin() && std::prev(after)->second >= block_.end) {
      block_.end = std::prev(after)->second;
      rest_ = {};
      cells_read_.reset();
    }
  }
  do {
    ARROW_RETURN_NOT_OK(Next());
  } while (!at_end_ && key_ < key);
  return Status::OK();
}

Result<std::string> HFileReader::ReadInfo(std::string_view name) {
  ARROW_ASSIGN_OR_RAISE(const Block block, ReadBlock(trailer_[hfile::kInfoOffset]));
  ByteReader outer(block.content);
  if (block.magic != hfile::kInfoMagic || outer.Take(4) != "PBUF") return DamagedHFile();
  for (ByteReader pairs(outer.Take(outer.Varint())); pairs.remaining() > 0;) {
    ByteReader pair(TakeField(pairs));
    if (TakeField(pair) == name) return std::string(TakeField(pair));
  }
  return "";
}

Status ReadHFile(std::string_view file,
                 const std::function<Status(std::string_view key, std::string_view value)>& visit) {
  auto input = std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(file));
  ARROW_ASSIGN_OR_RAISE(const auto reader,
                        HFileReader::Open(std::move(input), {0, std::ssize(file)}));
  while (true) {
    ARROW_RETURN_NOT_OK(reader->Next());
    if (reader->at_end()) return Status::OK();
    ARROW_RETURN_NOT_OK(visit(reader->key(), reader->value()));
  }
}

}  // namespace cowl
