#pragma once

#include "cdc/chunked_snapshot.h"
#include "mirror/plan.h"
#include "mirror/record.h"

namespace cowl::mirror {

/// Reads sources one after another, over the plan's connections and at its pace.
class SnapshotReader {
 public:
  SnapshotReader(const Plan& plan, Cut& cut, std::function<bool()> is_stopping)
      : plan_(plan), cut_(cut), is_stopping_(std::move(is_stopping)) {}

  /// From the state's cursor on. A piece that has `reached` a key follows all rows up to it.
  Status Read(const Description& table, const SourceState& state,
              const std::function<Status(const ChunkedSnapshot::Piece&)>& take);

 private:
  const Plan& plan_;
  Cut& cut_;
  const std::function<bool()> is_stopping_;
  Pacer pacer_{*plan_.context().clock, plan_.options.snapshot_rate};
};

}  // namespace cowl::mirror
