#include "format/chunk_pages.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/compression.h>
#include <parquet/column_page.h>
#include <parquet/column_writer.h>

#include "base/bytes.h"

namespace cowl {
namespace {

using CodecPtr = std::unique_ptr<arrow::util::Codec>;

void PutPacked(std::span<const uint32_t> values, int width, std::string& out) {
  if (values.empty()) return;
  const size_t eights = (values.size() + 7) / 8;
  PutVarint(out, eights << 1 | 1);
  const size_t start = out.size();
  out.resize(start + eights * width + sizeof(uint64_t));
  char* to = out.data() + start;
  uint64_t waiting = 0;
  int bits = 0;
  for (const uint64_t value : values) {
    waiting |= value << bits;
    bits += width;
    std::memcpy(to, &waiting, sizeof(waiting));
    to += bits >> 3;
    waiting >>= bits & ~7;
    bits &= 7;
  }
  out.resize(start + eights * width);
}

std::shared_ptr<arrow::Buffer> Compress(arrow::util::Codec& codec, std::string_view page) {
  const arrow::Buffer plain(page);
  PARQUET_ASSIGN_OR_THROW(const BufferPtr room, arrow::AllocateBuffer(codec.MaxCompressedLen(
                                                    plain.size(), plain.data())));
  PARQUET_ASSIGN_OR_THROW(const int64_t size, codec.Compress(plain.size(), plain.data(),
                                                             room->size(), room->mutable_data()));
  return arrow::SliceBuffer(room, 0, size);
}

// zstd's negative levels look less for repeats, and leave the other bytes as they are.
CodecPtr Zstd(int level, bool codes_bytes) {
  constexpr int kLiteralCompressionMode = 1002;
  arrow::util::ZstdCodecOptions options;
  options.compression_level = level;
  if (codes_bytes) options.compression_context_params = {{kLiteralCompressionMode, 1}};
  return parquet::GetCodec(arrow::Compression::ZSTD, options);
}

// Null for no compression.
CodecPtr ChooseCompressor(arrow::Compression::type codec, std::string_view page) {
  constexpr int64_t kSampleBytes = 8 << 10;
  CodecPtr usual = parquet::GetCodec(codec);
  if (codec != arrow::Compression::ZSTD || page.size() < kSampleBytes) return usual;
  const std::string_view sample = page.substr(page.size() - kSampleBytes);
  const int64_t least = Compress(*usual, sample)->size();
  // Measurements and hashes shrink by a few percent, at several times the cost to write and read.
  if (least > kSampleBytes * 9 / 10) return Zstd(-5, /*codes_bytes=*/false);
  // Random text, such as UUIDs, has only chance repeats, and finding them is most of the work.
  CodecPtr quick = Zstd(-1000, /*codes_bytes=*/true);
  return Compress(*quick, sample)->size() <= least * 9 / 8 ? std::move(quick) : std::move(usual);
}

}  // namespace

void PutRepeated(uint32_t value, int64_t count, int width, std::string& out) {
  PutVarint(out, count << 1);
  for (int shift = 0; shift < width; shift += 8) out.push_back(static_cast<char>(value >> shift));
}

void PutRuns(std::span<const uint32_t> values, int width, std::string& out) {
  constexpr size_t kMostPacked = size_t{63} * 8;  // As in Java's and Arrow's writers.
  size_t written = 0;
  // Only the last packed run may end in padding, so repeats start a multiple of 8 after `written`.
  for (size_t at = 0; at < values.size();) {
    size_t end = at + 1;
    while (end < values.size() && values[end] == values[at]) ++end;
    if (end - at >= 8) {
      PutPacked(values.subspan(written, at - written), width, out);
      PutRepeated(values[at], static_cast<int64_t>(end - at), width, out);
      written = at = end;
      continue;
    }
    at = std::min(at + 8, values.size());
    if (at - written < kMostPacked) continue;
    PutPacked(values.subspan(written, at - written), width, out);
    written = at;
  }
  PutPacked(values.subspan(written), width, out);
}

// Holds one page at a time.
class ChunkPages::Sink : public arrow::io::OutputStream {
 public:
  Status Write(const void* data, int64_t size) override {
    page_.append(static_cast<const char*>(data), size);
    return Status::OK();
  }
  Result<int64_t> Tell() const override { return std::ssize(page_); }
  Status Close() override { return Status::OK(); }
  bool closed() const override { return false; }

  BufferPtr Take() { return arrow::Buffer::FromString(std::exchange(page_, {})); }

 private:
  std::string page_;
};

ChunkPages::ChunkPages(arrow::Compression::type codec)
    : codec_(codec),
      sink_(std::make_shared<Sink>()),
      writer_(parquet::PageWriter::Open(sink_, codec, nullptr, -1, -1, arrow::default_memory_pool(),
                                        false, nullptr, nullptr,
                                        /*page_write_checksum_enabled=*/true)) {}

ChunkPages::~ChunkPages() = default;

void ChunkPages::AddData(std::string_view page, int32_t values, parquet::Encoding::type encoding) {
  if (chunk_.data_pages[encoding]++ == 0) compressor_ = ChooseCompressor(codec_, page);
  const BufferPtr stored =
      compressor_ ? Compress(*compressor_, page) : std::make_shared<arrow::Buffer>(page);
  chunk_.uncompressed_bytes += writer_->WriteDataPage(parquet::DataPageV1(
      stored, values, encoding, parquet::Encoding::RLE, parquet::Encoding::RLE, std::ssize(page)));
  chunk_.bytes += chunk_.buffers.emplace_back(sink_->Take())->size();
  chunk_.values += values;
}

void ChunkPages::AddDictionary(std::string_view page, int32_t entries) {
  chunk_.uncompressed_bytes += writer_->WriteDictionaryPage(
      {std::make_shared<arrow::Buffer>(page), entries, parquet::Encoding::PLAIN});
  chunk_.buffers.insert(chunk_.buffers.begin(), sink_->Take());
  chunk_.dictionary_bytes = chunk_.buffers[0]->size();
  chunk_.bytes += chunk_.dictionary_bytes;
  chunk_.dictionary_pages = {{parquet::Encoding::PLAIN, 1}};
}

}  // namespace cowl
