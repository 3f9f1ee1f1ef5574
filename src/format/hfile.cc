#include "format/hfile.h"

#include <arrow/util/compression.h>

#include "base/bytes.h"

namespace cowl {
namespace {

constexpr int64_t kTrailerSize = 4096;
constexpr int64_t kHeaderSize = 33;
constexpr int64_t kMostGzipGrowth = 1032;
enum Codec { kGzip = 1, kNone = 2 };

Status Damaged() { return Status::Invalid("the HFile is damaged"); }

struct Trailer {
  uint64_t entries = 0;
  uint64_t codec = kNone;
};

Result<Trailer> ReadTrailer(std::string_view file) {
  if (file.size() < kTrailerSize) return Damaged();
  ByteReader outer(file.substr(file.size() - kTrailerSize));
  if (outer.Take(8) != "TRABLK\"$") return Damaged();
  if (file.back() != 3) return Status::NotImplemented("only HFile version 3 is supported");
  ByteReader in(outer.Take(outer.Varint()));
  Trailer trailer;
  while (in.remaining() > 0) {
    const uint64_t tag = in.Varint();
    const uint64_t value = in.Varint();
    if (tag % 8 == 2) in.Take(value);
    if (tag / 8 == 7) trailer.entries = value;
    if (tag / 8 == 12) trailer.codec = value;
  }
  if (!in.ok() || !outer.ok()) return Damaged();
  if (trailer.codec != kGzip && trailer.codec != kNone) {
    return Status::NotImplemented("HFile codec ", trailer.codec, " is not supported");
  }
  return trailer;
}

Result<std::string> Gunzip(std::string_view stored, int64_t size) {
  if (size < 0 || size > kMostGzipGrowth * stored.size()) return Damaged();
  ARROW_ASSIGN_OR_RAISE(auto codec, arrow::util::Codec::Create(arrow::Compression::GZIP));
  std::string plain(size, '\0');
  ARROW_ASSIGN_OR_RAISE(
      const int64_t got,
      codec->Decompress(stored.size(), reinterpret_cast<const uint8_t*>(stored.data()), size,
                        reinterpret_cast<uint8_t*>(plain.data())));
  if (got != size) return Damaged();
  return plain;
}

}  // namespace

Status ReadHFile(std::string_view file,
                 const std::function<Status(std::string_view key, std::string_view value)>& visit) {
  ARROW_ASSIGN_OR_RAISE(const Trailer trailer, ReadTrailer(file));
  // Data blocks lie in order from the start, so a full read needs no index.
  ByteReader blocks(file.substr(0, file.size() - kTrailerSize));
  uint64_t entries = 0;
  while (entries < trailer.entries) {
    const std::string_view magic = blocks.Take(8);
    const auto stored_size = blocks.BigEndian<int32_t>();
    const auto plain_size = blocks.BigEndian<int32_t>();
    blocks.Take(8 + 1 + 4);  // The previous block's offset, and the checksums' type and span.
    const int64_t data_size = blocks.BigEndian<int32_t>() - kHeaderSize;
    std::string_view data = blocks.Take(stored_size);
    if (!blocks.ok() || data_size < 0) return Damaged();
    if (magic != "DATABLK*") continue;
    data = data.substr(0, data_size);
    std::string plain;
    if (trailer.codec == kGzip) {
      ARROW_ASSIGN_OR_RAISE(plain, Gunzip(data, plain_size));
      data = plain;
    }
    for (ByteReader cells(data); cells.remaining() > 0; ++entries) {
      const auto key_size = cells.BigEndian<int32_t>();
      const auto value_size = cells.BigEndian<int32_t>();
      ByteReader key(cells.Take(key_size));
      const std::string_view row = key.Take(key.BigEndian<int16_t>());
      const std::string_view value = cells.Take(value_size);
      cells.Byte();  // The version, which Hudi leaves at 0.
      if (!cells.ok() || !key.ok()) return Damaged();
      ARROW_RETURN_NOT_OK(visit(row, value));
    }
  }
  return entries == trailer.entries ? Status::OK() : Damaged();
}

}  // namespace cowl
