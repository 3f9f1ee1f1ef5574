#include "base/utf16.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace cowl {

std::u16string ToUtf16(std::string_view utf8) {
  std::u16string units;
  for (size_t i = 0; i < utf8.size();) {
    uint32_t point = static_cast<uint8_t>(utf8[i++]);
    int more = (point >= 0xC0) + (point >= 0xE0) + (point >= 0xF0);
    if (more > 0) point &= 0x3F >> more;
    for (; more > 0 && i < utf8.size(); --more) point = point << 6 | (utf8[i++] & 0x3F);
    if (point >= 0x10000) {
      units.push_back(0xD7C0 + (point >> 10));
      point = 0xDC00 | (point & 0x3FF);
    }
    units.push_back(point);
  }
  return units;
}

std::string FromUtf16(std::u16string_view units) {
  std::string utf8;
  for (size_t i = 0; i < units.size(); ++i) {
    uint32_t point = units[i];
    if (point >> 10 == 0x36 && i + 1 < units.size() && units[i + 1] >> 10 == 0x37) {
      point = (point - 0xD7C0) << 10 | (units[++i] & 0x3FF);
    }
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    utf8.push_back(static_cast<char>(more == 0 ? point : 0xFF80 >> more | point >> 6 * more));
    while (more-- > 0) utf8.push_back(static_cast<char>(0x80 | (point >> 6 * more & 0x3F)));
  }
  return utf8;
}

bool LessAsUtf16(std::string_view a, std::string_view b) {
  // Composite keys have long beginnings in common.
  const size_t shorter = std::min(a.size(), b.size());
  size_t same = 0;
  while (same + 8 <= shorter && std::memcmp(a.data() + same, b.data() + same, 8) == 0) same += 8;
  const auto [x, y] = std::mismatch(a.begin() + same, a.end(), b.begin() + same, b.end());
  if (x == a.end() || y == b.end()) return a.size() < b.size();
  // U+E000 to U+FFFF, whose first byte is EE or EF, come after the surrogate pairs.
  const auto rank = [](uint8_t byte) { return byte >> 1 == 0x77 ? byte + 0x100 : byte; };
  return rank(*x) < rank(*y);
}

}  // namespace cowl
