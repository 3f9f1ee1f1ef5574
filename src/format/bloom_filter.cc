#include "format/bloom_filter.h"

#include <algorithm>
#include <array>
#include <bit>

#include <absl/strings/escaping.h>
#include <arrow/array/array_binary.h>

#include "base/bytes.h"

namespace cowl {
namespace {

// Every reader of a file parses its footer, so the filter is kept small: from 3% false positives
// in a large file down to one in a million in a tiny one.
constexpr int kHashes = 3;
constexpr int64_t kBitsPerKey = 8;
constexpr size_t kLeastBytes = size_t{1} << 8;
constexpr size_t kRoomyBytes = size_t{1} << 16;
constexpr size_t kMostBytes = size_t{1} << 21;

constexpr int32_t kVersion = -1;
constexpr uint8_t kMurmur = 1;
constexpr uint32_t kMultiplier = 0x5BD1E995;

// Several keys of one length at once, since a single hash is one long chain of multiplications.
template <int kLanes>
void Murmur(const char* const* keys, size_t size, std::array<uint32_t, kLanes>& h) {
  for (uint32_t& lane : h) lane ^= size;
  for (size_t at = 0; at + 4 <= size; at += 4) {
#pragma GCC unroll 4
    for (int lane = 0; lane < kLanes; ++lane) {
      uint32_t word;
      std::memcpy(&word, keys[lane] + at, 4);
      word *= kMultiplier;
      h[lane] = h[lane] * kMultiplier ^ (word ^ word >> 24) * kMultiplier;
    }
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    for (size_t back = 0; back < size % 4; ++back) {
      h[lane] ^= static_cast<uint32_t>(static_cast<int8_t>(keys[lane][size - 1 - back]))
                 << 8 * back;
    }
    if (size % 4 != 0) h[lane] *= kMultiplier;
    h[lane] = (h[lane] ^ h[lane] >> 13) * kMultiplier;
    h[lane] ^= h[lane] >> 15;
  }
}

uint32_t Magnitude(uint32_t hash) { return static_cast<int32_t>(hash) < 0 ? -hash : hash; }

template <int kLanes>
void HashKeys(const char* first, size_t size, std::vector<uint32_t>& hashes) {
  std::array<const char*, kLanes> keys;
  for (int lane = 0; lane < kLanes; ++lane) keys[lane] = first + lane * size;
  std::array<uint32_t, kLanes> h = {};
  for (int round = 0; round < kHashes; ++round) {
    Murmur<kLanes>(keys.data(), size, h);
    for (const uint32_t lane : h) hashes.push_back(Magnitude(lane));
  }
}

}  // namespace

int32_t HudiMurmur(std::string_view key, int32_t seed) {
  std::array<uint32_t, 1> h = {static_cast<uint32_t>(seed)};
  const char* bytes = key.data();
  Murmur<1>(&bytes, key.size(), h);
  return static_cast<int32_t>(h[0]);
}

Result<BloomFilter> BloomFilter::Parse(std::string_view base64, bool dynamic) {
  BloomFilter filter;
  const bool decoded = absl::Base64Unescape(base64, &filter.bytes_);
  ByteReader in(filter.bytes_);
  int32_t rows = 1;
  if (dynamic) {
    in.Take(13 + 4 + 4);
    rows = in.BigEndian<int32_t>();
  }
  for (; rows > 0 && in.ok(); --rows) {
    const auto version = in.BigEndian<int32_t>();
    const auto hashes = in.BigEndian<int32_t>();
    const uint8_t function = in.Byte();
    const auto bits = in.BigEndian<int32_t>();
    if (version != kVersion || function != kMurmur || bits <= 0 || hashes > 1000) in.Fail();
    filter.rows_.push_back({hashes, bits, filter.bytes_.size() - in.remaining()});
    in.Take((int64_t{bits} + 7) / 8);
  }
  if (!decoded || !in.ok() || filter.rows_.empty()) {
    return Status::Invalid("the bloom filter is damaged or of an unknown kind");
  }
  return filter;
}

bool BloomFilter::MayContain(std::string_view key) const {
  return std::ranges::any_of(rows_, [&](const Row& row) {
    int32_t hash = 0;
    for (int32_t round = 0; round < row.hashes; ++round) {
      hash = HudiMurmur(key, hash);
      const uint32_t bit = Magnitude(hash) % row.bits;
      if ((bytes_[row.offset + bit / 8] >> bit % 8 & 1) == 0) return false;
    }
    return true;
  });
}

void BloomFilterBuilder::Hash(const arrow::StringArray& keys, std::vector<uint32_t>& hashes) {
  const int32_t* offsets = keys.raw_value_offsets();
  for (int64_t i = 0; i < keys.length();) {
    const std::string_view key = keys.GetView(i);
    int64_t same = 1;
    while (same < 4 && i + same < keys.length() &&
           offsets[i + same + 1] - offsets[i + same] == key.size()) {
      ++same;
    }
    if (same == 4) {
      HashKeys<4>(key.data(), key.size(), hashes);
      i += 4;
    } else {
      HashKeys<1>(key.data(), key.size(), hashes);
      i += 1;
    }
  }
}

void BloomFilterBuilder::Add(const std::vector<uint32_t>& hashes) {
  keys_ += hashes.size() / kHashes;
  waiting_.insert(waiting_.end(), hashes.begin(), hashes.end());
  if (!bits_.empty() || waiting_.size() * sizeof(uint32_t) > kMostBytes) Fill(kMostBytes);
}

void BloomFilterBuilder::Fill(size_t bytes) {
  bits_.resize(bytes);
  for (const uint32_t hash : waiting_) bits_[hash / 8 & (bytes - 1)] |= 1 << hash % 8;
  waiting_ = {};
}

std::string BloomFilterBuilder::Finish() {
  const size_t needed = std::bit_ceil<size_t>(keys_ * kBitsPerKey / 8);
  const size_t bytes =
      std::clamp(std::max(needed, std::min(8 * needed, kRoomyBytes)), kLeastBytes, kMostBytes);
  if (bits_.empty()) Fill(bytes);
  // A position is the hash modulo a power of two, so a filter can be folded onto its start.
  for (size_t i = bytes; i < bits_.size(); ++i) bits_[i & (bytes - 1)] |= bits_[i];
  std::string out;
  PutBigEndian<int32_t>(out, kVersion);
  PutBigEndian<int32_t>(out, kHashes);
  out.push_back(kMurmur);
  PutBigEndian<int32_t>(out, 8 * bytes);
  return absl::Base64Escape(out.append(bits_, 0, bytes));
}

}  // namespace cowl
