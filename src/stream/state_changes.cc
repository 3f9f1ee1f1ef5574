#include "stream/state_changes.h"

#include <algorithm>
#include <cstring>

namespace cowl {
namespace {

struct SortedKey {
  uint64_t word;
  uint32_t place;
  /// How many of the word's bytes the key has.
  uint32_t size;
};

// Comparing eight bytes at a time keeps the keys themselves out of the cache.
void SortFromDepth(std::span<SortedKey> all, std::span<const std::string_view> keys) {
  constexpr size_t kFewKeys = 8;
  std::vector<std::pair<std::span<SortedKey>, size_t>> ranges = {{all, 0}};
  while (!ranges.empty()) {
    const auto [range, depth] = ranges.back();
    ranges.pop_back();
    if (range.size() <= kFewKeys) {
      std::ranges::sort(range, {}, [&](const SortedKey& one) {
        return std::pair(keys[one.place].substr(depth), one.place);
      });
      continue;
    }
    for (SortedKey& one : range) {
      const std::string_view rest = keys[one.place].substr(depth, sizeof(one.word));
      uint64_t word = 0;
      std::memcpy(&word, rest.data(), rest.size());
      one = {__builtin_bswap64(word), one.place, static_cast<uint32_t>(rest.size())};
    }
    const auto order = [](const SortedKey& one) {
      return static_cast<unsigned __int128>(one.word) << 64 | uint64_t{one.size} << 32 | one.place;
    };
    if (!std::ranges::is_sorted(range, {}, order)) std::ranges::sort(range, {}, order);
    for (size_t begin = 0, end = 0; begin < range.size(); begin = end) {
      const SortedKey& first = range[begin];
      while (end < range.size() && range[end].word == first.word && range[end].size == first.size)
        ++end;
      if (end - begin > 1 && first.size == sizeof(first.word))
        ranges.emplace_back(range.subspan(begin, end - begin), depth + sizeof(first.word));
    }
  }
}

}  // namespace

std::vector<uint32_t> OrderOfKeys(std::span<const std::string_view> keys) {
  std::vector<SortedKey> sorted(keys.size());
  for (uint32_t i = 0; i < sorted.size(); ++i) sorted[i].place = i;
  if (!std::ranges::is_sorted(keys)) SortFromDepth(sorted, keys);
  std::vector<uint32_t> places(keys.size());
  std::ranges::transform(sorted, places.begin(), &SortedKey::place);
  return places;
}

std::span<const StateEntry> TakeGroup(std::span<const StateEntry>& entries) {
  size_t count = 1;
  while (count < entries.size() && entries[count].group() == entries[0].group()) ++count;
  const std::span<const StateEntry> group = entries.first(count);
  entries = entries.subspan(count);
  return group;
}

std::string_view StateChanges::Own(std::string_view bytes) {
  constexpr size_t kBlockBytes = 64 << 10;
  if (blocks_.empty() || blocks_.back().capacity() - blocks_.back().size() < bytes.size()) {
    blocks_.emplace_back().reserve(std::max(kBlockBytes, bytes.size()));
    block_bytes_ += static_cast<int64_t>(blocks_.back().capacity());
  }
  std::string& block = blocks_.back().append(bytes);
  return std::string_view(block).substr(block.size() - bytes.size());
}

void StateChanges::Count(std::string_view key, size_t group_size, int64_t stamp, int64_t count,
                         int64_t tally) {
  const auto found =
      counted_.lazy_emplace(key, [&](const auto& make) { make(Own(key), entries_.size()); });
  if (found->second == entries_.size())
    entries_.push_back(
        {found->first, static_cast<uint32_t>(group_size), StateEntry::kCount, stamp});
  StateEntry& entry = entries_[found->second];
  entry.stamp = std::max(entry.stamp, stamp);
  entry.count += count;
  entry.tally += tally;
}

void StateChanges::Put(std::string_view key, size_t group_size, int64_t stamp,
                       std::string_view value) {
  entries_.push_back(
      {Own(key), static_cast<uint32_t>(group_size), StateEntry::kPut, stamp, 0, 0, Own(value)});
}

void StateChanges::Erase(std::string_view key, size_t group_size, int64_t stamp) {
  entries_.push_back({Own(key), static_cast<uint32_t>(group_size), StateEntry::kErase, stamp});
}

std::span<const StateEntry> StateChanges::Sorted() {
  if (std::exchange(is_sorted_, true)) return entries_;
  counted_ = {};
  std::vector<std::string_view> keys(entries_.size());
  std::ranges::transform(entries_, keys.begin(), &StateEntry::key);
  std::vector<StateEntry> sorted;
  sorted.reserve(entries_.size());
  for (const uint32_t place : OrderOfKeys(keys)) {
    const StateEntry& entry = entries_[place];
    if (entry.kind == StateEntry::kCount && entry.count == 0 && entry.tally == 0) continue;
    if (!sorted.empty() && sorted.back().key == entry.key) sorted.pop_back();
    sorted.push_back(entry);
  }
  entries_ = std::move(sorted);
  return entries_;
}

int64_t StateChanges::bytes() const {
  // An entry is copied once as it is sorted.
  constexpr int64_t kEntryBytes = 2 * sizeof(StateEntry) + 40;
  return block_bytes_ + kEntryBytes * std::ssize(entries_);
}

}  // namespace cowl
