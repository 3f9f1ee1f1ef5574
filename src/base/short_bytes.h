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
  if (size != b.size() || size == 0 || size > 16) return a == b;
  const char* x = a.data();
  const char* y = b.data();
  if (size >= 8)
    return std::memcmp(x, y, 8) == 0 && std::memcmp(x + size - 8, y + size - 8, 8) == 0;
  if (size >= 4)
    return std::memcmp(x, y, 4) == 0 && std::memcmp(x + size - 4, y + size - 4, 4) == 0;
  return x[0] == y[0] && x[size / 2] == y[size / 2] && x[size - 1] == y[size - 1];
}

}  // namespace cowl
