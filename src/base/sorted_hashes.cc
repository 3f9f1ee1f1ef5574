#include "base/sorted_hashes.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include <arrow/buffer.h>

namespace cowl {
namespace {

constexpr size_t kPageHashes = 512;

// Each side skips to the other's next hash, so the cost follows the shorter one.
void Intersect(std::span<const uint64_t> stored, std::span<const uint64_t> wanted,
               const std::function<void(size_t)>& found) {
  auto have = stored.begin();
  auto want = wanted.begin();
  while (have != stored.end() && want != wanted.end()) {
    if (*have < *want) {
      have = std::lower_bound(have, stored.end(), *want);
    } else if (*want < *have) {
      want = std::lower_bound(want, wanted.end(), *have);
    } else {
      for (auto same = have; same != stored.end() && *same == *want; ++same)
        found(want - wanted.begin());
      ++want;
    }
  }
}

}  // namespace

// Hashes are spread evenly, so placing them by their first bits leaves little to sort.
SortedHashes::SortedHashes(const std::vector<uint64_t>& hashes)
    : size_(hashes.size()), held_(size_) {
  const int bits = std::max<int>(1, std::bit_width(size_ / 16));
  std::vector<uint32_t> ends((size_t{1} << bits) + 1);
  for (const uint64_t hash : hashes) ++ends[(hash >> (64 - bits)) + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  for (const uint64_t hash : hashes) held_[ends[hash >> (64 - bits)]++] = hash;
  for (uint32_t begin = 0; const uint32_t end : ends)
    std::sort(held_.begin() + std::exchange(begin, end), held_.begin() + end);
}

Status SortedHashes::Spill(std::shared_ptr<SpillFile> file) {
  ARROW_ASSIGN_OR_RAISE(offset_, file->Append({reinterpret_cast<const char*>(held_.data()),
                                               size_ * sizeof(uint64_t)}));
  for (size_t first = 0; first < size_; first += kPageHashes) firsts_.push_back(held_[first]);
  held_ = std::vector<uint64_t>();
  file_ = std::move(file);
  return Status::OK();
}

Status SortedHashes::Find(std::span<const uint64_t> wanted,
                          const std::function<void(size_t)>& found) const {
  if (!file_) Intersect(held_, wanted, found);
  for (size_t page = 0, next = 0; page < firsts_.size(); ++page) {
    next = std::lower_bound(wanted.begin() + next, wanted.end(), firsts_[page]) - wanted.begin();
    if (next == wanted.size()) break;
    // The last page that may hold a hash is the first that begins with it, or the one before.
    const auto after = std::lower_bound(firsts_.begin() + page + 1, firsts_.end(), wanted[next]);
    page = after - firsts_.begin() - 1;
    const size_t first = page * kPageHashes;
    const size_t count = std::min(kPageHashes, size_ - first);
    ARROW_ASSIGN_OR_RAISE(const BufferPtr hashes, file_->Read(offset_ + first * sizeof(uint64_t),
                                                              count * sizeof(uint64_t)));
    Intersect(hashes->span_as<uint64_t>(), wanted.subspan(next),
              [&](size_t place) { found(next + place); });
  }
  return Status::OK();
}

}  // namespace cowl
