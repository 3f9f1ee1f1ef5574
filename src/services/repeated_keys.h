#pragma once

#include <set>

#include "table/snapshot.h"

namespace cowl {

/// Slices within which a key should be unique: those of a partition, or all under a global index.
struct CountedSlices {
  void Add(FileSlice slice, int64_t its_rows) {
    slices.push_back(std::move(slice));
    rows += its_rows;
  }

  std::vector<FileSlice> slices;
  int64_t rows = 0;
};

struct RepeatedKeys {
  /// The first hundred that were found.
  std::set<std::string> examples;
  /// The rows that repeat an earlier row's key.
  int64_t rows = 0;
};

/// Finds the record keys that the slices have more than once between them. It reads the keys as
/// many times as it takes for them to fit in memory.
Result<RepeatedKeys> FindRepeatedKeys(const std::shared_ptr<const Snapshot>& snapshot,
                                      const CountedSlices& scope);

}  // namespace cowl
