#pragma once

#include "base/shuffle.h"
#include "cowl/scan.h"

namespace cowl {

/// A table that a stream joins to by one column. While the table stays the same, its rows are kept
/// in shards by that column, on disk if they are many, and a batch reads only its keys' shards. A
/// table that cannot tell whether it is the same is asked for the keys instead.
class JoinedTable {
 public:
  explicit JoinedTable(Context& context) : context_(context) {}

  /// Returns a scan that has at least the rows of `scan` whose `column` is among `keys`. It must
  /// not outlive this object, and is planned by one thread at a time.
  std::shared_ptr<Scan> Narrow(std::shared_ptr<Scan> scan, int column, ArrayPtr keys);

 private:
  class NarrowedScan;

  Result<std::vector<ScanTask>> Plan(const Scan& scan, const ScanRequest& request,
                                     const std::string& column, const ArrayPtr& keys);
  Status Load(const Scan& scan, const ScanRequest& request, const std::string& column);

  Context& context_;
  /// The table's version and the request that the shards are for, and how often they have come.
  std::string identity_;
  int64_t sightings_ = 0;
  /// Empty unless the rows are kept.
  std::vector<Pieces> shards_;
};

}  // namespace cowl
