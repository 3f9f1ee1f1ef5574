#include "cdc/mysql/packed_values.h"

#include <ranges>

namespace cowl::mysql {
namespace {

constexpr std::array kBytesOfDigits = {0, 1, 1, 2, 2, 3, 3, 4, 4, 4};

// At least `width` of them.
void PutDigits(uint64_t value, int width, std::string& out) {
  if (width == 2 && value < 100) {
    out += static_cast<char>('0' + value / 10);
    out += static_cast<char>('0' + value % 10);
    return;
  }
  std::array<char, 20> digits;
  auto* at = digits.end();
  for (; value > 0 || width > 0; value /= 10, --width) *--at = static_cast<char>('0' + value % 10);
  out.append(at, digits.end() - at);
}

void PutClock(uint64_t packed, uint64_t hours, int digits, std::string& out) {
  PutDigits(hours, 2, out);
  out += ':';
  PutDigits(packed >> 30 & 63, 2, out);
  out += ':';
  PutDigits(packed >> 24 & 63, 2, out);
  if (digits == 0) return;
  out += '.';
  PutDigits(packed & 0xFFFFFF, 6, out);
  out.resize(out.size() - 6 + digits);
}

}  // namespace

uint64_t LittleEndianOf(std::string_view bytes) {
  uint64_t value = 0;
  for (const char byte : bytes | std::views::reverse)
    value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

uint64_t BigEndianOf(std::string_view bytes) {
  uint64_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

uint64_t TakePacked(ByteReader& in) {
  const uint8_t first = in.Byte();
  return first < 251 ? first : LittleEndianOf(in.Take(first == 252 ? 2 : first == 253 ? 3 : 8));
}

int DecimalBytes(int precision, int scale) {
  const int whole = precision - scale;
  if (precision < 1 || scale < 0 || whole < 0) return -100;
  return (whole / 9 + scale / 9) * 4 + kBytesOfDigits[whole % 9] + kBytesOfDigits[scale % 9];
}

// Groups of nine digits from the point outwards. A negative one has every bit flipped.
void PutDecimal(std::string_view bytes, int precision, int scale, std::string& out) {
  const bool is_negative = (bytes[0] & 0x80) == 0;
  size_t at = 0;
  const auto put_group = [&](int digits) {
    const int bits = 8 * kBytesOfDigits[digits];
    const uint64_t value =
        BigEndianOf(bytes.substr(at, bits / 8)) ^ (at == 0 ? uint64_t{1} << (bits - 1) : 0);
    PutDigits(is_negative ? ~value & ((uint64_t{1} << bits) - 1) : value, digits, out);
    at += bits / 8;
  };
  if (is_negative) out += '-';
  const size_t start = out.size();
  out += '0';
  for (int left = precision - scale; left > 0; left -= (left - 1) % 9 + 1)
    put_group((left - 1) % 9 + 1);
  out.erase(start, std::min(out.find_first_not_of('0', start), out.size() - 1) - start);
  if (scale > 0) out += '.';
  for (int left = scale; left > 0; left -= 9) put_group(std::min(left, 9));
}

int64_t PackDateTime(int64_t year, int64_t month, int64_t day, int64_t hour, int64_t minute,
                     int64_t second) {
  return ((year * 13 + month) << 22 | day << 17 | hour << 12 | minute << 6 | second) << 24;
}

void PutDate(int64_t packed, std::string& out) {
  const uint64_t days = static_cast<uint64_t>(packed) >> 41;
  PutDigits((days >> 5) / 13, 4, out);
  out += '-';
  PutDigits((days >> 5) % 13, 2, out);
  out += '-';
  PutDigits(days & 31, 2, out);
}

void PutDateTime(int64_t packed, int digits, std::string& out) {
  PutDate(packed, out);
  out += ' ';
  PutClock(packed, packed >> 36 & 31, digits, out);
}

void PutTime(int64_t packed, int digits, std::string& out) {
  if (packed < 0) out += '-';
  const uint64_t size = packed < 0 ? -static_cast<uint64_t>(packed) : packed;
  PutClock(size, size >> 36 & 1023, digits, out);
}

}  // namespace cowl::mysql
