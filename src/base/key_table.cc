#include "base/key_table.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>

#include <arrow/array/array_binary.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace cowl {
namespace {

// Keys are hashed a block at a time, so that their cache misses overlap.
constexpr int64_t kBlock = 256;

}  // namespace

uint64_t HashKey(std::string_view key, int32_t scope) {
  return XXH3_64bits(key.data(), key.size()) + 0x9E3779B97F4A7C15 * static_cast<uint64_t>(scope);
}

void KeyTable::Reserve(int64_t keys) {
  if (2 * keys <= slots_.size()) return;
  std::vector<Slot> slots(std::bit_ceil<size_t>(2 * keys));
  const size_t mask = slots.size() - 1;
  marks_.assign(slots.size(), 0);
  for (const Slot& slot : slots_) {
    if (slot.id == kAbsent) continue;
    Mark(slot.hash);
    size_t at = slot.hash & mask;
    while (slots[at].id != kAbsent) at = (at + 1) & mask;
    slots[at] = slot;
  }
  slots_ = std::move(slots);
  entries_.reserve(slots_.size() / 2);
}

inline size_t KeyTable::Probe(uint32_t hash, std::string_view key, int32_t scope) const {
  const size_t mask = slots_.size() - 1;
  for (size_t at = hash & mask;; at = (at + 1) & mask) {
    const Slot& slot = slots_[at];
    if (slot.id == kAbsent) return at;
    if (slot.hash != hash) continue;
    const Entry& entry = entries_[slot.id];
    if (entry.scope == scope && std::string_view(entry.bytes, entry.size) == key) return at;
  }
}

void KeyTable::Insert(const arrow::StringArray& keys, const int32_t* scopes,
                      std::vector<int32_t>& ids) {
  Reserve(size() + keys.length());
  ids.resize(keys.length());
  std::array<uint32_t, kBlock> hashes;
  const auto scope = [scopes](int64_t i) { return scopes == nullptr ? 0 : scopes[i]; };
  for (int64_t first = 0; first < keys.length(); first += kBlock) {
    const int64_t end = std::min(first + kBlock, keys.length());
    for (int64_t i = first; i < end; ++i) {
      hashes[i - first] = HashKey(keys.GetView(i), scope(i));
      __builtin_prefetch(&slots_[hashes[i - first] & (slots_.size() - 1)]);
    }
    for (int64_t i = first; i < end; ++i) {
      const std::string_view key = keys.GetView(i);
      Slot& slot = slots_[Probe(hashes[i - first], key, scope(i))];
      if (slot.id == kAbsent) {
        slot = {hashes[i - first], size()};
        Mark(slot.hash);
        entries_.push_back({key.data(), static_cast<uint32_t>(key.size()), scope(i)});
      }
      ids[i] = slot.id;
    }
  }
}

void KeyTable::Find(const arrow::StringArray& keys, const int32_t* scopes,
                    std::vector<int32_t>& ids) const {
  ids.assign(keys.length(), kAbsent);
  std::array<uint32_t, kBlock> hashes;
  std::array<int32_t, kBlock> marked;
  const size_t mask = slots_.size() - 1;
  const auto scope = [scopes](int64_t i) { return scopes == nullptr ? 0 : scopes[i]; };
  for (int64_t first = 0; first < keys.length(); first += kBlock) {
    const int64_t count = std::min(kBlock, keys.length() - first);
    int32_t* found = ids.data() + first;
    for (int32_t i = 0; i < count; ++i) {
      hashes[i] = HashKey(keys.GetView(first + i), scope(first + i));
      __builtin_prefetch(&marks_[hashes[i] & mask]);
    }
    size_t kept = 0;
    for (int32_t i = 0; i < count; ++i) {
      marked[kept] = i;
      kept += marks_[hashes[i] & mask] >> (hashes[i] >> 29) & 1;
    }
    const std::span candidates(marked.data(), kept);
    for (const int32_t i : candidates) __builtin_prefetch(&slots_[hashes[i] & mask]);
    // Takes the first slot with the same hash on trust, so that its key can be fetched ahead too.
    for (const int32_t i : candidates) {
      size_t at = hashes[i] & mask;
      while (slots_[at].id != kAbsent && slots_[at].hash != hashes[i]) at = (at + 1) & mask;
      found[i] = slots_[at].id;
      if (found[i] != kAbsent) __builtin_prefetch(&entries_[found[i]]);
    }
    for (const int32_t i : candidates) {
      if (found[i] != kAbsent) __builtin_prefetch(entries_[found[i]].bytes);
    }
    for (const int32_t i : candidates) {
      if (found[i] != kAbsent)
        found[i] = slots_[Probe(hashes[i], keys.GetView(first + i), scope(first + i))].id;
    }
  }
}

std::vector<int32_t> KeyTable::RowsFound(const std::vector<int32_t>& ids) {
  std::vector<int32_t> rows(ids.size());
  size_t count = 0;
  for (int32_t row = 0; row < ids.size(); ++row) {
    rows[count] = row;
    count += ids[row] != kAbsent;
  }
  rows.resize(count);
  return rows;
}

}  // namespace cowl
