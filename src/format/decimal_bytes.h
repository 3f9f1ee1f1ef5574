#pragma once

#include <cstdint>
#include <cstring>

// Parquet and Avro store a decimal's digits as a signed big-endian number of 1 to 16 bytes. Most
// sizes are covered by two words that overlap.
namespace cowl {

constexpr int kMostDecimalBytes = 16;

inline __int128 ReadUnscaled(const uint8_t* bytes, int size) {
  if (size >= 8) {
    uint64_t head = 0;
    uint64_t tail = 0;
    std::memcpy(&head, bytes, 8);
    std::memcpy(&tail, bytes + size - 8, 8);
    return __int128{static_cast<int64_t>(__builtin_bswap64(head))} << 8 * (size - 8) |
           __builtin_bswap64(tail);
  }
  if (size >= 4) {
    uint32_t head = 0;
    uint32_t tail = 0;
    std::memcpy(&head, bytes, 4);
    std::memcpy(&tail, bytes + size - 4, 4);
    return int64_t{static_cast<int32_t>(__builtin_bswap32(head))} << 8 * (size - 4) |
           __builtin_bswap32(tail);
  }
  int64_t value = bytes[0] < 0x80 ? 0 : -1;
  for (int i = 0; i < size; ++i) value = value << 8 | bytes[i];
  return value;
}

inline void WriteUnscaled(__int128 value, int size, char* to) {
  if (size >= 8) {
    const uint64_t head = __builtin_bswap64(value >> 8 * (size - 8));
    const uint64_t tail = __builtin_bswap64(value);
    std::memcpy(to, &head, 8);
    std::memcpy(to + size - 8, &tail, 8);
  } else if (size >= 4) {
    const uint32_t head = __builtin_bswap32(static_cast<int64_t>(value) >> 8 * (size - 4));
    const uint32_t tail = __builtin_bswap32(value);
    std::memcpy(to, &head, 4);
    std::memcpy(to + size - 4, &tail, 4);
  } else {
    for (int i = size - 1; i >= 0; --i, value >>= 8) to[i] = static_cast<char>(value);
  }
}

}  // namespace cowl
