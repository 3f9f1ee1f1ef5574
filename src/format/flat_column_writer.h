#pragma once

#include "format/chunk_pages.h"

namespace cowl {

constexpr int64_t kPageBytes = 256 << 10;
constexpr int64_t kPageRows = 1 << 17;
/// A dictionary that passes this takes no more values.
constexpr int64_t kDictionaryBytes = 512 << 10;

/// Whether a dictionary would be useless, by the first values.
bool LooksUnique(const arrow::Array& column);

/// Encodes a top-level chunk of numbers or strings, PLAIN or by a dictionary, in a third of the
/// time that Parquet's library takes. It throws what that library does.
class FlatColumnWriter {
 public:
  struct Options {
    arrow::Compression::type codec;
    bool has_dictionary = true;
    bool has_statistics = true;
  };

  /// Null unless `type` is a decimal, or holds its values just as they are stored. `column` must
  /// outlive it.
  static std::unique_ptr<FlatColumnWriter> Make(const parquet::ColumnDescriptor& column,
                                                const arrow::DataType& type, Options options);
  virtual ~FlatColumnWriter() = default;

  virtual Status Add(const ArrayPtr& values) = 0;
  virtual EncodedChunk Finish() = 0;
};

/// A chunk of an optional column in which every row has this value.
EncodedChunk EncodeConstant(const std::string& value, int64_t rows, arrow::Compression::type codec);

}  // namespace cowl
