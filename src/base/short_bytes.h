#pragma once

#include <cstddef>
#include <cstring>
#include <string_view>

// For loops over many short values, in which calling the C library costs more than the work.
namespace cowl {

/// Covers `size` bytes, from one to two times kWidth, with two moves that overlap.
template <size_t kWidth>
void CopyEnds(char* to, const char* from, size_t size) {
  std::memcpy(to, from, kWidth);
  std::memcpy(to + size - kWidth, from + size - kWidth, kWidth);
}

inline void CopyBytes(char* to, const char* from, size_t size) {
  if (size >= 16) {
    if (size > 48) return void(std::memcpy(to, from, size));
    std::memcpy(to + size / 2 - 8, from + size / 2 - 8, 16);
    CopyEnds<16>(to, from, size);
  } else if (size >= 8) {
    CopyEnds<8>(to, from, size);
  } else if (size >= 4) {
    CopyEnds<4>(to, from, size);
  } else if (size > 0) {
    to[size / 2] = from[size / 2];
    CopyEnds<1>(to, from, size);
  }
}

inline bool SameBytes(std::string_view a, std::string_view b) {
  const size_t size = a.size();
  if (size != b.size() || size < 8 || size > 16) return a == b;
  return std::memcmp(&a[0], &b[0], 8) == 0 && std::memcmp(&a[size - 8], &b[size - 8], 8) == 0;
}

}  // namespace cowl
