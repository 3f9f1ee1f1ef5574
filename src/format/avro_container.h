#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "format/avro_schema.h"
#include "format/json.h"
#include "format/properties.h"

// Avro as generic values, for the timeline's metadata. Table rows never take this path.
// A union is its branch's value; bytes are a binary value.

namespace cowl {

Result<Json> DecodeAvroValue(const AvroType& type, ByteReader& in);

/// Members that `value` lacks are null or, where they cannot be, empty or zero.
Result<std::string> EncodeAvroValue(const AvroType& type, const Json& value);

bool IsAvroContainer(std::string_view content);

/// What precedes a container file's blocks.
struct AvroHeader {
  /// Leaves `in` at the first block, or failed if it lacks bytes.
  static AvroHeader Read(ByteReader& in);

  Properties metadata;
  std::string sync;
};

/// Reads the first record of an uncompressed container file.
Result<Json> ReadAvroContainer(std::string_view content);

/// An uncompressed container file, with `metadata` in its header.
Result<std::string> WriteAvroContainer(std::string_view schema, std::span<const Json> records,
                                       const Properties& metadata = {});

/// Reads the head of a block of an array or a map, and returns its count: 0 at the end. A count
/// over the bytes left fails the reader.
inline int64_t ReadBlockCount(ByteReader& in) {
  int64_t count = in.Zigzag();
  if (count < 0 && count != INT64_MIN) {
    count = -count;
    in.Zigzag();
  }
  if (count >= 0 && count <= in.remaining()) return count;
  in.Fail();
  return 0;
}

}  // namespace cowl
