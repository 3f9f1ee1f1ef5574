// Avro's container files, as input.
#include <arrow/api.h>
#include <arrow/io/api.h>
#include <arrow/util/compression.h>

#include "base/checksum.h"
#include "format/avro_container.h"
#include "format/avro_decoder.h"
#include "format/batch_file.h"

namespace cowl {
namespace {

constexpr int64_t kMostBlockBytes = 256 << 20;

Status DamagedAvro() { return Status::Invalid("the Avro file is cut short or damaged"); }

Status OversizedBlock() { return Status::Invalid("an Avro block has over 256 MiB"); }

Result<std::string> Unsnappy(std::string_view block) {
  ByteReader in(block);
  const uint64_t size = ByteReader(block).Varint();
  if (size > kMostBlockBytes) return OversizedBlock();
  const std::string_view packed = in.Take(in.remaining() - 4);
  std::string plain(size, '\0');
  ARROW_ASSIGN_OR_RAISE(const auto codec, arrow::util::Codec::Create(arrow::Compression::SNAPPY));
  const bool is_whole =
      codec
          ->Decompress(packed.size(), reinterpret_cast<const uint8_t*>(packed.data()), size,
                       reinterpret_cast<uint8_t*>(plain.data()))
          .ok();
  if (!is_whole || in.BigEndian<uint32_t>() != Checksum(plain)) return DamagedAvro();
  return plain;
}

Result<std::string> Unpacked(const std::string& codec, std::string_view block) {
  if (codec == "null") return std::string(block);
  if (codec == "snappy") return Unsnappy(block);
  arrow::util::GZipCodecOptions options;
  options.gzip_format = arrow::util::GZipFormat::DEFLATE;
  ARROW_ASSIGN_OR_RAISE(const auto library,
                        arrow::util::Codec::Create(codec == "deflate" ? arrow::Compression::GZIP
                                                   : codec == "bzip2" ? arrow::Compression::BZ2
                                                                      : arrow::Compression::ZSTD,
                                                   options));
  ARROW_ASSIGN_OR_RAISE(const auto unpacker, library->MakeDecompressor());
  std::string plain;
  // Some writers leave bytes after the end of a deflated block.
  for (size_t size = 0; size <= kMostBlockBytes;) {
    plain.resize(2 * size + (64 << 10));
    const auto step =
        unpacker->Decompress(block.size(), reinterpret_cast<const uint8_t*>(block.data()),
                             plain.size() - size, reinterpret_cast<uint8_t*>(plain.data()) + size);
    if (!step.ok()) return DamagedAvro();
    block.remove_prefix(step->bytes_read);
    size += step->bytes_written;
    if (unpacker->IsFinished()) return plain.substr(0, size);
    if (step->bytes_read + step->bytes_written == 0) return DamagedAvro();
  }
  return OversizedBlock();
}

class AvroFile : public BatchFile {
 public:
  Status Open(FilePtr file) {
    constexpr int64_t kMostHeaderBytes = 16 << 20;
    file_ = std::move(file);
    ARROW_ASSIGN_OR_RAISE(size_, file_->GetSize());
    for (int64_t wanted = 64 << 10; next_ == 0; wanted *= 16) {
      if (wanted > kMostHeaderBytes) return DamagedAvro();
      ARROW_ASSIGN_OR_RAISE(const BufferPtr head, file_->ReadAt(0, std::min(wanted, size_)));
      if (!IsAvroContainer(std::string_view(*head))) return Status::Invalid("not an Avro file");
      ByteReader in{std::string_view(*head)};
      header_ = AvroHeader::Read(in);
      if (in.ok()) next_ = head->size() - in.remaining();
    }
    metadata = header_.metadata;
    codec_ = GetOr(metadata, "avro.codec", "null");
    if (!std::set<std::string>{"null", "deflate", "snappy", "bzip2", "zstandard"}.contains(codec_))
      return Status::NotImplemented("the Avro codec ", codec_.substr(0, 80), " is not supported");
    ARROW_ASSIGN_OR_RAISE(const auto record, ParseInputSchema({GetOr(metadata, "avro.schema")}));
    ARROW_ASSIGN_OR_RAISE(decoder_, AvroDecoder::ForInput(record, nullptr));
    schema = decoder_->schema();
    return Status::OK();
  }

  Result<BatchPtr> Next() override {
    constexpr int64_t kBatchBytes = 2 << 20;
    constexpr int64_t kHeadBytes = 20;
    if (next_ == size_) return nullptr;
    for (int64_t bytes = 0; bytes < kBatchBytes && next_ < size_;) {
      ARROW_ASSIGN_OR_RAISE(const BufferPtr head,
                            file_->ReadAt(next_, std::min(kHeadBytes, size_ - next_)));
      ByteReader in{std::string_view(*head)};
      const int64_t count = in.Zigzag();
      const int64_t length = in.Zigzag();
      next_ += head->size() - in.remaining();
      if (!in.ok() || count < 0 || length < 0 || length > size_ - next_ - std::ssize(header_.sync))
        return DamagedAvro();
      if (length > kMostBlockBytes) return OversizedBlock();
      ARROW_ASSIGN_OR_RAISE(const BufferPtr block,
                            file_->ReadAt(next_, length + std::ssize(header_.sync)));
      next_ += block->size();
      if (!std::string_view(*block).ends_with(header_.sync)) return DamagedAvro();
      if (count == 0) continue;
      ARROW_ASSIGN_OR_RAISE(const std::string records,
                            Unpacked(codec_, std::string_view(*block).substr(0, length)));
      // Records of nulls take no bytes, so the bytes alone do not bound the work.
      if (count > std::ssize(records) + 100'000) return DamagedAvro();
      ARROW_RETURN_NOT_OK(decoder_->Append(records, count));
      bytes += std::ssize(records) + count;
    }
    return decoder_->Finish();
  }

 private:
  FilePtr file_;
  int64_t size_ = 0;
  int64_t next_ = 0;
  AvroHeader header_;
  std::string codec_;
  std::unique_ptr<AvroDecoder> decoder_;
};

}  // namespace

Result<std::unique_ptr<BatchFile>> OpenAvroFile(FilePtr file) {
  auto self = std::make_unique<AvroFile>();
  ARROW_RETURN_NOT_OK(self->Open(std::move(file)));
  return self;
}

}  // namespace cowl
