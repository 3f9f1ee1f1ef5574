#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/spill_file.h"

namespace cowl {

/// A fixed list of hashes that can be searched for many at once. Once it is spilled it keeps one
/// hash in 512 in memory, and a search reads a page of 4 kB for each hash that is wanted.
class SortedHashes {
 public:
  explicit SortedHashes(const std::vector<uint64_t>& hashes);

  Status Spill(std::shared_ptr<SpillFile> file);
  int64_t memory_bytes() const { return (held_.size() + firsts_.size()) * sizeof(uint64_t); }
  int64_t spilled_bytes() const { return file_ ? size_ * sizeof(uint64_t) : 0; }

  /// `wanted` is sorted. Gives a place in it once for each time that its hash is in the list.
  Status Find(std::span<const uint64_t> wanted, const std::function<void(size_t)>& found) const;

 private:
  size_t size_;
  std::vector<uint64_t> held_;
  /// The first hash of each page in the file.
  std::vector<uint64_t> firsts_;
  std::shared_ptr<SpillFile> file_;
  int64_t offset_ = 0;
};

}  // namespace cowl
