#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

namespace cowl {

uint64_t HashKey(std::string_view key, int32_t scope);

/// Spreads keys over shards by bits that a KeyTable does not use.
inline int32_t ShardOf(std::string_view key, int32_t shards) {
  return static_cast<int32_t>((HashKey(key, 0) >> 32) * shards >> 32);
}

/// Numbers distinct (key, scope) pairs from 0, in order of arrival. A scope is a partition, or 0
/// where keys are global. It does not own the keys' bytes. Finding is thread-safe.
class KeyTable {
 public:
  static constexpr int32_t kAbsent = -1;
  /// What an entry costs, beside its key's bytes.
  static constexpr int64_t kEntryBytes = 56;

  KeyTable() : slots_(16), marks_(16) {}

  int32_t size() const { return static_cast<int32_t>(entries_.size()); }
  void Reserve(int64_t keys);

  /// Sets `ids[i]` to the number of `keys[i]`. Null `scopes` means 0 for all.
  void Insert(const arrow::StringArray& keys, const int32_t* scopes, std::vector<int32_t>& ids);
  void Find(const arrow::StringArray& keys, const int32_t* scopes, std::vector<int32_t>& ids) const;
  /// The places of the ids that are not kAbsent.
  static std::vector<int32_t> RowsFound(const std::vector<int32_t>& ids);

 private:
  struct Slot {
    uint32_t hash = 0;
    int32_t id = kAbsent;
  };
  struct Entry {
    const char* bytes;
    uint32_t size;
    int32_t scope;
  };

  size_t Probe(uint32_t hash, std::string_view key, int32_t scope) const;

  void Mark(uint32_t hash) { marks_[hash & (marks_.size() - 1)] |= 1 << (hash >> 29); }

  std::vector<Slot> slots_;
  /// A byte a slot, with a bit for each hash that starts there. It rules out most absent keys.
  std::vector<uint8_t> marks_;
  std::vector<Entry> entries_;
};

}  // namespace cowl
