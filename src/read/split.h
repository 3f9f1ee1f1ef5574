#pragma once

#include "table/snapshot.h"

namespace cowl {

/// A part of a scan, for another process to read.
struct ScanSplit {
  std::string as_of;
  /// For changes, of which the slice gives only the partition.
  std::string changes_after;
  FileSlice slice;

  /// The instant that keeps a snapshot's commits, and no later ones.
  static std::string MomentOf(const Snapshot& snapshot);

  std::string ToString() const;
  static Result<ScanSplit> Parse(const std::string& text, const TableStore& store);
};

}  // namespace cowl
