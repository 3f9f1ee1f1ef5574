#include "base/checksum.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <arrow/util/crc32.h>

namespace cowl {
namespace {

#ifdef __x86_64__
constexpr size_t kLanes = 4;
constexpr size_t kFoldedBytes = kLanes * sizeof(__m128i);

// Carry-less multiplication folds each 64 bytes into the next, leaving 64 with the CRC of all.
// The libraries at hand use tables, which are slower. The size is a multiple of 64.
[[gnu::target("pclmul")]] uint32_t FoldedChecksum(std::string_view bytes, uint32_t earlier) {
  // These are x^480 and x^544 modulo the polynomial, with their bits reversed.
  const __m128i powers = _mm_set_epi64x(0x1C6E41596, 0x154442BD4);
  const auto* next = reinterpret_cast<const __m128i*>(bytes.data());
  __m128i lanes[kLanes];  // NOLINT(modernize-avoid-c-arrays): a template would drop the alignment.
  for (__m128i& lane : lanes) lane = _mm_loadu_si128(next++);
  lanes[0] ^= _mm_cvtsi32_si128(static_cast<int>(~earlier));
  for (size_t at = kFoldedBytes; at < bytes.size(); at += kFoldedBytes) {
#pragma GCC unroll 4
    for (__m128i& lane : lanes) {
      lane = _mm_clmulepi64_si128(lane, powers, 0x00) ^ _mm_clmulepi64_si128(lane, powers, 0x11) ^
             _mm_loadu_si128(next++);
    }
  }
  return arrow::internal::crc32(~0U, lanes, kFoldedBytes);
}
#endif

uint32_t ChecksumAround(std::string_view content, size_t at) {
  return Checksum(content.substr(at + kChecksumDigits), Checksum(content.substr(0, at)));
}

}  // namespace

uint32_t Checksum(std::string_view bytes, uint32_t earlier) {
#ifdef __x86_64__
  if (bytes.size() >= 2 * kFoldedBytes && __builtin_cpu_supports("pclmul")) {
    const size_t folded = bytes.size() / kFoldedBytes * kFoldedBytes;
    earlier = FoldedChecksum(bytes.substr(0, folded), earlier);
    bytes.remove_prefix(folded);
  }
#endif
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
