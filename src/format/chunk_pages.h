#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include <arrow/util/type_fwd.h>
#include <parquet/size_statistics.h>
#include <parquet/statistics.h>

#include "base/status.h"

namespace parquet {
class PageWriter;
}

namespace cowl {

/// A column chunk that is not yet part of any file.
struct EncodedChunk {
  /// Its pages with their headers, any dictionary first.
  arrow::BufferVector buffers;
  int64_t bytes = 0;
  int64_t uncompressed_bytes = 0;
  /// 0 without a dictionary.
  int64_t dictionary_bytes = 0;
  /// With nulls.
  int64_t values = 0;
  std::map<parquet::Encoding::type, int32_t> dictionary_pages;
  std::map<parquet::Encoding::type, int32_t> data_pages;
  std::optional<parquet::EncodedStatistics> statistics;
  std::optional<parquet::SizeStatistics> sizes;
};

/// These append Parquet's hybrid of repeated and bit-packed runs, of numbers `width` bits wide.
void PutRepeated(uint32_t value, int64_t count, int width, std::string& out);
void PutRuns(std::span<const uint32_t> values, int width, std::string& out);

/// Compresses a chunk's pages and gives them headers and checksums. It throws what Parquet's
/// library does.
class ChunkPages {
 public:
  explicit ChunkPages(arrow::Compression::type codec);
  ~ChunkPages();

  void AddData(std::string_view page, int32_t values, parquet::Encoding::type encoding);
  /// At any time; it is put first.
  void AddDictionary(std::string_view page, int32_t entries);
  EncodedChunk Finish() { return std::move(chunk_); }

 private:
  class Sink;

  arrow::Compression::type codec_;
  /// Chosen by the first page of an encoding.
  std::unique_ptr<arrow::util::Codec> compressor_;
  std::shared_ptr<Sink> sink_;
  std::unique_ptr<parquet::PageWriter> writer_;
  EncodedChunk chunk_;
};

}  // namespace cowl
