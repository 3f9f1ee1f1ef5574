#pragma once

#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

namespace cowl {

/// One record of a job's state. Its key is a table's number, a group, and a member of the group. No
/// group of a table may begin with another, and a table is either counted or put and erased.
struct StateEntry {
  enum Kind : uint8_t { kPut, kErase, kCount };
  static constexpr size_t kTableBytes = 2;
  static constexpr int64_t kNever = INT64_MAX;

  int table() const { return static_cast<uint8_t>(key[0]) << 8 | static_cast<uint8_t>(key[1]); }
  /// With the table's number.
  std::string_view group() const { return key.substr(0, group_size); }
  std::string_view member() const { return key.substr(group_size); }

  std::string_view key;
  uint32_t group_size = 0;
  Kind kind = kPut;
  /// The entry is gone once its table's horizon has reached this.
  int64_t stamp = kNever;
  /// The counts and tallies of one key add up.
  int64_t count = 0;
  int64_t tally = 0;
  std::string_view value;
};

/// The start of a table's keys.
inline std::string StateKey(int table) {
  return {static_cast<char>(table >> 8), static_cast<char>(table)};
}

/// Changes of state in memory, which own their bytes.
class StateChanges {
 public:
  void Count(std::string_view key, size_t group_size, int64_t stamp, int64_t count,
             int64_t tally = 0);
  /// Of several of these two for one key, the last counts.
  void Put(std::string_view key, size_t group_size, int64_t stamp, std::string_view value);
  void Erase(std::string_view key, size_t group_size, int64_t stamp);

  /// One for each key, in order, less the counts that have cancelled out. Only Clear may follow.
  std::span<const StateEntry> Sorted();
  void Clear() { *this = {}; }

  bool empty() const { return entries_.empty(); }
  int64_t bytes() const;

 private:
  std::string_view Own(std::string_view bytes);

  std::vector<StateEntry> entries_;
  absl::flat_hash_map<std::string_view, uint32_t> counted_;
  std::deque<std::string> blocks_;
  int64_t block_bytes_ = 0;
  bool is_sorted_ = false;
};

/// The places of the keys in their order. Equal keys keep theirs.
std::vector<uint32_t> OrderOfKeys(std::span<const std::string_view> keys);

/// Takes the leading entries that have the first one's group.
std::span<const StateEntry> TakeGroup(std::span<const StateEntry>& entries);

}  // namespace cowl
