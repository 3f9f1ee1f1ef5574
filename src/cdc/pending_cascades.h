#pragma once

#include "cdc/row_replay.h"

namespace cowl {

/// The cascades that may have reached a table since its last commit.
struct PendingCascades {
  /// What has fired one of the table's own foreign keys.
  struct Fired {
    ParentChanges logged;
    /// The steps at which a cascade may have changed the key's parent.
    std::vector<int64_t> indirect_steps;
  };

  /// Notes a logged change that may reach the table, whose one source is `source`. NotImplemented
  /// says why its effect cannot be replayed on the pipeline's rows.
  Status Add(const RowChange& change, int64_t step, const SourceName& source,
             const ForeignKeys& keys, RowPipeline& pipeline);

  /// By the keys' indices.
  std::map<size_t, Fired> fired;
  /// As in RowReplay.
  std::map<int64_t, int64_t> rows_before;
};

}  // namespace cowl
