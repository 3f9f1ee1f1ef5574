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

// Keys are hashed eight at a time, since a single hash is one long chain of multiplications.
constexpr int kLanes = 8;
using Lanes = uint32_t __attribute__((vector_size(4 * kLanes)));
constexpr size_t kMostLaneWords = 32;

uint32_t WordAt(const char* bytes) {
  uint32_t value;
  std::memcpy(&value, bytes, 4);
  return value;
}

uint32_t TailOf(const char* key, size_t size) {
  uint32_t tail = 0;
  for (size_t back = 0; back < size % 4; ++back)
    tail ^= static_cast<uint32_t>(static_cast<int8_t>(key[size - 1 - back])) << 8 * back;
  return tail;
}

// These two take one key's numbers, or Lanes.
template <typename Numbers>
[[gnu::always_inline]] inline void MixWord(Numbers& word) {
  word *= kMultiplier;
  word = (word ^ word >> 24) * kMultiplier;
}

template <typename Numbers>
[[gnu::always_inline]] inline void EndHash(Numbers& hash, const Numbers& tail, size_t size) {
  if (size % 4 != 0) hash = (hash ^ tail) * kMultiplier;
  hash = (hash ^ hash >> 13) * kMultiplier;
  hash ^= hash >> 15;
}

uint32_t Magnitude(uint32_t hash) { return static_cast<int32_t>(hash) < 0 ? -hash : hash; }

// Of kLanes keys of one size that follow each other. Their words are mixed once for all rounds.
[[gnu::always_inline]] inline void HashLanes(const char* keys, size_t size, uint32_t* hashes) {
  std::array<Lanes, kMostLaneWords> words;
  for (size_t i = 0; i < size / 4; ++i) {
    const auto at = [&](size_t lane) { return WordAt(keys + lane * size + 4 * i); };
    words[i] = Lanes{at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)};
    MixWord(words[i]);
  }
  Lanes tail = {};
  for (int lane = 0; lane < kLanes && size % 4 != 0; ++lane)
    tail[lane] = TailOf(keys + lane * size, size);
  Lanes hash = {};
  for (int round = 0; round < kHashes; ++round) {
    hash ^= static_cast<uint32_t>(size);
    for (size_t i = 0; i < size / 4; ++i) hash = hash * kMultiplier ^ words[i];
    EndHash(hash, tail, size);
    const Lanes sign = -(hash >> 31);
    const Lanes magnitudes = (hash ^ sign) - sign;
    std::memcpy(hashes + ptrdiff_t{round} * kLanes, &magnitudes, sizeof(magnitudes));
  }
}

void HashLanesAnywhere(const char* keys, size_t size, uint32_t* hashes) {
  HashLanes(keys, size, hashes);
}

#ifdef __x86_64__
[[gnu::target("avx2")]] void HashLanesWithAvx2(const char* keys, size_t size, uint32_t* hashes) {
  HashLanes(keys, size, hashes);
}
#endif

auto ChooseLaneHasher() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return HashLanesWithAvx2;
#endif
  return HashLanesAnywhere;
}

}  // namespace

int32_t HudiMurmur(std::string_view key, int32_t seed) {
  uint32_t hash = seed ^ key.size();
  for (size_t i = 0; i < key.size() / 4; ++i) {
    uint32_t word = WordAt(&key[4 * i]);
    MixWord(word);
    hash = hash * kMultiplier ^ word;
  }
  EndHash(hash, TailOf(key.data(), key.size()), key.size());
  return static_cast<int32_t>(hash);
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
  const auto hash_lanes = ChooseLaneHasher();
  const int32_t* offsets = keys.raw_value_offsets();
  hashes.resize(hashes.size() + kHashes * keys.length());
  uint32_t* to = hashes.data() + hashes.size() - kHashes * keys.length();
  for (int64_t i = 0; i < keys.length();) {
    const std::string_view key = keys.GetView(i);
    int64_t same = 1;
    while (same < kLanes && i + same < keys.length() &&
           offsets[i + same + 1] - offsets[i + same] == key.size()) {
      ++same;
    }
    if (same == kLanes && key.size() / 4 <= kMostLaneWords) {
      hash_lanes(key.data(), key.size(), to);
    } else {
      for (int64_t k = 0; k < same; ++k) {
        int32_t hash = 0;
        for (int round = 0; round < kHashes; ++round)
          to[k * kHashes + round] = Magnitude(hash = HudiMurmur(keys.GetView(i + k), hash));
      }
    }
    i += same;
    to += same * kHashes;
  }
}

void BloomFilterBuilder::Add(const std::vector<uint32_t>& hashes) {
  keys_ += hashes.size() / kHashes;
  waiting_.insert(waiting_.end(), hashes.begin(), hashes.end());
  if (!bits_.empty() || waiting_.size() * sizeof(uint32_t) > kMostBytes) Fill(kMostBytes);
}

void BloomFilterBuilder::Fill(size_t bytes) {
  bits_.resize(bytes);
  char* bits = bits_.data();
  for (const uint32_t hash : waiting_) bits[hash / 8 & (bytes - 1)] |= 1 << hash % 8;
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
