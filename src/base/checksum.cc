#include "base/checksum.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <arrow/util/crc32.h>

namespace cowl {
namespace {

uint32_t ChecksumAround(std::string_view content, size_t at) {
  return Checksum(content.substr(at + kChecksumDigits), Checksum(content.substr(0, at)));
}

}  // namespace

uint32_t Checksum(std::string_view bytes, uint32_t earlier) {
  return arrow::internal::crc32(earlier, bytes.data(), bytes.size());
}

std::string ChecksumDigits(uint32_t checksum) { return absl::StrFormat("%08x", checksum); }

void Seal(std::string& content, size_t at) {
  content.replace(at, kChecksumDigits, ChecksumDigits(ChecksumAround(content, at)));
}

bool IsSealed(std::string_view content, size_t at) {
  return content.size() >= at + kChecksumDigits &&
         content.substr(at, kChecksumDigits) == ChecksumDigits(ChecksumAround(content, at));
}

// A CRC is linear, so the difference that a bit makes depends only on its distance from the end.
size_t FindChangedBit(std::string_view content, size_t at) {
  constexpr uint32_t kPolynomial = 0xEDB88320;
  uint32_t stored = 0;
  if (content.size() < at + kChecksumDigits ||
      !absl::SimpleHexAtoi(content.substr(at, kChecksumDigits), &stored)) {
    return std::string_view::npos;
  }
  const uint32_t difference = stored ^ ChecksumAround(content, at);
  uint32_t effect = 1;
  for (size_t bit = 0; bit < 8 * (content.size() - at - kChecksumDigits); ++bit) {
    effect = effect >> 1 ^ ((effect & 1) != 0 ? kPolynomial : 0);
    if (effect == difference) return content.size() - 1 - bit / 8;
  }
  return std::string_view::npos;
}

}  // namespace cowl
